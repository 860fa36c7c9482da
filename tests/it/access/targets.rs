//! Every write that names a target checks it.

use paddock_trust::{AnyId, Id, Reason};
use prost_reflect::{FieldDescriptor, ReflectMessage};
use serde_json::json;

use super::{
    canary::{mark, text_fields},
    cast::Cast,
    rows::{Target, request, rows},
};
use crate::rig::{Client, Text, World};

/// The ids that name no target, each as a part of `Method.field.field`, with what it is instead.
const NOT_TARGETS: [(&str, &str); 9] = [
    (
        "policy.boundary.root_issue_id",
        "a filter, in which an unknown id matches nothing",
    ),
    ("ApplyConfig.agents.id", "the id of what is being made"),
    ("ApplyBindings.bindings.id", "the id of what is being made"),
    ("CreateCompany.company_id", "the id of what is being made"),
    (
        "PutPerson.person.id",
        "output only: a person is found by name",
    ),
    (
        "WatchCards.issue_id",
        "a filter of a stream that writes nothing",
    ),
    (
        "ClaimRuns.held_run_ids",
        "the runs that the caller believes it holds, of which it is told the truth",
    ),
    (
        "ClaimRun.company_ids",
        "a filter, in which an unknown id matches nothing",
    ),
    (
        "ClaimRuns.company_ids",
        "a filter, in which an unknown id matches nothing",
    ),
];

fn is_id(path: &[FieldDescriptor]) -> bool {
    let name = path.last().unwrap().name();
    name != "request_id" && (name == "id" || name.ends_with("_id") || name.ends_with("_ids"))
}

#[tokio::test(flavor = "multi_thread")]
async fn no_write_accepts_an_id_that_names_nothing() {
    let world = World::new().await;
    let cast = Cast::new(&world).await;
    let mut tried = 0;
    let mut accepted = Vec::new();
    for row in rows()
        .iter()
        .filter(|row| row.via.is_none() && row.target != Target::Parent)
    {
        let caller = row.allowed.split_whitespace().next();
        let Some(caller) = caller.filter(|_| !Client::only_reads(row.method)) else {
            continue;
        };
        let caller = cast.member(caller);
        let aim = if row.target == Target::Own {
            &caller.own
        } else {
            &cast.other
        };

        let fields = text_fields(&Client::request(row.method, json!({})).descriptor(), &[]);
        for path in fields.iter().filter(|path| is_id(path)) {
            let names: Vec<_> = path.iter().map(|field| field.name()).collect();
            let place = format!("{}.{}", row.method, names.join("."));
            if NOT_TARGETS.iter().any(|(part, _)| place.contains(part)) {
                continue;
            }
            let mut asked = Client::request(row.method, request(row.method, aim, &cast));
            mark(&mut asked, path, &AnyId::generate().to_string());
            tried += 1;
            if caller.api.send(row.method, &asked).await.is_ok() {
                accepted.push(place);
            }
        }
    }
    assert!(tried > 80, "only {tried} fields were found");
    assert!(accepted.is_empty(), "{accepted:#?}");
}

#[tokio::test]
async fn a_target_must_be_of_the_stated_kind_and_of_the_callers_company() {
    let world = World::new().await;
    let theirs = world
        .admin
        .ok("CreateCompany", json!({"name": "other"}))
        .await["admin_token"]
        .text();
    let applied = world
        .bare
        .as_caller(&theirs)
        .ok("ApplyConfig", json!({"agents": [{"name": "a"}]}))
        .await;
    let their_agent = applied["applied"][0]["id"].text();
    let project = world.declare("projects", json!({"name": "p"})).await;
    let secret = world.secret("s", "a-secret-value").await;
    let issue = world.issue(json!({})).await;

    for id in [their_agent, project, AnyId::generate().to_string()] {
        let payer = json!({"level": "LEVEL_AGENT", "id": id});
        let binding = json!({"name": "b", "secret_id": secret, "owner": "OWNER_AGENT", "target_id": id, "mode": "MODE_FETCHED"});
        let card = json!({"request_confirmation": {"prompt": "Go?"}});
        let writes = [
            ("SetPaused", json!({"payer": payer, "paused": true})),
            ("SetPaused", json!({"payer": payer, "paused": false})),
            (
                "SetBudgets",
                json!({"budgets": [{"payer": payer, "monthly": {"steps": 1}}]}),
            ),
            ("ApplyBindings", json!({"bindings": [binding]})),
            (
                "CreateCard",
                json!({"issue_id": issue, "payload": card, "audience": {"addressee_id": id}}),
            ),
            (
                "MoveIssue",
                json!({"issue_id": issue, "status": "ISSUE_STATUS_BLOCKED", "action": "a", "owner": {"person_id": id}}),
            ),
        ];
        for (method, body) in writes {
            assert_eq!(
                world.admin.fails(method, body).await,
                Reason::NotFound,
                "{method}"
            );
        }
        let paused = world
            .cli
            .run(&["budget", "pause", "--agent", &id])
            .says("no such agent");
        assert!(!paused.stdout.contains("paused"));
    }
}
