# shellcheck shell=bash
# Sets up what a page of the manual assumes, and then runs the page's commands.
#
# Usage: scenes.sh PAGE COMMAND...
# PAGE is the page's file name, without its folder or `.md`.
set -eo pipefail
page=$1
shift

stop_background_jobs() {
  jobs -p | xargs -r kill 2>/dev/null || true
  wait
}
trap stop_background_jobs EXIT

wait_until() { until "$@" >/dev/null 2>&1; do sleep 0.1; done; }
is_listening() { (: <"/dev/tcp/127.0.0.1/$1"); }
apply_yaml() { paddock apply -f - <<<"$1"; }

# Prints the id in the first row of a `paddock` listing, and fails if there are no rows.
first_id() { paddock "$@" | awk 'NR == 2 { print $1; found = 1 } END { exit !found }'; }

# Writes a program that does nothing.
write_stub() {
  printf '#!/bin/sh\ntrue\n' >"$1"
  chmod +x "$1"
}

api_answers() {
  PADDOCK_ADDR=127.0.0.1:7410 PADDOCK_TOKEN=$(cat ~/.local/share/paddock/keys/admin.token) \
    paddock issue list
}

# Prints a real id for the placeholder $2, such as ID or RUN, in the subcommand $1.
id_for() {
  case $1:$2 in
  *STEP) first_id step list --state succeeded ;;
  card:ID) first_id card list ;;
  quarantine:ID) first_id quarantine list ;;
  step:ID) first_id step list --state unknown ;;
  issue:* | watchdog:ID | *:ISSUE) paddock issue create Work ;;
  *) first_id runs list ;;
  esac
}

# There is no cluster here, so this only renders the chart with the same values.
helm() {
  local values=(--set image.repository=paddock) word
  [[ $* = *database.host* ]] || values+=(--set database.trial.enabled=true)
  for word in "${@:2}"; do
    [[ $word =~ ^--(wait|reuse-values|create-namespace)$ ]] || values+=("$word")
  done
  "$PADDOCK_TEST_HELM" template --kube-version 1.34.0 "${values[@]}" >/dev/null
}

# Every page starts in a clone whose remote has pull request 123, with that commit checked out.
cp -r "$ROOT"/{examples,proto,deploy} .
git branch -M main
git branch pr-123
git reset --quiet --hard HEAD~1
git clone --quiet --bare . ~/origin
git -C ~/origin update-ref refs/pull/123/head pr-123
git remote add origin ~/origin
git merge --quiet --ff-only pr-123
git checkout --quiet --detach
git branch --quiet --force main HEAD~1

mkdir ~/bin
write_stub ~/bin/my-agent
echo a-token >token.txt
echo A plan. >plan.md
PATH=~/bin:$PATH:$(dirname "$PADDOCK_TEST_GRPCURL"):$(dirname "$PADDOCK_TEST_VAULT")
PATH=$(dirname "$PADDOCK_TEST_PYTHON"):$PATH
export ANTHROPIC_API_KEY=sk-dummy-key OPENAI_API_KEY=sk-dummy-key

case $page in
apply)
  paddock secret create registry <token.txt
  cp examples/paddock.yaml .
  ;;
audit | identities | runner) paddock run --base HEAD~1 -- examples/reviewer.sh ;;
budgets)
  apply_yaml 'agents: [{name: reviewer, budget: {monthly: {tokens: 1000}}}]'
  paddock run --max-steps 1 -- sh -c 'paddock step shell true; paddock step shell true; sleep 100' &
  wait_until first_id step list --state stopped
  ;;
gateway)
  write_stub agent.py
  echo '{}' >package.json
  npm install --package-lock-only --offline --no-audit
  git add package*.json
  git -c user.name=test -c user.email=test@example.invalid commit --quiet --message=npm
  ;;
