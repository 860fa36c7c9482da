#!/usr/bin/env bash
# Builds the release archive for this machine's architecture, and prints its path.
#
# Usage: build.sh DIRECTORY [PADDOCK]
# PADDOCK is the binary to put in the archive. Without it, the release binary is built first.
set -euo pipefail
root=$(realpath "$(dirname "$0")/../..")
into=$(realpath -m "${1:?give the directory to write to}")
paddock=${2:-}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

if [ -z "$paddock" ]; then
  cargo build --manifest-path "$root/Cargo.toml" --release --locked --package paddock
  paddock=${CARGO_TARGET_DIR:-$root/target}/release/paddock
fi

name=$("$paddock" --version | tr ' ' -)-$(uname -m)-linux
top=$scratch/$name
mkdir -p "$into" "$top"/{bin,completions}
strip -o "$top/bin/paddock" "$paddock"
for shell in bash zsh fish; do
  "$paddock" completions $shell >"$top/completions/paddock.$shell"
done
tar -C "$root" --exclude __pycache__ -c \
  README.md CHANGELOG.md CONTRIBUTING.md SECURITY.md LICENSE NOTICE \
  adapters/pi deploy/chart docs examples proto |
  tar -C "$top" -x
"$root/deploy/release/notices.sh" >"$top/THIRD-PARTY.txt"

tar -C "$scratch" --owner 0 --group 0 --mode u=rwX,go=rX --sort name \
  -czf "$into/$name.tar.gz" "$name"
(cd "$into" && sha256sum "$name.tar.gz" >"$name.tar.gz.sha256")
echo "$into/$name.tar.gz"
