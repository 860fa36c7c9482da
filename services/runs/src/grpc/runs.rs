//! The handlers for runs, their logs and their payloads.

use paddock_api::{
    Error, Time,
    bounds::{LEASES, MAX_RESULT},
    field,
    runs::{run_service_server::RunService, *},
};
use paddock_guard::{Call, Reply};
use paddock_trust::{
    Id,
    table::{self, Dispatch, HoldRun, ListRuns, ManageRuntime, OpenRun, ReadQuarantine, ReadRun},
};
use prost::Message;
use tonic::{Request, Response};

use super::page_request;
use crate::{
    RunsServer,
    rules::{
        dispatch::served_companies,
        filters::RunFilter,
        runs::{
            RunRef,
            lifecycle::{HolderReport, Repeat},
            open::NewRun,
            payloads::{TransferPiece, check_submission},
        },
    },
    usecases::{
        dispatch,
        runs::{
            access, claim,
            ending::{self, RunEnding},
            logs::{self, LogRange},
            open, payloads, running,
        },
    },
};

/// The action of the run's holder.
fn holding(run: &RunRef) -> HoldRun {
    HoldRun { holder: run.holder }
}

/// The action of a person who gives the run a command and a workspace of their own.
fn submitting(run: &RunRef) -> OpenRun {
    OpenRun {
        issue: run.issue,
        agent: run.agent,
        assignee: None,
        customised: true,
    }
}

/// Whether a transfer goes from the run to people, and not the other way.
fn comes_from_run(kind: Parcel) -> bool {
    matches!(kind, Parcel::Output | Parcel::Diff)
}

#[tonic::async_trait]
impl RunService for RunsServer {
    type ClaimRunsStream = dispatch::RunStream;

    async fn create_run(&self, request: Request<CreateRunRequest>) -> Reply<CreateRunResponse> {
        let (call, request) = Call::split(request)?;
        let action = open::action(&self.guard, &request).await?;
        let permit = self.guard.check(&call, action).await?;
        let new = NewRun::parse(
            &request,
            permit.target()?,
            permit.action().agent,
            permit.standing(),
            Time::now(),
        )?;
        open::create(&self.context, &call, &permit, &request, new).await
    }

    async fn claim_run(&self, request: Request<ClaimRunRequest>) -> Reply<ClaimRunResponse> {
        let (call, request) = Call::split(request)?;
        let run = access::look_up(&self.guard, Id::target(&request.run_id)).await?;
        let permit = access::check_claim(&self.guard, &call, &run, &request.company_ids).await?;
        let repeat = Repeat::AllowedFor(permit.actor());
        let response = claim::claim(&self.context, &call, &permit, run, &request, repeat).await?;
        Ok(Response::new(response))
    }

