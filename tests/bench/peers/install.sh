# shellcheck shell=bash disable=SC2154 # It is sourced after tests/lib.sh.

# Installs the programs that Paddock is compared with.
# Sets PADDOCK_PEERS_PYTHON and what the scripts here read.
install_peers() {
  local python=python3 into=$tools/bench/peers wanted=$root/tests/bench/peers/requirements.txt
  PADDOCK_PEERS_OPA=$(tool opa) || return
  PADDOCK_PEERS_VAULT=$(tool vault) || return
  PADDOCK_PEERS_TEMPORAL=$(tool temporal temporalio-cli) || return
  PADDOCK_PEERS_PSQL=$(postgres_bin)/psql

  install_node bench/peers
  PADDOCK_PEERS_NODE=$node_bin/node
  PADDOCK_PEERS_PAPERCLIP=$into/node_modules/@paperclipai/server
  # The program itself, because npm's launcher would run it under another pid.
  PADDOCK_PEERS_CERBOS=$(cd "$into" && "$PADDOCK_PEERS_NODE" --print \
    'require.resolve("@cerbos/cerbos-" + process.platform + "-" + process.arch)') || return

  if ! cmp -s "$wanted" "$into/venv/installed.txt"; then
    python3 -c 'import sys, ensurepip; sys.exit(sys.version_info < (3, 11))' 2>/dev/null ||
      python=$(conda_tool python python=3.13)
    "$python" -m venv --clear "$into/venv"
    "$into/venv/bin/python" -m pip install --quiet --disable-pip-version-check \
      --requirement "$wanted" >&2 || return
    cp "$wanted" "$into/venv/installed.txt"
  fi
  PADDOCK_PEERS_PYTHON=$into/venv/bin/python
  export PADDOCK_PEERS_{PYTHON,OPA,CERBOS,VAULT,TEMPORAL,NODE,PAPERCLIP,PSQL}
}
