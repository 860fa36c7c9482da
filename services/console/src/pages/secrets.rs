//! The page that lists each use of a secret.

use maud::{Markup, html};
use paddock_api::{
    Channel, Result, all,
    common::ActorKind,
    secrets::{AccessRecord, ListAccessRecordsRequest, ListSecretsRequest},
};

use crate::{
    context::PageContext,
    error::PageResult,
    widgets::{
        forms::{SelectOption, filters, id_field, select_or_any},
        sections::{PAGE_SIZE, empty_state, heading, next_page_link, table},
        tags::decision_tag,
        text::{run_link, short_id},
        time::local_time,
    },
};

const DESCRIPTION: &str =
    "Each use of a secret, recorded before the value left. No page shows a value.";
const COLUMNS: [&str; 5] = ["Time", "Secret", "Outcome", "How", "By"];

pub async fn show(ctx: PageContext) -> PageResult {
    let query = &ctx.query;
    let mut secrets = list_secrets(&ctx.api).await?;
    let request = ListAccessRecordsRequest {
        page_token: query.get("page"),
        secret_id: query.get("secret"),
        run_id: query.get("run"),
        refused_only: query.has("outcome", "refused"),
        newest_first: true,
        page_size: PAGE_SIZE,
        secret_name: String::new(),
    };
    let response = ctx.api.secrets().list_access_records(request).await?;
    let page = response.into_inner();
    add_deleted_secrets(&mut secrets, &page.records);

    let rows = html! { @for record in &page.records { (row(&ctx, record, &secrets)) } };
    let content = html! {
        (heading("Secret access", DESCRIPTION))
        (filters(html! {
            (select_or_any(query, "secret", "Secret", secrets))
            (select_or_any(query, "outcome", "Outcome", [SelectOption::plain("refused")]))
            (id_field(query, "run", "Run"))
        }))
        @if page.records.is_empty() {
            (empty_state("No uses", "None has been recorded that fits these filters."))
        } @else {
            (table("Uses", &COLUMNS, rows))
        }
        (next_page_link(query, "page", &page.next_page_token, "Older"))
    };
    Ok(ctx.render("Secret access", content))
}

/// Returns each secret's id and name.
async fn list_secrets(api: &Channel) -> Result<Vec<SelectOption>> {
    let request = ListSecretsRequest::default();
    let mut options = Vec::new();
    for secret in all!(api.secrets(), list_secrets, request, secrets) {
        options.push(SelectOption::new(secret.id, secret.name));
    }
    Ok(options)
}

/// Adds the secrets that `records` name, and that have since been deleted.
fn add_deleted_secrets(secrets: &mut Vec<SelectOption>, records: &[AccessRecord]) {
    for record in records {
        if !record.secret_name.is_empty() && name_of(secrets, &record.secret_id).is_none() {
            let label = format!("{} (deleted)", record.secret_name);
            secrets.push(SelectOption::new(&record.secret_id, label));
        }
    }
}

fn name_of<'a>(secrets: &'a [SelectOption], id: &str) -> Option<&'a str> {
    let secret = secrets.iter().find(|secret| secret.value == id)?;
    Some(&secret.label)
}

fn row(ctx: &PageContext, record: &AccessRecord, secrets: &[SelectOption]) -> Markup {
    let name = name_of(secrets, &record.secret_id).unwrap_or(short_id(&record.secret_id));
    let actor = record.actor.clone().unwrap_or_default();
    html! {
        tr {
            td { (local_time(record.time)) }
            td {
                strong { (name) }
                @if record.version > 0 { span.quiet { " v" (record.version) } }
            }
            td { (decision_tag(record.allowed, &record.reason)) }
            td { (record.mode()) }
            td {
                @if actor.kind() == ActorKind::Run {
                    (ctx.names.of(&record.agent_id)) " " (run_link(&actor.id))
                } @else {
                    (ctx.names.actor(&actor))
                }
            }
        }
    }
}
