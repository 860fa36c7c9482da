//! Cards.

use futures_util::future::join_all;
use paddock_api::{Error, interactions::WatchCardsRequest};
use paddock_trust::Reason;
use serde_json::{Value, json};

use crate::rig::{Output, Shape, Text, World, eventually};

pub fn answer(card: &Value) -> Value {
    json!({"card_id": card["id"], "target_digest": card["target_digest"]})
}

#[tokio::test]
async fn a_card_leaves_pending_exactly_once() {
    let world = World::shaped(Shape::replicated()).await;
    let (lead, _) = world.review().await;
    let card = World::card(&lead, &lead.issue, json!({})).await;
    assert_eq!(
        world
            .admin
            .fails(
                "AcceptCard",
                json!({"card_id": card["id"], "target_digest": "other"})
            )
            .await,
        Reason::StaleTarget
    );

    let racers = (0..64).map(|i| {
        world
            .admin
            .call(["AcceptCard", "RejectCard"][i % 2], answer(&card))
    });
    let (won, lost): (Vec<_>, Vec<_>) = join_all(racers).await.into_iter().partition(Result::is_ok);
    let [Ok(won)] = &won[..] else {
        panic!("{} answers won", won.len())
    };
    assert!(lost.iter().all(|lost| {
        lost.as_ref()
            .is_err_and(|error| error.reason == Reason::IllegalTransition)
    }));
    assert_eq!(
        lead.ok("GetCard", json!({"card_id": card["id"]})).await,
        *won
    );
}

#[tokio::test]
async fn a_cards_audience_is_kept_to() {
    let world = World::new().await;
    let (lead, _) = world.review().await;
    let pat = world.person("pat", "ROLE_APPROVER").await;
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
            &world.admin,
            &pat,
        ),
    ];
    for (creator, audience, outsider, insider) in cases {
        let card = World::card(creator, &lead.issue, audience).await;
        assert_eq!(
            outsider.fails("AcceptCard", answer(&card)).await,
            Reason::CardAudienceMismatch
        );
        insider.ok("AcceptCard", answer(&card)).await;
    }
}

#[tokio::test]
async fn silence_is_a_no_and_a_late_answer_revives_nothing() {
    let world = World::new().await;
    let (lead, _) = world.review().await;
    let request = json!({"issue_id": lead.issue, "payload": {"request_confirmation": {"prompt": "Publish?"}}, "ttl": "1s"});
    let card = lead.ok("CreateCard", request).await["card"].take();
    eventually("the card expires", async || {
        lead.list("ListCards", json!({"state": "CARD_STATE_EXPIRED"}))
            .await
            .unwrap()
            .pop()
    })
    .await;
    assert_eq!(
        world.admin.fails("AcceptCard", answer(&card)).await,
        Reason::IllegalTransition
    );
    assert_eq!(world.cli.json(&["card", "list"]), json!([]));
}

/// The cards that a world's command line makes and answers.
struct Desk {
    world: World,
    issue: String,
}

impl Desk {
    async fn new() -> Self {
        let world = World::shaped(Shape::replicated()).await;
        Self {
            issue: world.issue(json!({})).await,
            world,
        }
    }

    fn create(&self, payload: Value) -> Output {
        self.world.cli.pipe(
            payload.to_string(),
            &[
                "card",
                "create",
                &self.issue,
                "--allow-creator",
                "--payload",
                "-",
            ],
        )
    }

    /// Gives the card its faulty answers, and then its good one.
    #[track_caller]
    fn settle(&self, card: &str, faulty: &[&[&str]], good: &[&str]) -> Value {
        let args = |answer: &[&'_ str]| {
            [&["card", answer[0], card], &answer[1..]]
                .concat()
                .iter()
                .map(ToString::to_string)
                .collect::<Vec<_>>()
        };
        for answer in faulty {
            self.world
                .cli
                .run(&args(answer).iter().map(String::as_str).collect::<Vec<_>>())
                .exits(2)
                .says("invalid_argument");
        }
        self.world
            .cli
            .json(&args(good).iter().map(String::as_str).collect::<Vec<_>>())
    }
}

fn choices(ids: &str) -> Vec<Value> {
    ids.chars()
        .map(|id| json!({"id": id, "label": id}))
        .collect()
}

