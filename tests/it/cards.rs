//! Cards: who may answer one, which answers fit, when it expires, and how it is watched.

use futures_util::future::join_all;
use paddock_api::{
    Error,
    interactions::{WatchCardsRequest, WatchCardsResponse},
};
use paddock_trust::Reason;
use serde_json::{Value, json};
use tonic::Streaming;

use crate::rig::{Client, Fixture, Output, Text, Topology, eventually};

/// The request that accepts or rejects `card` as it was shown.
pub fn answer(card: &Value) -> Value {
    json!({"card_id": card["id"], "target_digest": card["target_digest"]})
}

#[tokio::test]
async fn a_card_leaves_pending_exactly_once() {
    let fixture = Fixture::with_topology(Topology::replicated()).await;
    let (lead, _) = fixture.review().await;
    let card = Fixture::card(&lead, &lead.issue, json!({})).await;
    let request = json!({"card_id": card["id"], "target_digest": "other"});
    let reason = fixture.admin.fails("AcceptCard", request).await;
    assert_eq!(reason, Reason::StaleTarget);

    let mut answers = Vec::new();
    for _ in 0..32 {
        answers.push(fixture.admin.call("AcceptCard", answer(&card)));
        answers.push(fixture.admin.call("RejectCard", answer(&card)));
    }
    let mut winners = Vec::new();
    for outcome in join_all(answers).await {
        match outcome {
            Ok(reply) => winners.push(reply),
            Err(error) => assert_eq!(error.reason, Reason::IllegalTransition),
        }
    }
    let stored = lead.ok("GetCard", json!({"card_id": card["id"]})).await;
    assert_eq!(winners, [stored]);
}

#[tokio::test]
async fn a_cards_audience_is_kept_to() {
    let fixture = Fixture::new().await;
    let (lead, _) = fixture.review().await;
    let pat = fixture.person("pat", "ROLE_APPROVER").await;
    let pat_id = pat.ok("GetCaller", json!({})).await["identity"]["id"].take();
    let cases = [
        (&lead.api, json!({}), &lead.api, &pat),
        (&pat, json!({}), &pat, &lead.api),
        (
            &pat,
            json!({"human_only": true, "allow_creator": true}),
            &lead.api,
            &pat,
        ),
        (
            &lead.api,
            json!({"addressee_id": pat_id}),
            &fixture.admin,
            &pat,
        ),
    ];
    for (creator, audience, outsider, insider) in cases {
        let card = Fixture::card(creator, &lead.issue, audience).await;
        let reason = outsider.fails("AcceptCard", answer(&card)).await;
        assert_eq!(reason, Reason::CardAudienceMismatch);
        insider.ok("AcceptCard", answer(&card)).await;
    }
}

#[tokio::test]
async fn silence_is_a_no_and_a_late_answer_revives_nothing() {
    let fixture = Fixture::new().await;
    let (lead, _) = fixture.review().await;
    let request = json!({
        "issue_id": lead.issue,
        "payload": {"request_confirmation": {"prompt": "Publish?"}},
        "ttl": "1s",
    });
    let card = lead.ok("CreateCard", request).await["card"].take();
    eventually("the card expires", async || {
        let expired = json!({"state": "CARD_STATE_EXPIRED"});
        lead.list("ListCards", expired).await.unwrap().pop()
    })
    .await;
    let reason = fixture.admin.fails("AcceptCard", answer(&card)).await;
    assert_eq!(reason, Reason::IllegalTransition);
    assert_eq!(fixture.cli.json(&["card", "list"]), json!([]));
}

/// Replicated services with one issue to put cards on.
struct CardSetup {
    fixture: Fixture,
    issue: String,
}

impl CardSetup {
    async fn new() -> Self {
        let fixture = Fixture::with_topology(Topology::replicated()).await;
        let issue = fixture.issue(json!({})).await;
        Self { fixture, issue }
    }

    fn try_create(&self, payload: Value) -> Output {
        let args = [
            "card",
            "create",
            &self.issue,
            "--allow-creator",
            "--payload",
            "-",
        ];
        self.fixture.cli.pipe(payload.to_string(), &args)
    }

