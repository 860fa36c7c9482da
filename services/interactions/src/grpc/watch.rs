//! Streams events to one watcher, for as long as it keeps its right to them.

use paddock_api::{Error, RECHECK_EVERY, Result, interactions::WatchCardsResponse};
use paddock_guard::Call;
use paddock_trust::{IssueId, Reason, table::ListCards};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tracing::Instrument;

use crate::{InteractionsServer, store::events};

pub type Stream = ReceiverStream<tonic::Result<WatchCardsResponse>>;

pub fn start(room: InteractionsServer, call: Call, issue: Option<IssueId>, cursor: i64) -> Stream {
    // Nothing is queued ahead, so that a slow reader gets no event that was checked long before.
    let (sender, receiver) = mpsc::channel(1);
    let feeding = async move {
        tokio::select! {
            () = sender.closed() => {}
            Err(error) = feed(&room, &call, issue, cursor, &sender) => drop(sender.send(Err(error.into())).await),
        }
    };
    tokio::spawn(feeding.in_current_span());
    receiver.into()
}

async fn feed(
    room: &InteractionsServer,
    call: &Call,
    issue: Option<IssueId>,
    mut cursor: i64,
    sender: &mpsc::Sender<tonic::Result<WatchCardsResponse>>,
) -> Result<()> {
    let _ = sender
        .send(Ok(WatchCardsResponse {
            cursor,
            ..Default::default()
        }))
        .await;
    'checked: loop {
        // No events are read, or held, for a watcher that is not taking them.
        drop(sender.reserve().await);
        let checked = tokio::time::Instant::now();
        let permit = room.guard.recheck(call, ListCards).await?;
        let batch = events::visible(&permit, issue, cursor).await?;
        for (at, state, card) in batch.events {
            let Ok(Ok(turn)) =
                tokio::time::timeout_at(checked + RECHECK_EVERY, sender.reserve()).await
            else {
                continue 'checked;
            };
            turn.send(Ok(WatchCardsResponse {
                cursor: at,
                state: state.into(),
                card: card.message(permit.standing())?,
            }));
            cursor = at;
        }
        cursor = batch.cursor;
        if !room.bell.wait_past(cursor, RECHECK_EVERY).await {
            return Err(
                Error::new(Reason::Unavailable, "this replica is shutting down")
                    .next("reconnect with your last cursor"),
            );
        }
    }
}
