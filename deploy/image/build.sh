#!/usr/bin/env bash
# Builds the image with no Docker and no root, as an OCI archive:  build.sh NAME:TAG FILE [PADDOCK]
# Without PADDOCK, it builds the release binary first.
set -euo pipefail
here=$(dirname "$(realpath "$0")") name=${1:?give a name and tag} file=${2:?give the file to write} paddock=${3:-}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
if [ -z "$paddock" ]; then
  cargo build --manifest-path "$here/../../Cargo.toml" --release --locked --package paddock
  paddock=${CARGO_TARGET_DIR:-$here/../../target}/release/paddock
fi
"$here/rootfs.sh" "$paddock" "$scratch/root"
"$here/pack.sh" "$scratch/root" "$name" \
  '{"User": "10001:10001", "Env": ["PATH=/opt/paddock/bin:/opt/git/bin"], "Entrypoint": ["/opt/paddock/bin/paddock"]}' >"$file"
