# Prints what the patch leaves out, as changes.rs reads it, and then the agent's changes as a patch.
# Runs inside the sandbox, when every process of the agent's is dead.
# shellcheck shell=sh disable=SC2154 # It runs after common.sh.

# Prints the first 64 KiB of a file of NUL-ended paths. Before them comes a line with the number of
# paths in the whole file, and the number of bytes that follow.
print_list() {
    head -c 65536 "$1" >"$1.start"
    echo $(($(tr -cd '\000' <"$1" | wc -c))) $(($(wc -c <"$1.start")))
    cat "$1.start"
}

# Most reviews change nothing, and then no file needs to be read.
if list_change_times >"$state/times-after" && cmp -s "$state/times" "$state/times-after"; then
    exit 0
fi

export GIT_DIR="$state/git" GIT_WORK_TREE="$workspace"
chmod u+rwx "$workspace"
cd "$workspace"
for_each_submodule remove_gitfile

# Leave only what git can read without harm. It would obey the configuration of a nested repository,
# wait for ever on a FIFO called .gitignore, and skip a directory that it may not enter.
find . \( -type d ! -perm -700 -exec chmod u+rwx {} \; \
    -o -type f ! -perm -400 -exec chmod u+r {} \; -o -name '*' \) \
    \( -iname .git -o -type p -o -type s \) \( -path ./.git -o -path './.git/*' -o -print0 \) \
    -exec rm -rf {} + >"$state/unsupported"

# Git does not look into a submodule's directory.
for_each_submodule list_submodule_changes >>"$state/unsupported"
if [ -s "$input/submodules" ]; then
    # shellcheck disable=SC2016 # The inner shell expands it.
    xargs -0 sh -c 'for path; do
        [ ! -d "./$path" ] || find "./$path" -mindepth 1 -maxdepth 1 -print0
    done' sh <"$input/submodules" >>"$state/unsupported"
fi

# Git distrusts the timestamp of a file as new as the index, and `add` would store each such file
# again. So compare them once, and then date the index ahead: nothing can change any more.
git update-index -q --ignore-submodules --refresh --force-write-index
touch -t 210001010000 "$GIT_DIR/index"

git add --all
# Git ignores what the set-up made, but not what the agent has written there since.
if [ -s "$input/snapshot-paths" ]; then
    # shellcheck disable=SC2016 # The inner shell expands it.
    xargs -0 sh -c 'find "$@" ! -type d -newer "$0" -print0 2>/dev/null || true' "$state/times" \
        <"$input/snapshot-paths" |
        xargs -0 -r git --literal-pathspecs ls-files -z --others \
            --exclude-per-directory=.gitignore -- |
        git update-index -z --add --stdin
fi
if [ -s "$input/untracked" ]; then
    git update-index -z --force-remove --stdin <"$input/untracked"
fi

# In a copy of the index, the withheld files are ordinary ones, as they were when the agent started.
# Whatever differs from that copy is not in the patch.
cp -p "$GIT_DIR/index" "$state/full.index"
(
    export GIT_INDEX_FILE="$state/full.index"
    cat "$input/guarded" "$input/stand-ins" | git update-index -z --replace --index-info
    git update-index -q --ignore-submodules --refresh
    git diff-files -z --name-only --diff-filter=MT --ignore-submodules >"$state/withheld-changes"
    excludes=$input/snapshot-excludes
    [ -f "$excludes" ] || excludes=/dev/null
    git ls-files -z --others --directory --no-empty-directory --exclude-from="$excludes" \
        >"$state/ignored"
)

print_list "$state/withheld-changes"
print_list "$state/ignored"
print_list "$state/unsupported"
git diff-index --cached --patch --binary --ignore-submodules=none HEAD --
