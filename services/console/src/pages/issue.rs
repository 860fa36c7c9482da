//! One issue's page: its tree, cards, runs, quarantined output and comments.

use axum::{Form, extract::Path};
use maud::{Markup, html};
use paddock_api::{
    Channel, Error, Result,
    interactions::{Card, CardState, ListCardsRequest},
    runs::{
        Artifact, Comment, Issue, IssueStatus, ListArtifactsRequest, ListCommentsRequest,
        ListCommentsResponse, ListRunsRequest, ListRunsResponse, ListSituationsRequest,
        MoveIssueRequest, Need, NextStep, Situation, WakeIssueRequest,
    },
};
use paddock_trust::Reason;

use super::{
    cards::CardView,
    issues::{IssueTree, handoff_of},
    quarantine, runs,
};
use crate::{
    context::PageContext,
    error::PageResult,
    form::{FormData, invalid_choice},
    widgets::{
        forms::ActionButton,
        sections::next_page_link,
        text::{issue_link, prose, sentence, stamped_block, stamped_inline},
        time::ago,
    },
};

const MAX_TREE_ISSUES: i32 = 200;
const MAX_CARDS: i32 = 10;
const MAX_RUNS: i32 = 5;
const MAX_ARTIFACTS: i32 = 5;
const COMMENTS_PER_PAGE: i32 = 20;

pub async fn show(ctx: PageContext, Path(id): Path<String>) -> PageResult {
    let page = IssuePage::load(&ctx, id).await?;
    Ok(ctx.render("Issue", page.render(&ctx)))
}

/// Handles the button that sends an issue back to its agent.
pub async fn act(
    ctx: PageContext,
    Path(issue_id): Path<String>,
    Form(form): Form<FormData>,
) -> PageResult {
    match form.get("do").as_str() {
        "wake" => {
            let request = WakeIssueRequest {
                issue_id,
                ..Default::default()
            };
            ctx.api.issues().wake_issue(request).await?;
        }
        "todo" => {
            let request = MoveIssueRequest {
                issue_id,
                status: IssueStatus::Todo.into(),
                etag: form.get("etag"),
                ..Default::default()
            };
            ctx.api.issues().move_issue(request).await?;
        }
        _ => return Err(invalid_choice("do").into()),
    }
    Ok(ctx.redirect_to_self())
}

struct IssuePage {
    issue: Issue,
    tree: IssueTree,
    cards: Vec<CardView>,
    runs: ListRunsResponse,
    artifacts: Vec<Artifact>,
    comments: ListCommentsResponse,
}

impl IssuePage {
    async fn load(ctx: &PageContext, id: String) -> Result<Self> {
        let api = &ctx.api;
        let situation = get_situation(api, id).await?;
        let issue = situation.issue.clone().unwrap_or_default();
        let (comments, runs, cards, artifacts) = tokio::try_join!(
            list_comments(ctx, &issue),
            list_runs(api, &issue),
            list_pending_cards(api, &issue),
            list_artifacts(api, &issue),
        )?;
        let (tree, cards) = tokio::try_join!(
            IssueTree::load(api, situation, MAX_TREE_ISSUES),
            CardView::load_all(api, cards),
        )?;
        Ok(Self {
            issue,
            tree,
            cards,
            runs,
            artifacts,
            comments,
        })
    }

    fn render(&self, ctx: &PageContext) -> Markup {
        let issue = &self.issue;
        let description = issue.description.as_ref();
        html! {
            (self.header(ctx))
            @for warning in &self.tree.root.warnings { p.note.warn { (sentence(warning)) } }
            (self.situation_panel(ctx))
            div.stack {
                @for card in &self.cards { (card.render(ctx, &FormData::default())) }
            }
            @if description.is_some_and(|description| !description.text.is_empty()) {
                h2 { "Description" }
                (stamped_block(&issue.description))
            }
            @if !self.runs.runs.is_empty() {
                h2 { "Runs" }
                (runs::runs_table(ctx, &self.runs.runs))
            }
            @if !self.runs.next_page_token.is_empty() {
                p { a href={ "/runs?issue=" (issue.id) } { "All its runs" } }
            }
            @if !self.artifacts.is_empty() {
                h2 { "In quarantine" }
                (quarantine::artifact_list(ctx, &self.artifacts))
            }
            @if !self.comments.comments.is_empty() {
                h2 { "Comments, newest first" }
                ul.panel.rows {
                    @for each in &self.comments.comments { (comment(ctx, each)) }
                }
                (next_page_link(&ctx.query, "page", &self.comments.next_page_token, "Older"))
            }
        }
    }

