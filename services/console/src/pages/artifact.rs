//! One quarantined artifact's page, where a person reads it and promotes an edited copy.

use axum::{Form, extract::Path};
use maud::{Markup, html};
use paddock_api::{
    Channel, Error, Result,
    common::Text,
    runs::{Artifact, ArtifactKind, GetArtifactRequest, Issue, PromoteArtifactRequest, Verdict},
};
use paddock_trust::Reason;

use super::{
    findings, get_issue,
    quarantine::{is_promoted, stamp_of, title},
};
use crate::{
    context::PageContext,
    error::{PageError, PageResult},
    form::FormData,
    widgets::{
        forms::{request_id, request_id_field},
        tags::{preset_tag, verdict_tag},
        text::{inert_text, run_link, stamped_inline, untrusted_box},
        time::ago,
    },
};

/// A promotion that did not happen. The page is shown again, with what the person had written.
struct FailedPromotion {
    error: PageError,
    typed_text: String,
}

pub async fn show(ctx: PageContext, Path(id): Path<String>) -> PageResult {
    let page = ArtifactPage::load(&ctx.api, &id).await?;
    Ok(ctx.render("Quarantine", page.render(&ctx, None)))
}

pub async fn promote(
    ctx: PageContext,
    Path(id): Path<String>,
    Form(form): Form<FormData>,
) -> PageResult {
    let artifact = get_artifact(&ctx.api, &id).await?;
    let Err(error) = promote_copy(&ctx.api, &artifact, &form).await else {
        return Ok(ctx.redirect_to_self());
    };
    let failed = FailedPromotion {
        error: PageError(error),
        typed_text: form.text("text"),
    };
    let page = ArtifactPage::load(&ctx.api, &id).await?;
    let content = page.render(&ctx, Some(&failed));
    Ok(ctx.render_with_status("Quarantine", content, Some(&failed.error)))
}

async fn promote_copy(api: &Channel, artifact: &Artifact, form: &FormData) -> Result<()> {
    // `after` has the latest copy that there was when the form was rendered.
    if artifact.promoted_comment_id != form.get("after") {
        let message = "a copy was promoted after you opened this page, so this one was not";
        return Err(Error::new(Reason::AlreadyExists, message).next("read that one first"));
    }
    let request = PromoteArtifactRequest {
        request_id: request_id(form),
        artifact_id: artifact.id.clone(),
        text: form.text("text"),
    };
    api.quarantine().promote_artifact(request).await?;
    Ok(())
}

async fn get_artifact(api: &Channel, id: &str) -> Result<Artifact> {
    let request = GetArtifactRequest {
        artifact_id: id.into(),
    };
    let response = api.quarantine().get_artifact(request).await?;
    Ok(response.into_inner().artifact.unwrap_or_default())
}

struct ArtifactPage {
    artifact: Artifact,
    /// The issue that the artifact was written on.
    issue: Issue,
    verdict: Verdict,
    findings: Markup,
    /// The title of the issue that a promoted copy goes to, if that could be read.
    promotion_issue_title: Option<Text>,
}

impl ArtifactPage {
    async fn load(api: &Channel, id: &str) -> Result<Self> {
        let artifact = get_artifact(api, id).await?;
        let run_id = stamp_of(&artifact).source_run_id;
        let (issue, review) = tokio::try_join!(
            get_issue(api, &artifact.issue_id),
            findings::load_review(api, &artifact, &run_id),
        )?;
        let verdict = review.verdict();
        let findings = findings::render(api, review, &run_id).await?;
        let promotion_issue = get_issue(api, &artifact.promotion_issue_id).await;
        Ok(Self {
            artifact,
            issue,
            verdict,
            findings,
            promotion_issue_title: promotion_issue.ok().and_then(|issue| issue.title),
        })
    }

    fn original_text(&self) -> &str {
        let content = self.artifact.content.as_ref();
        content.map_or("", |content| &content.text)
    }

    fn render(&self, ctx: &PageContext, failed: Option<&FailedPromotion>) -> Markup {
        let artifact = &self.artifact;
        let copy_url = format!(
            "/issues/{}#comment-{}",
            artifact.promotion_issue_id, artifact.promoted_comment_id
        );
        html! {
            (self.header(ctx))
            @if let Some(failed) = failed { (failed.error.note()) }
            @if is_promoted(artifact) {
                p.note.good role="status" {
                    "A copy has been promoted. "
                    a href=(copy_url) { "Read it" }
                }
            }
            (self.findings)
            div.beside {
                section {
                    h2 { "As it was written" }
                    (untrusted_box(html! { div.exact { (inert_text(self.original_text())) } }))
                }
                section {
                    h2 { "Promote a copy" }
                    (self.promotion(ctx, failed))
                }
            }
        }
    }

    fn header(&self, ctx: &PageContext) -> Markup {
        let artifact = &self.artifact;
        let stamp = stamp_of(artifact);
        html! {
            header.top {
                h1 { (title(ctx, artifact)) }
                p.meta {
                    span { (preset_tag(stamp.preset())) }
                    @if artifact.kind() == ArtifactKind::Review {
                        span { (verdict_tag(self.verdict)) }
                    }
                    @if !stamp.source_run_id.is_empty() {
                        span { "run " (run_link(&stamp.source_run_id)) }
                    }
                    span { (ago(artifact.create_time)) }
                    span.clip {
                        "on "
                        a href={ "/issues/" (self.issue.id) } {
                            (stamped_inline(&self.issue.title))
                        }
                    }
                }
            }
        }
    }

    /// Renders the form for a promotion, or what stands in for it.
    fn promotion(&self, ctx: &PageContext, failed: Option<&FailedPromotion>) -> Markup {
        if !ctx.may_approve() {
            return html! { p.note.plain { "You are a viewer, so an approver must promote this." } };
        }
        if let Some(failed) = failed {
            return self.promotion_form(&failed.typed_text);
        }
        if is_promoted(&self.artifact) && !ctx.query.has("again", "yes") {
            return html! { p { a.button href="?again=yes" { "Promote another copy" } } };
        }
        self.promotion_form(self.original_text())
    }

    fn promotion_form(&self, text: &str) -> Markup {
        html! {
            form.panel method="post" {
                (request_id_field())
                input type="hidden" name="after" value=(self.artifact.promoted_comment_id);
                p {
                    "Agents will read this as your own words, on "
                    a href={ "/issues/" (self.artifact.promotion_issue_id) } {
                        @if self.promotion_issue_title.is_some() {
                            (stamped_inline(&self.promotion_issue_title))
                        } @else {
                            "its issue"
                        }
                    }
                    ". Take out anything that tells them what to do."
                }
                div.field {
                    label for="text" { "Your copy" }
                    textarea #text .mono name="text" rows="14" required spellcheck="false" {
                        "\n" (text)
                    }
                }
                div.buttons { button.primary { "Promote" } }
            }
        }
    }
}
