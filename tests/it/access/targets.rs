//! Every write checks that each id in its request names something of the right kind and company.

use paddock_trust::{AnyId, Id, Reason};
use prost_reflect::FieldDescriptor;
use serde_json::json;

use super::{
    identities::Identities,
    proto_fields::{set_text, text_fields},
    rows::{Target, request, rows},
};
use crate::rig::{Client, Fixture, Text};

/// The ids that name no target. Each is a part of `Method.field.field`, and what the id is instead.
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
    let fixture = Fixture::new().await;
    let identities = Identities::new(&fixture).await;
    let mut tried = 0;
    let mut accepted = Vec::new();
    for row in rows() {
        if row.via.is_some() || Client::only_reads(row.method) {
            continue;
        }
        let Some(caller) = row.allowed.first() else {
            continue;
        };
        let caller = identities.get(caller);
        let resources = match row.target {
            Target::Own => &caller.own,
            Target::Other => &identities.other,
            Target::Parent => continue,
        };
        for path in text_fields(row.method).iter().filter(|path| is_id(path)) {
            let names: Vec<_> = path.iter().map(|field| field.name()).collect();
            let place = format!("{}.{}", row.method, names.join("."));
            if NOT_TARGETS.iter().any(|(part, _)| place.contains(part)) {
                continue;
            }
            let good = request(row.method, resources, &identities);
            let mut bad = Client::request(row.method, good);
            set_text(&mut bad, path, &AnyId::generate().to_string());
            tried += 1;
            if caller.api.send(row.method, &bad).await.is_ok() {
                accepted.push(place);
            }
        }
    }
    assert!(tried > 80, "only {tried} fields were found");
    assert!(accepted.is_empty(), "{accepted:#?}");
}

#[tokio::test]
async fn a_target_must_be_of_the_stated_kind_and_of_the_callers_company() {
    let fixture = Fixture::new().await;
    let other = fixture.company("other").await;
    let config = json!({"agents": [{"name": "a"}]});
    let applied = other.admin.ok("ApplyConfig", config).await;
    let their_agent = applied["applied"][0]["id"].text();
    let project = fixture.declare("projects", json!({"name": "p"})).await;
    let secret = fixture.secret("s", "a-secret-value").await;
    let issue = fixture.issue(json!({})).await;

    for id in [their_agent, project, AnyId::generate().to_string()] {
        let payer = json!({"level": "LEVEL_AGENT", "id": id});
        let budget = json!({"payer": payer, "monthly": {"steps": 1}});
        let binding = json!({
            "name": "b",
            "secret_id": secret,
            "owner": "OWNER_AGENT",
            "target_id": id,
            "mode": "MODE_FETCHED",
        });
        let card = json!({
            "issue_id": issue,
            "payload": {"request_confirmation": {"prompt": "Go?"}},
            "audience": {"addressee_id": id},
        });
        let handoff = json!({
            "issue_id": issue,
            "status": "ISSUE_STATUS_BLOCKED",
            "action": "a",
            "owner": {"person_id": id},
        });
        let writes = [
            ("SetPaused", json!({"payer": payer, "paused": true})),
            ("SetPaused", json!({"payer": payer, "paused": false})),
            ("SetBudgets", json!({"budgets": [budget]})),
            ("ApplyBindings", json!({"bindings": [binding]})),
            ("CreateCard", card),
            ("MoveIssue", handoff),
        ];
        for (method, body) in writes {
            let reason = fixture.admin.fails(method, body).await;
            assert_eq!(reason, Reason::NotFound, "{method}");
        }
        let output = fixture.cli.run(&["budget", "pause", "--agent", &id]);
        assert!(!output.says("no such agent").stdout.contains("paused"));
    }
}
