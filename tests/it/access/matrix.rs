//! Calls every method as every identity. The result is `docs/reference/access-matrix.md`.

use std::collections::BTreeSet;

use paddock_api::{Error, METHODS, ServiceName};
use paddock_trust::{Class, Reason};
use serde_json::{Value, json};

use super::{
    identities::{Identities, Identity, Resources, SERVICES},
    rows::{Row, Target, request, rows},
};
use crate::rig::{Client, Fixture, Text, assert_current};

const PREFACE: &str = include_str!("matrix_preface.md");
/// How many identities have a column. The others' would be empty, or the same as the contained
/// run's, so the preface describes them.
const COLUMNS: usize = 14;

/// Whether the guard let the call through. What the handler then made of the target's state does
/// not matter here.
fn got_through(row: &Row, caller: &Identity, outcome: &Result<Value, Error>) -> bool {
    let Err(error) = outcome else { return true };
    // It looks at no credential, and its own proof is left out here.
    if row.method == "SignIn" {
        return error.reason == Reason::InvalidArgument;
    }
    let context = format!("{} as {}: {error:?}", row.method, caller.label());
    let class = error.reason.class();
    let has_no_valid_credential =
        ["anonymous", "expired", "revoked", "ended"].contains(&caller.name);
    assert_eq!(
        class == Class::Unauthenticated,
        has_no_valid_credential,
        "{context}"
    );
    assert!(error.action.is_some(), "{context}");

    let may_be_missing = [
        "runtime service",
        "such step",
        "such limit",
        "such document",
        "such agent as",
    ];
    let for_other_kinds_of_card = ["RespondToCard", "SubmitVerdicts", "AcceptTasks"];
    match class {
        // A run is refused by its runtime conditions only after its holder has been let in.
        Class::Denied => !error.violations.is_empty(),
        Class::Unauthenticated => false,
        Class::NotFound if row.method == "DeleteSecret" => true,
        Class::NotFound => may_be_missing
            .iter()
            .any(|what| error.message.contains(what)),
        Class::Precondition => true,
        // The card's kind is looked at only once the caller has been let in.
        Class::Invalid if for_other_kinds_of_card.contains(&row.method) => true,
        _ => panic!("{context}"),
    }
}

/// Whether the row says that the call must get through.
fn is_allowed(row: &Row, caller: &Identity) -> bool {
    let may_be_passed_on = match (caller.via, row.via) {
        (Some(service), _) if row.method == "CheckTargets" => {
            ["runs", "secrets", "interactions"].contains(&service)
        }
        (Some(service), Some(required)) => service == required,
        _ => true,
    };
    may_be_passed_on && row.allowed.contains(&caller.name)
}

/// Makes the row's call as `caller`. An internal method must first refuse the caller who comes
/// without its service's credential.
async fn call(
    fixture: &Fixture,
    identities: &Identities,
    row: &Row,
    caller: &Identity,
) -> Result<Value, Error> {
    let resources = match row.target {
        Target::Own => &caller.own,
        Target::Parent => &identities.parent,
        Target::Other => &identities.other,
    };
    let body = request(row.method, resources, identities);
    let mut api = caller.api.clone();
    if let Some(service) = row.via
        && caller.via.is_none()
    {
        let alone = api.call(row.method, body.clone()).await;
        assert!(
            !got_through(row, caller, &alone),
            "{} is internal",
            row.method
        );
        api = api.via(&fixture.token(service));
    }
    api.call(row.method, body).await
}

