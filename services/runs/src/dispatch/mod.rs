//! Hands the runs that wakes have queued to whoever can run them.
//!
//! ```text
//! wake -> queue -> pick (fair, by priority, within limits) -> take -> claim -> stream -> sequel: retry, or a person
//! ```

pub mod claimant;
mod pick;
pub mod queue;
pub mod sequel;
pub mod submit;

use std::{collections::BTreeSet, time::Duration};

use paddock_api::{
    Error, RECHECK_EVERY, Result, field,
    runs::{ClaimRunRequest, ClaimRunsRequest, ClaimRunsResponse, claim_runs_response::Event},
};
use paddock_guard::Call;
use paddock_store::{Select, sql};
use paddock_trust::{Id, Reason, RunId, table::Dispatch};
use tokio::{
    sync::mpsc,
    time::{Instant, timeout},
};
use tokio_stream::wrappers::ReceiverStream;

use crate::RunsServer;

/// For work that another replica queued.
pub const LOOK_EVERY: Duration = Duration::from_millis(25);
const HEARTBEAT: Duration = Duration::from_secs(10);

pub type Stream = ReceiverStream<tonic::Result<ClaimRunsResponse>>;
type Sender = mpsc::Sender<tonic::Result<ClaimRunsResponse>>;

pub fn stream(room: RunsServer, call: Call, request: ClaimRunsRequest) -> Result<Stream> {
    field::count("slots", request.slots as usize, field::MAX_LIST)?;
    field::count("repositories", request.repositories.len(), field::MAX_LIST)?;
    field::duration("lease", request.lease, paddock_api::bounds::LEASES)?;
    let held = field::ids("held_run_ids", &request.held_run_ids)?;
    let (sender, receiver) = mpsc::channel(1);
    // A claim is never dropped half way, so this is not tied to the stream.
    tokio::spawn(async move {
        if let Err(error) =
            paddock_server::trace::untraced(serve(&room, &call, request, held, &sender)).await
        {
            let _ = sender.send(Err(error.into())).await;
        }
    });
    Ok(receiver.into())
}

async fn serve(
    room: &RunsServer,
    call: &Call,
    request: ClaimRunsRequest,
    mut held: BTreeSet<RunId>,
    sender: &Sender,
) -> Result<()> {
    let claim = ClaimRunRequest {
        run_id: String::new(),
        runtime: request.runtime,
        lease: request.lease,
        company_ids: request.company_ids.clone(),
    };
    let mut changes = room.work.listen();
    let mut said = Instant::now();
    // Nothing is claimed for a caller that has gone, or has not read its last message.
    while let Ok(turn) = sender.reserve().await {
        if changes.borrow_and_update().is_none() {
            return Err(Error::new(
                Reason::Unavailable,
                "this replica is shutting down",
            ));
        }
        let permit = room.guard.recheck(call, Dispatch).await?;
        let offer = pick::Offer {
            companies: claimant::served(permit.standing(), &request.company_ids)?,
            repositories: &request.repositories,
        };
        let live = Select::new(sql!("SELECT id FROM runs WHERE ended_at IS NULL"))
            .filter("agent_id = ?", permit.standing().agent())
            .require_any([("id IN (?)", held.iter().map(|run| (*run).into()).collect())]);
        let live: BTreeSet<RunId> = live
            .all(&mut permit.reader(), "")
            .await?
            .iter()
            .map(|row| row.parse("id"))
            .collect::<Result<_>>()?;

        let event = match held.difference(&live).next().copied() {
            Some(ended) => held
                .take(&ended)
                .map(|ended| Event::EndedRunId(ended.to_string())),
            None if held.len() >= request.slots.max(1) as usize => None,
            None => room
                .claim_next(call, &permit, &claim, &offer)
                .await?
                .map(|claimed| {
                    held.extend(claimed.run.as_ref().map(|run| RunId::target(&run.id)));
                    Event::Claimed(claimed)
                }),
        };
        if event.is_none()
            && (request.only_ready
                || (request.until_idle && held.is_empty() && room.is_idle(&permit, &offer).await?))
        {
            break;
        }
        if event.is_some() || said.elapsed() > HEARTBEAT {
            turn.send(Ok(ClaimRunsResponse { event }));
            said = Instant::now();
        } else {
            // A run also becomes ready by time alone, and a key can be revoked.
            let _ = timeout(RECHECK_EVERY, changes.changed()).await;
        }
    }
    Ok(())
}
