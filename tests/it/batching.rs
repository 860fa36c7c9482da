//! Calls that arrive together share a transaction, and each is decided as if it had come alone.

use std::time::Duration;

use futures_util::future::join_all;
use paddock_api::ServiceName;
use paddock_trust::Reason;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::{
    gate::{begin, said, step},
    rig::{Client, Fixture, Text, Topology, wait_until},
    secrets::fetch,
};

/// A kind of write that is batched.
struct WriteKind {
    /// Its `kind` label in the metrics.
    label: &'static str,
    service: ServiceName,
    /// A table that every such write changes.
    table: &'static str,
}

const STEPS: WriteKind = WriteKind {
    label: "step",
    service: ServiceName::Runs,
    table: "steps",
};
const COMMENTS: WriteKind = WriteKind {
    label: "comment",
    service: ServiceName::Runs,
    table: "comments",
};
const CARDS: WriteKind = WriteKind {
    label: "card",
    service: ServiceName::Interactions,
    table: "cards",
};
const SECRET_USES: WriteKind = WriteKind {
    label: "secret",
    service: ServiceName::Secrets,
    table: "access_records",
};

impl WriteKind {
    /// Makes `calls` at once while the table is locked, and asserts from the service's metrics
    /// that they took fewer transactions than writes.
    async fn batched<F: Future>(
        &self,
        fixture: &Fixture,
        calls: impl IntoIterator<Item = F>,
    ) -> Vec<F::Output> {
        let batches_before = self.counter(fixture, "paddock_batches_total").await;
        let writes_before = self.counter(fixture, "paddock_batched_writes_total").await;
        let calls = join_all(calls);
        let outcomes = fixture
            .db
            .while_write_locked(self.service, self.table, calls)
            .await;
        let batches = self.counter(fixture, "paddock_batches_total").await - batches_before;
        let writes = self.counter(fixture, "paddock_batched_writes_total").await - writes_before;
        assert!(
            0 < batches && batches < writes,
            "{writes} writes of the kind `{}` took {batches} transactions",
            self.label
        );
        outcomes
    }

