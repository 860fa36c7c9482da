//! The policy page: an agent's boundary, where each part of it comes from, and what it allows.

use maud::{Markup, html};
use paddock_api::{
    Result, all,
    common::Preset,
    policy::{
        Action, Answer, Containment, Denial, ExplainRequest, Question, ResolveRequest,
        ResolveResponse, resolution::Kind,
    },
    secrets::ListBindingsRequest,
};
use paddock_trust::Reason;
use strum::VariantArray;

use super::policy_sources::{self, AllowList, clauses, source_name};
use crate::{
    context::PageContext,
    error::{PageError, PageResult},
    widgets::{
        forms::{SelectOption, filters, id_field, select},
        sections::{empty_state, heading},
        tags::{Tone, trust_tags},
        text::{issue_link, sentence},
    },
};

const DESCRIPTION: &str =
    "What a run would be allowed now. Each source can only narrow those above it.";

pub async fn show(mut ctx: PageContext) -> PageResult {
    let explanation = if ctx.query.get("agent").is_empty() {
        let advice = "With an issue too, you see what a run of it on that issue would get.";
        Ok(empty_state("Choose an agent", advice))
    } else {
        add_binding_names(&mut ctx).await?;
        explain(&ctx).await.map_err(PageError)
    };
    let content = html! {
        (heading("Policy", DESCRIPTION))
        (filters(html! {
            (select(&ctx.query, "agent", "Agent", ctx.names.agents.clone()))
            (id_field(&ctx.query, "issue", "Working on the issue"))
        }))
        @match &explanation {
            Ok(explanation) => (explanation),
            Err(error) => (error.note()),
        }
    };
    Ok(ctx.render_with_status("Policy", content, explanation.as_ref().err()))
}

async fn add_binding_names(ctx: &mut PageContext) -> Result<()> {
    let request = ListBindingsRequest::default();
    for binding in all!(ctx.api.secrets(), list_bindings, request, bindings) {
        ctx.names.insert(binding.id, binding.name);
    }
    Ok(())
}

/// Renders all that the page says about the agent and the issue that are chosen.
async fn explain(ctx: &PageContext) -> Result<Markup> {
    let agent_id = ctx.query.get("agent");
    let issue_id = ctx.query.get("issue");
    let action: Action = ctx.query.choice("action")?;
    let request = ResolveRequest {
        agent_id: agent_id.clone(),
        issue_id: issue_id.clone(),
    };
    let resolved = ctx.api.policy().resolve(request).await?.into_inner();
    let sources = policy_sources::load(ctx, &agent_id, &issue_id).await?;
    let answer = match action {
        Action::Unspecified => None,
        action => ask(ctx, action).await?,
    };
    Ok(html! {
        h2 { "Resolved boundary" }
        (resolution(ctx, resolved))
        h2 { "Which source narrowed what" }
        (policy_sources::render(ctx, &sources))
        h2 #may { "May it?" }
        (question_form(ctx))
        @if let Some(answer) = answer { (answer_note(ctx, &answer)) }
    })
}

/// Asks the policy service the question that was put in [`question_form`].
async fn ask(ctx: &PageContext, action: Action) -> Result<Option<Answer>> {
    let issue_id = ctx.query.get("issue");
    let mut target_id = ctx.query.get("target");
    if target_id.is_empty() {
        target_id.clone_from(&issue_id);
    }
    let question = Question {
        action: action.into(),
        issue_id: target_id,
        agent_id: ctx.query.get("other"),
        ..Default::default()
    };
    let request = ExplainRequest {
        agent_id: ctx.query.get("agent"),
        issue_id,
        question: Some(question),
    };
    Ok(ctx.api.policy().explain(request).await?.into_inner().answer)
}

fn resolution(ctx: &PageContext, resolved: ResolveResponse) -> Markup {
    match resolved.resolution.and_then(|resolution| resolution.kind) {
        Some(Kind::Contained(containment)) => html! {
            dl.panel.facts {
                dt { "Preset" }
                dd { (trust_tags(Preset::LowTrustReview, resolved.tainted)) }
                (containment_rows(ctx, &containment))
            }
        },
        Some(Kind::Denied(denial)) => denial_note(ctx, &denial),
        _ => html! {
            p.panel {
                (trust_tags(Preset::Standard, resolved.tainted))
                " No source contains it."
                " It reads across the company, and writes in its own issue's tree."
            }
        },
    }
}

fn containment_rows(ctx: &PageContext, containment: &Containment) -> Markup {
    html! {
        dt { "Issues" }
        dd { (clauses(ctx, containment)) }
        @for list in AllowList::VARIANTS {
            dt { (list.title()) }
            dd { (list.render(ctx, list.granted_by(containment))) }
        }
        dt { "Promotions go to" }
        dd {
            @if containment.promotion_issue_id.is_empty() {
                "the issue's parent"
            } @else {
                (issue_link(&containment.promotion_issue_id))
            }
        }
    }
}

fn denial_note(ctx: &PageContext, denial: &Denial) -> Markup {
    let meaning = denial.reason.parse().map_or("", Reason::meaning);
    html! {
        p.note.bad {
            strong { "It cannot run. " }
            (meaning) " " code { (denial.reason) }
            @if let Some(source) = &denial.source { " See " (source_name(ctx, source)) "." }
        }
    }
}

fn question_form(ctx: &PageContext) -> Markup {
    let query = &ctx.query;
    let mut other_agents = vec![SelectOption::new("", "none")];
    other_agents.extend_from_slice(&ctx.names.agents);
    html! {
        form.filters method="get" action="/policy#may" {
            input type="hidden" name="agent" value=(query.get("agent"));
            input type="hidden" name="issue" value=(query.get("issue"));
            (select(query, "action", "Action", SelectOption::for_enum::<Action>()))
            (id_field(query, "target", "On the issue (its own, if empty)"))
            (select(query, "other", "With the agent", other_agents))
            button { "Ask" }
        }
    }
}

fn answer_note(ctx: &PageContext, answer: &Answer) -> Markup {
    let tone = if answer.allowed {
        Tone::Good
    } else {
        Tone::Bad
    };
    html! {
        p #answer .note.(tone) role="status" {
            @if answer.allowed {
                strong { "Yes." }
            } @else {
                strong { "No. " }
                (sentence(&answer.rule)) " " code { (answer.reason) }
            }
            @if let Some(source) = &answer.source { " Decided by " (source_name(ctx, source)) "." }
        }
    }
}