    /// Creates a card on the command line, and returns its id.
    #[track_caller]
    fn create(&self, payload: Value) -> String {
        self.try_create(payload).exits(0).stdout.trim().to_owned()
    }

    /// Gives the card an answer that must be taken, and returns the card.
    #[track_caller]
    fn answer(&self, card: &str, answer: &[&str]) -> Value {
        self.fixture.cli.json(&answer_command(card, answer))
    }

    #[track_caller]
    fn assert_invalid(&self, card: &str, answer: &[&str]) {
        let output = self.fixture.cli.run(&answer_command(card, answer));
        output.exits(2).says("invalid_argument");
    }
}

/// The arguments of `paddock`. `answer` is a subcommand of `paddock card`, and then its options.
fn answer_command<'a>(card: &'a str, answer: &[&'a str]) -> Vec<&'a str> {
    let (subcommand, options) = answer.split_first().unwrap();
    [&["card", subcommand, card], options].concat()
}

/// One option for each letter of `ids`.
fn choices(ids: &str) -> Vec<Value> {
    ids.chars()
        .map(|id| json!({"id": id, "label": id}))
        .collect()
}

#[tokio::test]
async fn each_kind_takes_only_the_answers_that_fit_it() {
    let setup = CardSetup::new().await;
    check_checkbox_answers(&setup);
    check_question_answers(&setup);
    check_verdict_answers(&setup);
    check_unanswerable_cards_are_refused(&setup);
}

fn check_checkbox_answers(setup: &CardSetup) {
    let checkboxes =
        json!({"prompt": "p", "options": choices("abc"), "min_selected": 1, "max_selected": 2});
    let card = &setup.create(json!({"request_checkbox_confirmation": checkboxes}));
    setup.assert_invalid(card, &["accept"]);
    setup.assert_invalid(card, &["accept", "--select", "a,b,c"]);
    setup.assert_invalid(card, &["accept", "--select", "a,a"]);
    setup.assert_invalid(card, &["accept", "--select", "z"]);
    setup.assert_invalid(card, &["respond"]);
    setup.assert_invalid(card, &["accept", "--select", "a", "--rest-of-run"]);

    let accepted = setup.answer(card, &["accept", "--select", "c,a"]);
    assert_eq!(accepted["outcome"]["selected_ids"], json!(["c", "a"]));
}

fn check_question_answers(setup: &CardSetup) {
    let questions = [
        json!({"id": "one", "prompt": "p", "options": choices("ab"), "required": true}),
        json!({
            "id": "many",
            "prompt": "p",
            "options": choices("ab"),
            "multiple": true,
            "allow_free_text": true,
        }),
    ];
    let payload = json!({"ask_user_questions": {"prompt": "p", "questions": questions}});
    let card = &setup.create(payload);
    setup.assert_invalid(card, &["respond"]);
    setup.assert_invalid(card, &["respond", "--choose", "one=a", "--choose", "one=b"]);
    setup.assert_invalid(card, &["respond", "--text", "one=c"]);
    setup.assert_invalid(card, &["respond", "--choose", "one=a", "--choose", "x=a"]);
    setup.assert_invalid(card, &["reject"]);

    let mut valid = vec!["respond", "--choose", "one=a"];
    valid.extend(["--choose", "many=a", "--choose", "many=b"]);
    valid.extend(["--text", "many=more"]);
    assert_eq!(setup.answer(card, &valid)["state"], "answered");
}

fn check_verdict_answers(setup: &CardSetup) {
    let items = json!({"prompt": "p", "items": choices("abc"), "require_reason_on": ["reject"]});
    let card = &setup.create(json!({"request_item_verdicts": items}));
    setup.assert_invalid(card, &["verdicts", "a=reject"]);
    setup.assert_invalid(card, &["verdicts", "z=approve"]);
    setup.assert_invalid(card, &["accept"]);

    let partly_judged = setup.answer(card, &["verdicts", "a=reject:too big", "b=defer"]);
    assert_eq!(partly_judged["state"], "pending");
    let judged = setup.answer(card, &["verdicts", "a=approve", "c=approve"]);
    assert_eq!(judged["state"], "answered");
    assert_eq!(judged["outcome"]["verdicts"][0]["judgement"], "reject");
}

fn check_unanswerable_cards_are_refused(setup: &CardSetup) {
    let unanswerable = [
        json!({
            "request_checkbox_confirmation": {
                "prompt": "p",
                "options": choices("a"),
                "min_selected": 2,
            },
        }),
        json!({"request_item_verdicts": {"prompt": "p", "items": choices("aa")}}),
        json!({"ask_user_questions": {"prompt": "p", "questions": [{"id": "q", "prompt": "p"}]}}),
        json!({
            "suggest_tasks": {
                "prompt": "p",
                "tasks": [{"id": "a", "parent_id": "a", "title": "t"}],
            },
        }),
        json!({"no_such_kind": {}}),
    ];
    for payload in unanswerable {
        setup.try_create(payload).exits(2);
    }
}

#[tokio::test]
async fn accepted_tasks_become_issues_that_keep_their_stamp_and_taint() {
    let CardSetup { fixture, issue } = &CardSetup::new().await;
    let agent = fixture.agent("a").await;
    let tainted = fixture
        .run_with(&agent, issue, json!({"tainted": true}))
        .await;
    let (lead, _) = fixture.review().await;
    let tasks = json!([
        {"id": "a", "title": "A"},
        {"id": "b", "parent_id": "a", "title": "B"},
        {"id": "c", "title": "C"},
    ]);
    let payload = json!({"suggest_tasks": {"prompt": "p", "tasks": tasks}});
    let request = json!({"issue_id": issue, "payload": payload});
    let card = tainted.ok("CreateCard", request).await["card"].take();
    let id = card["id"].text();
    let reason = fixture.admin.fails("AcceptCard", answer(&card)).await;
    assert_eq!(reason, Reason::InvalidArgument);
    fixture
        .cli
        .run(&["card", "accept", &id, "--select", "b"])
        .exits(2)
        .says("without its parent");

    let accepted = fixture
        .cli
        .json(&["card", "accept", &id, "--select", "a,b"]);
    let made = &accepted["outcome"]["issue_ids"];
    let accepted_again = fixture.cli.json(&["card", "accept", &id]);
    assert_eq!(accepted_again["outcome"]["issue_ids"], *made);
    let children = fixture.cli.json(&["issue", "list", "--parent", issue]);
    assert_eq!(children.as_array().unwrap().len(), 1);

    let inner = lead.ok("GetIssue", json!({"issue_id": made[1]})).await["issue"].take();
    assert_eq!(inner["parent_id"], made[0]);
    assert_eq!(inner["title"]["withheld"], true);
    let run = fixture.run(&agent, &made[1].text()).await;
    assert_eq!(run.claimed["run"]["tainted"], true);
}

fn keyed_request(issue: &str, prompt: &str) -> Value {
    let payload = json!({"request_confirmation": {"prompt": prompt}});
    json!({"issue_id": issue, "idempotency_key": "k", "payload": payload})
}

#[tokio::test]
async fn a_key_gives_the_same_agent_its_card_back_from_a_later_run_too() {
    let CardSetup { fixture, issue } = &CardSetup::new().await;
    let agent = fixture.agent("a").await;
    let request = keyed_request(issue, "Go?");
    let first = fixture.run(&agent, issue).await;
    let cards = join_all((0..16).map(|_| first.ok("CreateCard", request.clone()))).await;
    fixture.cancel(&first).await;

    let later = fixture.run(&agent, issue).await;
    let again = later.ok("CreateCard", request.clone()).await;
    assert!(cards.iter().all(|card| *card == again));

    let other_prompt = keyed_request(issue, "Other?");
    let reason = later.fails("CreateCard", other_prompt).await;
    assert_eq!(reason, Reason::AlreadyExists);
    let by_another_caller = fixture.admin.fails("CreateCard", request).await;
    assert_eq!(by_another_caller, Reason::AlreadyExists);
}

/// Creates a card that asks to confirm `target`. `fields` are more fields of the request.
async fn ask(creator: &Client, issue: &str, target: &str, mut fields: Value) -> Value {
    fields["issue_id"] = issue.into();
    fields["payload"] = json!({"request_confirmation": {"prompt": "Go?", "target": target}});
    creator.ok("CreateCard", fields).await["card"].take()
}

#[tokio::test]
async fn a_changed_target_or_a_closed_issue_expires_a_card_and_wakes_the_assignee() {
    let CardSetup { fixture, issue } = &CardSetup::new().await;
    let run = fixture.run(&fixture.agent("a").await, issue).await;

    // Neither of these two wakes the assignee.
    let quiet = ask(&run, issue, "", json!({"quiet": true})).await;
    let withdrawn = ask(&run, issue, "", json!({})).await;
    fixture.admin.ok("AcceptCard", answer(&quiet)).await;
    let withdraw = json!({"card_id": withdrawn["id"]});
    run.ok("WithdrawCard", withdraw).await;

    let old = ask(&run, issue, "v1", json!({"target_key": "plan"})).await;
    let about_issue = ask(&run, issue, "", json!({"target_key": "issue"})).await;
    let new = ask(&run, issue, "v2", json!({"target_key": "plan"})).await;
    let request = json!({"issue_id": issue, "description": "changed"});
    fixture.admin.ok("UpdateIssue", request).await;
    for card in [&old, &about_issue] {
        let reason = fixture.admin.fails("AcceptCard", answer(card)).await;
        assert_eq!(reason, Reason::StaleTarget);
    }
    let wakes = eventually("the assignee is woken", async || {
        let wakes = run.list("ListWakes", json!({})).await.unwrap();
        (wakes.len() >= 2).then_some(wakes)
    })
    .await;
    let causes: Vec<_> = wakes.iter().map(|wake| &wake["cause_id"]).collect();
    assert_eq!(causes, [&old["id"], &about_issue["id"]]);

    run.ok("FinishIssue", json!({"issue_id": issue})).await;
    let shown = fixture.cli.json(&["card", "show", &new["id"].text()]);
    assert_eq!(shown["expiry"], "issue_closed");
}

#[tokio::test]
async fn a_watcher_resumes_on_any_replica_and_gets_each_event_once_in_order() {
    let CardSetup { fixture, issue } = &CardSetup::new().await;
    let writing = join_all((0..40).map(|_| async {
        let card = Fixture::card(&fixture.admin, issue, json!({"allow_creator": true})).await;
        fixture.admin.ok("AcceptCard", answer(&card)).await;
    }));
    // Each card makes two events. The watcher reconnects after every four.
    let watching = async {
        let mut cursors = vec![0];
        while cursors.len() <= 80 {
            let request = WatchCardsRequest {
                cursor: cursors.last().copied(),
                ..Default::default()
            };
            let response = fixture.admin.0.cards().watch_cards(request).await;
            let mut events = response.unwrap().into_inner();
            assert_eq!(events.message().await.unwrap().unwrap().card, None);
            for _ in 0..4 {
                cursors.push(events.message().await.unwrap().unwrap().cursor);
            }
        }
        cursors
    };
    let (_, cursors) = tokio::join!(writing, watching);
    assert_eq!(cursors, Vec::from_iter(0..=80));
}

/// Opens a stream of card events, and reads the message that says that it is open.
async fn watch(caller: &Client) -> Streaming<WatchCardsResponse> {
    let request = WatchCardsRequest::default();
    let response = caller.0.cards().watch_cards(request).await;
    let mut events = response.unwrap().into_inner();
    events.message().await.unwrap();
    events
}

#[tokio::test]
async fn a_stream_ends_with_its_right_and_with_its_replica() {
    let CardSetup { mut fixture, issue } = CardSetup::new().await;
    let run = fixture.run(&fixture.agent("a").await, &issue).await;
    let mut runs_stream = watch(&run).await;
    let mut admins_stream = watch(&fixture.admin).await;

    fixture.cancel(&run).await;
    let ended = runs_stream.message().await;
    assert_eq!(Error::from(ended.unwrap_err()).reason, Reason::RunEnded);

    let (ended, ()) = tokio::join!(admins_stream.message(), fixture.shut_down());
    assert!(Error::from(ended.unwrap_err()).reason.retryable());
}
