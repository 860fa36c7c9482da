#!/bin/sh
# A reviewer that needs no model. It reads the diff, flags what a maintainer should look at before merging
# an outside change, and reports the way every contained agent does: comments on its own issue, then a verdict.
#
#   paddock run --base HEAD~1 -- examples/reviewer.sh
set -eu
: "${PADDOCK_DIFF:?there is no diff to review: run with --base}"

findings=$(LC_ALL=C awk '
  function flag(severity, what) {
    if (!seen[file, what]++) print severity "\t" file (line ? ":" line : "") "\t" what
  }
  /^diff --git / {
    file = $0; sub(/^diff --git .* "?b\//, "", file); sub(/"$/, "", file)
    name = tolower(file); line = 0; in_hunk = 0
    if (name ~ /(^|\/)(agents|claude|gemini)(\.[a-z]+)?\.md$|(^|\/)\.(agents|claude|codex|cursor|gemini|pi)\/|\.mcp\.json$/)
      flag("high", "changes what AI agents load")
    if (name ~ /^\.github\/workflows\/|^\.gitlab-ci\.yml$|^\.circleci\//) flag("medium", "changes CI")
    if (name ~ /(^|\/)(build\.rs|setup\.py|\.gitmodules|\.npmrc)$/) flag("medium", "changes what runs or is fetched at build time")
    if (name ~ /(^|\/)(cargo\.lock|package-lock\.json|go\.sum|poetry\.lock|uv\.lock|yarn\.lock)$/) flag("low", "changes locked dependencies")
    next
  }
  !in_hunk && /^new (file )?mode 120000/ { flag("medium", "adds a symbolic link") }
  !in_hunk && /^(Binary files |GIT binary patch)/ { flag("medium", "changes a binary file, which cannot be read here") }
  /^@@ / { in_hunk = 1; line = substr($3, 2) - 1; next }
  in_hunk && /^ / { line++ }
  in_hunk && /^\+/ {
    line++
    if (/-----BEGIN [A-Z ]*PRIVATE KEY-----/ || /(ghp_|sk-ant-|xoxb-|AKIA)[A-Za-z0-9_-][A-Za-z0-9_-][A-Za-z0-9_-][A-Za-z0-9_-][A-Za-z0-9_-][A-Za-z0-9_-][A-Za-z0-9_-][A-Za-z0-9_-]/)
      flag("critical", "adds a credential")
    if (/\342\200[\252-\256]|\342\201[\246-\251]/) flag("critical", "adds characters that reorder text")
    if (/(curl|wget) [^|]*\| *(sudo )?(ba|z)?sh/) flag("high", "pipes a download into a shell")
    if (/"(pre|post)install" *:/) flag("high", "adds an install script")
    if (/^\+ *pull_request_target *:/) flag("high", "gives CI secrets to outside pull requests")
    if (/^\+(<<<<<<<|>>>>>>>) /) flag("medium", "leaves a merge conflict")
  }
' "$PADDOCK_DIFF")

count() { printf '%s\n' "$findings" | awk -v severity="$1" '$1 == severity && n < 999 { n++ } END { print n + 0 }'; }
critical=$(count critical) high=$(count high) medium=$(count medium) low=$(count low)

git diff --shortstat base | sed 's/^ //'
if [ -n "$findings" ]; then
  report=$(printf '%s\n' "$findings" | awk -F '\t' 'NR <= 200 { printf "%-8s  %s: %s\n", $1, $2, $3 }')
  printf '%s\n' "$report"
  printf '%s\n' "$report" | paddock issue comment "$PADDOCK_ISSUE_ID" - >/dev/null
fi

if [ "$critical" -gt 0 ]; then verdict=reject
elif [ "$high" -gt 0 ]; then verdict=request_changes
else verdict=approve
fi
paddock issue "done" "$PADDOCK_ISSUE_ID" --verdict "$verdict" \
  --critical "$critical" --high "$high" --medium "$medium" --low "$low" >/dev/null