    fn header(&self, ctx: &PageContext) -> Markup {
        let issue = &self.issue;
        let assignee_id = &issue.assignee_agent_id;
        let creator = ctx.names.actor(&issue.creator.clone().unwrap_or_default());
        html! {
            header.top {
                h1 { (stamped_inline(&issue.title)) }
                p.meta {
                    span.id.copy { (issue.id) }
                    @if !assignee_id.is_empty() {
                        span { "for " (ctx.names.of(assignee_id)) }
                        a href={ "/policy?agent=" (assignee_id) "&issue=" (issue.id) } {
                            "Its boundary"
                        }
                    }
                    @if !issue.parent_id.is_empty() {
                        a href={ "/issues/" (issue.parent_id) } { "Its parent" }
                    }
                    span { "by " (creator) ", " (ago(issue.create_time)) }
                }
            }
        }
    }

    /// Renders the issue's tree, what blocks it, and what it needs from a person.
    fn situation_panel(&self, ctx: &PageContext) -> Markup {
        let situation = &self.tree.root;
        let handoff = handoff_of(situation);
        let button = match handoff.need() {
            Need::Unblock | Need::Review => {
                ActionButton::new(&ctx.path, "todo", "Done: hand it back")
            }
            _ => ActionButton::new(&ctx.path, "wake", "Wake its agent"),
        };
        let truncation_note =
            format!("These are the first {MAX_TREE_ISSUES}. `paddock issue tree` has them all.");
        html! {
            div.panel {
                (self.tree.render(ctx))
                @if self.tree.is_truncated { p.quiet { (prose(&truncation_note)) } }
                @if !situation.blockers.is_empty() {
                    p {
                        "Blocked by"
                        @for blocker in &situation.blockers { " " (issue_link(&blocker.issue_id)) }
                    }
                }
                (stamped_block(&handoff.action))
                @if situation.next_step() == NextStep::Person && ctx.may_approve() {
                    div.buttons { (button.field("etag", &self.issue.etag)) }
                }
            }
        }
    }
}

fn comment(ctx: &PageContext, comment: &Comment) -> Markup {
    let author = ctx.names.actor(&comment.author.clone().unwrap_or_default());
    html! {
        li id={ "comment-" (comment.id) } {
            p.meta {
                strong { (author) }
                span { (ago(comment.create_time)) }
                @if let Some(promotion) = &comment.promotion {
                    a href={ "/quarantine/" (promotion.artifact_id) } { "Promoted from quarantine" }
                }
            }
            (stamped_block(&comment.body))
        }
    }
}

async fn get_situation(api: &Channel, issue_id: String) -> Result<Situation> {
    let request = ListSituationsRequest {
        issue_id,
        ..Default::default()
    };
    let response = api.issues().list_situations(request).await?;
    let situation = response.into_inner().situations.pop();
    situation.ok_or_else(|| Error::plain(Reason::NotFoundOrDenied))
}

async fn list_comments(ctx: &PageContext, issue: &Issue) -> Result<ListCommentsResponse> {
    let request = ListCommentsRequest {
        issue_id: issue.id.clone(),
        newest_first: true,
        page_size: COMMENTS_PER_PAGE,
        page_token: ctx.query.get("page"),
    };
    Ok(ctx.api.issues().list_comments(request).await?.into_inner())
}

async fn list_runs(api: &Channel, issue: &Issue) -> Result<ListRunsResponse> {
    let request = ListRunsRequest {
        issue_id: issue.id.clone(),
        newest_first: true,
        page_size: MAX_RUNS,
        ..Default::default()
    };
    Ok(api.runs().list_runs(request).await?.into_inner())
}

async fn list_pending_cards(api: &Channel, issue: &Issue) -> Result<Vec<Card>> {
    let request = ListCardsRequest {
        issue_id: issue.id.clone(),
        state: CardState::Pending.into(),
        page_size: MAX_CARDS,
        ..Default::default()
    };
    Ok(api.cards().list_cards(request).await?.into_inner().cards)
}

async fn list_artifacts(api: &Channel, issue: &Issue) -> Result<Vec<Artifact>> {
    let request = ListArtifactsRequest {
        issue_id: issue.id.clone(),
        newest_first: true,
        page_size: MAX_ARTIFACTS,
        ..Default::default()
    };
    let response = api.quarantine().list_artifacts(request).await?;
    Ok(response.into_inner().artifacts)
}
