//! The handlers for watchdogs.

use paddock_api::{
    field,
    runs::{watchdog_service_server::WatchdogService, *},
};
use paddock_guard::{Call, Reply};
use paddock_trust::{
    Id,
    table::{ChangeIssue, ChangeWatchdog, ReadIssue},
};
use tonic::{Request, Response};

use crate::{
    RunsServer,
    rules::watchdogs::{MAX_INSTRUCTIONS, MAX_REPAIRS},
    usecases::{issues::agents, repairs, watchdogs},
};

#[tonic::async_trait]
impl WatchdogService for RunsServer {
    async fn set_watchdog(
        &self,
        request: Request<SetWatchdogRequest>,
    ) -> Reply<SetWatchdogResponse> {
        let (call, request) = Call::split(request)?;
        let action = ChangeWatchdog(Id::target(&request.issue_id));
        let permit = self.guard.check(&call, action).await?;
        let agent = field::optional_id("agent_id", &request.agent_id)?;
        agents::check_exists(&self.context, &call, permit.standing(), agent).await?;
        let instructions = field::text("instructions", &request.instructions, MAX_INSTRUCTIONS)?;
        watchdogs::set(&permit, &request, agent, instructions).await
    }

    async fn get_watchdog(
        &self,
        request: Request<GetWatchdogRequest>,
    ) -> Reply<GetWatchdogResponse> {
        let (call, request) = Call::split(request)?;
        let action = ReadIssue(Id::target(&request.issue_id));
        let permit = self.guard.check(&call, action).await?;
        let watchdog = match watchdogs::get(&permit).await? {
            Some(watchdog) => Some(watchdog.message(permit.text_reader())?),
            None => None,
        };
        Ok(Response::new(GetWatchdogResponse { watchdog }))
    }

    async fn repair_subtree(
        &self,
        request: Request<RepairSubtreeRequest>,
    ) -> Reply<RepairSubtreeResponse> {
        let (call, request) = Call::split(request)?;
        let action = ChangeIssue(Id::target(&request.issue_id));
        let permit = self.guard.check(&call, action).await?;
        field::count("repairs", request.repairs.len(), MAX_REPAIRS)?;
        repairs::repair_subtree(&self.context, &call, &permit, &request).await
    }
}
