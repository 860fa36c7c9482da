# shellcheck shell=bash
# Installs and starts what the suites need. Everything goes under target/tools or a temporary
# directory, and whatever is started here is stopped when the script exits.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
tools=${PADDOCK_TOOLS:-$root/target/tools}
scratch=$(mktemp -d)
chmod 755 "$scratch"
started=()

clean_up() {
  if [ ${#started[@]} -gt 0 ]; then
    kill -INT "${started[@]}" 2>/dev/null || true
    wait "${started[@]}" 2>/dev/null || true
  fi
  rm -rf "$scratch"
}
trap clean_up EXIT

# Prints the path of a program, from PATH or else from its conda-forge package.
tool() {
  command -v "$1" || conda_tool "$1" "${2:-$1}"
}

conda_tool() {
  local program=$1 package=$2 into=$tools/${2%=*}
  if [ ! -x "$into/bin/$program" ]; then
    if ! command -v micromamba >/dev/null; then
      echo "$package is needed: put $program on PATH," \
        "or install micromamba and it will be fetched" >&2
      return 1
    fi
    echo "installing $package" >&2
    micromamba create --yes --quiet --prefix "$into" --channel conda-forge "$package" >&2
  fi
  echo "$into/bin/$program"
}

free_port() {
  local port
  while port=$((20000 + RANDOM % 10000)); (: <"/dev/tcp/127.0.0.1/$port") 2>/dev/null; do :; done
  echo "$port"
}

wait_until() {
  for _ in $(seq 300); do
    "$@" >/dev/null 2>&1 && return
    sleep 0.1
  done
  echo "gave up waiting for: $*" >&2
  cat "$scratch"/*.log >&2
  return 1
}

postgres_bin() {
  local found
  found=$(find /usr/lib/postgresql -name initdb 2>/dev/null | sort -V | tail -n 1) || true
  dirname "$(readlink -f "${found:-$(tool initdb postgresql)}")"
}

# A throwaway server on loopback, with its default durability. Sets PADDOCK_TEST_POSTGRES.
start_postgres() {
  local bin port as=()
  bin=$(postgres_bin)
  port=$(free_port)
  mkdir "$scratch/postgres"
  if [ "$(id -u)" = 0 ]; then
    # PostgreSQL refuses to run as root. The capability lets it reach its own files under a private
    # home.
    chown 65534 "$scratch/postgres"
    as=(setpriv --reuid 65534 --regid 65534 --clear-groups
      --inh-caps +dac_override --ambient-caps +dac_override)
  fi
  "${as[@]}" "$bin/initdb" --no-sync --auth trust --username paddock --encoding UTF8 --no-locale \
    "$scratch/postgres" >"$scratch/initdb.log"
  # The trap does not run if this script is killed.
  "${as[@]}" setpriv --pdeathsig INT "$bin/postgres" -D "$scratch/postgres" \
    -h 127.0.0.1 -p "$port" -k '' -N 800 >"$scratch/postgres.log" 2>&1 &
  started+=($!)
  wait_until "$bin/pg_isready" -h 127.0.0.1 -p "$port" -U paddock -d postgres
  export PADDOCK_TEST_POSTGRES=postgres://paddock@127.0.0.1:$port
}

# A development server on loopback, with nothing stored on disk.
# Sets PADDOCK_TEST_VAULT and its address.
start_vault() {
  local port
  PADDOCK_TEST_VAULT=$(tool vault)
  port=$(free_port)
  HOME=$scratch CHECKPOINT_DISABLE=1 setpriv --pdeathsig INT "$PADDOCK_TEST_VAULT" server \
    -dev -dev-no-store-token -dev-root-token-id=root \
    -dev-listen-address="127.0.0.1:$port" >"$scratch/vault.log" 2>&1 &
  started+=($!)
  export PADDOCK_TEST_VAULT PADDOCK_TEST_VAULT_ADDR=http://127.0.0.1:$port
  VAULT_ADDR=$PADDOCK_TEST_VAULT_ADDR VAULT_TOKEN=root \
    wait_until "$PADDOCK_TEST_VAULT" kv put secret/ready yes=1
}

# Installs the packages of tests/NAME/package.json, and a Node.js for them. Sets node_bin.
install_node() {
  local node into=$tools/$1
  node=$(command -v node || true)
  if [ -z "$node" ] || ! "$node" -e 'process.exit(+(parseInt(process.versions.node) < 24))'; then
    node=$(conda_tool node nodejs=24)
  fi
  node_bin=$(dirname "$node")
  if ! cmp -s "$root/tests/$1/package.json" "$into/installed.json"; then
    echo "installing the packages of tests/$1" >&2
    mkdir -p "$into"
    cp "$root/tests/$1/package.json" "$into"
    (cd "$into" &&
      PATH=$node_bin:$PATH npm install --ignore-scripts --no-audit --no-fund --loglevel error >&2)
    cp "$into/package.json" "$into/installed.json"
  fi
}

# Installs the real agents and the providers' TypeScript SDKs. Sets PADDOCK_TEST_AGENTS_PATH and
# PADDOCK_TEST_NODE_MODULES.
install_agents() {
  install_node agents
  PADDOCK_TEST_AGENTS_PATH=$tools/agents/node_modules/.bin:$node_bin
  PADDOCK_TEST_AGENTS_PATH+=:$(dirname "$(command -v git)"):/usr/bin:/bin
  export PADDOCK_TEST_AGENTS_PATH PADDOCK_TEST_NODE_MODULES=$tools/agents/node_modules
}

# Finds Chromium or, as root on Debian, installs it. Sets PADDOCK_TEST_CHROMIUM.
install_chromium() {
  local find=(command -v chromium chromium-browser google-chrome)
  if ! "${find[@]}" >/dev/null; then
    echo "installing Chromium" >&2
    apt-get -qq update && apt-get -qq install --yes --no-install-recommends \
      chromium fonts-dejavu-core >"$scratch/apt.log"
  fi
  PADDOCK_TEST_CHROMIUM=$("${find[@]}" | head -n 1)
  export PADDOCK_TEST_CHROMIUM
}

# Installs the Python adapter as a user would, and what its tests need. Sets PADDOCK_TEST_PYTHON.
install_python() {
  local python=python3 into=$tools/venv wanted=$root/adapters/python/requirements-test.txt
  if ! cmp -s "$wanted" "$into/installed.txt"; then
    python3 -c 'import sys, ensurepip; sys.exit(sys.version_info < (3, 11))' 2>/dev/null ||
      python=$(conda_tool python python=3.13)
    "$python" -m venv --clear "$into"
    "$into/bin/python" -m pip install --quiet --disable-pip-version-check --requirement "$wanted"
    cp "$wanted" "$into/installed.txt"
  fi
  "$into/bin/python" -m pip install --quiet --disable-pip-version-check \
    --no-deps --no-build-isolation --force-reinstall "$root/adapters/python"
  export PADDOCK_TEST_PYTHON=$into/bin/python
}

# Runs a command in a network namespace that has only loopback.
offline() {
  local user=() raise='
import fcntl, os, socket, struct, sys
SET_FLAGS, UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SET_FLAGS, struct.pack("16sH22x", b"lo", UP))
os.execvp(sys.argv[1], sys.argv[1:])'
  [ "$(id -u)" = 0 ] || user=(--map-current-user --keep-caps)
  unshare --net "${user[@]}" "${PADDOCK_TEST_PYTHON:-$(tool python3 python=3.13)}" -c "$raise" \
    setpriv --inh-caps -all --ambient-caps -all "$@"
}

# An image of this host's PostgreSQL. It has no git, so it also stands in for an agent's own image.
postgres_image() {
  local bin into=$scratch/postgres-image program part
  bin=$(postgres_bin)
  mkdir -p "$into"/{bin,etc,tmp}
  for part in "${bin%/bin}" /usr/share/postgresql /usr/share/zoneinfo; do
    [ ! -e "$part" ] || tar -C / -c "${part#/}" | tar -C "$into" -x
  done
  for program in postgres initdb pg_isready; do
    ldd "$bin/$program" | grep -o '/[^ ]*' | xargs cp -L --parents -t "$into"
  done
  cp "$(command -v busybox)" "$into/bin"
  for program in sh rm mv chmod; do ln -s busybox "$into/bin/$program"; done
  echo 'postgres:x:999:999::/tmp:/bin/sh' >"$into/etc/passwd"
  chmod -R a+rX "$into"
  "$root/deploy/image/pack.sh" "$into" localhost/postgres:dev \
    "{\"Env\": [\"PATH=$bin:/bin\", \"FROM_IMAGE=yes\"]}"
}

# A one-node cluster that has the image of $1, a paddock binary. It needs root and Debian.
# Sets PADDOCK_TEST_KUBE.
start_cluster() {
  export KUBE_RIG_DIR=${KUBE_RIG_DIR:-${TMPDIR:-/tmp}/paddock-kube}
  export PADDOCK_TEST_KUBE=$root/tests/cluster/kube
  "$PADDOCK_TEST_KUBE" install 2>"$scratch/install.log" ||
    { cat "$scratch/install.log" >&2; return 1; }
  [ ! -e "$KUBE_RIG_DIR/init.pid" ] || "$PADDOCK_TEST_KUBE" down
  trap '"$PADDOCK_TEST_KUBE" down; clean_up' EXIT
  "$PADDOCK_TEST_KUBE" up >"$scratch/kube.log" 2>&1 || { cat "$scratch/kube.log" >&2; return 1; }
  (
    PATH=$KUBE_RIG_DIR/deb/bin:$KUBE_RIG_DIR/deb/usr/bin:$PATH
    "$root/deploy/image/build.sh" localhost/paddock:dev /dev/stdout "$1" |
      "$PADDOCK_TEST_KUBE" import
    postgres_image | "$PADDOCK_TEST_KUBE" import
  )
  PADDOCK_TEST_POSTGRES_BIN=$(postgres_bin) PADDOCK_TEST_PROMTOOL=$KUBE_RIG_DIR/deb/usr/bin/promtool
  export PADDOCK_TEST_POSTGRES_BIN PADDOCK_TEST_PROMTOOL
}
