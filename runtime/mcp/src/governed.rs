//! Puts the other servers' tools behind the step gate, so that each call of one is a step.

use std::time::Duration;

use paddock_api::{
    Error, Result,
    bounds::MAX_PLAN,
    gate::{self, WhenHeld},
    runs::{
        BeginStepResponse, Decision, FinishStepRequest, Proposal, Replay, StepState,
        ValidatePlanRequest,
    },
};
use paddock_trust::Reason;
use rmcp::{
    RoleServer, ServiceError,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ErrorCode,
        JsonObject, ProgressNotificationParam, Tool,
    },
    service::RequestContext,
};
use tokio::time::{sleep, timeout};

use crate::{
    Offered, Server, error_result,
    servers::{UpstreamTool, masked_json},
};

/// Clients give up on a call that shows no progress.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);
/// A call that takes longer has an unknown outcome.
const CALL_TIMEOUT: Duration = Duration::from_secs(30 * 60);

/// A call of another server's tool, before the step gate has seen it.
struct GovernedCall {
    tool: UpstreamTool,
    arguments: JsonObject,
    /// The step that stands for the call. It has the digest of the tool's description.
    proposal: Proposal,
}

/// How a call ended.
struct CallOutcome {
    state: StepState,
    result: CallToolResult,
}

impl Server {
    /// Lists the other servers' tools that are declared and granted.
    ///
    /// The rest are left out: their descriptions are a stranger's text that nobody has read.
    pub(crate) async fn governed_tools(&self) -> Result<Vec<Tool>> {
        let all_offered = self.servers.tools().await.map_err(unavailable)?;
        let mut steps = self.run.as_gateway.steps();
        let mut tools = Vec::new();
        for batch in all_offered.chunks(MAX_PLAN) {
            let plan = ValidatePlanRequest {
                steps: batch.iter().map(proposal_for).collect(),
            };
            let rulings = steps.validate_plan(plan).await?.into_inner().rulings;
            for (offered, ruling) in batch.iter().zip(rulings) {
                match ruling.reason.parse() {
                    Ok(Reason::ToolNotDeclared) => tracing::warn!(
                        "the tool {:.80?} is not declared as it now is, so it is not offered; see \
                         `paddock mcp declare`",
                        offered.tool.name
                    ),
                    Ok(Reason::ToolClassNotAllowed) => {}
                    _ => tools.push(offered.tool.clone()),
                }
            }
        }
        Ok(tools)
    }

