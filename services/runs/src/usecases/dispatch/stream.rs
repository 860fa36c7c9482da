//! Serves one dispatcher's stream: the runs claimed for it, and the ends of those that it holds.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use paddock_api::{
    Error, RECHECK_EVERY, Result,
    runs::{ClaimRunRequest, ClaimRunsRequest, ClaimRunsResponse, claim_runs_response::Event},
};
use paddock_guard::Call;
use paddock_server::trace::untraced;
use paddock_trust::{Id, Reason, RunId, table::Dispatch};
use tokio::{
    sync::mpsc,
    time::{Instant, timeout},
};
use tokio_stream::wrappers::ReceiverStream;

use super::pick::Picker;
use crate::{
    rules::dispatch::{Offer, served_companies},
    store,
    usecases::context::Context,
};

/// How long a stream may be silent before it gets an empty message.
const HEARTBEAT: Duration = Duration::from_secs(10);

pub type RunStream = ReceiverStream<tonic::Result<ClaimRunsResponse>>;
type Sender = mpsc::Sender<tonic::Result<ClaimRunsResponse>>;

/// Starts serving a caller that already has the `held` runs.
pub fn start(
    context: Arc<Context>,
    call: Call,
    request: ClaimRunsRequest,
    held: BTreeSet<RunId>,
) -> RunStream {
    let (sender, receiver) = mpsc::channel(1);
    // A claim is never dropped half way, so the task is not tied to the stream.
    tokio::spawn(async move {
        if let Err(error) = untraced(serve(&context, &call, &request, held, &sender)).await {
            let _ = sender.send(Err(error.into())).await;
        }
    });
    receiver.into()
}

async fn serve(
    context: &Context,
    call: &Call,
    request: &ClaimRunsRequest,
    mut held: BTreeSet<RunId>,
    sender: &Sender,
) -> Result<()> {
    let claim = ClaimRunRequest {
        run_id: String::new(),
        runtime: request.runtime.clone(),
        lease: request.lease,
        company_ids: request.company_ids.clone(),
    };
    let slots = request.slots.max(1) as usize;
    let mut changes = context.work.subscribe();
    let mut last_sent = Instant::now();

    // Nothing is claimed for a caller that has gone, or has not read its last message.
    while let Ok(next_message) = sender.reserve().await {
        if changes.borrow_and_update().is_none() {
            return Err(Error::new(
                Reason::Unavailable,
                "this replica is shutting down",
            ));
        }
        let permit = context.guard.recheck(call, Dispatch).await?;
        let offer = Offer {
            own_agent: permit.standing().agent(),
            companies: served_companies(permit.standing(), &request.company_ids)?,
            repositories: &request.repositories,
        };
        let picker = Picker {
            context,
            call,
            permit: &permit,
            offer,
            claim: &claim,
        };

        let event = next_event(&picker, &mut held, slots).await?;
        if event.is_none() {
            let may_be_idle = request.until_idle && held.is_empty();
            if request.only_ready || (may_be_idle && picker.is_idle().await?) {
                break;
            }
        }
        if event.is_some() || last_sent.elapsed() > HEARTBEAT {
            next_message.send(Ok(ClaimRunsResponse { event }));
            last_sent = Instant::now();
        } else {
            // A run also becomes ready by time alone, and a key can be revoked.
            let _ = timeout(RECHECK_EVERY, changes.changed()).await;
        }
    }
    Ok(())
}

/// Reports the end of a held run if there is one, and else claims a run for a free slot.
async fn next_event(
    picker: &Picker<'_>,
    held: &mut BTreeSet<RunId>,
    slots: usize,
) -> Result<Option<Event>> {
    let live =
        store::runs::not_ended(&mut picker.permit.reader(), picker.offer.own_agent, held).await?;
    if let Some(ended) = held.difference(&live).next().copied() {
        held.remove(&ended);
        return Ok(Some(Event::EndedRunId(ended.to_string())));
    }
    if held.len() >= slots {
        return Ok(None);
    }
    let Some(claimed) = picker.claim_next().await? else {
        return Ok(None);
    };
    if let Some(run) = &claimed.run {
        held.insert(RunId::target(&run.id));
    }
    Ok(Some(Event::Claimed(claimed)))
}