    async fn counter(&self, fixture: &Fixture, name: &str) -> u64 {
        let series = format!(r#"{name}{{kind="{}"}}"#, self.label);
        fixture.counter(self.service, &series).await
    }

    async fn rows(&self, fixture: &Fixture) -> usize {
        fixture.db.count(self.service, self.table).await
    }
}

async fn start_with_metrics() -> Fixture {
    Fixture::with_topology(Topology {
        metrics: true,
        ..Topology::default()
    })
    .await
}

async fn create_issues(fixture: &Fixture, count: usize) -> Vec<String> {
    join_all((0..count).map(|_| fixture.issue(json!({})))).await
}

async fn comment(
    author: &Client,
    issue: &str,
    body: &str,
    request_id: &str,
) -> Result<Value, Reason> {
    let request = json!({"issue_id": issue, "body": body, "request_id": request_id});
    match author.call("AddComment", request).await {
        Ok(mut reply) => Ok(reply["comment"].take()),
        Err(error) => Err(error.reason),
    }
}

async fn create_card(creator: &Client, issue: &str, request_id: &str) -> Result<Value, Reason> {
    let payload = json!({"request_confirmation": {"prompt": "Go?"}});
    let request = json!({"issue_id": issue, "payload": payload, "request_id": request_id});
    let outcome = creator.call("CreateCard", request).await;
    outcome.map_err(|error| error.reason)
}

/// For each outcome, the reason that it was refused, if it was.
fn refusals(outcomes: &[Result<Value, Reason>]) -> Vec<Option<Reason>> {
    outcomes
        .iter()
        .map(|outcome| outcome.clone().err())
        .collect()
}

#[tokio::test]
async fn steps_keep_their_own_decisions() {
    let fixture = start_with_metrics().await;
    let mut runs = Vec::new();
    for number in 0..5 {
        runs.push(
            fixture
                .run_on_new_issue(&format!("a{number}"), json!({}))
                .await,
        );
    }
    let tools = ["model", "model", "undeclared", "model", "model"];

    let calls = runs.iter().zip(tools);
    let calls = calls.map(|(run, tool)| begin(run, step(tool, json!({}))));
    let answers = STEPS.batched(&fixture, calls).await;

    for (answer, tool) in answers.iter().zip(tools) {
        let expected = if tool == "model" { "proceed" } else { "deny" };
        assert!(said(answer).starts_with(expected), "{tool}: {answer}");
    }
    for (run, answer) in runs.iter().zip(&answers) {
        let steps = run
            .list("ListSteps", json!({"run_id": run.id}))
            .await
            .unwrap();
        assert_eq!(steps.len(), 1);
        assert_eq!(steps[0]["id"], answer["step_id"]);
    }
}

#[tokio::test]
async fn comments_keep_their_own_stamps_wakes_and_refusals() {
    let fixture = start_with_metrics().await;
    let (lead, reviewer) = fixture.review().await;
    let (other_lead, _) = fixture.review().await;
    let late = fixture.run_on_new_issue("late", json!({})).await;
    let unassigned = fixture.issue(json!({})).await;
    // Its lease has lapsed, and no sweep has seen that yet or will.
    let lapse = format!(
        "UPDATE runs SET lease_expires_at = NULL WHERE id = '{}'",
        late.id
    );
    fixture.db.query(ServiceName::Runs, &lapse).await;

    let cases = [
        (&fixture.admin, &unassigned, "first", None),
        (&reviewer.api, &reviewer.issue, "a finding", None),
        (
            &late.api,
            &late.issue,
            "too late",
            Some(Reason::CheckoutLost),
        ),
        (&lead.api, &lead.issue, "a note", None),
        (&fixture.admin, &other_lead.issue, "look at this", None),
        (&fixture.admin, &unassigned, "second", None),
        (&lead.api, &lead.issue, " ", Some(Reason::InvalidArgument)),
    ];
    let calls = cases.map(|(author, issue, body, _)| comment(author, issue, body, ""));
    let outcomes = COMMENTS.batched(&fixture, calls).await;

    assert_eq!(refusals(&outcomes), cases.map(|(.., refusal)| refusal));
    for ((author, issue, ..), outcome) in cases.iter().zip(&outcomes) {
        let Ok(added) = outcome else { continue };
        let listed = author.ok("ListComments", json!({"issue_id": issue})).await;
        let comments = listed["comments"].as_array().unwrap();
        assert!(comments.contains(added), "{added} is not in {listed}");
    }
    assert_eq!(COMMENTS.rows(&fixture).await, 5);

    let quarantined = "SELECT run_id FROM artifacts WHERE kind = 'comment'";
    let quarantined = fixture.db.query(ServiceName::Runs, quarantined).await;
    assert_eq!(quarantined, [reviewer.id.as_str()]);
    let woken = "SELECT issue_id FROM wakes WHERE reason = 'issue_commented'";
    let woken = fixture.db.query(ServiceName::Runs, woken).await;
    assert_eq!(woken, [other_lead.issue.as_str()]);
}

#[tokio::test]
async fn a_request_id_that_comes_twice_at_once_counts_once_and_fails_nobody_else() {
    let fixture = start_with_metrics().await;
    let issues = create_issues(&fixture, 5).await;
    let requests = [
        (&issues[0], ""),
        (&issues[1], "again"),
        (&issues[1], "again"),
        (&issues[2], "reused"),
        (&issues[3], "reused"),
        (&issues[4], "own"),
    ];

    let calls = requests.map(|(issue, id)| comment(&fixture.admin, issue, "text", id));
    let comments = COMMENTS.batched(&fixture, calls).await;
    let calls = requests.map(|(issue, id)| create_card(&fixture.admin, issue, id));
    let cards = CARDS.batched(&fixture, calls).await;

    for (kind, outcomes) in [(COMMENTS, comments), (CARDS, cards)] {
        let [no_id, first, repeat, _, _, own_id] = &outcomes[..] else {
            panic!("{outcomes:?}");
        };
        assert!(
            no_id.is_ok() && first.is_ok() && own_id.is_ok(),
            "{outcomes:?}"
        );
        assert_eq!(first, repeat);
        // Either of the two that share an id may come first.
        let refused: Vec<_> = refusals(&outcomes).into_iter().flatten().collect();
        assert_eq!(refused, [Reason::RequestIdReused]);
        assert_eq!(kind.rows(&fixture).await, 4);
    }
}

/// Stores two bindings that name `agent` and yet are not for it, as an earlier release allowed:
/// one whose owner is an environment, and one of another company.
async fn add_bindings_that_do_not_apply(fixture: &Fixture, secret: &str, agent: &str) {
    let environment = fixture.declare("environments", json!({"name": "e"})).await;
    let fields = json!({"mode": "MODE_FETCHED", "owner": "OWNER_ENVIRONMENT", "version": 1});
    fixture.bind("d", secret, &environment, fields).await;

    let other = fixture.company("other").await.admin;
    let request = json!({"name": "s", "material": {"value": "dGhlaXJz"}});
    let their_secret = other.ok("CreateSecret", request).await["secret"]["id"].text();
    let request = json!({"agents": [{"name": "a"}]});
    let their_agent = other.ok("ApplyConfig", request).await["applied"][0]["id"].text();
    let binding = json!({
        "name": "a",
        "secret_id": their_secret,
        "owner": "OWNER_AGENT",
        "target_id": their_agent,
        "mode": "MODE_FETCHED",
    });
    other
        .ok("ApplyBindings", json!({"bindings": [binding]}))
        .await;

    let retarget = format!(
        "UPDATE bindings SET target_id = '{agent}' \
         WHERE target_id IN ('{environment}', '{their_agent}') RETURNING id"
    );
    let retargeted = fixture.db.query(ServiceName::Secrets, &retarget).await;
    assert_eq!(retargeted.len(), 2);
}

#[tokio::test]
async fn each_fetch_gets_its_own_nearest_binding_and_none_of_another_company() {
    let fixture = start_with_metrics().await;
    let project = fixture.declare("projects", json!({"name": "p"})).await;
    let in_project = json!({"project_id": project});
    let pinned = fixture.run_on_new_issue("pinned", in_project.clone()).await;
    let member = fixture.run_on_new_issue("member", in_project).await;
    let outsider = fixture.run_on_new_issue("outsider", json!({})).await;

    let rotated = fixture.secret("s", "old").await;
    let other = fixture.secret("t", "other").await;
    fixture.cli.pipe("new", &["secret", "rotate", "s"]).exits(0);
    let for_project = json!({"mode": "MODE_FETCHED", "owner": "OWNER_PROJECT"});
    fixture.bind("a", &rotated, &project, for_project).await;
    let agent = fixture.agent("pinned").await;
    let first_version = json!({"mode": "MODE_FETCHED", "version": 1});
    fixture.bind("b", &rotated, &agent, first_version).await;
    let agent = fixture.agent("outsider").await;
    let latest = json!({"mode": "MODE_FETCHED"});
    fixture.bind("c", &other, &agent, latest).await;
    add_bindings_that_do_not_apply(&fixture, &rotated, &fixture.agent("member").await).await;

    let missing = Err(Reason::SecretBindingMissing);
    let cases = [
        (&pinned, "s", Ok("old")),
        (&member, "s", Ok("new")),
        (&outsider, "s", missing),
        (&outsider, "t", Ok("other")),
        (&member, "t", missing),
        (&pinned, "s", Ok("old")),
        (&pinned, "\0", missing),
    ];
    let calls = cases.map(|(run, name, _)| fetch(run, name));
    let fetched = SECRET_USES.batched(&fixture, calls).await;

    assert_eq!(
        fetched,
        cases.map(|(.., expected)| expected.map(String::from))
    );
    let granted = "access_records WHERE reason IS NULL";
    assert_eq!(fixture.db.count(ServiceName::Secrets, granted).await, 4);
    let refused = "access_records WHERE reason IS NOT NULL";
    assert_eq!(fixture.db.count(ServiceName::Secrets, refused).await, 3);
}

#[tokio::test]
async fn a_replay_that_cannot_be_read_fails_only_its_own_caller() {
    let fixture = start_with_metrics().await;
    let issues = create_issues(&fixture, 3).await;
    comment(&fixture.admin, &issues[1], "text", "old")
        .await
        .unwrap();
    let corrupt = "UPDATE requests SET response = digest";
    fixture.db.query(ServiceName::Runs, corrupt).await;

    let calls = issues.iter().zip(["", "old", ""]);
    let calls = calls.map(|(issue, id)| comment(&fixture.admin, issue, "text", id));
    let outcomes = COMMENTS.batched(&fixture, calls).await;
    assert_eq!(
        refusals(&outcomes),
        [None, Some(Reason::RequestIdReused), None]
    );
}

/// Starts a fetch after `delay`, and gives up on it while it still waits for the database.
async fn abandon_fetch(run: &Client, delay: Duration) {
    sleep(delay).await;
    let outcome = timeout(Duration::from_millis(400), fetch(run, "s")).await;
    assert!(outcome.is_err(), "the fetch did not wait: {outcome:?}");
}

#[tokio::test]
async fn a_try_for_a_secret_is_audited_though_its_caller_leaves_before_its_turn() {
    let fixture = Fixture::new().await;
    let (_, reviewer) = fixture.review().await;
    fetch(&reviewer, "s").await.unwrap_err();

    let delays = [0, 200].map(Duration::from_millis);
    let calls = join_all(delays.map(|delay| abandon_fetch(&reviewer, delay)));
    let WriteKind { service, table, .. } = SECRET_USES;
    fixture.db.while_write_locked(service, table, calls).await;

    let refused = format!("audit WHERE refused AND run_id = '{}'", reviewer.id);
    wait_until("all three are audited", async || {
        fixture.db.count(service, &refused).await == 3
    })
    .await;
}
