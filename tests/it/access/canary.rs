//! Marks everything that an untrusted writer can write, and then looks for the marks everywhere else.

use base64::{Engine, engine::general_purpose::STANDARD};
use paddock_api::{METHODS, ServiceName};
use prost::Message;
use prost_reflect::{
    DynamicMessage, FieldDescriptor, Kind, MessageDescriptor, ReflectMessage, Value as Field,
};
use serde_json::json;
use strum::VariantArray;

use super::{
    cast::{Aim, Cast, Member, SECRET_VALUE},
    rows::request,
};
use crate::rig::{Client, Collector, Shape, Text, World};

const MARK: &str = "canary-text";

/// The way to each string and bytes field of a message, at any depth.
pub fn text_fields(
    message: &MessageDescriptor,
    within: &[MessageDescriptor],
) -> Vec<Vec<FieldDescriptor>> {
    let within = [within, std::slice::from_ref(message)].concat();
    let paths = |field: FieldDescriptor| match field.kind() {
        Kind::String | Kind::Bytes => vec![vec![field]],
        Kind::Message(inner) if !within.contains(&inner) => text_fields(&inner, &within)
            .into_iter()
            .map(|rest| [vec![field.clone()], rest].concat())
            .collect(),
        _ => Vec::new(),
    };
    message.fields().flat_map(paths).collect()
}

pub fn mark(message: &mut DynamicMessage, path: &[FieldDescriptor], text: &str) {
    let mut slot = message.get_field_mut(&path[0]);
    if let Field::List(items) = slot {
        if items.is_empty() {
            items.push(Field::default_value(&path[0].kind()));
        }
        slot = &mut items[0];
    }
    match slot {
        Field::Message(inner) => mark(inner, &path[1..], text),
        Field::Bytes(bytes) => *bytes = text.to_owned().into(),
        other => *other = Field::String(text.into()),
    }
}

/// Sends each method's good request once for each field, with that field marked. Gives the number accepted.
async fn write_marks(writer: &Member, cast: &Cast) -> usize {
    let mut accepted = 0;
    for method in METHODS {
        let name = &Client::name(method);
        for path in text_fields(&Client::request(name, json!({})).descriptor(), &[]) {
            let mut marked = Client::request(name, request(name, &writer.own, cast));
            let text = format!("{MARK}-{}", fastrand::u64(..));
            mark(&mut marked, &path, &text);
            let headers = [
                ("tracestate", format!("a={text}")),
                ("baggage", format!("a={text}")),
                ("user-agent", text),
            ];
            let headers = headers
                .each_ref()
                .map(|(name, value)| (*name, value.as_str()));
            accepted += usize::from(
                writer
                    .api
                    .raw(method.path, &headers, &marked.encode_to_vec())
                    .await
                    .is_ok(),
            );
        }
    }
    // Fields that hold JSON or that depend on one another do not take a bare mark.
    let arguments = json!({"command": format!("git push -f {MARK}")}).to_string();
    let choice = json!([{"id": MARK, "label": MARK}]);
    let more = [
        (
            "BeginStep",
            json!({"step": {"tool": "shell", "arguments": arguments, "intent": MARK, "place": {"cwd": format!("/{MARK}")}}}),
        ),
        (
            "CreateCard",
            json!({"issue_id": writer.own.issue, "payload": {"request_item_verdicts": {"prompt": MARK, "items": choice}}}),
        ),
        (
            "CreateCard",
            json!({"issue_id": writer.own.issue, "payload": {"suggest_tasks": {"prompt": MARK, "tasks": [{"id": MARK, "title": MARK}]}}}),
        ),
    ];
    for (name, body) in more {
        accepted += usize::from(writer.api.call(name, body).await.is_ok());
    }
    accepted
}

