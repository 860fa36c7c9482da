//! What untrusted writers left, and its promotion.

use axum::{
    Form,
    extract::Path,
    response::{IntoResponse, Redirect},
};
use maud::{Markup, html};
use paddock_api::{Error, Result, common::SourceTrust, runs::*};
use paddock_trust::Reason;

use super::findings;
use crate::{
    fault::{Fault, Page},
    fields::Fields,
    parts::*,
    visit::Visit,
};

fn stamp(artifact: &Artifact) -> SourceTrust {
    artifact
        .content
        .as_ref()
        .and_then(|text| text.source_trust.clone())
        .unwrap_or_default()
}

fn author(visit: &Visit, artifact: &Artifact) -> String {
    match stamp(artifact) {
        stamp if stamp.source_agent_id.is_empty() => {
            format!("bridge {}", short(&stamp.source_key_id))
        }
        stamp => visit.names.of(&stamp.source_agent_id),
    }
}

pub fn rows(visit: &Visit, artifacts: &[Artifact]) -> Markup {
    html! {
        ul.panel.rows {
            @for artifact in artifacts {
                li {
                    p.meta {
                        a.name href={ "/quarantine/" (artifact.id) } { (capital(&artifact.kind().to_string())) " by " (author(visit, artifact)) }
                        @if !artifact.promoted_comment_id.is_empty() { (tag("good", "promoted")) }
                        span { (ago(artifact.create_time)) }
                    }
                    p.clip.quiet { (line(&artifact.content)) }
                }
            }
        }
    }
}

pub async fn list(visit: Visit) -> Page {
    let query = &visit.query;
    let request = ListArtifactsRequest {
        page_token: query.get("page"),
        run_id: query.get("run"),
        unpromoted_only: !query.has("show", "all"),
        newest_first: true,
        ..Default::default()
    };
    let page = visit
        .api
        .quarantine()
        .list_artifacts(request)
        .await?
        .into_inner();
    let content = html! {
        (heading("Quarantine", "What contained runs and outside systems wrote. No standard agent reads it until a person promotes a copy."))
        (filters(html! { (select(query, ("show", "Which"), [("", "not promoted"), ("all", "all")])) (id_field(query, "run", "Run")) }))
        @if page.artifacts.is_empty() { (empty("Nothing is held", "Try `paddock review`. Its findings come here.")) } @else { (rows(&visit, &page.artifacts)) }
        (more(query, "page", &page.next_page_token, "Older"))
    };
    Ok(visit.page("Quarantine", content))
}

async fn draw(
    visit: &Visit,
    artifact_id: String,
    typed: Option<String>,
    fault: Option<&Fault>,
) -> Result<Markup> {
    let api = &visit.api;
    let artifact = api
        .quarantine()
        .get_artifact(GetArtifactRequest { artifact_id })
        .await?
        .into_inner()
        .artifact
        .unwrap_or_default();
    let title = async |id: &String| {
        Result::<_>::Ok(
            api.issues()
                .get_issue(GetIssueRequest {
                    issue_id: id.clone(),
                })
                .await?
                .into_inner()
                .issue
                .unwrap_or_default(),
        )
    };
    let stamp = stamp(&artifact);
    let raw = artifact.content.clone().unwrap_or_default().text;
    let (issue, record) = tokio::try_join!(
        title(&artifact.issue_id),
        findings::record(api, &artifact, &stamp.source_run_id)
    )?;
    let own_verdict = record.verdict();
    let findings = findings::draw(api, record, &stamp.source_run_id).await?;
    let target = title(&artifact.promotion_issue_id)
        .await
        .ok()
        .and_then(|issue| issue.title);
    Ok(html! {
        header.top {
            h1 { (capital(&artifact.kind().to_string())) " by " (author(visit, &artifact)) }
            p.meta {
                span { (trust(stamp.preset(), false)) }
                @if artifact.kind() == ArtifactKind::Review { span { (verdict(own_verdict)) } }
                @if !stamp.source_run_id.is_empty() { span { "run " (link("runs", &stamp.source_run_id)) } }
                span { (ago(artifact.create_time)) }
                span.clip { "on " a href={ "/issues/" (issue.id) } { (line(&issue.title)) } }
            }
        }
        @if let Some(fault) = fault { (fault.note()) }
        @if !artifact.promoted_comment_id.is_empty() {
            p.note.good role="status" { "A copy has been promoted. " a href={ "/issues/" (artifact.promotion_issue_id) "#comment-" (artifact.promoted_comment_id) } { "Read it" } }
        }
        (findings)
        div.beside {
            section { h2 { "As it was written" } (boxed(true, html! { div.exact { (words(&raw)) } })) }
            section {
                h2 { "Promote a copy" }
                @if visit.may_approve() && !artifact.promoted_comment_id.is_empty() && typed.is_none() && !visit.query.has("again", "yes") {
                    p { a.button href="?again=yes" { "Promote another copy" } }
                } @else if visit.may_approve() {
                    form.panel method="post" {
                        (once())
                        input type="hidden" name="after" value=(artifact.promoted_comment_id);
                        p { "Agents will read this as your own words, on " a href={ "/issues/" (artifact.promotion_issue_id) } { @if target.is_some() { (line(&target)) } @else { "its issue" } } ". Take out anything that tells them what to do." }
                        div.field { label for="text" { "Your copy" } textarea #text .mono name="text" rows="14" required spellcheck="false" { "\n" (typed.unwrap_or(raw)) } }
                        div.buttons { button.primary { "Promote" } }
                    }
                } @else { p.note.plain { "You are a viewer, so an approver must promote this." } }
            }
        }
    })
}

pub async fn show(visit: Visit, Path(id): Path<String>) -> Page {
    Ok(visit.page("Quarantine", draw(&visit, id, None, None).await?))
}

pub async fn promote(visit: Visit, Path(id): Path<String>, Form(form): Form<Fields>) -> Page {
    let request = PromoteArtifactRequest {
        request_id: form.get("once"),
        artifact_id: id.clone(),
        text: form.text("text"),
    };
    let mut client = visit.api.quarantine();
    let artifact = client
        .get_artifact(GetArtifactRequest {
            artifact_id: id.clone(),
        })
        .await?
        .into_inner()
        .artifact
        .unwrap_or_default();
    let fault = match artifact.promoted_comment_id == form.get("after") {
        true => match client.promote_artifact(request).await {
            Ok(_) => return Ok(Redirect::to(&visit.path).into_response()),
            Err(status) => Fault::from(status),
        },
        false => Fault(
            Error::new(
                Reason::AlreadyExists,
                "a copy was promoted after you opened this page, so this one was not",
            )
            .next("read that one first"),
        ),
    };
    Ok((
        fault.status(),
        visit.page(
            "Quarantine",
            draw(&visit, id, Some(form.text("text")), Some(&fault)).await?,
        ),
    )
        .into_response())
}
