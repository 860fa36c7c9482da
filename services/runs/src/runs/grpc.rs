//! The handlers for runs.

use paddock_api::{
    Error, Result, Time,
    bounds::MAX_STORED_PATCH,
    common::RunKind,
    field,
    policy::{GetAgentRequest, RenewGrantRequest},
    runs::{run_service_server::RunService, *},
};
use paddock_guard::{Call, Reply, begin};
use paddock_trust::{
    AgentId, Id, IssueId, RunId,
    table::{self, HoldRun, ListRuns, ManageRuntime, OpenRun, ReadRun},
};
use tonic::{Request, Response};

use super::{
    open, rules,
    store::{self, Facts},
};
use crate::{RunsServer, dispatch, issues, logs, parcels, results};

impl RunsServer {
    async fn facts(&self, run_id: &str) -> Result<Facts> {
        store::facts(&mut self.guard.facts(), RunId::target(run_id)).await
    }
}

/// The endings that a holder can report. The others are the server's to decide.
fn reported_reason(number: i32) -> Result<Option<StopReason>> {
    use StopReason::{
        AdmissionRefused, Cancelled, DeadlineExceeded, LaunchFailed, ProcessLost, ResourceLimit,
    };
    match field::choice("stop_reason", number)? {
        reason @ (None
        | Some(
            AdmissionRefused | Cancelled | DeadlineExceeded | LaunchFailed | ProcessLost
            | ResourceLimit,
        )) => Ok(reason),
        Some(_) => Err(Error::invalid(
            "stop_reason",
            "must be left out when the agent exited by itself",
        )),
    }
}

fn submitting(facts: &store::Facts) -> OpenRun {
    OpenRun {
        issue: facts.issue,
        agent: facts.agent,
        assignee: None,
        customised: true,
    }
}

#[tonic::async_trait]
impl RunService for RunsServer {
    type ClaimRunsStream = dispatch::Stream;

    async fn create_run(&self, request: Request<CreateRunRequest>) -> Reply<CreateRunResponse> {
        let (call, request) = Call::split(request)?;
        let issue = IssueId::target(&request.issue_id);
        let action = OpenRun {
            issue,
            agent: Id::target(&request.agent_id),
            assignee: issues::store::assignee(&mut self.guard.facts(), issue).await?,
            customised: request.kind > RunKind::Task.into()
                || !request.env.is_empty()
                || request.tainted
                || request.limits.is_some(),
        };
        let permit = self.guard.check(&call, action).await?;
        let run = open::queued(&permit, &request).await?;
        call.forward(&self.onward)
            .config()
            .get_agent(GetAgentRequest {
                agent_id: request.agent_id.clone(),
            })
            .await?;

        let mut tx = begin!(permit, request);
        permit.concerns(run.id.any());
        store::insert(&mut tx, &run).await?;
        tx.reply(CreateRunResponse { run: run.message() }).await
    }

    async fn claim_run(&self, request: Request<ClaimRunRequest>) -> Reply<ClaimRunResponse> {
        let (call, request) = Call::split(request)?;
        let facts = self.facts(&request.run_id).await?;
        let permit = self
            .check_claim(&call, &facts, &request.company_ids)
            .await?;
        Ok(Response::new(
            self.claim(&call, &permit, facts, request, false).await?,
        ))
    }

