//! Calls every method as every identity. The result is `docs/reference/access-matrix.md`.

use std::collections::BTreeSet;

use paddock_api::{Error, METHODS, ServiceName};
use paddock_trust::{Class, Reason};
use serde_json::{Value, json};

use super::{
    cast::{Cast, Member},
    rows::{Row, Target, request, rows},
};
use crate::rig::{Client, Text, World, assert_current};

/// Those whose column would be empty, or the same as the contained run's, are described and not drawn.
const DRAWN: usize = 14;
const PREFACE: &str = "\
# Access matrix

Every method, called as every identity on real services. The test `no_identity_gets_through_any_side_door` writes this
page, and fails if a method has no row or an answer differs from the rules. `●` means that the call got past the guard.

| Column | Identity |
|---|---|
| operator, admin, approver, viewer | People. The operator is the installation's first admin. |
| key, contained-key | The agent key of a standard agent, and of a contained one. |
| standard, tainted, contained, skill-test, watchdog | Run tokens. The contained run is granted its own bindings, and no tool class. |
| bridge | A task-bridge key that may file under the parent issue. |
| foreign-admin, foreign-run | Another company's admin and run. Where they are allowed, they act only on their own company. |
| services | A service's credential with no caller behind it. |

Also called, for every row: no credential, an expired key, a revoked key and an ended run's token, which are
`UNAUTHENTICATED` everywhere but at the two methods for signing in; and each of the five services acting for the contained run, which gains nothing by it but the methods
marked *via* that service. Those methods refuse everyone who comes without that service's credential.

The target is the caller's *own* issue, agent, run, card or binding, the *parent* of its issue, or an unrelated *other* one.
";

/// Whether the guard let the call through. What it then made of the target's state does not matter here.
fn got_through(row: &Row, member: &Member, outcome: &Result<Value, Error>) -> bool {
    let Err(error) = outcome else { return true };
    // It looks at no credential, and its own proof is left out here.
    if row.method == "SignIn" {
        return error.reason == Reason::InvalidArgument;
    }
    let is_dead = ["anonymous", "expired", "revoked", "ended"].contains(&member.name.as_str());
    assert_eq!(
        error.reason.class() == Class::Unauthenticated,
        is_dead,
        "{} as {}: {error}",
        row.method,
        member.name
    );
    assert!(error.action.is_some(), "{error:?}");
    match error.reason.class() {
        // A run is refused by its runtime conditions only after its holder has been let in.
        Class::Denied => !error.violations.is_empty(),
        Class::Unauthenticated => false,
        Class::NotFound if row.method == "DeleteSecret" => true,
        Class::NotFound => [
            "runtime service",
            "such step",
            "such limit",
            "such document",
            "such agent as",
        ]
        .iter()
        .any(|what| error.message.contains(what)),
        Class::Precondition => true,
        // The card is of another kind, which is looked at only once the caller has been let in.
        Class::Invalid
            if ["RespondToCard", "SubmitVerdicts", "AcceptTasks"].contains(&row.method) =>
        {
            true
        }
        _ => panic!("{} as {}: {error}", row.method, member.name),
    }
}

