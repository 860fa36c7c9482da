# The start of both setup.sh and closing.sh.
# shellcheck shell=sh disable=SC2154 # input, state, workspace and home are set by the caller.

# Spares git a round trip to the kernel for each object, as on the host.
export MALLOC_TOP_PAD_=4194304

# Lists each file with its change time, which no process can set. It fails without GNU find, and
# then the closing script does without it. So it does after a set-up, whose many files would delay
# the agent's start.
list_change_times() {
    [ ! -s "$input/snapshot-excludes" ] || return 1
    find "$workspace" -path "$workspace/.git" -prune -o -printf '%C@ %i %p\0' 2>/dev/null
}
