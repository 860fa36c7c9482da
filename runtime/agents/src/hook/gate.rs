//! Puts a hook event to the step gate, for a coding agent that can reach the API.

use std::path::Path;

use anyhow::Result;
use paddock_api::{
    Channel, Error, all,
    gate::{self, WhenHeld},
    policy::ListGuardrailsRequest,
    runs::{Decision, FinishStepRequest, StepState, ValidatePlanRequest},
};
use paddock_sandbox::inside;
use paddock_trust::Reason;

use super::{Answer, Call, Event, HookMode, Use, judge_locally};
use crate::{CodingAgent, profile::Prompting};

/// Asks the step gate about `event`. If the caller is not a run, the server's guardrails decide.
pub async fn ask_gate(
    api: &Channel,
    agent: CodingAgent,
    event: &Event,
    mode: HookMode,
) -> Result<Answer> {
    let answer = match event {
        Event::Start => announce_hook(api).await,
        Event::Before(call) => begin_step(api, call, when_held(agent, mode)).await,
        Event::After {
            call,
            failed,
            result,
        } => {
            let state = match failed {
                true => StepState::Failed,
                false => StepState::Succeeded,
            };
            finish_step(api, call, state, result).await
        }
    };
    match answer {
        // The caller is a person who has the server set up for other commands.
        Err(error) if error.reason == Reason::ActionNotPermitted => {
            answer_outside_run(api, agent, event).await
        }
        answer => Ok(answer?),
    }
}

async fn answer_outside_run(api: &Channel, agent: CodingAgent, event: &Event) -> Result<Answer> {
    let Event::Before(call) = event else {
        return Ok(Answer::NoObjection);
    };
    let request = ListGuardrailsRequest::default();
    let declared = all!(api.config(), list_guardrails, request, guardrails);
    Ok(judge_locally(agent, call, &declared))
}

/// What to do about a step that needs a person.
fn when_held(agent: CodingAgent, mode: HookMode) -> WhenHeld {
    if mode == HookMode::Unattended {
        return WhenHeld::Deny;
    }
    let prompts_for_steps = agent.profile.hooks.prompting == Prompting::GuardrailsAndSteps;
    if prompts_for_steps && !Path::new(inside::API_SOCKET).exists() {
        WhenHeld::Return
    } else {
        WhenHeld::Wait
    }
}

/// Makes an empty call, from which the gateway learns that the hook is in place.
async fn announce_hook(api: &Channel) -> Result<Answer, Error> {
    let validate = || async {
        let request = ValidatePlanRequest::default();
        api.steps().validate_plan(request).await
    };
    gate::with_retries(validate).await?;
    Ok(Answer::NoObjection)
}

async fn begin_step(api: &Channel, call: &Call, held: WhenHeld) -> Result<Answer, Error> {
    let response = gate::begin(api, call.proposal(), held).await?;
    let ruling = response.ruling.unwrap_or_default();
    let reason = format!("{} ({})", ruling.message, ruling.reason);
    Ok(match ruling.decision() {
        Decision::Proceed => Answer::NoObjection,
        Decision::Confirm => Answer::Ask(reason),
        Decision::Stop if !ruling.retryable => Answer::Stop(reason),
        // A hook cannot supply a tool's result, except as its reason for not running the tool.
        Decision::Replay => {
            let result = response.replay.and_then(|replay| replay.result);
            let text = result.unwrap_or_default().text;
            Answer::Deny(format!("{}: {text}", ruling.message))
        }
        _ => Answer::Deny(reason),
    })
}

async fn finish_step(
    api: &Channel,
    call: &Call,
    state: StepState,
    result: &str,
) -> Result<Answer, Error> {
    let mut request = FinishStepRequest {
        step: Some(call.proposal()),
        state: state.into(),
        ..Default::default()
    };
    // No built-in tool is ever replayed, so only other tools' results are kept.
    if call.does == Use::Other {
        request.result = gate::result_to_send(result);
    }
    match gate::finish(api, request).await {
        Ok(_) => Ok(Answer::NoObjection),
        // A call that the person allowed at the agent's own prompt never began at the gate.
        Err(error) if error.reason == Reason::NotFound => Ok(Answer::NoObjection),
        Err(error) => Err(error),
    }
}
