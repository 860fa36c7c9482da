#!/usr/bin/env bash
# Prints the name, the licence and the licence files of each crate that is in the binary.
set -euo pipefail
cd "$(dirname "$0")/../.."
cargo tree --locked --quiet --package paddock --edges normal,no-proc-macro --prefix none --format '{p} {l} {r}' |
  sed 's/ (\*)$//' | grep -v '^paddock' | sort -u | while read -r name version terms; do
  printf '\n======== %s %s: %s\n' "$name" "$version" "$terms"
  sources=("${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/"$name-${version#v}")
  find "${sources[0]}" -maxdepth 4 -type f \( -iname 'licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' \) ! -name '*.rs' -print0 |
    sort -z | xargs -0r cat
done
