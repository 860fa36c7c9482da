# Checks the commit out. Runs inside the sandbox, before the agent.
# shellcheck shell=sh disable=SC2154 # It runs after common.sh.

# Writes the files that the index records in $1 describe below $2, leaving the real index alone.
write_out() {
    [ -s "$input/$1" ] || return 0
    GIT_INDEX_FILE=$state/$1.index git update-index -z --index-info <"$input/$1"
    GIT_INDEX_FILE=$state/$1.index git checkout-index --all --prefix="$2/"
}

# Git does not always say why it could not write a file. Here there is only one reason.
explain_checkout() {
    read -r first <"$state/errors" || true
    case $first in
    *"unable to write"* | *"No space left"*)
        echo "its files do not fit in the sandbox's disk limit; raise it with --disk" >&2
        ;;
    *) echo "$first" >&2 ;;
    esac
    exit 1
}

if [ -f "$input/snapshot.tar" ]; then
    tar -xf "$input/snapshot.tar" -C / 2>"$state/errors" || explain_checkout
fi

cd "$workspace"
cp -R "$input/git" .git
if [ -s "$input/snapshot-excludes" ]; then
    cat "$input/snapshot-excludes" >>.git/info/exclude
fi
{
    mkdir "$state/withheld"
    cp "$input/INDEX.txt" "$state/withheld"
    write_out copies "$state/withheld"
} &
copying_withheld=$!

git read-tree HEAD

# Withheld files stay in the index, marked so that git does not miss them.
if [ -s "$input/withheld" ]; then
    git update-index -z --skip-worktree --stdin <"$input/withheld"
fi
# With --force, the commit's files replace whatever a set-up left in their way.
git -c checkout.workers=0 -c checkout.thresholdForParallelism=2000 checkout-index \
    --force --index -z --stdin <"$input/checkout" 2>"$state/errors" || explain_checkout
for_each_submodule check_out_submodule

if [ -d "$input/home" ]; then
    cp -R "$input/home/." "$home"
fi

wait "$copying_withheld"
write_out stand-ins "$workspace"

# For the closing script. The agent can read the state directory, but not write to it.
cp -R .git "$state/git"
if { list_change_times >"$state/times" && [ -s "$state/times" ]; } ||
    [ -s "$input/snapshot-paths" ]; then
    # File times move in ticks. Let one pass, so that any change by the agent shows as a new time.
    until : >"$state/tick" && [ -n "$(find "$state/tick" -newer "$state/times")" ]; do :; done
fi
