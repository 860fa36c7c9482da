#!/usr/bin/env bash
# Builds the container image as an OCI archive. It needs neither Docker nor root.
#
# Usage: build.sh NAME:TAG FILE [PADDOCK]
# PADDOCK is the binary to put in the image. Without it, the release binary is built first.
set -euo pipefail
name=${1:?give a name and tag}
file=${2:?give the file to write}
paddock=${3:-}
here=$(dirname "$(realpath "$0")")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

if [ -z "$paddock" ]; then
  cargo build --manifest-path "$here/../../Cargo.toml" --release --locked --package paddock
  paddock=${CARGO_TARGET_DIR:-$here/../../target}/release/paddock
fi

config='{"User": "10001:10001", "Env": ["PATH=/opt/paddock/bin:/opt/git/bin"], '
config+='"Entrypoint": ["/opt/paddock/bin/paddock"]}'
"$here/rootfs.sh" "$paddock" "$scratch/root"
"$here/pack.sh" "$scratch/root" "$name" "$config" >"$file"
