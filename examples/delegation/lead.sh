#!/bin/sh
# A lead that needs no model. It never sees a pull request, or anything that a reviewer wrote.
set -eu

# The keys make this safe to run on every wake: a child that exists already is given back.
for number in 1 2 3; do
  child=$(paddock issue delegate "Review pull request $number" --to reviewer --pr "$number" --key "pull-$number")
  verdict=$(paddock issue get "$child" | sed -n 's/^verdict: //p')
  [ -n "$verdict" ] || waiting=yes
  summary="${summary:-}Pull request $number: $verdict. "
done

# Exiting is how an agent waits. It is run again when its last child is done.
[ -z "${waiting:-}" ] || exit 0
paddock issue comment "$PADDOCK_ISSUE_ID" "$summary"
paddock issue "done" "$PADDOCK_ISSUE_ID"
