//! Each use of a secret.

use maud::html;
use paddock_api::{
    all,
    common::ActorKind,
    secrets::{ListAccessRecordsRequest, ListSecretsRequest},
};

use crate::{fault::Page, parts::*, visit::Visit};

pub async fn show(visit: Visit) -> Page {
    let secrets = all!(
        visit.api.secrets(),
        list_secrets,
        ListSecretsRequest::default(),
        secrets
    );
    let mut secrets: Vec<_> = secrets
        .into_iter()
        .map(|secret| (secret.id, secret.name))
        .collect();
    let Visit { query, names, .. } = &visit;
    let request = ListAccessRecordsRequest {
        page_token: query.get("page"),
        secret_id: query.get("secret"),
        run_id: query.get("run"),
        refused_only: query.has("outcome", "refused"),
        newest_first: true,
        page_size: PAGE,
        secret_name: String::new(),
    };
    let page = visit
        .api
        .secrets()
        .list_access_records(request)
        .await?
        .into_inner();
    for record in page
        .records
        .iter()
        .filter(|record| !record.secret_name.is_empty())
    {
        if secrets.iter().all(|(id, _)| *id != record.secret_id) {
            secrets.push((
                record.secret_id.clone(),
                format!("{} (deleted)", record.secret_name),
            ));
        }
    }
    let name_of = |secret: &str| {
        let known = secrets.iter().find(|(id, _)| id == secret);
        known.map_or_else(|| short(secret).to_owned(), |(_, name)| name.clone())
    };
    let rows = html! {
        @for record in &page.records {
            @let actor = record.actor.clone().unwrap_or_default();
            tr {
                td { (moment(record.time)) }
                td { strong { (name_of(&record.secret_id)) } @if record.version > 0 { span.quiet { " v" (record.version) } } }
                td { (outcome(record.allowed, &record.reason)) }
                td { (record.mode()) }
                td { @if actor.kind() == ActorKind::Run { (names.of(&record.agent_id)) " " (link("runs", &actor.id)) } @else { (names.actor(&actor)) } }
            }
        }
    };
    let content = html! {
        (heading("Secret access", "Each use of a secret, recorded before the value left. No page shows a value."))
        (filters(html! {
            (select(query, ("secret", "Secret"), or_any(secrets)))
            (select(query, ("outcome", "Outcome"), [("", "any"), ("refused", "refused")]))
            (id_field(query, "run", "Run"))
        }))
        @if page.records.is_empty() { (empty("No uses", "None has been recorded that fits these filters.")) } @else { (table("Uses", &["Time", "Secret", "Outcome", "How", "By"], rows)) }
        (more(query, "page", &page.next_page_token, "Older"))
    };
    Ok(visit.page("Secret access", content))
}
