//! The buttons on a run's page, and what each of them does.

use axum::{Form, extract::Path};
use maud::{Markup, html};
use paddock_api::{
    Channel, Error, Result,
    runs::{
        CancelRunRequest, Level, Limits, Payer, RaiseBudgetRequest, ResumeRunRequest, Run,
        SettleStepRequest, Step, StopReason, Usage,
    },
};
use paddock_display::amounts;
use paddock_trust::Reason;

use super::{get_account, get_run, spend};
use crate::{
    context::PageContext,
    error::PageResult,
    form::{FormData, invalid_choice},
    widgets::forms::ActionButton,
};

/// Renders the buttons for a run that has not ended.
pub fn run_buttons(ctx: &PageContext, run: &Run) -> Markup {
    let url = &ctx.path;
    let cancel = ActionButton::new(url, "cancel", "Cancel run")
        .confirm("Cancel this run? Its token dies at once.");
    let agent = Payer {
        level: Level::Agent.into(),
        id: run.agent_id.clone(),
    };
    html! {
        div.buttons {
            @if is_halted_by_own_limit(run) && ctx.is_admin() {
                (ActionButton::new(url, "double", "Double the limit and resume"))
            }
            @if run.halt() != StopReason::Unspecified {
                (ActionButton::new(url, "resume", "Resume"))
            }
            (cancel)
            (spend::pause_button(&agent, &ctx.names.of(&agent.id), "Pause agent"))
        }
    }
}

/// Renders the buttons that settle a step whose outcome is unknown.
pub fn settle_buttons(ctx: &PageContext, step: &Step) -> Markup {
    html! {
        div.buttons {
            (ActionButton::new(&ctx.path, "happened", "It happened").field("step", &step.id))
            (ActionButton::new(&ctx.path, "not_done", "It did not happen").field("step", &step.id))
        }
    }
}

/// Handles any of the buttons.
pub async fn act(
    ctx: PageContext,
    Path(run_id): Path<String>,
    Form(form): Form<FormData>,
) -> PageResult {
    let api = &ctx.api;
    let action = form.get("do");
    match action.as_str() {
        "cancel" => {
            api.runs().cancel_run(CancelRunRequest { run_id }).await?;
        }
        "double" => {
            double_limit(api, &run_id).await?;
            api.runs().resume_run(ResumeRunRequest { run_id }).await?;
        }
        "resume" => {
            api.runs().resume_run(ResumeRunRequest { run_id }).await?;
        }
        "happened" | "not_done" => {
            let request = SettleStepRequest {
                step_id: form.get("step"),
                happened: action == "happened",
                ..Default::default()
            };
            api.steps().settle_step(request).await?;
        }
        _ => return Err(invalid_choice("do").into()),
    }
    Ok(ctx.redirect_to_self())
}

fn is_halted_by_own_limit(run: &Run) -> bool {
    let payer = run.halted_by.as_ref();
    payer.is_some_and(|payer| payer.id == run.id)
}

/// Doubles the limit of the run's own that has halted it.
async fn double_limit(api: &Channel, run_id: &str) -> Result<()> {
    let run = get_run(api, run_id).await?;
    if !is_halted_by_own_limit(&run) {
        let message = "its own limit is not what holds it";
        return Err(Error::new(Reason::IllegalTransition, message));
    }
    let account = get_account(api, Level::Run, &run.id).await?;
    let limits = account.and_then(|account| account.budget?.lifetime);
    let halt = run.halt();
    let raise = limit_that_halted(halt, limits.unwrap_or_default());
    let request = RaiseBudgetRequest {
        // The id is made from the limit as it stands, so that a second click adds nothing.
        request_id: format!("{run_id} {halt} {}", amounts::describe(Some(raise))),
        payer: run.halted_by,
        by: Some(raise),
    };
    api.budgets().raise_budget(request).await?;
    Ok(())
}

/// Returns the one limit that `halt` is about. Every other amount is zero.
fn limit_that_halted(halt: StopReason, limits: Limits) -> Usage {
    let mut amount = Usage::default();
    match halt {
        StopReason::StepLimit => amount.steps = limits.steps.unwrap_or(0),
        StopReason::TokenExhausted => amount.tokens = limits.tokens.unwrap_or(0),
        StopReason::ToolBudgetExceeded => amount.tool_cost = limits.tool_cost.unwrap_or(0),
        StopReason::CostExceeded => amount.money_micros = limits.money_micros.unwrap_or(0),
        _ => {}
    }
    amount
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_limit_that_halted_the_run_is_raised() {
        let limits = Limits {
            steps: Some(20),
            tokens: Some(1_000),
            ..Limits::default()
        };
        let expected = Usage {
            tokens: 1_000,
            ..Usage::default()
        };
        let raise = limit_that_halted(StopReason::TokenExhausted, limits);
        assert_eq!(raise, expected);
    }
}
