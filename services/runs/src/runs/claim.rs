//! Starts a run: policy admits and grants it, and then one transaction checks its issue out.

use paddock_api::{
    Channel, Error, Result, Time, convert, field,
    policy::{GrantRunRequest, GrantRunResponse, InjectableBinding},
    runs::{ClaimRunRequest, ClaimRunResponse, Ruling, RuntimeServiceState, StopReason},
    secrets::{Binding, MatchBindingsRequest},
};
use paddock_guard::{Call, Permit};
use paddock_store::Conn;
use paddock_trust::{Class, Reader, Reason, table::ClaimRun};

use super::{
    rules::{DEFAULT_LEASE, Run},
    sponsors::Sponsors,
    store::{self, Facts},
};
use crate::{
    RunsServer, budgets,
    dispatch::queue,
    issues::{
        self,
        graph::{self, By},
        wakes,
    },
    quarantine::store::promotion_target,
    watchdog,
};

impl RunsServer {
    /// With `only_once`, not even its holder may repeat it. Runners can share a credential.
    pub(crate) async fn claim(
        &self,
        call: &Call,
        permit: &Permit<ClaimRun>,
        facts: Facts,
        request: ClaimRunRequest,
        only_once: bool,
    ) -> Result<ClaimRunResponse> {
        let mut run = store::get(permit, facts.id).await?;
        run.lease = field::duration("lease", request.lease, paddock_api::bounds::LEASES)?
            .unwrap_or(DEFAULT_LEASE);
        let holder = Some(permit.actor()).filter(|_| !only_once);
        run.check_claimable(holder)?;
        // Trials, so that a run whose issue is not free, or whose budget has no room, stays queued.
        let mut issue = issues::store::get(permit).await?;
        if run.takes_checkout() {
            issue.check_out(run.id, run.agent)?;
            check_blockers(&mut permit.reader(), &run).await?;
        }
        let sponsors = Sponsors::of(&mut permit.reader(), &run, &issue).await?;
        if run.started.is_none() {
            sponsors.charge(&mut run);
            let mut ledger = budgets::store::peek(permit, run.company, &run.payers()).await?;
            run.timeout = ledger
                .admit(&run.payer(), run.details.limits, run.timeout)
                .map_err(no_room)?;
        }

        self.contain_if_unchecked(&issue).await?;
        let (error, reason) =
            match grant(&call.forward(&self.onward), &run, &sponsors, request).await {
                Err(error) if error.reason.class() == Class::Denied => {
                    (error, StopReason::AdmissionRefused)
                }
                // An earlier claim got its grant and no further, and that grant has lapsed.
                Err(error) if error.reason.class() == Class::Precondition => {
                    (error, StopReason::LaunchFailed)
                }
                Err(error) => return Err(error),
                Ok(granted) => match start(permit, (&run, holder), granted).await {
                    // It lost a race. A grant is given only once, so the run cannot wait for another.
                    Err(error) if error.reason.class() == Class::Precondition => {
                        (error, StopReason::LaunchFailed)
                    }
                    started => return started,
                },
            };
        permit.amend(|summary| summary.reason = Some(error.reason));
        if store::get(permit, run.id).await?.started.is_none() {
            self.record_refusal(permit, run.id, &error).await?;
            self.end_run(call, permit, facts, Some(reason), None)
                .await?;
        }
        Err(error)
    }
}

/// Only a wake that cannot wait starts a run while its issue has blockers.
async fn check_blockers(conn: &mut Conn, run: &Run) -> Result<()> {
    if run.started.is_some() || !graph::waits(conn, run.issue).await?.blockers {
        return Ok(());
    }
    if queue::of_issue(conn, run.issue)
        .await?
        .iter()
        .any(|entry| entry.urgent && entry.agent == run.agent)
    {
        return Ok(());
    }
    Err(Error::plain(Reason::IssueBlocked)
        .next("see `paddock issue why`, or start it anyway with `paddock issue wake`"))
}

pub fn injectable(bindings: Vec<Binding>) -> Vec<InjectableBinding> {
    let offer = |Binding {
                     id,
                     secret_id,
                     owner,
                     target_id,
                     env_name,
                     ..
                 }| InjectableBinding {
        id,
        secret_id,
        owner,
        target_id,
        env_name,
    };
    bindings.into_iter().map(offer).collect()
}

fn no_room(ruling: Ruling) -> Error {
    Error::new(
        ruling.reason.parse().unwrap_or(Reason::BudgetExhausted),
        ruling.message,
    )
    .next("see `paddock budget list`")
}