    /// Calls another server's tool, if the step gate allows that.
    pub(crate) async fn call_governed(
        &self,
        tool: UpstreamTool,
        arguments: JsonObject,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResult> {
        let Some(offered) = tool.describe().await.map_err(unavailable)? else {
            return Err(self.refuse(Error::not_found("tool")).await);
        };
        let proposal = Proposal {
            arguments: serde_json::to_string(&arguments).map_err(Error::internal)?,
            place: Some(tool.server.place.clone()),
            ..proposal_for(&offered)
        };
        if self.run.issued.appear_in(proposal.arguments.as_bytes()) {
            let message = "the arguments hold a secret that was issued to this run";
            let error = Error::new(Reason::SecretInArguments, message).next("leave it out");
            return Err(self.refuse(error).await);
        }

        let call = GovernedCall {
            tool,
            arguments,
            proposal,
        };
        // The step has a task of its own, so that it is finished even if the client has gone.
        let task = self.calls.spawn(self.clone().take_step(call, context));
        task.await.map_err(Error::internal)?
    }

    async fn take_step(
        self,
        call: GovernedCall,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResult> {
        let begun = tokio::select! {
            begun = self.begin_step(&call.proposal, &context) => begun?,
            () = report_progress(&context) => return Err(Error::plain(Reason::ApprovalExpired)),
        };
        match begun.decision() {
            Decision::Proceed => {}
            Decision::Replay => return Ok(replayed_result(begun.replay.unwrap_or_default())),
            _ => return Err(begun.ruling.unwrap_or_default().into_error()),
        }
        let step_id = begun.step_id;

        // A person approved the tool as it was, and the server may have changed it during the wait.
        if !begun.card_id.is_empty()
            && let Err(error) = self.check_unchanged(&call).await
        {
            let _ = self.finish_step(step_id, StepState::NotDone, "").await;
            return Err(error);
        }

        let outcome = call_upstream(&call.tool, call.arguments).await;
        let result = call.tool.server.mask_credentials(outcome.result);
        let result = result.map_err(Error::internal)?;
        let recorded = masked_json(&result, &self.run.issued).map_err(Error::internal)?;
        self.finish_step(step_id, outcome.state, &recorded.to_string())
            .await?;
        Ok(result)
    }

    /// Puts a call to the step gate, and waits for a person for as long as the client waits.
    ///
    /// The card outlives the wait, so a second call finds it. Cancellation is noticed only between
    /// calls to the gate: if one were dropped half way, a step could begin that nobody finishes.
    async fn begin_step(
        &self,
        proposal: &Proposal,
        context: &RequestContext<RoleServer>,
    ) -> Result<BeginStepResponse> {
        loop {
            let begun =
                gate::begin(&self.run.as_gateway, proposal.clone(), WhenHeld::WaitOnce).await?;
            if begun.decision() != Decision::Confirm || context.ct.is_cancelled() {
                return Ok(begun);
            }
        }
    }

    async fn check_unchanged(&self, call: &GovernedCall) -> Result<()> {
        match call.tool.describe().await.map_err(unavailable)? {
            Some(current) if current.digest == call.proposal.schema_digest => Ok(()),
            _ => Err(self.refuse(Error::plain(Reason::ToolNotDeclared)).await),
        }
    }

    async fn finish_step(&self, step_id: String, state: StepState, result: &str) -> Result<()> {
        let request = FinishStepRequest {
            step_id,
            state: state.into(),
            result: gate::result_to_send(result),
            ..Default::default()
        };
        gate::finish(&self.run.as_gateway, request).await?;
        Ok(())
    }
}

fn unavailable(error: anyhow::Error) -> Error {
    Error::new(Reason::Unavailable, error.to_string())
}

/// Describes a call of `offered` as a step, as yet without its arguments.
fn proposal_for(offered: &Offered) -> Proposal {
    Proposal {
        tool: offered.tool.name.to_string(),
        schema_digest: offered.digest.clone(),
        on_host: true,
        ..Proposal::default()
    }
}

/// Keeps telling the client that its call is waiting, so that it does not give up.
async fn report_progress(context: &RequestContext<RoleServer>) {
    for count in 1.. {
        sleep(PROGRESS_INTERVAL).await;
        if let Some(token) = context.meta.get_progress_token() {
            let progress = ProgressNotificationParam::new(token, count.into())
                .with_message("waiting for a person");
            let _ = context.peer.notify_progress(progress).await;
        }
    }
}

async fn call_upstream(tool: &UpstreamTool, arguments: JsonObject) -> CallOutcome {
    let request = CallToolRequestParams::new(tool.name.clone()).with_arguments(arguments);
    match timeout(CALL_TIMEOUT, tool.server.client.call_tool_once(request)).await {
        Ok(Ok(CallToolResponse::Complete(result))) => {
            let state = match result.is_error {
                Some(true) => StepState::Failed,
                _ => StepState::Succeeded,
            };
            CallOutcome { state, result }
        }
        // An internal error proves nothing: the client library gives one of its own when a session
        // breaks after the call was sent.
        Ok(Err(ServiceError::McpError(error))) if error.code != ErrorCode::INTERNAL_ERROR => {
            CallOutcome {
                state: StepState::Failed,
                result: error_result(error.message),
            }
        }
        _ => CallOutcome {
            state: StepState::Unknown,
            result: error_result(
                "paddock: the server gave no result, so this may or may not have happened",
            ),
        },
    }
}

/// Rebuilds the result of an earlier step, with a note that says that it is a replay.
fn replayed_result(replay: Replay) -> CallToolResult {
    let state = replay.state();
    let recorded = replay.result.unwrap_or_default().text;
    let mut result: CallToolResult = serde_json::from_str(&recorded)
        .unwrap_or_else(|_| CallToolResult::success(vec![ContentBlock::text(recorded)]));

    // Given a structured result, some agents show their model nothing else, and so not the note.
    if let Some(structured) = result.structured_content.take()
        && result.content.is_empty()
    {
        let text = structured.to_string();
        result.content.push(ContentBlock::text(text));
    }
    let what = if replay.truncated {
        "the start of its result"
    } else {
        "its result"
    };
    let note = format!("paddock: this was done before, and was not done again; that is {what}");
    result.content.push(ContentBlock::text(note));
    result.is_error = Some(state != StepState::Succeeded);
    result
}
