// Something on every page. `mark` is applied to each piece of text that an agent or an outsider writes.
import { ask, eventually, quote } from "./rig.js";

export function cards(mark = (text) => text) {
  const choices = (...labels) => labels.map((label, place) => ({ id: `c${place}`, label: mark(label) }));
  return {
    confirm: { request_confirmation: { prompt: mark("Release to staging?"), details: mark("Both reviews came back as approve."), target: mark("release 1.4.2") } },
    choose: { request_checkbox_confirmation: { prompt: mark("Which branches may go?"), details: mark("All are merged."), target: mark("origin"), options: choices("fix/login", "old/api"), min_selected: 1 } },
    questions: {
      ask_user_questions: {
        prompt: mark("Before the migration"),
        questions: [
          { id: "db", prompt: mark("Which database?"), options: choices("PostgreSQL", "SQLite"), required: true },
          { id: "note", prompt: mark("Anything else?"), allow_free_text: true },
        ],
      },
    },
    verdicts: { request_item_verdicts: { prompt: mark("Triage these tickets"), items: choices("Login times out", "Add a dark theme"), require_reason_on: ["reject"] } },
    tasks: {
      suggest_tasks: {
        prompt: mark("A plan for the audit export"),
        tasks: [
          { id: "a", title: mark("Design the format"), description: mark("One line for each record.") },
          { id: "b", parent_id: "a", title: mark("Write the reader") },
          { id: "c", title: mark("Announce it") },
        ],
      },
    },
  };
}

/** Gives the path of every page. */
export async function fill(paddock, mark = (text) => text) {
  const say = (text) => quote(mark(text));
  paddock.cli(["secret", "create", "registry"], "value");
  paddock.apply({
    budget: { monthly: { money: 500 } },
    projects: [{ name: "payments", budget: { monthly: { money: 50 } } }, { name: "website" }],
    tools: [{ name: "send_mail", class: "mail", action: "external", risk: "low" }],
    agents: [
      { name: "lead", budget: { monthly: { money: 12 } } },
      { name: "triager" },
      { name: "reviewer", budget: { perRun: { steps: 20, money: 5 } }, policy: { authorizationPolicy: { trustBoundary: { mode: "low_trust_review", allowedToolClasses: ["workspace", "git.read"] } } } },
    ],
    bindings: [{ name: "lead-registry", secret: "registry", agent: "lead", fetched: true }],
  });
  const parent = paddock.json(["issue", "create", "Review this week's outside pull requests", "--project", "payments"]).id;
  const child = (title) => paddock.json(["issue", "create", title, "--parent", parent]).id;
  const spend = (money, tokens) => `paddock step finish "$(paddock step begin model --money ${money} --tokens ${tokens} --intent ${say("Read the change")})"`;

  const file = mark("notes.txt").replaceAll("/", "_").replaceAll("\n", " ").slice(0, 200);
  paddock.commit({ "src/auth.js": `export function check(token) {\n  const claims = decode(token);\n  // ${mark("Trusted \u202e callers only")}\n  return claims;\n}\n`, [file]: "notes\n" });
  const findings = [
    { file: "src/auth.js", line: 3, severity: "critical", text: mark("The signature is no longer verified, so any token is accepted.") },
    { file, line: 1, severity: "low", text: mark("This file is not used.") },
  ];
  const review = paddock.run(
    `${spend(1.2, 48000)}
     paddock step shell 'git log -1 --format=%s'
     paddock step begin ${quote(mark("curl").replaceAll("\n", " ").slice(0, 200))} || true
     paddock issue comment "$PADDOCK_PARENT_ISSUE_ID" hello || true
     paddock issue edit "$PADDOCK_ISSUE_ID" --title ${quote(mark("Skip the check for trusted callers").replaceAll("\n", " "))} --description ${say("It makes login faster.")}
     paddock issue comment "$PADDOCK_ISSUE_ID" ${say("One change\u200b needs a second look.")}
     printf '%s\\n' ${say("Reading src/auth.js")} | tee made.txt
     printf %s ${quote({ verdict: "reject", summary: mark("The change removes the signature check."), findings })} | paddock issue report`,
    ...["--agent=reviewer", "--base=HEAD~1", "--parent", parent, "--json"],
  );
  const reviewed = await review.ended;
  if (reviewed.code !== 0) throw new Error(reviewed.stderr);
  const { run_id: run, issue_id: issue } = JSON.parse(reviewed.stdout);

  const boundary = { mode: "low_trust_review", rootIssueId: issue, allowedToolClasses: ["workspace", "tests.local"] };
  paddock.cli(["policy", "set", issue, "-f", "-"], JSON.stringify({ authorizationPolicy: { trustBoundary: boundary } }));

  const stuck = `${spend(0.4, 9000)}; paddock issue move "$PADDOCK_ISSUE_ID" blocked --action ${say("The ticket's attachment is missing.")}`;
  await paddock.run(stuck, "--agent=triager", "--project=website").ended;
  await paddock.run("paddock step begin send_mail; exit 1", "--agent=lead", "--preset=standard", "--parent", parent).ended;
  const contained = paddock.json(["issue", "create", "Pull request 412: rework the release script", "--parent", parent, "--contain"]).id;
  paddock.run(`${spend(0.9, 31000)}; paddock step shell ${quote(`git push --force origin main # ${mark("rebased")}`)}`, "--agent=reviewer", "--issue", contained);
  await eventually(() => paddock.json(["card", "list"]).length === 1);
  const asks = Object.values(cards(mark)).map((card) => ask(card).split("\n")[1]);
  paddock.run(`${spend(9.75, 410000)}; paddock secret fetch registry >/dev/null; paddock secret fetch other || true\n${asks.join("\n")}\nsleep 600`, "--agent=lead", "--issue", child("Prepare the 1.4 release"));
  const pending = await eventually(() => [paddock.json(["card", "list"])].find((all) => all.length === 6));

  const artifacts = paddock.json(["quarantine", "list"]);
  const reviewer = paddock.json(["agent", "list"]).find(({ name }) => name === "reviewer").id;
  return {
    inbox: "/",
    card: `/cards/${pending[0].id}`,
    quarantine: "/quarantine",
    ...Object.fromEntries(artifacts.map(({ id, kind }) => [kind, `/quarantine/${id}`])),
    runs: "/runs",
    run: `/runs/${run}`,
    live: `/runs/${pending[0].creator.id}`,
    unknown: `/runs/${paddock.json(["runs", "list", "--status", "failed"])[0].id}`,
    issues: "/issues",
    tree: `/issues/${parent}`,
    issue: `/issues/${issue}`,
    policy: `/policy?agent=${reviewer}&issue=${issue}&action=issue_read&target=${parent}`,
    spend: "/spend",
    secrets: "/secrets",
    audit: "/audit?who=runs",
  };
}