#[tokio::test]
async fn each_kind_takes_only_the_answers_that_fit_it() {
    let desk = Desk::new().await;
    let card = |payload| desk.create(payload).exits(0).stdout.trim().to_owned();

    let boxes = card(
        json!({"request_checkbox_confirmation": {"prompt": "p", "options": choices("abc"), "min_selected": 1, "max_selected": 2}}),
    );
    let faulty: [&[&str]; 6] = [
        &["accept"],
        &["accept", "--select", "a,b,c"],
        &["accept", "--select", "a,a"],
        &["accept", "--select", "z"],
        &["respond"],
        &["accept", "--select", "a", "--rest-of-run"],
    ];
    assert_eq!(
        desk.settle(&boxes, &faulty, &["accept", "--select", "c,a"])["outcome"]["selected_ids"],
        json!(["c", "a"])
    );

    let questions = [
        json!({"id": "one", "prompt": "p", "options": choices("ab"), "required": true}),
        json!({"id": "many", "prompt": "p", "options": choices("ab"), "multiple": true, "allow_free_text": true}),
    ];
    let form = card(json!({"ask_user_questions": {"prompt": "p", "questions": questions}}));
    let faulty: [&[&str]; 5] = [
        &["respond"],
        &["respond", "--choose", "one=a", "--choose", "one=b"],
        &["respond", "--text", "one=c"],
        &["respond", "--choose", "one=a", "--choose", "x=a"],
        &["reject"],
    ];
    let good = [
        "respond",
        "--choose",
        "one=a",
        "--choose",
        "many=a",
        "--choose",
        "many=b",
        "--text",
        "many=more",
    ];
    assert_eq!(desk.settle(&form, &faulty, &good)["state"], "answered");

    let items = card(
        json!({"request_item_verdicts": {"prompt": "p", "items": choices("abc"), "require_reason_on": ["reject"]}}),
    );
    let faulty: [&[&str]; 3] = [
        &["verdicts", "a=reject"],
        &["verdicts", "z=approve"],
        &["accept"],
    ];
    assert_eq!(
        desk.settle(
            &items,
            &faulty,
            &["verdicts", "a=reject:too big", "b=defer"]
        )["state"],
        "pending"
    );
    let judged = desk.settle(&items, &[], &["verdicts", "a=approve", "c=approve"]);
    assert_eq!(
        [
            &judged["state"],
            &judged["outcome"]["verdicts"][0]["judgement"]
        ],
        ["answered", "reject"]
    );

    let unanswerable = [
        json!({"request_checkbox_confirmation": {"prompt": "p", "options": choices("a"), "min_selected": 2}}),
        json!({"request_item_verdicts": {"prompt": "p", "items": choices("aa")}}),
        json!({"ask_user_questions": {"prompt": "p", "questions": [{"id": "q", "prompt": "p"}]}}),
        json!({"suggest_tasks": {"prompt": "p", "tasks": [{"id": "a", "parent_id": "a", "title": "t"}]}}),
        json!({"no_such_kind": {}}),
    ];
    unanswerable
        .into_iter()
        .for_each(|payload| drop(desk.create(payload).exits(2)));
}

#[tokio::test]
async fn accepted_tasks_become_issues_that_keep_their_stamp_and_taint() {
    let Desk { world, issue } = &Desk::new().await;
    let agent = world.agent("a").await;
    let tainted = world
        .run_with(&agent, issue, json!({"tainted": true}))
        .await;
    let (lead, _) = world.review().await;
    let tasks = json!([{"id": "a", "title": "A"}, {"id": "b", "parent_id": "a", "title": "B"}, {"id": "c", "title": "C"}]);
    let card = tainted
        .ok(
            "CreateCard",
            json!({"issue_id": issue, "payload": {"suggest_tasks": {"prompt": "p", "tasks": tasks}}}),
        )
        .await["card"]
        .take();
    let id = card["id"].text();
    assert_eq!(
        world.admin.fails("AcceptCard", answer(&card)).await,
        Reason::InvalidArgument
    );
    world
        .cli
        .run(&["card", "accept", &id, "--select", "b"])
        .exits(2)
        .says("without its parent");

    let made =
        world.cli.json(&["card", "accept", &id, "--select", "a,b"])["outcome"]["issue_ids"].take();
    assert_eq!(
        world.cli.json(&["card", "accept", &id])["outcome"]["issue_ids"],
        made
    );
    assert_eq!(
        world
            .cli
            .json(&["issue", "list", "--parent", issue])
            .as_array()
            .unwrap()
            .len(),
        1
    );
    let inner = lead.ok("GetIssue", json!({"issue_id": made[1]})).await["issue"].take();
    assert_eq!(
        (&inner["parent_id"], &inner["title"]["withheld"]),
        (&made[0], &json!(true))
    );
    assert_eq!(
        world.run(&agent, &made[1].text()).await.claimed["run"]["tainted"],
        true
    );
}

