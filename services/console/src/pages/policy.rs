//! An agent's boundary, where each part of it comes from, and what it allows.

use axum::response::IntoResponse;
use maud::{Markup, html};
use paddock_api::{
    Result, all,
    common::Preset,
    policy::{resolution::Kind, *},
    runs::GetIssueRequest,
    secrets::ListBindingsRequest,
};
use paddock_trust::Reason;

use crate::{
    fault::{Fault, Page},
    parts::*,
    visit::Visit,
};

const LISTS: [&str; 3] = ["Tool classes", "Other agents", "Secret bindings"];

/// What one source says.
struct Said {
    source: Markup,
    contains: bool,
    scope: Markup,
    lists: [Option<Vec<String>>; 3],
}

fn source(visit: &Visit, source: &Source) -> Markup {
    html! {
        (source.rank()) " "
        @match source.rank() {
            Rank::Issue => (link("issues", &source.id)),
            Rank::Run => (link("runs", &source.id)),
            _ => strong { (visit.names.of(&source.id)) },
        }
    }
}

fn scope(visit: &Visit, projects: &[String], root: &str, issues: &[String]) -> Markup {
    html! {
        @if !root.is_empty() { span.item { "the tree of " (link("issues", root)) } " " }
        @for project in projects { span.item { "project " (visit.names.of(project)) } " " }
        @for issue in issues { span.item { "issue " (link("issues", issue)) } " " }
    }
}

fn items(visit: &Visit, list: usize, own: &[String]) -> Markup {
    html! {
        @if own.is_empty() { span.quiet { "none" } }
        @for item in own { code.item { @if list == 0 { (words(item)) } @else { (visit.names.of(item)) } } " " }
    }
}

fn granted(containment: &Containment) -> [&Vec<String>; 3] {
    [
        &containment.tool_classes,
        &containment.agent_ids,
        &containment.secret_binding_ids,
    ]
}

fn clauses(visit: &Visit, containment: &Containment) -> Markup {
    html! {
        @for (number, clause) in containment.clauses.iter().enumerate() {
            div {
                @if number > 0 { "and also within " }
                (scope(visit, &clause.project_ids, &clause.root_issue_id, &clause.issue_ids))
                span.quiet { "from " (source(visit, &clause.source.clone().unwrap_or_default())) }
            }
        }
    }
}

fn stated(visit: &Visit, (rank, id): (Rank, &str), policy: Option<Policy>) -> Said {
    let policy = policy.unwrap_or_default();
    let own = policy.boundary.clone().unwrap_or_default();
    let list = |list: Option<List>| list.map(|list| list.items);
    Said {
        source: source(
            visit,
            &Source {
                rank: rank.into(),
                id: id.into(),
            },
        ),
        contains: policy.boundary.is_some() || policy.preset() == Preset::LowTrustReview,
        scope: scope(
            visit,
            &list(own.project_ids).unwrap_or_default(),
            &own.root_issue_id,
            &list(own.issue_ids).unwrap_or_default(),
        ),
        lists: [
            own.allowed_tool_classes,
            own.allowed_agent_ids,
            own.allowed_secret_binding_ids,
        ]
        .map(list),
    }
}

/// The highest-ranked first.
async fn sources(visit: &Visit, agent_id: &str, mut issue_id: String) -> Result<Vec<Said>> {
    let api = &visit.api;
    let mut said = Vec::new();
    let mut project = None;
    while !issue_id.is_empty() {
        let issue = api
            .issues()
            .get_issue(GetIssueRequest {
                issue_id: issue_id.clone(),
            })
            .await?
            .into_inner()
            .issue
            .unwrap_or_default();
        let own = api
            .policy()
            .get_issue_policy(GetIssuePolicyRequest { issue_id })
            .await?
            .into_inner();
        said.push(stated(visit, (Rank::Issue, &issue.id), own.policy));
        said.extend(own.inherited.map(|inherited| Said {
            source: html! { "the creator of " (link("issues", &issue.id)) },
            contains: true,
            scope: clauses(visit, &inherited),
            lists: granted(&inherited).map(|list| Some(list.clone())),
        }));
        project.get_or_insert(issue.project_id);
        issue_id = issue.parent_id;
    }
    let project = visit
        .names
        .projects
        .iter()
        .find(|own| Some(&own.id) == project.as_ref());
    said.extend(
        project.map(|project| stated(visit, (Rank::Project, &project.id), project.policy.clone())),
    );
    let agent = api
        .config()
        .get_agent_config(GetAgentConfigRequest {
            agent_id: agent_id.into(),
        })
        .await?
        .into_inner()
        .config;
    said.push(stated(
        visit,
        (Rank::Agent, agent_id),
        agent.and_then(|agent| agent.policy),
    ));
    said.reverse();
    Ok(said)
}

