//! The page that lists artifacts, which are what untrusted writers have left in quarantine.

use maud::{Markup, html};
use paddock_api::{
    common::SourceTrust,
    runs::{Artifact, ListArtifactsRequest},
};

use crate::{
    context::PageContext,
    error::PageResult,
    widgets::{
        forms::{SelectOption, filters, id_field, select},
        sections::{empty_state, heading, next_page_link},
        tags::{Tone, tag},
        text::{capitalize, short_id, stamped_inline},
        time::ago,
    },
};

const DESCRIPTION: &str = "\
    What contained runs and outside systems wrote. No standard agent reads it until a person \
    promotes a copy.";

pub async fn list(ctx: PageContext) -> PageResult {
    let query = &ctx.query;
    let request = ListArtifactsRequest {
        page_token: query.get("page"),
        run_id: query.get("run"),
        unpromoted_only: !query.has("show", "all"),
        newest_first: true,
        ..Default::default()
    };
    let response = ctx.api.quarantine().list_artifacts(request).await?;
    let page = response.into_inner();
    let which = [
        SelectOption::new("", "not promoted"),
        SelectOption::plain("all"),
    ];
    let content = html! {
        (heading("Quarantine", DESCRIPTION))
        (filters(html! {
            (select(query, "show", "Which", which))
            (id_field(query, "run", "Run"))
        }))
        @if page.artifacts.is_empty() {
            (empty_state("Nothing is held", "Try `paddock review`. Its findings come here."))
        } @else {
            (artifact_list(&ctx, &page.artifacts))
        }
        (next_page_link(query, "page", &page.next_page_token, "Older"))
    };
    Ok(ctx.render("Quarantine", content))
}

pub fn artifact_list(ctx: &PageContext, artifacts: &[Artifact]) -> Markup {
    html! {
        ul.panel.rows {
            @for artifact in artifacts {
                li {
                    p.meta {
                        a.name href={ "/quarantine/" (artifact.id) } { (title(ctx, artifact)) }
                        @if is_promoted(artifact) { (tag(Tone::Good, "promoted")) }
                        span { (ago(artifact.create_time)) }
                    }
                    p.clip.quiet { (stamped_inline(&artifact.content)) }
                }
            }
        }
    }
}

/// Names an artifact by its kind and its author, as in "Review by reviewer".
pub fn title(ctx: &PageContext, artifact: &Artifact) -> String {
    let stamp = stamp_of(artifact);
    let author = if stamp.source_agent_id.is_empty() {
        format!("bridge {}", short_id(&stamp.source_key_id))
    } else {
        ctx.names.of(&stamp.source_agent_id)
    };
    format!("{} by {author}", capitalize(&artifact.kind().to_string()))
}

pub fn is_promoted(artifact: &Artifact) -> bool {
    !artifact.promoted_comment_id.is_empty()
}

/// Returns the stamp that says who wrote an artifact.
pub fn stamp_of(artifact: &Artifact) -> SourceTrust {
    let content = artifact.content.as_ref();
    let stamp = content.and_then(|content| content.source_trust.clone());
    stamp.unwrap_or_default()
}