#[tokio::test]
async fn a_key_gives_the_same_agent_its_card_back_from_a_later_run_too() {
    let Desk { world, issue } = &Desk::new().await;
    let agent = world.agent("a").await;
    let ask = |prompt| json!({"issue_id": issue, "idempotency_key": "k", "payload": {"request_confirmation": {"prompt": prompt}}});
    let first = world.run(&agent, issue).await;
    let cards = join_all((0..16).map(|_| first.ok("CreateCard", ask("Go?")))).await;
    world
        .admin
        .ok("CancelRun", json!({"run_id": first.id}))
        .await;
    let later = world.run(&agent, issue).await;
    let again = later.ok("CreateCard", ask("Go?")).await;
    assert!(cards.iter().all(|card| *card == again));
    assert_eq!(
        [
            later.fails("CreateCard", ask("Other?")).await,
            world.admin.fails("CreateCard", ask("Go?")).await
        ],
        [Reason::AlreadyExists; 2]
    );
}

#[tokio::test]
async fn a_changed_target_or_a_closed_issue_expires_a_card_and_wakes_the_assignee() {
    let Desk { world, issue } = &Desk::new().await;
    let run = world.run(&world.agent("a").await, issue).await;
    let ask = async |about: &str, target: &str, quiet: bool| {
        let payload = json!({"request_confirmation": {"prompt": "Go?", "target": target}});
        run.ok(
            "CreateCard",
            json!({"issue_id": issue, "target_key": about, "quiet": quiet, "payload": payload}),
        )
        .await["card"]
            .take()
    };
    let hushed = ask("", "", true).await;
    let withdrawn = ask("", "", false).await;
    world.admin.ok("AcceptCard", answer(&hushed)).await;
    run.ok("WithdrawCard", json!({"card_id": withdrawn["id"]}))
        .await;
    let old = ask("plan", "v1", false).await;
    let about_issue = ask("issue", "", false).await;
    let new = ask("plan", "v2", false).await;
    world
        .admin
        .ok(
            "UpdateIssue",
            json!({"issue_id": issue, "description": "changed"}),
        )
        .await;
    for card in [&old, &about_issue] {
        assert_eq!(
            world.admin.fails("AcceptCard", answer(card)).await,
            Reason::StaleTarget
        );
    }
    let woken = async || {
        Some(run.list("ListWakes", json!({})).await.unwrap()).filter(|wakes| wakes.len() >= 2)
    };
    let causes: Vec<_> = eventually("the assignee is woken", woken)
        .await
        .iter()
        .map(|wake| wake["cause_id"].clone())
        .collect();
    assert_eq!(causes, [old["id"].clone(), about_issue["id"].clone()]);

    run.ok("FinishIssue", json!({"issue_id": issue})).await;
    assert_eq!(
        world.cli.json(&["card", "show", &new["id"].text()])["expiry"],
        "issue_closed"
    );
}

#[tokio::test]
async fn a_watcher_resumes_on_any_replica_and_gets_each_event_once_in_order() {
    let Desk { world, issue } = &Desk::new().await;
    let writing = join_all((0..40).map(|_| async {
        world
            .admin
            .ok(
                "AcceptCard",
                answer(&World::card(&world.admin, issue, json!({"allow_creator": true})).await),
            )
            .await
    }));
    let watching = async {
        let mut cursors = vec![0];
        while cursors.len() <= 80 {
            let request = WatchCardsRequest {
                cursor: cursors.last().copied(),
                ..Default::default()
            };
            let mut events = world
                .admin
                .0
                .cards()
                .watch_cards(request)
                .await
                .unwrap()
                .into_inner();
            assert_eq!(events.message().await.unwrap().unwrap().card, None);
            for _ in 0..4 {
                cursors.push(events.message().await.unwrap().unwrap().cursor);
            }
        }
        cursors
    };
    assert_eq!(
        tokio::join!(writing, watching).1,
        (0..=80).collect::<Vec<_>>()
    );
}

#[tokio::test]
async fn a_stream_ends_with_its_right_and_with_its_replica() {
    let Desk { mut world, issue } = Desk::new().await;
    let run = world.run(&world.agent("a").await, &issue).await;
    let mut streams = Vec::new();
    for api in [&run.api, &world.admin] {
        streams.push(
            api.0
                .cards()
                .watch_cards(WatchCardsRequest::default())
                .await
                .unwrap()
                .into_inner(),
        );
        streams.last_mut().unwrap().message().await.unwrap();
    }
    world.admin.ok("CancelRun", json!({"run_id": run.id})).await;
    assert_eq!(
        Error::from(streams[0].message().await.unwrap_err()).reason,
        Reason::RunEnded
    );
    let (ended, ()) = tokio::join!(streams[1].message(), world.shut_down());
    assert!(Error::from(ended.unwrap_err()).reason.retryable());
}
