# shellcheck shell=bash
# Sets the scene for a page of the manual, and runs its commands:  scenes.sh PAGE COMMAND...
set -eo pipefail
stop() { jobs -p | xargs -r kill 2>/dev/null || true; wait; }
trap stop EXIT
until_it() { until "$@" >/dev/null 2>&1; do sleep 0.1; done; }
listens() { (: <"/dev/tcp/127.0.0.1/$1"); }
first() { paddock "$@" | awk 'NR == 2 { print $1; found = 1 } END { exit !found }'; }
declared() { paddock apply -f - <<<"$1"; }
program() { printf '#!/bin/sh\n%s\n' "$2" >"$1" && chmod +x "$1"; }

cp -r "$ROOT"/{examples,proto,deploy} .
git branch -M main && git branch pr-123 && git reset --quiet --hard HEAD~1
git clone --quiet --bare . ~/origin && git -C ~/origin update-ref refs/pull/123/head pr-123 && git remote add origin ~/origin
git merge --quiet --ff-only pr-123 && git checkout --quiet --detach && git branch --quiet --force main HEAD~1
mkdir ~/bin && program ~/bin/my-agent true && echo a-token >token.txt && echo A plan. >plan.md
PATH=~/bin:$PATH:$(dirname "$PADDOCK_TEST_GRPCURL"):$(dirname "$PADDOCK_TEST_VAULT")
PATH=$(dirname "$PADDOCK_TEST_PYTHON"):$PATH
export ANTHROPIC_API_KEY=sk-dummy-key OPENAI_API_KEY=sk-dummy-key

# What a placeholder stands for, in a command about $1.
placeholder() {
  case $1:$2 in
  *STEP) first step list --state succeeded ;;
  card:ID) first card list ;;
  quarantine:ID) first quarantine list ;;
  step:ID) first step list --state unknown ;;
  issue:* | watchdog:ID | *:ISSUE) paddock issue create Work ;;
  *) first runs list ;;
  esac
}
a_run() { paddock run --base HEAD~1 -- examples/reviewer.sh; }

case $1 in
apply) paddock secret create registry <token.txt && cp examples/paddock.yaml . ;;
audit | identities | runner) a_run ;;
budgets)
  declared 'agents: [{name: reviewer, budget: {monthly: {tokens: 1000}}}]'
  paddock run --max-steps 1 -- sh -c 'paddock step shell true; paddock step shell true; sleep 100' &
  until_it first step list --state stopped
  ;;
gateway)
  program agent.py true && echo '{}' >package.json && npm install --package-lock-only --offline --no-audit
  git add package*.json && git -c user.name=test -c user.email=test@example.invalid commit --quiet --message=npm
  ;;
hooks) mkdir ~/.claude ;;
mcp) echo "{\"mcpServers\": {\"mail\": {\"command\": \"$PADDOCK_TEST_PYTHON\", \"args\": [\"$ROOT/tests/agents/mail_server.py\"],
  \"env\": {\"MAIL_TOKEN\": \"a-dummy-token\"}}}}" >mcp.json ;;
policy)
  declared 'agents: [{name: reviewer, policy: {trustPreset: low_trust_review}}]'
  PARENT=$(paddock issue create Parent) && OWN=$(paddock issue create Own --parent "$PARENT" --contain) && export OWN
  ;;
python) declared 'agents: [{name: helper}]' ;;
secrets)
  COMPANY_ID=$(paddock whoami | sed -n 's/^ *company_id: //p') && echo root >~/.local/share/paddock/keys/vault.token
  export COMPANY_ID VAULT_ADDR=$PADDOCK_TEST_VAULT_ADDR VAULT_TOKEN=root PADDOCK_VAULT_ADDR=$PADDOCK_TEST_VAULT_ADDR
  ;;
serving) export PGPORT=${PADDOCK_TEST_POSTGRES##*:} && "$PADDOCK_TEST_POSTGRES_BIN/createdb" -h 127.0.0.1 -U paddock paddock ;;
steps)
  declared '{tools: [{name: post, class: mail, action: external, risk: low}], agents: [{name: helper}]}'
  paddock run --preset standard --agent helper -- sh -c 'paddock step begin post; exit 1' || true
  (until_it first card list && paddock card reject "$(first card list)") &
  ;;
tasks)
  declared 'agents: [{name: lead, command: ["true"]}, {name: reviewer, command: ["true"]}, {name: auditor, command: ["true"]}]'
  paddock person set oncall --role approver && PADDOCK_ISSUE_ID=$(paddock issue create Work) && export PADDOCK_ISSUE_ID
  ;;
esac

# With no cluster here, the chart is rendered with the same values.
helm() {
  local values=(--set image.repository=paddock) word
  [[ $* = *database.host* ]] || values+=(--set database.trial.enabled=true)
  for word in "${@:2}"; do [[ $word =~ ^--(wait|reuse-values|create-namespace)$ ]] || values+=("$word"); done
  "$PADDOCK_TEST_HELM" template --kube-version 1.34.0 "${values[@]}" >/dev/null
}

for line in "${@:2}"; do
  echo "\$ $line"
  line=${line//…/example} expected=0 code=0
  read -r _ subject _ <<<"$line"
  line=$(sed -E "s/[0-9a-f]{8}-[0-9a-f-]{27}/RUN/; s/ (ID|RUN|ISSUE|STEP|OTHER)\b/ \"\$(placeholder ${subject//[^a-z]/} \1)\"/g" <<<"$line")
  case $line in
  'cargo run --release -- '*) line="paddock ${line#*-- }" ;;
  # `tests/run install` does these, and `tests/run cluster` the next, or their like.
  cargo* | pip* | 'python -m build'* | 'npm pack'* | 'helm package'* | deploy/release* | sha256sum* | install*) continue ;;
  docker* | kubectl* | pg_dump* | createdb*) continue ;;
  # These go on until they are stopped.
  'paddock console' | 'paddock runner --repo .') line="timeout 2 $line" expected=124 ;;
  *'git push --force'* | 'paddock guardrail check'* | 'paddock policy explain'*) expected=3 ;;
  'export PADDOCK_DATABASE_URL'*) stop ;;
  'paddock audit verify') paddock whoami ;;
  esac
  eval "$line" || code=$?
  [ $code = $expected ] || { echo "that exited with $code" && exit 1; }
  case $line in
  'paddock serve policy &'*) until_it listens 7411 && until_it paddock --server 127.0.0.1:7411 whoami ;;
  *'paddock serve'*) until_it listens 7410 && until_it env PADDOCK_ADDR=127.0.0.1:7410 sh -c 'PADDOCK_TOKEN=$(cat ~/.local/share/paddock/keys/admin.token) paddock issue list' ;;
  esac
done
