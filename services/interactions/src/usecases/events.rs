//! Delivers events: as a stream to watchers, and in held calls to the runs service.

use std::time::Duration;

use paddock_api::{
    Error, RECHECK_EVERY, Result, Time,
    interactions::{FollowEndingsResponse, WatchCardsResponse},
};
use paddock_guard::{Call, Guard, Permit};
use paddock_store::ChangeNotifier;
use paddock_trust::{
    IssueId, Reason,
    table::{ListCards, Upkeep},
};
use tokio::{
    sync::mpsc,
    time::{Instant, timeout_at},
};
use tokio_stream::wrappers::ReceiverStream;
use tracing::Instrument;

use crate::store::events;

pub type WatchStream = ReceiverStream<tonic::Result<WatchCardsResponse>>;
type Sender = mpsc::Sender<tonic::Result<WatchCardsResponse>>;

fn shutting_down() -> Error {
    Error::new(Reason::Unavailable, "this replica is shutting down")
}

/// Returns the events after `cursor` that the runs service acts on. It waits up to `wait` for one.
pub async fn follow_endings(
    permit: &Permit<Upkeep>,
    notifier: &ChangeNotifier,
    cursor: i64,
    wait: Duration,
) -> Result<FollowEndingsResponse> {
    if !wait.is_zero() {
        let is_open = notifier.wait_past(cursor, wait).await;
        if !is_open {
            return Err(shutting_down());
        }
    }
    let page = events::all_after(permit, cursor).await?;
    let mut endings = Vec::new();
    for event in &page.events {
        if !event.is_partial {
            endings.push(event.for_runs_service());
        }
    }
    Ok(FollowEndingsResponse {
        endings,
        cursor: page.cursor,
    })
}

/// The cursor after which a watch starts: the one that the watcher gave, or else the latest.
pub async fn starting_cursor(permit: &Permit<ListCards>, given: Option<i64>) -> Result<i64> {
    let last = events::last_cursor(&mut permit.reader()).await?;
    let cursor = given.unwrap_or(last);
    if !(0..=last).contains(&cursor) {
        return Err(Error::invalid(
            "cursor",
            "is not one that this service gave out",
        ));
    }
    Ok(cursor)
}

/// Streams events to one watcher, for as long as it keeps its right to them.
pub struct Watch {
    pub guard: Guard,
    pub notifier: ChangeNotifier,
    /// The watcher's call, which is checked again before each page of events.
    pub call: Call,
    pub issue: Option<IssueId>,
    /// The watcher has had all of its events up to this one.
    pub cursor: i64,
}

/// How sending a page of events ended.
enum PageSent {
    WholePage,
    /// The watcher took so long that its check went stale.
    UntilRecheck,
}

impl Watch {
    /// Starts the task that sends the events. It ends when the stream is dropped.
    pub fn start(mut self) -> WatchStream {
        // Nothing is queued ahead, so a slow reader gets no event that was checked long before.
        let (sender, receiver) = mpsc::channel(1);
        let task = async move {
            tokio::select! {
                () = sender.closed() => {}
                Err(error) = self.send_until_error(&sender) => {
                    let _ = sender.send(Err(error.into())).await;
                }
            }
        };
        tokio::spawn(task.in_current_span());
        receiver.into()
    }

    async fn send_until_error(&mut self, sender: &Sender) -> Result<()> {
        // The first message has no card. It tells the watcher where the stream starts.
        let first = WatchCardsResponse {
            cursor: self.cursor,
            ..WatchCardsResponse::default()
        };
        let _ = sender.send(Ok(first)).await;
        loop {
            // No events are read, or held, for a watcher that is not taking them.
            drop(sender.reserve().await);
            if let PageSent::UntilRecheck = self.send_page(sender).await? {
                continue;
            }
            let is_open = self.notifier.wait_past(self.cursor, RECHECK_EVERY).await;
            if !is_open {
                return Err(shutting_down().next("reconnect with your last cursor"));
            }
        }
    }

    async fn send_page(&mut self, sender: &Sender) -> Result<PageSent> {
        let recheck_at = Instant::now() + RECHECK_EVERY;
        let permit = self.guard.recheck(&self.call, ListCards).await?;
        let page = events::visible_after(&permit, self.issue, self.cursor).await?;
        for event in page.events {
            let Ok(Ok(slot)) = timeout_at(recheck_at, sender.reserve()).await else {
                return Ok(PageSent::UntilRecheck);
            };
            slot.send(Ok(WatchCardsResponse {
                cursor: event.cursor,
                state: event.state.into(),
                card: Some(event.card.shown_to(permit.standing(), Time::now())?),
            }));
            self.cursor = event.cursor;
        }
        self.cursor = page.cursor;
        Ok(PageSent::WholePage)
    }
}
