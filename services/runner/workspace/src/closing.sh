# Prints the agent's changes as a patch. Runs inside the sandbox, when every process of the agent's is dead.
# shellcheck shell=sh disable=SC2154 # It runs after common.sh.

# Most reviews change nothing, and then no file needs to be read.
if survey >"$state/survey-again" && cmp -s "$state/survey" "$state/survey-again"; then
    exit 0
fi

export GIT_DIR="$state/git" GIT_WORK_TREE="$workspace"
chmod u+rwx "$workspace"
cd "$workspace"

# Leave only what git can read without harm. It would obey the configuration of a nested repository,
# wait for ever on a FIFO called .gitignore, and pass over a directory that it may not enter.
find . \( -type d ! -perm -700 -exec chmod u+rwx {} \; \
    -o -type f ! -perm -400 -exec chmod u+r {} \; -o -name '*' \) \
    \( -iname .git -o -type p -o -type s \) -exec rm -rf {} +

# Git distrusts the timestamp of a file as new as the index, and `add` would store each such file again.
# So compare them once, and then date the index ahead: nothing can change any more.
git update-index -q --ignore-submodules --refresh --force-write-index
touch -t 210001010000 "$GIT_DIR/index"

git add --all
if [ -s "$input/untracked" ]; then
    git update-index -z --force-remove --stdin <"$input/untracked"
fi
git diff-index --cached --patch --binary --ignore-submodules=none HEAD --
