//! Makes a run that a caller asks for, and queues one that a person submits for the runners.

use paddock_api::{
    Error, Result,
    common::RunKind,
    policy::GetAgentRequest,
    runs::{CreateRunRequest, CreateRunResponse, Submission},
};
use paddock_guard::{Call, Guard, Permit, Reply, begin};
use paddock_trust::{Id, Reason, RunId, table::OpenRun};

use crate::{
    rules::runs::open::{self, NewRun, Predecessor},
    store,
    usecases::{context::Context, queue},
};

/// The action to check for `request`.
pub async fn action(guard: &Guard, request: &CreateRunRequest) -> Result<OpenRun> {
    let issue = Id::target(&request.issue_id);
    let customised = request.kind > RunKind::Task.into()
        || !request.env.is_empty()
        || request.tainted
        || request.limits.is_some();
    Ok(OpenRun {
        issue,
        agent: Id::target(&request.agent_id),
        assignee: store::issues::assignee(&mut guard.reader_before_check(), issue).await?,
        customised,
    })
}

/// Stores a run for its caller to claim, or to submit.
pub async fn create(
    context: &Context,
    call: &Call,
    permit: &Permit<OpenRun>,
    request: &CreateRunRequest,
    new: NewRun,
) -> Reply<CreateRunResponse> {
    let NewRun {
        mut run,
        predecessor,
    } = new;
    match predecessor {
        Some(Predecessor::EarlierAttempt(id)) => {
            let earlier = store::runs::find_in_company(permit, id).await?;
            open::continue_attempt(&mut run, earlier)?;
        }
        Some(Predecessor::Parent(id)) => {
            let parent = store::runs::find_in_company(permit, id).await?;
            open::draw_on_parent(&mut run, parent, permit.target()?, permit.standing())?;
        }
        None => {}
    }
    let agent = GetAgentRequest {
        agent_id: request.agent_id.clone(),
    };
    context.as_caller(call).config().get_agent(agent).await?;

    let mut tx = begin!(permit, *request);
    permit.record_subject(run.id.any());
    store::runs::insert(&mut tx, &run).await?;
    let run = Some(run.message());
    tx.reply(CreateRunResponse { run }).await
}

/// Queues a run for the runners, with a command and a workspace of the caller's own. The first
/// submission stands.
pub async fn submit(
    context: &Context,
    permit: &Permit<OpenRun>,
    id: RunId,
    submission: &Submission,
) -> Result<()> {
    let mut tx = permit.begin_write().await?;
    permit.record_subject(id.any());
    let graph = store::graphs::lock(&mut tx, permit.company()).await?;
    let mut run = store::runs::lock(&mut tx, graph, id).await?;

    if !run.is_submitted() {
        run.check_submittable()?;
        let mut issue = store::issues::lock(&mut tx, graph, run.issue).await?;
        // Only a trial: the issue is not saved.
        issue.check_out(run.id, run.agent)?;
        for queued in store::queue::tasks_of(&mut tx, issue.id).await? {
            if queued.agent != run.agent {
                continue;
            }
            if queued.submitted {
                let message = format!("run {} is waiting to start on that issue", queued.run);
                return Err(Error::new(Reason::IllegalTransition, message));
            }
            queue::replace(&mut tx, graph, &issue, queued.run, &run).await?;
        }
        run.seal_submission(permit.keys(), submission)?;
        store::runs::save(&mut tx, &run).await?;
        store::queue::add_submitted(&mut tx, issue.held(), &run).await?;
    }
    tx.commit().await?;
    context.work.notify();
    Ok(())
}
