//! Starts a run: policy admits and grants it, and then one transaction checks its issue out.

use std::time::Duration;

use paddock_api::{
    Error, Result, Time,
    bounds::LEASES,
    convert, field,
    policy::{ContainIssueRequest, GrantRunRequest, GrantRunResponse, Launch},
    runs::{ClaimRunRequest, ClaimRunResponse, StopReason},
    secrets::MatchBindingsRequest,
};
use paddock_guard::{Call, Permit, Write};
use paddock_store::Conn;
use paddock_trust::{Class, Reader, Reason, RunId, Standing, table::ClaimRun};

use super::ending::{self, RunEnding};
use crate::{
    rules::{
        dispatch::injectable,
        issues::{Issue, pull_request},
        queue::Urgency,
        runs::{
            DEFAULT_LEASE, Run, RunRef, lifecycle::Repeat, logs::LogChunk, refusal,
            sponsors::Sponsors,
        },
    },
    store::{
        self,
        locks::{Graph, HeldLock, Locked},
    },
    usecases::{context::Context, graph, queue},
};

/// Starts the run for its caller.
///
/// A run whose issue is not free, or whose budget is full, stays queued. One that policy refuses,
/// or that cannot use the grant that it got, is ended.
pub async fn claim(
    context: &Context,
    call: &Call,
    permit: &Permit<ClaimRun>,
    target: RunRef,
    request: &ClaimRunRequest,
    repeat: Repeat,
) -> Result<ClaimRunResponse> {
    let mut run = store::runs::get(&mut permit.reader(), target.id).await?;
    run.lease = field::duration("lease", request.lease, LEASES)?.unwrap_or(DEFAULT_LEASE);
    run.check_claimable(repeat)?;
    let mut issue = store::issues::get(permit).await?;
    let sponsors = try_without_saving(&mut permit.reader(), &mut run, &mut issue).await?;
    contain_if_unchecked(context, &issue).await?;

    let error = match request_grant(context, call, &run, &sponsors, request).await {
        Ok(grant) => match start(permit, &run, repeat, grant).await {
            // It lost a race. A grant is given only once, so the run cannot wait for another.
            Err(error) if error.reason.class() == Class::Precondition => error,
            started => return started,
        },
        Err(error) => error,
    };
    let stop_reason = match error.reason.class() {
        Class::Denied => StopReason::AdmissionRefused,
        // Either that race, or an earlier claim got its grant and no further, and it has lapsed.
        Class::Precondition => StopReason::LaunchFailed,
        _ => return Err(error),
    };

    permit.amend(|summary| summary.reason = Some(error.reason));
    let run = store::runs::get(&mut permit.reader(), run.id).await?;
    if !run.has_started() {
        record_refusal(permit, run.id, &error).await?;
        let stopped = RunEnding::Stopped(stop_reason);
        ending::end(context, call, permit, target, stopped).await?;
    }
    Err(error)
}

/// Tries the checkout and the budget on copies, before policy is asked for a grant. It leaves `run`
/// with the timeout that the budget allows.
async fn try_without_saving(conn: &mut Conn, run: &mut Run, issue: &mut Issue) -> Result<Sponsors> {
    if run.takes_checkout() {
        issue.check_out(run.id, run.agent)?;
        check_blockers(conn, run).await?;
    }
    let sponsors = find_sponsors(conn, run, issue).await?;
    if !run.has_started() {
        sponsors.charge(run);
        let mut ledger = store::accounts::peek(conn, run).await?;
        run.timeout = ledger
            .admit(&run.payer(), run.details.limits, run.timeout)
            .map_err(refusal::over_budget)?;
    }
    Ok(sponsors)
}

/// Refuses to start a run while its issue has blockers, unless an urgent wake asked for it.
///
/// This is not `store::readiness::is_ready`, which picks from the queue. A person can claim a run
/// that was never queued, or whose issue has been handed on.
async fn check_blockers(conn: &mut Conn, run: &Run) -> Result<()> {
    if run.has_started() || !store::issues::pending(conn, run.issue).await?.blockers {
        return Ok(());
    }
    for queued in store::queue::tasks_of(conn, run.issue).await? {
        if queued.agent == run.agent && queued.urgency == Urgency::Urgent {
            return Ok(());
        }
    }
    let next = "see `paddock issue why`, or start it anyway with `paddock issue wake`";
    Err(Error::plain(Reason::IssueBlocked).next(next))
}

async fn find_sponsors(conn: &mut Conn, run: &Run, issue: &Issue) -> Result<Sponsors> {
    let mut runs = Vec::new();
    for id in Sponsors::ids(run, issue) {
        runs.push(store::runs::get(conn, id).await?);
    }
    Ok(Sponsors::new(runs, issue))
}

/// Has policy contain an issue that names a pull request and has never been checked for one. That
/// must come before any run on it is granted.
async fn contain_if_unchecked(context: &Context, issue: &Issue) -> Result<()> {
    if pull_request::is_unchecked(issue) {
        let request = ContainIssueRequest {
            issue_id: issue.id.to_string(),
        };
        context.as_itself().grants().contain_issue(request).await?;
    }
    Ok(())
}

