# Runs an empty PostgreSQL that trusts every connection, inside a sandbox.
# shellcheck shell=sh

# Debian and Red Hat keep the server's programs off PATH. The last directory has the newest.
if ! command -v initdb >/dev/null; then
    for directory in /usr/lib/postgresql/*/bin /usr/pgsql-*/bin; do
        if [ -x "$directory/initdb" ]; then PATH=$directory:$PATH; fi
    done
fi
if ! command -v initdb >/dev/null; then
    echo "PostgreSQL's server is not installed on this host, or in this image"
    exit 1
fi

initdb --pgdata ~/data --username postgres --auth trust --no-sync
exec postgres -D ~/data -k ~ -c fsync=off
