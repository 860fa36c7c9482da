//! Each use of a secret.

use maud::html;
use paddock_api::{
    all,
    common::ActorKind,
    secrets::{ListAccessRecordsRequest, ListSecretsRequest},
};

use crate::{fault::Page, parts::*, visit::Visit};

pub async fn show(mut visit: Visit) -> Page {
    let secrets = all!(visit.api.secrets(), list_secrets, ListSecretsRequest::default(), secrets);
    let secrets: Vec<_> = secrets.into_iter().map(|secret| (secret.id, secret.name)).collect();
    visit.names.extend(secrets.clone());
    let Visit { query, names, .. } = &visit;
    let request = ListAccessRecordsRequest {
        page_token: query.get("page"),
        secret_id: query.get("secret"),
        run_id: query.get("run"),
        refused_only: query.has("outcome", "refused"),
        newest_first: true,
        page_size: PAGE,
    };
    let page = visit.api.secrets().list_access_records(request).await?.into_inner();
    let rows = html! {
        @for record in &page.records {
            @let actor = record.actor.clone().unwrap_or_default();
            tr {
                td { (moment(record.time)) }
                td { strong { (names.of(&record.secret_id)) } @if record.version > 0 { span.quiet { " v" (record.version) } } }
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