async fn request_grant(
    context: &Context,
    call: &Call,
    run: &Run,
    sponsors: &Sponsors,
    claim: &ClaimRunRequest,
) -> Result<GrantRunResponse> {
    let services = context.as_caller(call);
    let wanted = MatchBindingsRequest {
        agent_id: run.agent.to_string(),
        issue_id: run.issue.to_string(),
        preview: false,
    };
    let matched = services.secrets().match_bindings(wanted).await?;
    let request = GrantRunRequest {
        run_id: run.id.to_string(),
        agent_id: run.agent.to_string(),
        issue_id: run.issue.to_string(),
        kind: run.kind.into(),
        runtime: claim.runtime.clone(),
        env: run.details.env.clone(),
        forebear_run_ids: run.details.forebears.clone(),
        bindings: injectable(matched.into_inner().bindings, Some(run.id)),
        lease: run.next_lease(Time::now()).try_into().ok(),
        tainted: run.tainted,
        sponsor_run_id: field::or_empty(sponsors.quota_owner),
    };
    Ok(services.grants().grant_run(request).await?.into_inner())
}

/// What a run is started with.
struct StartTerms {
    /// The standing that policy has granted it.
    standing: Standing,
    launch: Option<Launch>,
    lease: Duration,
}

/// Starts a run that has its grant, or answers a repeated claim. `trial` is the unlocked copy.
async fn start(
    permit: &Permit<ClaimRun>,
    trial: &Run,
    repeat: Repeat,
    grant: GrantRunResponse,
) -> Result<ClaimRunResponse> {
    let terms = StartTerms {
        standing: convert::read_standing(grant.identity, grant.resolution)
            .map_err(Error::internal)?,
        launch: grant.launch,
        lease: trial.lease,
    };
    let mut tx = permit.begin_write().await?;
    let graph = store::graphs::lock(&mut tx, trial.company).await?;
    let mut run = store::runs::lock(&mut tx, graph, trial.id).await?;
    permit.record_subject(run.id.any());
    run.check_claimable(repeat)?;
    let mut issue = store::issues::lock(&mut tx, graph, run.issue).await?;
    if !run.has_started() {
        start_locked(&mut tx, graph, &mut run, &mut issue, &terms).await?;
    }

    let is_runner = permit.standing().agent().is_none();
    let mut response = ClaimRunResponse {
        wakes: store::wakes::of_run(&mut tx, run.id).await?,
        ..Default::default()
    };
    if is_runner {
        response.trace_links = store::wakes::traces(&mut tx, run.id).await?;
    }
    let mut watchdog = None;
    if !run.takes_checkout() {
        watchdog = store::watchdogs::find(&mut tx, issue.id).await?;
    }
    tx.commit().await?;

    // The task is shown as the run may see it, not as its holder may.
    let reader = Reader::on_own_issue(&terms.standing);
    if let Some(watchdog) = watchdog {
        response.watchdog_instructions = watchdog.instructions.text(reader)?;
    }
    if is_runner {
        response.submission = run.open_submission(permit.keys())?;
    }
    response.issue = Some(issue.message(reader)?);
    response.run = Some(run.message());
    response.token = grant.token;
    response.launch = terms.launch;
    Ok(response)
}

async fn start_locked(
    tx: &mut Write<'_, ClaimRun>,
    graph: HeldLock<Graph>,
    run: &mut Locked<Run>,
    issue: &mut Locked<Issue>,
    terms: &StartTerms,
) -> Result<()> {
    let limit = terms.launch.as_ref().map_or(0, |launch| launch.concurrency);
    if limit > 0 && store::runs::count_running(tx, run.agent).await? >= limit {
        return Err(Error::plain(Reason::AgentAtCapacity).next("wait for one of them to end"));
    }
    let sponsors = find_sponsors(tx, run, issue).await?;
    sponsors.charge(run);

    if run.takes_checkout() {
        check_blockers(tx, run).await?;
        issue.check_out(run.id, run.agent)?;
        issue.details.contained |= terms.standing.resolution.containment().is_some();
        // From here on, only an admin's word decides whether its pull request contains it.
        issue.details.workspace_checked = true;
        queue::dequeue(tx, graph, issue, run).await?;
        graph::save_for_system(tx, graph, issue).await?;
    } else {
        run.details.fingerprint = store::watchdogs::fingerprint(tx, issue.id).await?.into();
        queue::dequeue(tx, graph, issue, run).await?;
    }

    run.accept_grant(&terms.standing, terms.launch.as_ref(), issue);
    let mut ledger = store::accounts::lock(tx, run).await?;
    sponsors.limit_time(&mut ledger);
    run.timeout = ledger
        .admit(&run.payer(), run.details.limits, run.timeout)
        .map_err(refusal::over_budget)?;
    store::accounts::save(tx, run.company, ledger).await?;

    run.lease = terms.lease;
    run.start(tx.permit().actor(), Time::now());
    store::runs::save(tx, run).await
}

/// Keeps why a run was not allowed to start: with the run, in its log and in the audit log. Call it
/// before the run is ended. The first refusal stands.
pub async fn record_refusal(permit: &Permit<ClaimRun>, id: RunId, error: &Error) -> Result<()> {
    permit.amend(|summary| {
        summary.subject = Some(id.any());
        summary.reason = Some(error.reason);
        summary.run = Some(id);
        summary.agent = Some(permit.action().agent);
    });
    let mut tx = permit.begin_write().await?;
    let graph = store::graphs::lock(&mut tx, permit.company()).await?;
    let mut run = store::runs::lock(&mut tx, graph, id).await?;
    if !run.is_waiting() || !run.details.admission_faults.is_empty() {
        return Ok(());
    }
    run.details.admission_faults = refusal::admission_faults(error);
    store::runs::save(&mut tx, &run).await?;
    store::logs::append(&mut tx, id, &LogChunk::declared(refusal::log_text(error))).await?;
    tx.commit().await
}
