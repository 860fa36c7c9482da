//! Trees of issues, with what each waits for.

use axum::{
    Form,
    extract::Path,
    response::{IntoResponse, Redirect},
};
use futures_util::future::try_join_all;
use maud::{Markup, html};
use paddock_api::{
    Channel, Error, Result,
    interactions::{CardState, ListCardsRequest},
    runs::*,
};
use paddock_trust::Reason;

use super::{cards::Shown, quarantine, runs};
use crate::{fault::Page, fields::Fields, parts::*, visit::Visit};

const TREES: i32 = 15;
const OF_EACH: i32 = 8;

pub fn row(visit: &Visit, situation: &Situation) -> Markup {
    let issue = situation.issue.clone().unwrap_or_default();
    let tone = match (issue.status(), situation.next_step()) {
        (_, NextStep::Person | NextStep::Card) => "warn",
        (IssueStatus::Done, _) => "good",
        (IssueStatus::InProgress, _) => "busy",
        _ => "plain",
    };
    html! {
        div.issue {
            (tag(tone, issue.status()))
            a.clip href={ "/issues/" (issue.id) } { (line(&issue.title)) }
            (verdict(issue.verdict()))
            span.quiet { (spaced(paddock_display::issue::waits_for(situation, |id| visit.names.of(id)))) }
        }
    }
}

fn below(visit: &Visit, all: &[Situation], parent: &str) -> Markup {
    let children: Vec<_> = all
        .iter()
        .filter_map(|own| {
            Some((
                own,
                own.issue
                    .as_ref()
                    .filter(|issue| issue.parent_id == parent)?,
            ))
        })
        .collect();
    html! { @if !children.is_empty() { ul.tree { @for (situation, issue) in children { li { (row(visit, situation)) (below(visit, all, &issue.id)) } } } } }
}

/// A parent is older than its children, so the first page is a tree too.
async fn subtree(
    api: &Channel,
    root: &Situation,
    page_size: i32,
) -> Result<(String, ListSituationsResponse)> {
    let root_id = root
        .issue
        .as_ref()
        .map(|issue| issue.id.clone())
        .unwrap_or_default();
    Ok((
        root_id.clone(),
        api.issues()
            .list_situations(ListSituationsRequest {
                root_id,
                page_size,
                ..Default::default()
            })
            .await?
            .into_inner(),
    ))
}

pub async fn list(visit: Visit) -> Page {
    let Visit { api, query, .. } = &visit;
    let request = ListSituationsRequest {
        roots_only: true,
        newest_first: true,
        page_size: TREES,
        page_token: query.get("page"),
        ..Default::default()
    };
    let roots = api.issues().list_situations(request).await?.into_inner();
    let trees = try_join_all(
        roots
            .situations
            .iter()
            .map(|root| subtree(api, root, OF_EACH)),
    )
    .await?;
    let content = html! {
        (heading("Issues", "Each tree of work, newest first, and what each issue waits for."))
        @if trees.is_empty() { (empty("No issues", "Make one with `paddock issue create`.")) } @else {
            ul.panel.rows {
                @for (root, (id, tree)) in roots.situations.iter().zip(&trees) {
                    li {
                        (row(&visit, root)) (below(&visit, &tree.situations, id))
                        @if !tree.next_page_token.is_empty() { p { a href={ "/issues/" (id) } { "The rest of this tree" } } }
                    }
                }
            }
        }
        (more(query, "page", &roots.next_page_token, "Older"))
    };
    Ok(visit.page("Issues", content))
}