    async fn claim_runs(&self, request: Request<ClaimRunsRequest>) -> Reply<Self::ClaimRunsStream> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, table::Dispatch).await?;
        dispatch::claimant::served(permit.standing(), &request.company_ids)
            .inspect_err(|error| permit.amend(|summary| summary.reason = Some(error.reason)))?;
        Ok(Response::new(dispatch::stream(
            self.clone(),
            call,
            request,
        )?))
    }

    async fn append_log(&self, request: Request<AppendLogRequest>) -> Reply<AppendLogResponse> {
        let (call, request) = Call::split(request)?;
        let facts = self.facts(&request.run_id).await?;
        logs::append(
            &self
                .guard
                .recheck(
                    &call,
                    HoldRun {
                        holder: facts.holder,
                    },
                )
                .await?,
            facts.id,
            request,
        )
        .await?;
        Ok(Response::new(AppendLogResponse {}))
    }

    async fn record_result(
        &self,
        request: Request<RecordResultRequest>,
    ) -> Reply<RecordResultResponse> {
        let (call, request) = Call::split(request)?;
        let facts = self.facts(&request.run_id).await?;
        let permit = self
            .guard
            .recheck(
                &call,
                HoldRun {
                    holder: facts.holder,
                },
            )
            .await?;
        results::record(
            &permit,
            facts.id,
            field::required("result", request.result)?,
        )
        .await?;
        Ok(Response::new(RecordResultResponse {}))
    }

    async fn read_log(&self, request: Request<ReadLogRequest>) -> Reply<ReadLogResponse> {
        let (call, request) = Call::split(request)?;
        Ok(Response::new(self.follow_log(&call, request).await?))
    }

    async fn put_parcel(&self, request: Request<PutParcelRequest>) -> Reply<PutParcelResponse> {
        let (call, request) = Call::split(request)?;
        let facts = self.facts(&request.run_id).await?;
        match request.parcel() {
            Parcel::Output | Parcel::Diff => {
                parcels::put(
                    &self
                        .guard
                        .recheck(
                            &call,
                            HoldRun {
                                holder: facts.holder,
                            },
                        )
                        .await?,
                    facts.id,
                    request,
                )
                .await
            }
            _ => {
                parcels::put(
                    &self.guard.recheck(&call, submitting(&facts)).await?,
                    facts.id,
                    request,
                )
                .await
            }
        }?;
        Ok(Response::new(PutParcelResponse {}))
    }

    async fn read_parcel(&self, request: Request<ReadParcelRequest>) -> Reply<ReadParcelResponse> {
        let (call, request) = Call::split(request)?;
        let facts = self.facts(&request.run_id).await?;
        let content = match request.parcel() {
            Parcel::Output | Parcel::Diff => {
                parcels::read(
                    &self.guard.check(&call, table::ReadQuarantine).await?,
                    facts.id,
                    request,
                )
                .await
            }
            _ => {
                parcels::read(
                    &self
                        .guard
                        .recheck(
                            &call,
                            HoldRun {
                                holder: facts.holder,
                            },
                        )
                        .await?,
                    facts.id,
                    request,
                )
                .await
            }
        }?;
        Ok(Response::new(ReadParcelResponse { content }))
    }

    async fn submit_run(&self, request: Request<SubmitRunRequest>) -> Reply<SubmitRunResponse> {
        let (call, request) = Call::split(request)?;
        let facts = self.facts(&request.run_id).await?;
        let permit = self.guard.check(&call, submitting(&facts)).await?;
        let mut tx = permit.write().await?;
        dispatch::submit::submit(&mut tx, facts.id, request.submission.unwrap_or_default()).await?;
        self.publish(tx, SubmitRunResponse {}).await
    }

    async fn renew_lease(&self, request: Request<RenewLeaseRequest>) -> Reply<RenewLeaseResponse> {
        let (call, request) = Call::split(request)?;
        let facts = self.facts(&request.run_id).await?;
        let permit = self
            .guard
            .check(
                &call,
                HoldRun {
                    holder: facts.holder,
                },
            )
            .await?;
        let onward = call.forward(&self.onward);
        let run = store::get(&permit, facts.id).await?;
        run.check_running()?;
        if run.is_overdue(Time::now()) {
            return Err(self
                .end_run(
                    &call,
                    &permit,
                    facts,
                    Some(StopReason::DeadlineExceeded),
                    None,
                )
                .await?
                .illegal_move()
                .into());
        }
        let lease = run.next_lease(Time::now());
        let renewal = RenewGrantRequest {
            run_id: facts.id.to_string(),
            lease: lease.try_into().ok(),
        };
        let token = onward
            .grants()
            .renew_grant(renewal)
            .await?
            .into_inner()
            .token;

        let mut tx = permit.write().await?;
        let mut run = store::lock(&mut tx, facts.id).await?;
        permit.concerns(run.id.any());
        run.check_running()?;
        run.lease_expires = Some(Time::now() + lease);
        store::save(&mut tx, &run).await?;
        tx.reply(RenewLeaseResponse {
            run: run.message(),
            token,
        })
        .await
    }

    async fn finish_run(&self, request: Request<FinishRunRequest>) -> Reply<FinishRunResponse> {
        let (call, request) = Call::split(request)?;
        let facts = self.facts(&request.run_id).await?;
        let permit = self
            .guard
            .check(
                &call,
                HoldRun {
                    holder: facts.holder,
                },
            )
            .await?;
        let reason = reported_reason(request.stop_reason)?;
        rules::check_refusals(&request.refusals)?;
        if request.patch.len() > MAX_STORED_PATCH {
            return Err(Error::too_large("patch", MAX_STORED_PATCH, "bytes").into());
        }
        let run = self
            .end_run(&call, &permit, facts, reason, Some(request))
            .await?;
        Ok(Response::new(FinishRunResponse { run: run.message() }))
    }

    async fn cancel_run(&self, request: Request<CancelRunRequest>) -> Reply<CancelRunResponse> {
        let (call, request) = Call::split(request)?;
        let facts = self.facts(&request.run_id).await?;
        let permit = self.check_end(&call, &facts).await?;
        let run = self
            .end_run(&call, &permit, facts, Some(StopReason::Cancelled), None)
            .await?;
        Ok(Response::new(CancelRunResponse { run: run.message() }))
    }

    async fn resume_run(&self, request: Request<ResumeRunRequest>) -> Reply<ResumeRunResponse> {
        let (call, request) = Call::split(request)?;
        let facts = self.facts(&request.run_id).await?;
        let permit = self
            .guard
            .check(&call, table::ResumeRun(facts.issue))
            .await?;
        let mut tx = permit.write().await?;
        let mut run = store::lock(&mut tx, facts.id).await?;
        run.check_running()
            .map_err(|error| error.next("retry it with `paddock run --retry`"))?;
        run.details.halt = None;
        permit.concerns(run.id.any());
        store::save(&mut tx, &run).await?;
        tx.reply(ResumeRunResponse { run: run.message() })
            .await
            .inspect(|_| self.announce())
    }

    async fn get_run(&self, request: Request<GetRunRequest>) -> Reply<GetRunResponse> {
        let (call, request) = Call::split(request)?;
        let facts = self.facts(&request.run_id).await?;
        let permit = self.guard.check(&call, ReadRun(facts.issue)).await?;
        Ok(Response::new(GetRunResponse {
            run: store::get(&permit, facts.id)
                .await?
                .message_for(permit.standing()),
        }))
    }

    async fn list_runs(&self, request: Request<ListRunsRequest>) -> Reply<ListRunsResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ListRuns).await?;
        let page = store::visible(&permit)
            .newest_first(request.newest_first)
            .only("halted", request.halted_only)
            .filter(
                "issue_id = ?",
                field::optional_id::<IssueId>("issue_id", &request.issue_id)?,
            )
            .filter(
                "agent_id = ?",
                field::optional_id::<AgentId>("agent_id", &request.agent_id)?,
            )
            .filter(
                "status = ?",
                field::choice::<RunStatus>("status", request.status)?
                    .map(|status| status.to_string()),
            )
            .page(
                &mut permit.reader(),
                request.page_size,
                &request.page_token,
                |row| Ok(store::read(row)?.message_for(permit.standing())),
            )
            .await?;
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
        let facts = self.facts(&request.run_id).await?;
        let permit = self
            .guard
            .check(
                &call,
                ManageRuntime {
                    run: facts.id,
                    issue: facts.issue,
                },
            )
            .await?;
        let wanted = field::required("service", request.service.as_ref())?;

        let mut tx = begin!(permit, request);
        let mut run = store::lock(&mut tx, facts.id).await?;
        run.check_running()?;
        let service = run
            .details
            .services
            .iter_mut()
            .find(|service| service.name == wanted.name);
        service
            .ok_or_else(|| Error::not_found("runtime service in the run's environment"))?
            .running = wanted.running;
        store::save(&mut tx, &run).await?;
        tx.reply(SetRuntimeServiceResponse { run: run.message() })
            .await
    }
}