async fn grant(
    onward: &Channel,
    run: &Run,
    sponsors: &Sponsors,
    request: ClaimRunRequest,
) -> Result<GrantRunResponse> {
    let agent_id = run.agent.to_string();
    let issue_id = run.issue.to_string();
    let matched = onward
        .secrets()
        .match_bindings(MatchBindingsRequest {
            agent_id: agent_id.clone(),
            issue_id: issue_id.clone(),
            preview: false,
        })
        .await?;
    let request = GrantRunRequest {
        run_id: run.id.to_string(),
        agent_id,
        issue_id,
        kind: run.kind.into(),
        runtime: request.runtime,
        env: run.details.env.clone(),
        forebear_run_ids: run.details.forebears.clone(),
        bindings: injectable(matched.into_inner().bindings),
        lease: run.next_lease(Time::now()).try_into().ok(),
        tainted: run.tainted,
        sponsor_run_id: field::or_empty(sponsors.quota_owner),
    };
    Ok(onward.grants().grant_run(request).await?.into_inner())
}

async fn start(
    permit: &Permit<ClaimRun>,
    (wanted, holder): (&Run, Option<paddock_trust::Actor>),
    granted: GrantRunResponse,
) -> Result<ClaimRunResponse> {
    let standing =
        convert::read_standing(granted.identity, granted.resolution).map_err(Error::internal)?;
    let mut tx = permit.write().await?;
    graph::lock(&mut tx, wanted.company).await?;
    let mut run = store::lock(&mut tx, wanted.id).await?;
    permit.concerns(run.id.any());
    run.check_claimable(holder)?;
    let mut issue = issues::store::lock(&mut tx, run.issue).await?;
    if run.started.is_none() {
        let limit = granted
            .launch
            .as_ref()
            .map_or(0, |launch| launch.concurrency);
        if limit > 0 && store::count_running(&mut tx, run.agent).await? >= limit {
            return Err(Error::plain(Reason::AgentAtCapacity).next("wait for one of them to end"));
        }
        let sponsors = Sponsors::of(&mut tx, &run, &issue).await?;
        sponsors.charge(&mut run);
        // From here on, only an admin's word decides whether its pull request contains it.
        issue.details.workspace_checked = true;
        if run.takes_checkout() {
            check_blockers(&mut tx, &run).await?;
            issue.check_out(run.id, run.agent)?;
            issue.details.contained |= standing.resolution.containment().is_some();
        } else {
            run.details.fingerprint = watchdog::fingerprint(&mut tx, issue.id).await?.into();
        }
        queue::start(&mut tx, &run).await?;
        if run.takes_checkout() {
            graph::save(&mut tx, &mut issue, By::System).await?;
        }
        if let Some(launch) = granted
            .launch
            .as_ref()
            .filter(|launch| run.details.woken && launch.timeout_seconds > 0)
        {
            run.timeout = std::time::Duration::from_secs(launch.timeout_seconds.into());
        }
        let mut ledger = budgets::store::lock(&mut tx, run.company, run.payers()).await?;
        sponsors.limit_time(&mut ledger);
        run.timeout = ledger
            .admit(&run.payer(), run.details.limits, run.timeout)
            .map_err(no_room)?;
        budgets::store::save(&mut tx, run.company, &ledger).await?;
        run.lease = wanted.lease;
        run.preset = standing.resolution.preset().map(Into::into);
        run.tainted = standing.run().is_none_or(|granted| granted.tainted);
        run.promote_to = Some(promotion_target(&standing, issue.id, issue.parent));
        let services = granted.launch.iter().flat_map(|launch| &launch.services);
        run.details.services = services
            .map(|service| RuntimeServiceState {
                name: service.name.clone(),
                running: true,
            })
            .collect();
        run.start(permit.actor(), Time::now());
        store::save(&mut tx, &run).await?;
    }
    let wakes = wakes::of_run(&mut tx, run.id).await?;
    let is_runner = permit.standing().agent().is_none();
    let trace_links = if is_runner {
        wakes::traces(&mut tx, run.id).await?
    } else {
        Vec::new()
    };
    let watchdog = if run.takes_checkout() {
        None
    } else {
        watchdog::store::get(&mut tx, issue.id).await?
    };
    tx.commit().await?;
    // The task is shown as the run may see it, not as its holder may.
    let reader = Reader::on_own_issue(&standing);
    Ok(ClaimRunResponse {
        run: run.message(),
        token: granted.token,
        issue: issue.message(reader)?,
        launch: granted.launch,
        wakes,
        trace_links,
        submission: crate::dispatch::submit::open(permit.keys(), &run)?.filter(|_| is_runner),
        watchdog_instructions: watchdog
            .map_or(Ok(None), |watchdog| watchdog.instructions.text(reader))?,
    })
}
