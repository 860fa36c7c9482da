//! The page that lists trees of issues, with what each issue waits for.

use futures_util::future::try_join_all;
use maud::{Markup, html};
use paddock_api::{
    Channel, Result,
    runs::{Handoff, IssueStatus, ListSituationsRequest, NextStep, Situation},
};
use paddock_display::issue::waits_for;

use crate::{
    context::PageContext,
    error::PageResult,
    widgets::{
        sections::{empty_state, heading, next_page_link},
        tags::{Tone, tag, verdict_tag},
        text::{stamped_inline, with_spaces},
    },
};

const TREES_PER_PAGE: i32 = 15;
const ISSUES_PER_TREE: i32 = 8;

pub async fn list(ctx: PageContext) -> PageResult {
    let api = &ctx.api;
    let request = ListSituationsRequest {
        roots_only: true,
        newest_first: true,
        page_size: TREES_PER_PAGE,
        page_token: ctx.query.get("page"),
        ..Default::default()
    };
    let roots = api.issues().list_situations(request).await?.into_inner();
    let loading = roots.situations.into_iter();
    let loading = loading.map(|root| IssueTree::load(api, root, ISSUES_PER_TREE));
    let trees = try_join_all(loading).await?;

    let content = html! {
        (heading("Issues", "Each tree of work, newest first, and what each issue waits for."))
        @if trees.is_empty() {
            (empty_state("No issues", "Make one with `paddock issue create`."))
        } @else {
            ul.panel.rows {
                @for tree in &trees {
                    li {
                        (tree.render(&ctx))
                        @if tree.is_truncated {
                            p { a href={ "/issues/" (tree.root_id) } { "The rest of this tree" } }
                        }
                    }
                }
            }
        }
        (next_page_link(&ctx.query, "page", &roots.next_page_token, "Older"))
    };
    Ok(ctx.render("Issues", content))
}

/// An issue, and the oldest of the issues below it.
pub struct IssueTree {
    pub root: Situation,
    root_id: String,
    situations: Vec<Situation>,
    pub is_truncated: bool,
}

impl IssueTree {
    /// Loads up to `max_issues`. A parent is older than its children, so the oldest form a tree.
    pub async fn load(api: &Channel, root: Situation, max_issues: i32) -> Result<Self> {
        let root_id = match &root.issue {
            Some(issue) => issue.id.clone(),
            None => String::new(),
        };
        let request = ListSituationsRequest {
            root_id: root_id.clone(),
            page_size: max_issues,
            ..Default::default()
        };
        let page = api.issues().list_situations(request).await?.into_inner();
        Ok(Self {
            root,
            root_id,
            situations: page.situations,
            is_truncated: !page.next_page_token.is_empty(),
        })
    }

    pub fn render(&self, ctx: &PageContext) -> Markup {
        html! {
            (row(ctx, &self.root))
            (self.children(ctx, &self.root_id))
        }
    }

    fn children(&self, ctx: &PageContext, parent_id: &str) -> Markup {
        let mut items = Vec::new();
        for situation in &self.situations {
            if let Some(issue) = &situation.issue
                && issue.parent_id == parent_id
            {
                items.push(html! { li { (row(ctx, situation)) (self.children(ctx, &issue.id)) } });
            }
        }
        html! {
            @if !items.is_empty() {
                ul.tree { @for item in items { (item) } }
            }
        }
    }
}

/// Renders one issue on a line: its status, title and verdict, and what it waits for.
pub fn row(ctx: &PageContext, situation: &Situation) -> Markup {
    let issue = situation.issue.clone().unwrap_or_default();
    let tone = match (issue.status(), situation.next_step()) {
        (_, NextStep::Person | NextStep::Card) => Tone::Warn,
        (IssueStatus::Done, _) => Tone::Good,
        (IssueStatus::InProgress, _) => Tone::Busy,
        _ => Tone::Plain,
    };
    let waits_for = waits_for(situation, |agent_id| ctx.names.of(agent_id));
    html! {
        div.issue {
            (tag(tone, issue.status()))
            a.clip href={ "/issues/" (issue.id) } { (stamped_inline(&issue.title)) }
            (verdict_tag(issue.verdict()))
            span.quiet { (with_spaces(waits_for)) }
        }
    }
}

/// Returns what the issue needs from whoever it was handed to. It is empty if it was not.
pub fn handoff_of(situation: &Situation) -> Handoff {
    let issue = situation.issue.as_ref();
    let handoff = issue.and_then(|issue| issue.handoff.clone());
    handoff.unwrap_or_default()
}
