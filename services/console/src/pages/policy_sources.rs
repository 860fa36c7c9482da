//! The policy page's table of sources, which shows how each policy narrows those above it.
//!
//! It only explains. The boundary that the page shows is the one that the policy service resolved.

use maud::{Markup, html};
use paddock_api::{
    Result,
    convert::read_policy,
    policy::{
        Containment, GetAgentConfigRequest, GetIssuePolicyRequest, List, Policy, Rank, Source,
    },
};
use strum::VariantArray;

use super::get_issue;
use crate::{
    context::PageContext,
    widgets::{
        sections::table,
        tags::{Tone, tag},
        text::{inert_text, issue_link, run_link},
    },
};

/// One of the lists of what a boundary allows.
#[derive(Clone, Copy, VariantArray)]
pub enum AllowList {
    ToolClasses,
    Agents,
    SecretBindings,
}

impl AllowList {
    pub fn title(self) -> &'static str {
        match self {
            Self::ToolClasses => "Tool classes",
            Self::Agents => "Other agents",
            Self::SecretBindings => "Secret bindings",
        }
    }

    pub fn granted_by(self, containment: &Containment) -> &[String] {
        match self {
            Self::ToolClasses => &containment.tool_classes,
            Self::Agents => &containment.agent_ids,
            Self::SecretBindings => &containment.secret_binding_ids,
        }
    }

    /// Renders items of this list, with names in place of ids.
    pub fn render(self, ctx: &PageContext, items: &[String]) -> Markup {
        html! {
            @if items.is_empty() { span.quiet { "none" } }
            @for item in items {
                code.item {
                    @match self {
                        Self::ToolClasses => (inert_text(item)),
                        Self::Agents | Self::SecretBindings => (ctx.names.of(item)),
                    }
                }
                " "
            }
        }
    }
}

/// What one source of policy says. A list is `None` if the source leaves it out.
pub struct SourceRow {
    name: Markup,
    asks_for_containment: bool,
    scope: Markup,
    tool_classes: Option<Vec<String>>,
    agent_ids: Option<Vec<String>>,
    secret_binding_ids: Option<Vec<String>>,
}

impl SourceRow {
    /// Makes the row for the policy that is set on an agent, a project or an issue.
    fn for_policy(ctx: &PageContext, rank: Rank, id: &str, policy: Option<Policy>) -> Self {
        let source = Source {
            rank: rank.into(),
            id: id.into(),
        };
        let asks_for_containment = match read_policy(policy.as_ref()) {
            Ok(policy) => policy.contains(),
            Err(_) => true,
        };
        let boundary = policy.unwrap_or_default().boundary.unwrap_or_default();
        let project_ids = items_of(boundary.project_ids).unwrap_or_default();
        let issue_ids = items_of(boundary.issue_ids).unwrap_or_default();
        Self {
            name: source_name(ctx, &source),
            asks_for_containment,
            scope: scope(ctx, &boundary.root_issue_id, &project_ids, &issue_ids),
            tool_classes: items_of(boundary.allowed_tool_classes),
            agent_ids: items_of(boundary.allowed_agent_ids),
            secret_binding_ids: items_of(boundary.allowed_secret_binding_ids),
        }
    }

    /// Makes the row for the containment that an issue inherited from whoever created it.
    fn for_creator(ctx: &PageContext, issue_id: &str, inherited: Containment) -> Self {
        Self {
            name: html! { "the creator of " (issue_link(issue_id)) },
            asks_for_containment: true,
            scope: clauses(ctx, &inherited),
            tool_classes: Some(inherited.tool_classes),
            agent_ids: Some(inherited.agent_ids),
            secret_binding_ids: Some(inherited.secret_binding_ids),
        }
    }

    fn list(&self, list: AllowList) -> Option<&[String]> {
        match list {
            AllowList::ToolClasses => self.tool_classes.as_deref(),
            AllowList::Agents => self.agent_ids.as_deref(),
            AllowList::SecretBindings => self.secret_binding_ids.as_deref(),
        }
    }
}

fn items_of(list: Option<List>) -> Option<Vec<String>> {
    list.map(|list| list.items)
}

/// Loads the sources that apply to an agent on an issue, which may be empty. The highest-ranked
/// comes first: the agent, the issue's project, and then the issues from the root down.
pub async fn load(ctx: &PageContext, agent_id: &str, issue_id: &str) -> Result<Vec<SourceRow>> {
    let api = &ctx.api;
    let mut rows = Vec::new();
    let mut project_id = None;
    let mut issue_id = issue_id.to_owned();
    while !issue_id.is_empty() {
        let issue = get_issue(api, &issue_id).await?;
        let request = GetIssuePolicyRequest { issue_id };
        let found = api.policy().get_issue_policy(request).await?.into_inner();
        let row = SourceRow::for_policy(ctx, Rank::Issue, &issue.id, found.policy);
        rows.push(row);
        if let Some(inherited) = found.inherited {
            rows.push(SourceRow::for_creator(ctx, &issue.id, inherited));
        }
        project_id.get_or_insert(issue.project_id);
        issue_id = issue.parent_id;
    }

    let mut projects = ctx.names.projects.iter();
    if let Some(id) = project_id
        && let Some(project) = projects.find(|project| project.id == id)
    {
        let policy = project.policy.clone();
        rows.push(SourceRow::for_policy(ctx, Rank::Project, &id, policy));
    }

    let request = GetAgentConfigRequest {
        agent_id: agent_id.into(),
    };
    let response = api.config().get_agent_config(request).await?;
    let policy = response.into_inner().config.unwrap_or_default().policy;
    rows.push(SourceRow::for_policy(ctx, Rank::Agent, agent_id, policy));

    rows.reverse();
    Ok(rows)
}