/// Every answer that `reader` can get, errors too, from aiming every method at each of `aims`.
async fn read_everything(reader: &Client, aims: &[Aim], cast: &Cast) -> String {
    let mut seen = String::new();
    let mut asked = std::collections::HashSet::new();
    for aim in aims {
        // A reader that tainted itself would no longer be a standard one.
        for name in &METHODS
            .iter()
            .map(Client::name)
            .filter(|name| name != "TaintRun")
            .collect::<Vec<_>>()
        {
            let body = request(name, aim, cast);
            if asked.insert((name.clone(), body.to_string())) {
                let is_list = name.starts_with("List");
                seen += &if is_list {
                    format!("{:?}", reader.list(name, body).await)
                } else {
                    format!("{:?}", reader.call(name, body).await)
                };
            }
        }
    }
    seen
}

/// One aim for each issue, card and run that there is, with the rest as in `usual`.
async fn everything(world: &World, usual: &Aim) -> Vec<Aim> {
    let list = async |name| world.admin.list(name, json!({})).await.unwrap().into_iter();
    let issues = list("ListIssues").await.map(|issue| Aim {
        issue: issue["id"].text(),
        ..usual.clone()
    });
    let cards = list("ListCards").await.map(|card| Aim {
        card,
        ..usual.clone()
    });
    let runs = list("ListRuns").await.map(|run| Aim {
        run: run["id"].text(),
        ..usual.clone()
    });
    issues.chain(cards).chain(runs).collect()
}

async fn observed_world() -> (World, Collector) {
    let collector = Collector::start();
    let env = [
        collector.env(),
        vec![("PADDOCK_LOG".into(), "trace".into())],
    ]
    .concat();
    (
        World::shaped(Shape {
            env,
            ..Shape::default()
        })
        .await,
        collector,
    )
}

/// Renews every running run's lease for as long as the test lasts, which on a busy machine is longer than a lease.
fn keep_runs_alive(world: &World) {
    let admin = world.admin.clone();
    let runner = world.service("runner");
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(std::time::Duration::from_secs(120)).await;
            for run in admin
                .list("ListRuns", json!({"status": "RUN_STATUS_RUNNING"}))
                .await
                .unwrap_or_default()
            {
                let _ = runner
                    .call("RenewLease", json!({"run_id": run["id"]}))
                    .await;
            }
        }
    });
}

/// Stops the services, and gives their logs, spans and audit records.
async fn exhaust(world: &mut World, collector: &Collector) -> String {
    world.shut_down().await;
    let mut all = format!("{}{:?}", world.logs(), collector.spans());
    for room in ServiceName::VARIANTS {
        all += &format!("{:?}", world.audit(*room).await);
    }
    assert!(all.contains("paddock.outcome") && all.contains("trace_id"));
    all
}

