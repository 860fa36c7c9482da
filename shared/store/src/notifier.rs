//! Wakes tasks that wait for a counter in the database to rise.
//!
//! Code that commits in this process calls [`ChangeNotifier::notify`]. For commits in other
//! processes, one task polls the counter on behalf of all waiters, and only while there are any.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::{Notify, watch},
    time::{sleep, timeout},
};

use crate::{Read, ReadPool};

#[derive(Clone)]
pub struct ChangeNotifier {
    /// The counter as it was last read. `None` once the server is shutting down.
    counter: watch::Sender<Option<i64>>,
    poll_now: Arc<Notify>,
}

impl ChangeNotifier {
    /// Starts the task that polls. `read_counter` is the statement that gives the counter.
    pub fn start(db: ReadPool, read_counter: fn() -> Read<i64>, poll_every: Duration) -> Self {
        let notifier = Self {
            counter: watch::Sender::new(Some(0)),
            poll_now: Arc::default(),
        };
        tokio::spawn(notifier.clone().poll(db, read_counter, poll_every));
        notifier
    }

    async fn poll(self, db: ReadPool, read_counter: fn() -> Read<i64>, poll_every: Duration) {
        loop {
            tokio::select! {
                () = self.poll_now.notified() => {}
                () = sleep(poll_every), if self.has_waiters() => {}
            }
            if self.has_waiters()
                && let Ok(counter) = read_counter().one(&mut db.reader()).await
            {
                self.publish(counter);
            }
        }
    }

    fn has_waiters(&self) -> bool {
        self.counter.receiver_count() > 0
    }

    fn publish(&self, latest: i64) {
        self.counter.send_if_modified(|known| {
            let has_changed = known.is_some_and(|known| known != latest);
            if has_changed {
                *known = Some(latest);
            }
            has_changed
        });
    }

    /// Has the counter read at once. Call it after a commit that raised the counter.
    pub fn notify(&self) {
        self.poll_now.notify_one();
    }

    /// Ends every wait, now and from now on.
    pub fn close(&self) {
        self.counter.send_replace(None);
    }

    /// Returns a receiver that hears of every change from now on. It holds `None` after a close.
    pub fn subscribe(&self) -> watch::Receiver<Option<i64>> {
        let receiver = self.counter.subscribe();
        let is_first_waiter = self.counter.receiver_count() == 1;
        if is_first_waiter {
            self.notify();
        }
        receiver
    }

    /// Waits until the counter is past `seen`, for at most `limit`. Returns false after a close.
    pub async fn wait_past(&self, seen: i64, limit: Duration) -> bool {
        let mut receiver = self.subscribe();
        let risen = receiver.wait_for(|counter| counter.is_none_or(|counter| counter > seen));
        drop(timeout(limit, risen).await);
        self.counter.borrow().is_some()
    }
}