    async fn claim_runs(&self, request: Request<ClaimRunsRequest>) -> Reply<Self::ClaimRunsStream> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, Dispatch).await?;
        if let Err(refusal) = served_companies(permit.standing(), &request.company_ids) {
            permit.amend(|summary| summary.reason = Some(refusal.reason));
            return Err(refusal.into());
        }
        field::count("slots", request.slots as usize, field::MAX_LIST)?;
        field::count("repositories", request.repositories.len(), field::MAX_LIST)?;
        field::duration("lease", request.lease, LEASES)?;
        let held = field::ids("held_run_ids", &request.held_run_ids)?;
        let stream = dispatch::start(self.context.clone(), call, request, held);
        Ok(Response::new(stream))
    }

    async fn append_log(&self, request: Request<AppendLogRequest>) -> Reply<AppendLogResponse> {
        let (call, request) = Call::split(request)?;
        let run = access::look_up(&self.guard, Id::target(&request.run_id)).await?;
        let permit = self.guard.recheck(&call, holding(&run)).await?;
        logs::append(&permit, run.id, request.offset, request.text).await?;
        Ok(Response::new(AppendLogResponse {}))
    }

    async fn record_result(
        &self,
        request: Request<RecordResultRequest>,
    ) -> Reply<RecordResultResponse> {
        let (call, request) = Call::split(request)?;
        let run = access::look_up(&self.guard, Id::target(&request.run_id)).await?;
        let permit = self.guard.recheck(&call, holding(&run)).await?;
        let result = field::required("result", request.result)?;
        if result.encoded_len() > MAX_RESULT {
            return Err(Error::too_large("result", MAX_RESULT, "bytes").into());
        }
        payloads::record_result(&permit, run.id, &result).await?;
        Ok(Response::new(RecordResultResponse {}))
    }

    async fn read_log(&self, request: Request<ReadLogRequest>) -> Reply<ReadLogResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ReadQuarantine).await?;
        let wait = field::wait(request.wait)?;
        let range = LogRange {
            run: Id::target(&request.run_id),
            offset: request.offset,
            tail: (request.tail > 0).then_some(request.tail),
        };
        let response = logs::follow(&self.context, &call, permit, range, wait).await?;
        Ok(Response::new(response))
    }

    async fn put_parcel(&self, request: Request<PutParcelRequest>) -> Reply<PutParcelResponse> {
        let (call, request) = Call::split(request)?;
        let run = access::look_up(&self.guard, Id::target(&request.run_id)).await?;
        let permit = if comes_from_run(request.parcel()) {
            self.guard
                .recheck(&call, holding(&run))
                .await?
                .into_any_change()
        } else {
            self.guard
                .recheck(&call, submitting(&run))
                .await?
                .into_any_change()
        };
        let piece = TransferPiece::parse(run.id, request.parcel, request.number)?;
        payloads::put_piece(&permit, piece, &request.content).await?;
        Ok(Response::new(PutParcelResponse {}))
    }

    async fn read_parcel(&self, request: Request<ReadParcelRequest>) -> Reply<ReadParcelResponse> {
        let (call, request) = Call::split(request)?;
        let run = access::look_up(&self.guard, Id::target(&request.run_id)).await?;
        let content = if comes_from_run(request.parcel()) {
            let permit = self.guard.check(&call, ReadQuarantine).await?;
            let piece = TransferPiece::parse(run.id, request.parcel, request.number)?;
            payloads::read_piece(&permit, piece).await?
        } else {
            let permit = self.guard.recheck(&call, holding(&run)).await?;
            let piece = TransferPiece::parse(run.id, request.parcel, request.number)?;
            payloads::read_piece(&permit, piece).await?
        };
        Ok(Response::new(ReadParcelResponse { content }))
    }

    async fn submit_run(&self, request: Request<SubmitRunRequest>) -> Reply<SubmitRunResponse> {
        let (call, request) = Call::split(request)?;
        let run = access::look_up(&self.guard, Id::target(&request.run_id)).await?;
        let permit = self.guard.check(&call, submitting(&run)).await?;
        let mut submission = request.submission.unwrap_or_default();
        submission.trace_parent = paddock_server::trace::current().unwrap_or_default();
        check_submission(&submission)?;
        open::submit(&self.context, &permit, run.id, &submission).await?;
        Ok(Response::new(SubmitRunResponse {}))
    }

    async fn renew_lease(&self, request: Request<RenewLeaseRequest>) -> Reply<RenewLeaseResponse> {
        let (call, request) = Call::split(request)?;
        let run = access::look_up(&self.guard, Id::target(&request.run_id)).await?;
        let permit = self.guard.check(&call, holding(&run)).await?;
        let response = running::renew_lease(&self.context, &call, &permit, run).await?;
        Ok(Response::new(response))
    }

    async fn finish_run(&self, request: Request<FinishRunRequest>) -> Reply<FinishRunResponse> {
        let (call, request) = Call::split(request)?;
        let run = access::look_up(&self.guard, Id::target(&request.run_id)).await?;
        let permit = self.guard.check(&call, holding(&run)).await?;
        let report = RunEnding::Reported(HolderReport::parse(request)?);
        let ended = ending::end(&self.context, &call, &permit, run, report).await?;
        let run = Some(ended.message());
        Ok(Response::new(FinishRunResponse { run }))
    }

    async fn cancel_run(&self, request: Request<CancelRunRequest>) -> Reply<CancelRunResponse> {
        let (call, request) = Call::split(request)?;
        let run = access::look_up(&self.guard, Id::target(&request.run_id)).await?;
        let permit = access::check_end(&self.guard, &call, &run).await?;
        let cancelled = RunEnding::Stopped(StopReason::Cancelled);
        let ended = ending::end(&self.context, &call, &permit, run, cancelled).await?;
        let run = Some(ended.message());
        Ok(Response::new(CancelRunResponse { run }))
    }

    async fn resume_run(&self, request: Request<ResumeRunRequest>) -> Reply<ResumeRunResponse> {
        let (call, request) = Call::split(request)?;
        let run = access::look_up(&self.guard, Id::target(&request.run_id)).await?;
        let permit = self.guard.check(&call, table::ResumeRun(run.issue)).await?;
        let resumed = running::resume(&self.context, &permit, run.id).await?;
        let run = Some(resumed.message());
        Ok(Response::new(ResumeRunResponse { run }))
    }

    async fn get_run(&self, request: Request<GetRunRequest>) -> Reply<GetRunResponse> {
        let (call, request) = Call::split(request)?;
        let run = access::look_up(&self.guard, Id::target(&request.run_id)).await?;
        let permit = self.guard.check(&call, ReadRun(run.issue)).await?;
        let run = running::get(&permit, run.id).await?;
        let run = Some(run.message_for(permit.standing()));
        Ok(Response::new(GetRunResponse { run }))
    }

    async fn list_runs(&self, request: Request<ListRunsRequest>) -> Reply<ListRunsResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ListRuns).await?;
        let filter = RunFilter {
            issue: field::optional_id("issue_id", &request.issue_id)?,
            agent: field::optional_id("agent_id", &request.agent_id)?,
            status: field::choice("status", request.status)?,
            halted_only: request.halted_only,
            newest_first: request.newest_first,
        };
        let page = page_request(request.page_size, &request.page_token);
        let page = running::list(&permit, &filter, page).await?;
        Ok(Response::new(ListRunsResponse {
            runs: page.items,
            next_page_token: page.next_token,
        }))
    }

    async fn set_runtime_service(
        &self,
        request: Request<SetRuntimeServiceRequest>,
    ) -> Reply<SetRuntimeServiceResponse> {
        let (call, request) = Call::split(request)?;
        let run = access::look_up(&self.guard, Id::target(&request.run_id)).await?;
        let action = ManageRuntime {
            run: run.id,
            issue: run.issue,
        };
        let permit = self.guard.check(&call, action).await?;
        let wanted = field::required("service", request.service.as_ref())?;
        running::set_runtime_service(&permit, &request, wanted).await
    }
}