/// Says of each list what it takes away from those above it, and what it asks for in vain.
fn narrowing(visit: &Visit, said: &[Said]) -> Markup {
    let ceiling = said.iter().position(|own| own.contains);
    let cell = |row: usize, list: usize| {
        let own = said[row].lists[list].as_ref();
        let Some(top) = ceiling.filter(|top| *top < row) else {
            return items(visit, list, own.map_or(&[], Vec::as_slice));
        };
        let Some(own) = own else {
            return html! { span.quiet { "as above" } };
        };
        let mut above = said[top].lists[list].clone().unwrap_or_default();
        said[top..row]
            .iter()
            .filter_map(|higher| higher.lists[list].as_ref())
            .for_each(|higher| above.retain(|item| higher.contains(item)));
        let (kept, removed): (Vec<_>, Vec<_>) =
            above.into_iter().partition(|item| own.contains(item));
        let vain: Vec<_> = own
            .iter()
            .filter(|item| !kept.contains(item))
            .cloned()
            .collect();
        html! {
            (items(visit, list, &kept))
            @if !removed.is_empty() { div { (tag("warn", "takes away")) " " (items(visit, list, &removed)) } }
            @if !vain.is_empty() { div { (tag("plain", "cannot add")) " " (items(visit, list, &vain)) } }
        }
    };
    let rows = html! {
        @for (row, own) in said.iter().enumerate() {
            tr {
                td { (own.source) @if ceiling == Some(row) { " " (tag("busy", "ceiling")) } }
                @if own.contains { td.wrap { (own.scope) } @for list in 0..LISTS.len() { td.wrap { (cell(row, list)) } } } @else { td.quiet colspan="4" { "narrows nothing" } }
            }
        }
    };
    table(
        "Sources",
        &["Source", "Scope", LISTS[0], LISTS[1], LISTS[2]],
        rows,
    )
}

fn boundary(visit: &Visit, resolved: ResolveResponse) -> Markup {
    html! {
        @match resolved.resolution.and_then(|resolution| resolution.kind) {
            Some(Kind::Contained(containment)) => dl.panel.facts {
                dt { "Preset" } dd { (trust(Preset::LowTrustReview, resolved.tainted)) }
                dt { "Issues" } dd { (clauses(visit, &containment)) }
                @for (list, own) in granted(&containment).into_iter().enumerate() { dt { (LISTS[list]) } dd { (items(visit, list, own)) } }
                dt { "Promotions go to" } dd { @if containment.promotion_issue_id.is_empty() { "the issue's parent" } @else { (link("issues", &containment.promotion_issue_id)) } }
            },
            Some(Kind::Denied(denial)) => p.note.bad {
                strong { "It cannot run. " } (denial.reason.parse().map_or("", Reason::meaning)) " " code { (denial.reason) }
                @if let Some(own) = &denial.source { " See " (source(visit, own)) "." }
            },
            _ => p.panel { (trust(Preset::Standard, resolved.tainted)) " No source contains it. It reads across the company, and writes in its own issue's tree." },
        }
    }
}

async fn explain(visit: &Visit) -> Result<Markup> {
    let Visit { api, query, .. } = visit;
    let agent_id = query.get("agent");
    let issue_id = query.get("issue");
    let action = query.choice::<Action>("action")?;
    let resolved = api
        .policy()
        .resolve(ResolveRequest {
            agent_id: agent_id.clone(),
            issue_id: issue_id.clone(),
        })
        .await?
        .into_inner();
    let said = sources(visit, &agent_id, issue_id.clone()).await?;
    let mut answer = None;
    if action != Action::Unspecified {
        let target = Some(query.get("target"))
            .filter(|target| !target.is_empty())
            .unwrap_or(issue_id.clone());
        let question = Some(Question {
            action: action.into(),
            issue_id: target,
            agent_id: query.get("other"),
            ..Default::default()
        });
        answer = api
            .policy()
            .explain(ExplainRequest {
                agent_id,
                issue_id,
                question,
            })
            .await?
            .into_inner()
            .answer;
    }
    Ok(html! {
        h2 { "Resolved boundary" } (boundary(visit, resolved))
        h2 { "Which source narrowed what" } (narrowing(visit, &said))
        h2 #may { "May it?" }
        form.filters method="get" action="/policy#may" {
            @for name in ["agent", "issue"] { input type="hidden" name=(name) value=(query.get(name)); }
            (select(query, ("action", "Action"), variants::<Action>()))
            (id_field(query, "target", "On the issue (its own, if empty)"))
            (select(query, ("other", "With the agent"), [(String::new(), "none".to_owned())].into_iter().chain(visit.names.agents.clone())))
            button { "Ask" }
        }
        @if let Some(answer) = answer {
            p #answer .note.(if answer.allowed { "good" } else { "bad" }) role="status" {
                @if answer.allowed { strong { "Yes." } } @else { strong { "No. " } (sentence(&answer.rule)) " " code { (answer.reason) } }
                @if let Some(own) = &answer.source { " Decided by " (source(visit, own)) "." }
            }
        }
    })
}

pub async fn show(mut visit: Visit) -> Page {
    let mut explained = Ok(empty(
        "Choose an agent",
        "With an issue too, you see what a run of it on that issue would get.",
    ));
    if !visit.query.get("agent").is_empty() {
        let bindings = all!(
            visit.api.secrets(),
            list_bindings,
            ListBindingsRequest::default(),
            bindings
        );
        visit.names.extend(
            bindings
                .into_iter()
                .map(|binding| (binding.id, binding.name)),
        );
        explained = explain(&visit).await.map_err(Fault);
    }
    let status = explained
        .as_ref()
        .err()
        .map(Fault::status)
        .unwrap_or_default();
    let content = html! {
        (heading("Policy", "What a run would be allowed now. Each source can only narrow those above it."))
        (filters(html! { (select(&visit.query, ("agent", "Agent"), visit.names.agents.clone())) (id_field(&visit.query, "issue", "Working on the issue")) }))
        (explained.unwrap_or_else(|fault| fault.note()))
    };
    Ok((status, visit.page("Policy", content)).into_response())
}
