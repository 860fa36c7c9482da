//! The background work that every replica does every few seconds.

use paddock_api::{Result, Time};
use paddock_guard::Housekeeping;

use super::{context::Context, inbox, liveness, runs, watchdogs};
use crate::{
    rules::runs::{logs::KEPT_FOR, payloads::INPUT_KEPT_FOR},
    store,
};

#[derive(Clone)]
pub struct Sweeper {
    housekeeping: Housekeeping,
}

impl Sweeper {
    pub fn new(housekeeping: Housekeeping) -> Self {
        Self { housekeeping }
    }

    pub async fn sweep(&self, context: &Context) -> Result<()> {
        runs::ending::end_lapsed(context).await?;
        context.outbox.deliver_all().await?;
        liveness::check_due(context).await?;
        watchdogs::check_due(context).await?;
        inbox::show_held_issues(context).await?;
        self.delete_old_payloads().await
    }

    /// Payloads can be large, so each run's are deleted in a transaction of their own.
    async fn delete_old_payloads(&self) -> Result<()> {
        let mut reader = self.housekeeping.reader();
        let now = Time::now();
        for run in
            store::transfers::runs_with_input_before(&mut reader, now - INPUT_KEPT_FOR).await?
        {
            let mut tx = self.housekeeping.begin_write().await?;
            store::transfers::delete_input(&mut tx, run).await?;
            tx.commit().await?;
        }
        for run in store::transfers::runs_with_pieces_before(&mut reader, now - KEPT_FOR).await? {
            let mut tx = self.housekeeping.begin_write().await?;
            store::transfers::delete_all(&mut tx, run).await?;
            tx.commit().await?;
        }
        for run in store::logs::runs_logged_before(&mut reader, now - KEPT_FOR).await? {
            let mut tx = self.housekeeping.begin_write().await?;
            store::logs::delete(&mut tx, run).await?;
            tx.commit().await?;
        }
        Ok(())
    }
}
