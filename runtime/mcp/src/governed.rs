//! Puts another server's tools behind the step gate.

use std::{sync::Arc, time::Duration};

use paddock_api::{
    Error, Result,
    bounds::MAX_PLAN,
    gate::{self, Held},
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

use crate::{
    Offered, Server,
    servers::{Upstream, masked},
};

/// Clients give up on a call that shows no progress.
const PROGRESS_EVERY: Duration = Duration::from_secs(5);
/// A call that takes longer has an unknown outcome.
const CALL_WITHIN: Duration = Duration::from_secs(30 * 60);

fn unavailable(error: anyhow::Error) -> Error {
    Error::new(Reason::Unavailable, error.to_string())
}

fn proposal(offered: &Offered) -> Proposal {
    Proposal {
        tool: offered.tool.name.to_string(),
        schema_digest: offered.digest.clone(),
        on_host: true,
        ..Proposal::default()
    }
}

impl Server {
    /// Those that are declared and granted. The description of any other is an unread stranger's text.
    pub(crate) async fn governed_tools(&self) -> Result<Vec<Tool>> {
        let mut tools = Vec::new();
        for offered in self
            .servers
            .tools()
            .await
            .map_err(unavailable)?
            .chunks(MAX_PLAN)
        {
            let plan = ValidatePlanRequest {
                steps: offered.iter().map(proposal).collect(),
            };
            let rulings = self
                .run
                .as_gateway
                .steps()
                .validate_plan(plan)
                .await?
                .into_inner()
                .rulings;
            for (offered, ruling) in offered.iter().zip(rulings) {
                match ruling.reason.parse() {
                    Ok(Reason::ToolNotDeclared) => tracing::warn!(
                        "the tool {:.80?} is not declared as it now is, so it is not offered; see `paddock mcp declare`",
                        offered.tool.name
                    ),
                    Ok(Reason::ToolClassNotAllowed) => {}
                    _ => tools.push(offered.tool.clone()),
                }
            }
        }
        Ok(tools)
    }

    pub(crate) async fn call_governed(
        &self,
        server: Arc<Upstream>,
        tool: String,
        arguments: JsonObject,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResult> {
        let Some(offered) = server.tool(&tool).await.map_err(unavailable)? else {
            return Err(self.refuse(Error::not_found("tool")).await);
        };
        let step = Proposal {
            arguments: serde_json::to_string(&arguments).map_err(Error::internal)?,
            place: Some(server.place.clone()),
            ..proposal(&offered)
        };
        if self.run.issued.appear_in(step.arguments.as_bytes()) {
            let message = "the arguments hold a secret that was issued to this run";
            return Err(self
                .refuse(Error::new(Reason::SecretInArguments, message).next("leave it out"))
                .await);
        }

        let this = self.clone();
        // In a task of its own, so that a step that has begun is finished even if the client has gone.
        let call = self.calls.spawn(async move {
            let answer = this.begin(step, &context).await?;
            match answer.decision() {
                Decision::Proceed => {}
                Decision::Replay => return Ok(replayed(answer.replay.unwrap_or_default())),
                _ => return Err(answer.ruling.unwrap_or_default().into_error()),
            }
            // A person's yes is for the tool as it was, and the server may have changed it during the wait.
            if !answer.card_id.is_empty()
                && let Err(error) = this.check_unchanged(&server, &tool, &offered).await
            {
                let _ = this
                    .finish(answer.step_id, StepState::NotDone, String::new())
                    .await;
                return Err(error);
            }
            let (state, result) = run(
                &server,
                CallToolRequestParams::new(tool).with_arguments(arguments),
            )
            .await;
            let result = server.masked(result).map_err(Error::internal)?;
            let kept = masked(&result, &this.run.issued).map_err(Error::internal)?;
            this.finish(
                answer.step_id,
                state,
                gate::result_to_send(&kept.to_string()),
            )
            .await?;
            Ok(result)
        });
        call.await.map_err(Error::internal)?
    }

    async fn check_unchanged(&self, server: &Upstream, tool: &str, judged: &Offered) -> Result<()> {
        match server.tool(tool).await.map_err(unavailable)? {
            Some(now) if now.digest == judged.digest => Ok(()),
            _ => Err(self.refuse(Error::plain(Reason::ToolNotDeclared)).await),
        }
    }

    async fn finish(&self, step_id: String, state: StepState, result: String) -> Result<()> {
        let request = FinishStepRequest {
            step_id,
            state: state.into(),
            result,
            ..Default::default()
        };
        gate::finish(&self.run.as_gateway, request).await.map(drop)
    }

    /// Waits for a person for as long as the client does. The card outlives the wait, so a second call finds it.
    async fn begin(
        &self,
        step: Proposal,
        context: &RequestContext<RoleServer>,
    ) -> Result<BeginStepResponse> {
        let progress = async {
            for count in 1.. {
                tokio::time::sleep(PROGRESS_EVERY).await;
                if let Some(token) = context.meta.get_progress_token() {
                    let news = ProgressNotificationParam::new(token, count.into())
                        .with_message("waiting for a person");
                    let _ = context.peer.notify_progress(news).await;
                }
            }
        };
        // A call to the gate is never dropped half way, or a step could begin that nobody finishes.
        let asking = async {
            loop {
                let answer =
                    gate::begin(&self.run.as_gateway, step.clone(), Held::WaitOnce).await?;
                if answer.decision() != Decision::Confirm || context.ct.is_cancelled() {
                    return Ok(answer);
                }
            }
        };
        tokio::select! { answer = asking => answer, () = progress => Err(Error::plain(Reason::ApprovalExpired)) }
    }
}

async fn run(server: &Upstream, call: CallToolRequestParams) -> (StepState, CallToolResult) {
    let error = |text: String| CallToolResult::error(vec![ContentBlock::text(text)]);
    match tokio::time::timeout(CALL_WITHIN, server.client.call_tool_once(call)).await {
        Ok(Ok(CallToolResponse::Complete(result))) if result.is_error == Some(true) => {
            (StepState::Failed, result)
        }
        Ok(Ok(CallToolResponse::Complete(result))) => (StepState::Succeeded, result),
        // The client library gives an internal error of its own for a session that broke after the call was sent.
        Ok(Err(ServiceError::McpError(refused))) if refused.code != ErrorCode::INTERNAL_ERROR => {
            (StepState::Failed, error(refused.message.into()))
        }
        _ => (
            StepState::Unknown,
            error(
                "paddock: the server gave no result, so this may or may not have happened".into(),
            ),
        ),
    }
}

/// A replay always says that it is one.
fn replayed(replay: Replay) -> CallToolResult {
    let state = replay.state();
    let kept = replay.result.unwrap_or_default().text;
    let mut result: CallToolResult = serde_json::from_str(&kept)
        .unwrap_or_else(|_| CallToolResult::success(vec![ContentBlock::text(kept)]));
    // Given a structured result, some agents show their model nothing else.
    if let Some(value) = result
        .structured_content
        .take()
        .filter(|_| result.content.is_empty())
    {
        result.content.push(ContentBlock::text(value.to_string()));
    }
    let cut = if replay.truncated {
        "the start of its result"
    } else {
        "its result"
    };
    result.content.push(ContentBlock::text(format!(
        "paddock: this was done before, and was not done again; that is {cut}"
    )));
    result.is_error = Some(state != StepState::Succeeded);
    result
}
