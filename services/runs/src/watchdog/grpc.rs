//! The handlers for watchdogs.

use paddock_api::{
    Error, Result, Time, field,
    runs::{repair::Change, watchdog_service_server::WatchdogService, *},
};
use paddock_guard::{Call, Permit, Reply, Stamped, Write, begin};
use paddock_trust::{
    Id, IssueId, Reason,
    table::{self, ChangeIssue, ChangeWatchdog, ReadIssue},
};
use tonic::{Request, Response};

use super::store;
use crate::{
    RunsServer,
    dispatch::queue,
    issues::{self, advice::Advice, create, edits, graph},
};

const MAX_INSTRUCTIONS: usize = 64 << 10;
const MAX_REPAIRS: usize = 50;

/// A repair that has passed its own check.
enum Ready<'a> {
    Comment(&'a AddCommentRequest),
    Reopen(&'a ReopenIssueRequest),
    Assign(&'a AssignIssueRequest, Advice),
    Blockers(&'a SetBlockersRequest),
    Create(Box<create::Draft>),
    Move(&'a MoveIssueRequest),
}

fn within<A>(permit: Permit<A>, root: IssueId) -> Result<Permit<A>> {
    let is_within = permit.lineage().is_some_and(|target| target.is_under(root));
    if is_within {
        Ok(permit)
    } else {
        Err(Error::new(
            Reason::OutsideSubtree,
            "that is not in the subtree",
        ))
    }
}

impl RunsServer {
    async fn prepare<'a>(
        &self,
        call: &Call,
        root: IssueId,
        repair: &'a Repair,
    ) -> Result<Ready<'a>> {
        let guard = &self.guard;
        Ok(match field::required("change", repair.change.as_ref())? {
            Change::Comment(request) => {
                within(
                    guard
                        .check(call, table::Comment(Id::target(&request.issue_id)))
                        .await?,
                    root,
                )?;
                Ready::Comment(request)
            }
            Change::Reopen(request) => {
                within(
                    guard
                        .check(call, table::ReopenIssue(Id::target(&request.issue_id)))
                        .await?,
                    root,
                )?;
                Ready::Reopen(request)
            }
            Change::Assign(request) => {
                let permit = within(guard.check(call, edits::assignment(request)).await?, root)?;
                Ready::Assign(request, self.prepare_assign(call, &permit).await?)
            }
            Change::Blockers(request) => {
                within(
                    guard
                        .check(call, table::ChangeBlockers(Id::target(&request.issue_id)))
                        .await?,
                    root,
                )?;
                self.prepare_blockers(call, request)
                    .await
                    .map(|()| Ready::Blockers(request))?
            }
            Change::Create(request) => {
                let permit = within(guard.check(call, create::action(request)).await?, root)?;
                Ready::Create(
                    self.draft(call, &permit, (Id::generate(), false), request)
                        .await?
                        .into(),
                )
            }
            Change::Move(request) => {
                let permit = within(
                    guard
                        .check(call, ChangeIssue(Id::target(&request.issue_id)))
                        .await?,
                    root,
                )?;
                self.prepare_move(call, &permit, request)
                    .await
                    .map(|()| Ready::Move(request))?
            }
        })
    }
}

async fn apply(tx: &mut Write<'_, ChangeIssue>, repair: Ready<'_>) -> Result<IssueId> {
    let changed = match repair {
        Ready::Comment(request) => {
            let mut issue = issues::store::edit(tx, Id::target(&request.issue_id), "").await?;
            edits::comment(tx, &mut issue, request).await.map(|_| issue)
        }
        Ready::Reopen(request) => edits::reopen(tx, request).await,
        Ready::Assign(request, advice) => edits::assign(tx, request, &advice).await,
        Ready::Blockers(request) => edits::set_blockers(tx, request).await,
        Ready::Create(draft) => draft.insert(tx).await.map(|(issue, _)| issue),
        Ready::Move(request) => edits::move_to(tx, request).await,
    };
    changed.map(|issue| issue.id)
}

#[tonic::async_trait]
impl WatchdogService for RunsServer {
    async fn set_watchdog(
        &self,
        request: Request<SetWatchdogRequest>,
    ) -> Reply<SetWatchdogResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self
            .guard
            .check(&call, ChangeWatchdog(Id::target(&request.issue_id)))
            .await?;
        let issue = permit.action().0;
        let agent = field::optional_id("agent_id", &request.agent_id)?;
        self.check_agent(&call, &permit, agent).await?;
        let instructions =
            field::text("instructions", &request.instructions, MAX_INSTRUCTIONS)?.to_owned();
        let instructions = Stamped::by(permit.standing(), issue, instructions);
        let mut set = Time::now();

        let mut tx = begin!(permit, request);
        graph::enter(&mut tx).await?;
        issues::store::lock(&mut tx, issue).await?;
        let earlier = store::get(&mut tx, issue).await?;
        // Only a person starts its count afresh, or an agent and its watchdog could keep each other going.
        set = earlier
            .as_ref()
            .filter(|_| !permit.standing().is_person())
            .map_or(set, |earlier| earlier.set);
        if earlier.is_some_and(|earlier| Some(earlier.agent) != agent) {
            for run in store::queued(&mut tx, issue).await? {
                queue::supersede(&mut tx, run).await?;
            }
        }
        store::replace(
            &mut tx,
            issue,
            agent.map(|agent| store::Watchdog {
                agent,
                instructions,
                set,
            }),
        )
        .await?;
        tx.reply(SetWatchdogResponse {}).await
    }

    async fn get_watchdog(
        &self,
        request: Request<GetWatchdogRequest>,
    ) -> Reply<GetWatchdogResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self
            .guard
            .check(&call, ReadIssue(Id::target(&request.issue_id)))
            .await?;
        let message = |found: store::Watchdog| -> Result<_> {
            Ok(Watchdog {
                agent_id: found.agent.to_string(),
                instructions: found.instructions.text(permit.text_reader())?,
            })
        };
        let watchdog = store::get(&mut permit.reader(), permit.action().0)
            .await?
            .map(message)
            .transpose()?;
        Ok(Response::new(GetWatchdogResponse { watchdog }))
    }

    async fn repair_subtree(
        &self,
        request: Request<RepairSubtreeRequest>,
    ) -> Reply<RepairSubtreeResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self
            .guard
            .check(&call, ChangeIssue(Id::target(&request.issue_id)))
            .await?;
        field::count("repairs", request.repairs.len(), MAX_REPAIRS)?;
        let about =
            |number: usize| move |error: Error| error.about(format_args!("repair {number}"));
        let mut ready = Vec::new();
        for (number, repair) in (1..).zip(&request.repairs) {
            ready.push(
                self.prepare(&call, permit.action().0, repair)
                    .await
                    .map_err(about(number))?,
            );
        }

        let mut tx = begin!(permit, request);
        let mut issue_ids = Vec::new();
        graph::enter(&mut tx).await?;
        for (number, repair) in (1..).zip(ready) {
            issue_ids.push(
                apply(&mut tx, repair)
                    .await
                    .map_err(about(number))?
                    .to_string(),
            );
        }
        let reply = self
            .publish(tx, RepairSubtreeResponse { issue_ids })
            .await?;
        for issue in &reply.get_ref().issue_ids {
            self.hurry_outbox(IssueId::target(issue)).await;
        }
        Ok(reply)
    }
}
