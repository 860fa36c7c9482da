# Functions for the submodules that are checked out. submodules/layout.rs describes their input.
# shellcheck shell=sh disable=SC2154 # It runs after common.sh.

# Runs the function $1 for each submodule, parents first, in a subshell. It gets $module, the
# submodule's input, and $path, its place in the workspace.
for_each_submodule() {
    for module in "$input"/modules/*; do
        [ -d "$module" ] || continue
        IFS= read -r path <"$module/path"
        ("$1")
    done
}

# Fails if the submodule's directory is missing, or if a link leads to it.
enter_submodule() {
    cd -P "$workspace/$path" 2>/dev/null && [ "$PWD" = "$workspace/$path" ]
}

list_untracked() {
    git ls-files --others --directory --no-empty-directory
}

check_out_submodule() {
    if ! enter_submodule; then
        echo "the submodule $path is not a directory" >&2
        exit 1
    fi
    rm -rf .git
    cat "$module/gitfile" >.git
    git read-tree HEAD
    if [ -s "$module/withheld" ]; then
        git update-index -z --skip-worktree --stdin <"$module/withheld"
    fi
    git checkout-index --force --index -z --stdin <"$module/checkout" 2>"$state/errors" ||
        explain_checkout
    # The agent did not make what is here already.
    list_untracked >"$state/${module##*/}.untracked"
    # Its parent would otherwise show it as changed.
    if [ -e "$module/substitute" ]; then
        git -C .. update-index --skip-worktree -- "${path##*/}"
    fi
}

# Removes the .git that set-up wrote, so that it is not reported as a nested repository.
remove_gitfile() {
    if enter_submodule && [ -f .git ] && cmp -s .git "$module/gitfile"; then
        rm -f .git 2>/dev/null || true
    fi
}

# Prints the paths that the agent changed in the submodule, each ended by a NUL.
list_submodule_changes() {
    if ! enter_submodule; then
        printf '%s\0' "$path"
        return
    fi
    export GIT_DIR="$state/git/modules/${module##*/}" GIT_WORK_TREE="$PWD"
    before=$state/${module##*/}.untracked
    # A file that was written in place of a withheld one then counts as new.
    git update-index -z --force-remove --stdin <"$module/withheld"
    git update-index -q --ignore-submodules --refresh
    {
        git diff-files --name-only --ignore-submodules
        list_untracked | sort - "$before" "$before" | uniq -u
    } | while IFS= read -r file; do
        printf '%s/%s\0' "$path" "$file"
    done
}