#[tokio::test(flavor = "multi_thread")]
async fn no_identity_gets_through_any_side_door() {
    let rows = rows();
    // Another test shows that `METHODS` has every method of the descriptors.
    let methods: BTreeSet<_> = METHODS.iter().map(Client::name).collect();
    let with_rows: BTreeSet<_> = rows.iter().map(|row| row.method.to_owned()).collect();
    assert_eq!(with_rows, methods, "each method needs a row");

    let fixture = Fixture::new().await;
    let identities = Identities::new(&fixture).await;
    let mut page = Page::new(&identities);
    let mut wrong = Vec::new();
    for row in &rows {
        let mut admitted = Vec::new();
        for caller in &identities.all {
            let outcome = call(&fixture, &identities, row, caller).await;
            let is_admitted = got_through(row, caller, &outcome);
            if is_admitted != is_allowed(row, caller) {
                let Row { method, target, .. } = row;
                let refusal = outcome.err().map(|error| error.reason);
                wrong.push(format!(
                    "{method} on {target:?} as {}: {refusal:?}",
                    caller.label()
                ));
            }
            if is_admitted && caller.via.is_none() {
                admitted.push(caller.name);
            }
        }
        page.add(row, &admitted);
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert_current("docs/reference/access-matrix.md", &page.text);
}

/// The matrix as Markdown, with a table for each service.
struct Page {
    text: String,
    columns: Vec<&'static str>,
    current_service: Option<ServiceName>,
}

impl Page {
    fn new(identities: &Identities) -> Self {
        Self {
            text: PREFACE.into(),
            columns: identities.all[..COLUMNS]
                .iter()
                .map(|one| one.name)
                .collect(),
            current_service: None,
        }
    }

    fn start_table(&mut self, service: ServiceName) {
        let columns = self.columns.join(" | ");
        self.text += &format!("\n## {service}\n\n| Method | Target | {columns} | services |\n");
        self.text += &format!("|{}\n", "---|".repeat(COLUMNS + 3));
        self.current_service = Some(service);
    }

    /// `admitted` has the names of those who got through.
    fn add(&mut self, row: &Row, admitted: &[&str]) {
        let service = ServiceName::of_path(Client::method(row.method).path).unwrap();
        // These two of policy's are tried late, and stay in the last table.
        let is_out_of_order = ["TaintRun", "ContainIssue"].contains(&row.method);
        if self.current_service != Some(service) && !is_out_of_order {
            self.start_table(service);
        }

        let mut cells = vec![match row.via {
            Some(service) => format!("{} *via {service}*", row.method),
            None => row.method.into(),
        }];
        cells.push(format!("{:?}", row.target).to_lowercase());
        for column in &self.columns {
            cells.push(if admitted.contains(column) { "●" } else { "" }.into());
        }
        let mut others = admitted.to_vec();
        others.retain(|name| !self.columns.contains(name));
        if others.len() >= SERVICES.len() {
            cells.push("all".into());
        } else {
            cells.push(others.join(", "));
        }
        self.text += &format!("| {} |\n", cells.join(" | "));
    }
}

/// The ids that `caller` finds in a list. A caller who is refused the list finds none.
async fn listed_ids(caller: &Client, method: &str) -> BTreeSet<String> {
    let items = caller.list(method, json!({})).await.unwrap_or_default();
    items.iter().map(|item| item["id"].text()).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_list_shows_exactly_what_get_allows() {
    let fixture = Fixture::new().await;
    let identities = Identities::new(&fixture).await;
    fixture.secret("unbound", "value").await;
    for name in ["standard", "contained", "bridge"] {
        let creator = identities.get(name);
        let child = request("CreateIssue", &creator.own, &identities);
        creator.api.ok("CreateIssue", child).await;
    }
    for kind in ["Issue", "Run", "Card", "Agent", "Secret", "Artifact"] {
        let list = format!("List{kind}s");
        let get = format!("Get{kind}");
        let id_field = format!("{}_id", kind.to_lowercase());
        let all = listed_ids(&fixture.admin, &list).await;
        assert!(all.len() > 1, "{kind}");
        for caller in &identities.all {
            let mut readable = BTreeSet::new();
            for id in &all {
                if caller.api.call(&get, json!({&id_field: id})).await.is_ok() {
                    readable.insert(id.clone());
                }
            }
            let mut listed = listed_ids(&caller.api, &list).await;
            if caller.name.starts_with("foreign") {
                // It also lists what its own company has.
                listed.retain(|id| all.contains(id));
            }
            assert_eq!(listed, readable, "{list} as {}", caller.label());
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_outsider_cannot_tell_what_exists() {
    let fixture = Fixture::new().await;
    let identities = Identities::new(&fixture).await;
    let unknown = "0190b5c2-7e3a-7c11-9d55-3f1c2a4b6d80";
    let missing = Resources {
        issue: unknown.into(),
        agent: unknown.into(),
        run: unknown.into(),
        spare_run: unknown.into(),
        step: unknown.into(),
        card: json!({"id": unknown, "target_digest": ""}),
        injected: unknown.into(),
        brokered: unknown.into(),
    };
    let outsiders = [
        "contained",
        "bridge",
        "skill-test",
        "foreign-admin",
        "foreign-run",
    ];
    let mut compared = 0;
    for name in outsiders {
        let api = &identities.get(name).api;
        for row in rows().iter().filter(|row| row.target == Target::Other) {
            let method = row.method;
            let body = request(method, &identities.other, &identities);
            let if_it_exists = api.call(method, body).await.unwrap_err();
            let body = request(method, &missing, &identities);
            let if_it_does_not = api.call(method, body).await.unwrap_err();
            assert_eq!(
                format!("{if_it_exists:?}"),
                format!("{if_it_does_not:?}"),
                "{method} as {name}"
            );
            if if_it_exists.reason != Reason::ServiceCredentialRequired {
                compared += 1;
            }
        }
    }
    assert!(compared > 50);
}
