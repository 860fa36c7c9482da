# Prints the path of the newest regular file that matches the pattern, a NUL, and its content.
# Runs inside the sandbox, when every process of the agent's is dead.
# shellcheck shell=sh disable=SC2154,SC3013 # The caller sets the variables, and every sh has -nt.

cd "$home"
newest=
for file in $pattern; do
    if [ -L "$file" ] || [ ! -f "$file" ]; then
        continue
    fi
    if [ -z "$newest" ] || [ "$file" -nt "$newest" ]; then
        newest=$file
    fi
done
if [ -n "$newest" ]; then
    printf '%s\0' "$newest"
    head -c "$max_bytes" "$newest"
fi