hooks) mkdir ~/.claude ;;
mcp)
  cat >mcp.json <<JSON
{"mcpServers": {"mail": {
  "command": "$PADDOCK_TEST_PYTHON",
  "args": ["$ROOT/tests/agents/mail_server.py"],
  "env": {"MAIL_TOKEN": "a-dummy-token"}
}}}
JSON
  ;;
policy)
  apply_yaml 'agents: [{name: reviewer, policy: {trustPreset: low_trust_review}}]'
  PARENT=$(paddock issue create Parent)
  OWN=$(paddock issue create Own --parent "$PARENT" --contain)
  export OWN
  ;;
python) apply_yaml 'agents: [{name: helper}]' ;;
secrets)
  COMPANY_ID=$(paddock whoami | sed -n 's/^ *company_id: //p')
  echo root >~/.local/share/paddock/keys/vault.token
  export COMPANY_ID VAULT_TOKEN=root
  export VAULT_ADDR=$PADDOCK_TEST_VAULT_ADDR PADDOCK_VAULT_ADDR=$PADDOCK_TEST_VAULT_ADDR
  ;;
serving)
  export PGPORT=${PADDOCK_TEST_POSTGRES##*:}
  "$PADDOCK_TEST_POSTGRES_BIN/createdb" -h 127.0.0.1 -U paddock paddock
  ;;
setup)
  echo '{"scripts": {"test": "true"}}' >package.json
  npm install --package-lock-only --offline --no-audit
  git add package*.json
  git -c user.name=test -c user.email=test@example.invalid commit --quiet --message=npm
  ;;
steps)
  apply_yaml '{tools: [{name: post, class: mail, action: external, risk: low}],
    agents: [{name: helper}]}'
  # Leave a step with an unknown outcome, and reject the card that the page's first command opens.
  paddock run --preset standard --agent helper -- sh -c 'paddock step begin post; exit 1' || true
  (wait_until first_id card list && paddock card reject "$(first_id card list)") &
  ;;
tasks)
  apply_yaml 'agents: [{name: lead, command: ["true"]}, {name: reviewer, command: ["true"]},
    {name: auditor, command: ["true"]}]'
  paddock person set oncall --role approver
  PADDOCK_ISSUE_ID=$(paddock issue create Work)
  export PADDOCK_ISSUE_ID
  ;;
esac

for line in "$@"; do
  echo "\$ $line"

  # Replace the page's placeholders and example ids with real values.
  line=${line//…/example}
  read -r _ subcommand _ <<<"$line"
  line=$(sed -E -e 's/[0-9a-f]{8}-[0-9a-f-]{27}/RUN/' \
    -e "s/ (ID|RUN|ISSUE|STEP|OTHER)\b/ \"\$(id_for ${subcommand//[^a-z]/} \1)\"/g" <<<"$line")

  expected=0
  case $line in
  'cargo run --release -- '*) line="paddock ${line#*-- }" ;;
  # `tests/run install` covers these.
  cargo* | pip* | 'python -m build'* | 'npm pack'* | 'helm package'*) continue ;;
  deploy/release* | sha256sum* | install*) continue ;;
  # `tests/run cluster` covers these, or their equivalents.
  docker* | kubectl* | pg_dump* | createdb*) continue ;;
  # These run until they are stopped.
  'paddock console' | 'paddock runner --repo .') line="timeout 2 $line" expected=124 ;;
  # These show a refusal.
  *'git push --force'* | 'paddock guardrail check'* | 'paddock policy explain'*) expected=3 ;;
  'export PADDOCK_DATABASE_URL'*) stop_background_jobs ;;
  'paddock audit verify') paddock whoami ;;
  esac

  code=0
  eval "$line" || code=$?
  if [ $code != $expected ]; then
    echo "that exited with $code"
    exit 1
  fi

  # A server starts in the background, so wait until it answers.
  case $line in
  'paddock serve policy &'*)
    wait_until is_listening 7411
    wait_until paddock --server 127.0.0.1:7411 whoami
    ;;
  *'paddock serve'*)
    wait_until is_listening 7410
    wait_until api_answers
    ;;
  esac
done