#[track_caller]
fn assert_unmarked(place: &str, text: &str, mark: &str) {
    if let Some(at) = text.find(mark) {
        panic!(
            "a mark reached {place}: ...{}...",
            &text[text.floor_char_boundary(at.saturating_sub(300))..at + mark.len()]
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn untrusted_text_reaches_no_standard_agent_span_log_or_record() {
    let (mut world, collector) = observed_world().await;
    let cast = Cast::new(&world).await;
    keep_runs_alive(&world);
    for writer in [
        "contained",
        "contained+runs",
        "contained-key",
        "tainted",
        "bridge",
    ] {
        assert!(
            write_marks(cast.member(writer), &cast).await > 0,
            "{writer}"
        );
    }

    for card in world.cli.json(&["card", "list"]).as_array().unwrap() {
        match card["kind"].text().as_str() {
            "suggest_tasks" => world.cli.json(&["card", "accept", &card["id"].text()]),
            "request_item_verdicts" => world.cli.json(&[
                "card",
                "verdicts",
                &card["id"].text(),
                &format!("{MARK}=defer"),
            ]),
            _ => continue,
        };
    }

    // A lead on the parent has every writer's issue in its subtree, so its writes echo them too.
    let lead = world.claim(&cast.parent.run, "600s").await.unwrap();
    let watchdog = world
        .run_with(
            &cast.other.agent,
            &cast.parent.issue,
            json!({"kind": "RUN_KIND_WATCHDOG"}),
        )
        .await;
    let written_on = &cast.member("tainted").own;
    let skill_test = cast.member("skill-test");
    let aims = everything(
        &world,
        &Aim {
            agent: cast.other.agent.clone(),
            ..written_on.clone()
        },
    )
    .await;
    let person = &cast.member("viewer").api;
    let key = &cast.member("key").api;
    assert!(
        read_everything(person, &aims, &cast).await.contains(MARK),
        "people see it"
    );
    for (name, reader) in [
        ("a lead", &lead.api),
        ("a watchdog", &watchdog.api),
        ("an agent key", key),
        ("a skill test", &skill_test.api),
    ] {
        assert_unmarked(name, &read_everything(reader, &aims, &cast).await, MARK);
    }

    let from_the_start = paddock_api::interactions::WatchCardsRequest {
        cursor: Some(0),
        ..Default::default()
    };
    let head = lead.ok("WatchCards", json!({})).await["cursor"]
        .as_i64()
        .unwrap();
    let mut events = lead
        .0
        .cards()
        .watch_cards(from_the_start)
        .await
        .unwrap()
        .into_inner();
    while let Some(event) = events
        .message()
        .await
        .unwrap()
        .inspect(|event| assert_unmarked("a stream", &format!("{event:?}"), MARK))
    {
        if event.cursor == head {
            break;
        }
    }

    // Nor does it reach a standard run as its task, once a person has lifted the issue's containment.
    let filed = &cast.member("bridge").own;
    cast.member("bridge")
        .api
        .ok(
            "UpdateIssue",
            json!({"issue_id": filed.issue, "title": MARK, "description": MARK}),
        )
        .await;
    world
        .admin
        .ok("SetIssuePolicy", json!({"issue_id": filed.issue}))
        .await;
    let task = world
        .run_with(
            &filed.agent,
            &filed.issue,
            json!({"kind": "RUN_KIND_WATCHDOG"}),
        )
        .await
        .claimed;
    assert_eq!(task["issue"]["title"]["withheld"], true);
    assert_unmarked("a task", &task.to_string(), MARK);

    assert_unmarked("telemetry", &exhaust(&mut world, &collector).await, MARK);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_secret_value_reaches_no_reply_span_log_record_or_database_file() {
    let (mut world, collector) = observed_world().await;
    let cast = Cast::new(&world).await;
    let standard = cast.member("standard");
    let material = json!({"value": STANDARD.encode(SECRET_VALUE)});
    let mut seen = String::new();
    for name in ["s", "Not A Name", "fresh", "fresh", "other"] {
        seen += &format!(
            "{:?}",
            world
                .admin
                .call(
                    "CreateSecret",
                    json!({"request_id": "r", "name": name, "material": material})
                )
                .await
        );
    }
    seen += &world
        .admin
        .ok(
            "RotateSecret",
            json!({"request_id": "r", "secret_id": cast.secret, "material": material}),
        )
        .await
        .to_string();
    for (name, via) in [
        ("FetchSecret", "runs"),
        ("InjectSecret", "runner"),
        ("BrokerSecret", "gateway"),
    ] {
        assert_eq!(
            standard
                .api
                .via(&world.token(via))
                .ok(name, request(name, &standard.own, &cast))
                .await["value"],
            material["value"]
        );
    }
    for reader in [
        "viewer",
        "key",
        "tainted",
        "contained",
        "bridge",
        "skill-test",
        "foreign-run",
        "operator",
    ]
    .map(|name| cast.member(name))
    {
        seen += &read_everything(&reader.api, std::slice::from_ref(&reader.own), &cast).await;
    }

    seen += &exhaust(&mut world, &collector).await;
    let files = String::from_utf8_lossy(&world.db.files().await).into_owned();
    assert!(
        files.contains("standard-injected"),
        "the search can find what is stored in the clear"
    );
    for spelling in [
        SECRET_VALUE.to_owned(),
        STANDARD.encode(SECRET_VALUE),
        hex::encode(SECRET_VALUE),
        world.token("admin"),
        world.token("runs"),
    ] {
        assert_unmarked("a reply or telemetry", &seen, &spelling);
        assert_unmarked("the database", &files, &spelling);
    }
}
