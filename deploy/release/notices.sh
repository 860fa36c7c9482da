#!/usr/bin/env bash
# Prints the name, the licence and the licence files of each crate that is in the binary.
set -euo pipefail
cd "$(dirname "$0")/../.."

# Prints a line for each third-party crate: its name, version, licence and repository.
list_crates() {
  cargo tree --locked --quiet --package paddock --edges normal,no-proc-macro \
    --prefix none --format '{p} {l} {r}' |
    sed 's/ (\*)$//' | grep -v '^paddock' | sort -u
}

list_crates | while read -r name version terms; do
  printf '\n======== %s %s: %s\n' "$name" "$version" "$terms"
  sources=("${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/"$name-${version#v}")
  find "${sources[0]}" -maxdepth 4 -type f ! -name '*.rs' \
    \( -iname 'licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' \) -print0 |
    sort -z | xargs -0r cat
done
