//! Wakes those who wait for a counter in the database to move.
//!
//! A commit in this process rings the bell itself. For commits in other processes, one task looks at the
//! counter on behalf of all waiters, and only while there are any.

use std::{sync::Arc, time::Duration};

use paddock_api::Result;
use tokio::sync::{Notify, watch};

use crate::{Db, sql};

#[derive(Clone)]
pub struct ChangeNotifier {
    /// `None` once the server is shutting down.
    value: watch::Sender<Option<i64>>,
    look: Arc<Notify>,
}

impl ChangeNotifier {
    /// `query` gives one row, with the counter as `value`.
    pub fn new(db: Db, query: &'static str, look_every: Duration) -> Self {
        let bell = Self {
            value: watch::Sender::new(Some(0)),
            look: Arc::default(),
        };
        let Self { value, look } = bell.clone();
        tokio::spawn(async move {
            loop {
                let is_awaited = value.receiver_count() > 0;
                tokio::select! {
                    () = look.notified() => {}
                    () = tokio::time::sleep(look_every), if is_awaited => {}
                }
                if value.receiver_count() == 0 {
                    continue;
                }
                let read: Result<i64> =
                    async { sql!(query).one(&mut db.reader()).await?.get("value") }.await;
                if let Ok(now) = read {
                    value.send_if_modified(|known| {
                        known
                            .as_mut()
                            .is_some_and(|known| std::mem::replace(known, now) != now)
                    });
                }
            }
        });
        bell
    }

    /// Call it after a commit that moved the counter.
    pub fn ring(&self) {
        self.look.notify_one();
    }

    /// Ends every wait, now and from now on.
    pub fn close(&self) {
        self.value.send_replace(None);
    }

    /// Hears of every change from now on. It holds `None` once the bell has closed.
    pub fn listen(&self) -> watch::Receiver<Option<i64>> {
        let values = self.value.subscribe();
        if self.value.receiver_count() == 1 {
            self.ring();
        }
        values
    }

    /// Waits until the counter is past `seen`, for at most `patience`. It is false if the bell has closed.
    pub async fn wait_past(&self, seen: i64, patience: Duration) -> bool {
        let mut values = self.listen();
        let moved = tokio::time::timeout(
            patience,
            values.wait_for(|value| value.is_none_or(|value| value > seen)),
        );
        drop(moved.await);
        self.value.borrow().is_some()
    }
}