pub async fn show(visit: Visit, Path(id): Path<String>) -> Page {
    let Visit { api, query, .. } = &visit;
    let one = api
        .issues()
        .list_situations(ListSituationsRequest {
            issue_id: id,
            ..Default::default()
        })
        .await?;
    let situation = one
        .into_inner()
        .situations
        .pop()
        .ok_or_else(|| Error::plain(Reason::NotFoundOrDenied))?;
    let issue = situation.issue.clone().unwrap_or_default();
    let id = || issue.id.clone();
    let mut issues = api.issues();
    let mut runs = api.runs();
    let mut cards = api.cards();
    let mut held = api.quarantine();
    let (comments, runs, cards, held) = tokio::try_join!(
        issues.list_comments(ListCommentsRequest {
            issue_id: id(),
            newest_first: true,
            page_size: 20,
            page_token: query.get("page")
        }),
        runs.list_runs(ListRunsRequest {
            issue_id: id(),
            newest_first: true,
            page_size: 5,
            ..Default::default()
        }),
        cards.list_cards(ListCardsRequest {
            issue_id: id(),
            state: CardState::Pending.into(),
            page_size: 10,
            ..Default::default()
        }),
        held.list_artifacts(ListArtifactsRequest {
            issue_id: id(),
            newest_first: true,
            page_size: 5,
            ..Default::default()
        }),
    )?;
    let comments = comments.into_inner();
    let runs = runs.into_inner();
    let held = held.into_inner().artifacts;
    let ((_, tree), cards) = tokio::try_join!(
        subtree(api, &situation, 200),
        try_join_all(
            cards
                .into_inner()
                .cards
                .into_iter()
                .map(|card| Shown::load(api, card))
        )
    )?;
    let handoff = issue.handoff.clone().unwrap_or_default();
    let content = html! {
        header.top {
            h1 { (line(&issue.title)) }
            p.meta {
                span.id.copy { (issue.id) }
                @if !issue.assignee_agent_id.is_empty() {
                    span { "for " (visit.names.of(&issue.assignee_agent_id)) }
                    a href={ "/policy?agent=" (issue.assignee_agent_id) "&issue=" (issue.id) } { "Its boundary" }
                }
                @if !issue.parent_id.is_empty() { a href={ "/issues/" (issue.parent_id) } { "Its parent" } }
                span { "by " (visit.names.actor(&issue.creator.clone().unwrap_or_default())) ", " (ago(issue.create_time)) }
            }
        }
        @for warning in &situation.warnings { p.note.warn { (sentence(warning)) } }
        div.panel {
            (row(&visit, &situation)) (below(&visit, &tree.situations, &issue.id))
            @if !tree.next_page_token.is_empty() { p.quiet { (prose("These are the first 200. `paddock issue tree` has them all.")) } }
            @if !situation.blockers.is_empty() { p { "Blocked by" @for blocker in &situation.blockers { " " (link("issues", &blocker.issue_id)) } } }
            (block(&handoff.action))
            @if situation.next_step() == NextStep::Person && visit.may_approve() {
                @let (verb, label) = if matches!(handoff.need(), Need::Unblock | Need::Review) { ("todo", "Done: hand it back") } else { ("wake", "Wake its agent") };
                div.buttons { (action(&visit.path, &[("do", verb), ("etag", &issue.etag)], label, None)) }
            }
        }
        div.stack { @for card in &cards { (card.draw(&visit, &Fields::default())) } }
        @if issue.description.as_ref().is_some_and(|text| !text.text.is_empty()) { h2 { "Description" } (block(&issue.description)) }
        @if !runs.runs.is_empty() { h2 { "Runs" } (runs::rows(&visit, &runs.runs)) }
        @if !runs.next_page_token.is_empty() { p { a href={ "/runs?issue=" (issue.id) } { "All its runs" } } }
        @if !held.is_empty() { h2 { "In quarantine" } (quarantine::rows(&visit, &held)) }
        @if !comments.comments.is_empty() {
            h2 { "Comments, newest first" }
            ul.panel.rows {
                @for comment in &comments.comments {
                    li id={ "comment-" (comment.id) } {
                        p.meta {
                            strong { (visit.names.actor(&comment.author.clone().unwrap_or_default())) } span { (ago(comment.create_time)) }
                            @if let Some(promotion) = &comment.promotion { a href={ "/quarantine/" (promotion.artifact_id) } { "Promoted from quarantine" } }
                        }
                        (block(&comment.body))
                    }
                }
            }
            (more(query, "page", &comments.next_page_token, "Older"))
        }
    };
    Ok(visit.page("Issue", content))
}

pub async fn act(visit: Visit, Path(issue_id): Path<String>, Form(form): Form<Fields>) -> Page {
    let mut issues = visit.api.issues();
    match form.get("do").as_str() {
        "wake" => drop(
            issues
                .wake_issue(WakeIssueRequest {
                    issue_id,
                    ..Default::default()
                })
                .await?,
        ),
        "todo" => drop(
            issues
                .move_issue(MoveIssueRequest {
                    issue_id,
                    status: IssueStatus::Todo.into(),
                    etag: form.get("etag"),
                    ..Default::default()
                })
                .await?,
        ),
        _ => return Err(Error::invalid("do", "is not one of the choices").into()),
    }
    Ok(Redirect::to(&visit.path).into_response())
}