/// Whether `service` may pass the call on for a caller.
fn may_pass_on(row: &Row, service: &str) -> bool {
    match row.method {
        "CheckTargets" => ["runs", "secrets", "interactions"].contains(&service),
        _ => row.via.is_none_or(|via| via == service),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn no_identity_gets_through_any_side_door() {
    let rows = rows();
    // Another test shows that this table has every method of the descriptors.
    let methods: BTreeSet<_> = METHODS.iter().map(Client::name).collect();
    assert_eq!(
        rows.iter()
            .map(|row| row.method.to_owned())
            .collect::<BTreeSet<_>>(),
        methods,
        "each method needs a row"
    );

    let world = World::new().await;
    let cast = Cast::new(&world).await;
    let heading: Vec<_> = cast.members[..DRAWN]
        .iter()
        .map(|member| member.name.as_str())
        .collect();
    let mut page = PREFACE.to_owned();
    let mut room = None;
    let mut wrong = Vec::new();
    for row in &rows {
        let mut through = Vec::new();
        for member in &cast.members {
            let aim = [&member.own, &cast.parent, &cast.other][row.target as usize];
            let body = request(row.method, aim, &cast);
            let (name, passer) = member
                .name
                .split_once('+')
                .map_or((member.name.as_str(), None), |(name, via)| {
                    (name, Some(via))
                });
            let mut api = member.api.clone();
            if let Some(via) = row.via.filter(|_| passer.is_none()) {
                assert!(
                    !got_through(row, member, &api.call(row.method, body.clone()).await),
                    "{} is internal",
                    row.method
                );
                api = api.via(&world.token(via));
            }
            let outcome = api.call(row.method, body).await;
            let expected = row.allowed.split(' ').any(|allowed| allowed == name)
                && passer.is_none_or(|passer| may_pass_on(row, passer));
            through.push(got_through(row, member, &outcome));
            if through.last() != Some(&expected) {
                wrong.push(format!(
                    "{} on {:?} as {}: {:?}",
                    row.method,
                    row.target,
                    member.name,
                    outcome.map(drop).map_err(|e| e.reason)
                ));
            }
        }
        if let Some(next) = ServiceName::of_path(Client::method(row.method).path).filter(|next| {
            !["TaintRun", "ContainIssue"].contains(&row.method)
                && room.replace(*next) != Some(*next)
        }) {
            page += &format!(
                "\n## {next}\n\n| Method | Target | {} | services |\n|{}\n",
                heading.join(" | "),
                "---|".repeat(DRAWN + 3)
            );
        }
        page += &draw(row, &cast, &through);
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert_current("docs/reference/access-matrix.md", &page);
}

fn draw(row: &Row, cast: &Cast, through: &[bool]) -> String {
    let marks: Vec<_> = through[..DRAWN]
        .iter()
        .map(|allowed| if *allowed { "●" } else { "" })
        .collect();
    let rest = cast
        .members
        .iter()
        .zip(through)
        .skip(DRAWN)
        .filter(|(member, allowed)| **allowed && !member.name.contains('+'));
    let services: Vec<_> = rest.map(|(member, _)| member.name.as_str()).collect();
    let via = row
        .via
        .map(|via| format!(" *via {via}*"))
        .unwrap_or_default();
    let target = match row.target {
        Target::Own => "own",
        Target::Parent => "parent",
        Target::Other => "other",
    };
    format!(
        "| {}{via} | {target} | {} | {} |\n",
        row.method,
        marks.join(" | "),
        if services.len() >= 5 {
            "all".into()
        } else {
            services.join(", ")
        }
    )
}

#[tokio::test(flavor = "multi_thread")]
async fn a_list_shows_exactly_what_get_allows() {
    let world = World::new().await;
    let cast = Cast::new(&world).await;
    world.secret("unbound", "value").await;
    for name in ["standard", "contained", "bridge"] {
        let member = cast.member(name);
        member
            .api
            .ok("CreateIssue", request("CreateIssue", &member.own, &cast))
            .await;
    }
    for kind in ["Issue", "Run", "Card", "Agent", "Secret", "Artifact"] {
        let list = format!("List{kind}s");
        let get = format!("Get{kind}");
        let field = format!("{}_id", kind.to_lowercase());
        let ids = |items: Vec<Value>| {
            items
                .iter()
                .map(|item| item["id"].text())
                .collect::<BTreeSet<_>>()
        };
        let all = ids(world.admin.list(&list, json!({})).await.unwrap());
        assert!(all.len() > 1, "{kind}");
        for member in &cast.members {
            let mut readable = BTreeSet::new();
            for id in &all {
                readable.extend(
                    member
                        .api
                        .call(&get, json!({&field: id}))
                        .await
                        .is_ok()
                        .then(|| id.clone()),
                );
            }
            let listed = ids(member.api.list(&list, json!({})).await.unwrap_or_default());
            let listed = if member.name.starts_with("foreign") {
                &listed & &all
            } else {
                listed
            };
            assert_eq!(listed, readable, "{list} as {}", member.name);
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_outsider_cannot_tell_what_exists() {
    let world = World::new().await;
    let cast = Cast::new(&world).await;
    let unknown = "0190b5c2-7e3a-7c11-9d55-3f1c2a4b6d80";
    let nothing = super::cast::Aim {
        issue: unknown.into(),
        agent: unknown.into(),
        run: unknown.into(),
        spare_run: unknown.into(),
        step: unknown.into(),
        card: json!({"id": unknown, "target_digest": ""}),
        injected: unknown.into(),
        brokered: unknown.into(),
    };
    let mut compared = 0;
    for name in [
        "contained",
        "bridge",
        "skill-test",
        "foreign-admin",
        "foreign-run",
    ] {
        let api = &cast.member(name).api;
        for row in rows().iter().filter(|row| row.target == Target::Other) {
            let answer = async |aim| {
                api.call(row.method, request(row.method, aim, &cast))
                    .await
                    .unwrap_err()
            };
            let real = answer(&cast.other).await;
            let imagined = answer(&nothing).await;
            assert_eq!(
                format!("{real:?}"),
                format!("{imagined:?}"),
                "{} as {name}",
                row.method
            );
            compared += usize::from(real.reason != Reason::ServiceCredentialRequired);
        }
    }
    assert!(compared > 50);
}
