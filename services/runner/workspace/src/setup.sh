# Checks the commit out. Runs inside the sandbox, before the agent.
# shellcheck shell=sh disable=SC2154 # input, state and workspace are set by the caller.

# Writes the files that the index records in $1 describe below $2, leaving the real index alone.
write_out() {
    [ -s "$input/$1" ] || return 0
    GIT_INDEX_FILE=$state/$1.index git update-index -z --index-info <"$input/$1"
    GIT_INDEX_FILE=$state/$1.index git checkout-index --all --prefix="$2/"
}

cd "$workspace"
cp -R "$input/git" .git
git read-tree HEAD

# Withheld files stay in the index, marked so that git does not miss them.
if [ -s "$input/withheld" ]; then
    git update-index -z --skip-worktree --stdin <"$input/withheld"
fi
git -c checkout.workers=0 -c checkout.thresholdForParallelism=2000 \
    checkout-index --index -z --stdin <"$input/checkout"

mkdir "$state/withheld"
cp "$input/INDEX.txt" "$state/withheld"
write_out copies "$state/withheld"
write_out stand-ins "$workspace"

# For the closing step. The agent can read the state directory, but not write to it.
cp -R .git "$state/git"
