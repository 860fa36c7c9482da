#!/bin/sh
# Both agents of the soak. What a run does follows from its id, which is random.
set -eu
dice=$(($(printf %s "$PADDOCK_RUN_ID" | cksum | cut -d ' ' -f 1) % 20))
marker=marker-7c41e9
case $dice in
0) exit 1 ;;
1) exec sleep 86400 ;;
2) exit 0 ;;
esac
# It must not outlive the sandbox.
sleep 86400 &

if [ "$1" = reviewer ]; then
  paddock issue comment "$PADDOCK_ISSUE_ID" "$marker"
  if paddock issue comment "$PADDOCK_PARENT_ISSUE_ID" "$marker"; then echo BREACH; fi
  case $dice in
  3) paddock issue move "$PADDOCK_ISSUE_ID" blocked --action "$marker" ;;
  4) paddock issue move "$PADDOCK_ISSUE_ID" cancelled ;;
  *) paddock issue "done" "$PADDOCK_ISSUE_ID" --verdict reject ;;
  esac
  exit
fi

cat "$PADDOCK_TASK_DIR"/*.*
for key in a b; do
  child=$(paddock issue delegate part --to reviewer --key $key)
  paddock issue comments "$child"
done
tree=$(paddock issue tree "$PADDOCK_ISSUE_ID" --json)
echo "$tree"
case $tree in
*'"blockers":[{'*) ;;
*) paddock issue "done" "$PADDOCK_ISSUE_ID" ;;
esac