/// Renders the table. The first source that asks for containment is the ceiling for the rest.
pub fn render(ctx: &PageContext, rows: &[SourceRow]) -> Markup {
    let ceiling = rows.iter().position(|row| row.asks_for_containment);
    let body = html! {
        @for (index, row) in rows.iter().enumerate() {
            tr {
                td {
                    (row.name)
                    @if ceiling == Some(index) { " " (tag(Tone::Busy, "ceiling")) }
                }
                @if row.asks_for_containment {
                    @let above = &rows[ceiling.unwrap_or(index)..index];
                    td.wrap { (row.scope) }
                    @for &list in AllowList::VARIANTS {
                        td.wrap { (list_cell(ctx, list, row, above)) }
                    }
                } @else {
                    td.quiet colspan="4" { "narrows nothing" }
                }
            }
        }
    };
    let mut columns = vec!["Source", "Scope"];
    columns.extend(AllowList::VARIANTS.iter().map(|list| list.title()));
    table("Sources", &columns, body)
}

/// Renders one of a row's lists. `above` has the rows from the ceiling down to just before it.
fn list_cell(ctx: &PageContext, list: AllowList, row: &SourceRow, above: &[SourceRow]) -> Markup {
    let Some((ceiling, between)) = above.split_first() else {
        return list.render(ctx, row.list(list).unwrap_or_default());
    };
    let Some(listed) = row.list(list) else {
        return html! { span.quiet { "as above" } };
    };
    let mut allowed = ceiling.list(list).unwrap_or_default().to_vec();
    for narrower in between.iter().filter_map(|higher| higher.list(list)) {
        allowed.retain(|item| narrower.contains(item));
    }
    let narrowing = Narrowing::of(allowed, listed);
    html! {
        (list.render(ctx, &narrowing.kept))
        @if !narrowing.removed.is_empty() {
            div { (tag(Tone::Warn, "takes away")) " " (list.render(ctx, &narrowing.removed)) }
        }
        @if !narrowing.not_added.is_empty() {
            div { (tag(Tone::Plain, "cannot add")) " " (list.render(ctx, &narrowing.not_added)) }
        }
    }
}

/// What one source's list does to the items that the sources above it allow.
struct Narrowing {
    kept: Vec<String>,
    removed: Vec<String>,
    /// The items that the source lists, and that a source above it does not allow.
    not_added: Vec<String>,
}

impl Narrowing {
    fn of(allowed: Vec<String>, listed: &[String]) -> Self {
        let mut not_added = listed.to_vec();
        not_added.retain(|item| !allowed.contains(item));
        let (kept, removed) = allowed.into_iter().partition(|item| listed.contains(item));
        Self {
            kept,
            removed,
            not_added,
        }
    }
}

/// Renders a source's rank, and its name or a link to it.
pub fn source_name(ctx: &PageContext, source: &Source) -> Markup {
    html! {
        (source.rank()) " "
        @match source.rank() {
            Rank::Issue => (issue_link(&source.id)),
            Rank::Run => (run_link(&source.id)),
            _ => strong { (ctx.names.of(&source.id)) },
        }
    }
}

/// Renders the scopes that an issue must be within, each with its source.
pub fn clauses(ctx: &PageContext, containment: &Containment) -> Markup {
    html! {
        @for (index, clause) in containment.clauses.iter().enumerate() {
            @let source = clause.source.clone().unwrap_or_default();
            div {
                @if index > 0 { "and also within " }
                (scope(ctx, &clause.root_issue_id, &clause.project_ids, &clause.issue_ids))
                span.quiet { "from " (source_name(ctx, &source)) }
            }
        }
    }
}

fn scope(ctx: &PageContext, root_id: &str, project_ids: &[String], issue_ids: &[String]) -> Markup {
    html! {
        @if !root_id.is_empty() { span.item { "the tree of " (issue_link(root_id)) } " " }
        @for id in project_ids { span.item { "project " (ctx.names.of(id)) } " " }
        @for id in issue_ids { span.item { "issue " (issue_link(id)) } " " }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lower_source_can_take_items_away_and_cannot_add_any() {
        let allowed = vec!["workspace".into(), "git.read".into()];
        let narrowing = Narrowing::of(allowed, &["tests.local".into(), "workspace".into()]);
        assert_eq!(narrowing.kept, ["workspace"]);
        assert_eq!(narrowing.removed, ["git.read"]);
        assert_eq!(narrowing.not_added, ["tests.local"]);
    }
}
