//! The state of all work, for Prometheus. Every replica gives the same figures.

use paddock_api::{Result, Time};
use paddock_store::sql;

use crate::RunsServer;

const FIGURES: &str = "
    SELECT (SELECT COUNT(*) FROM runs WHERE lease_expires_at IS NOT NULL) AS running,
           (SELECT COUNT(*) FROM queue) AS queued,
           (SELECT COUNT(*) FROM issues WHERE for_person) AS for_people,
           (SELECT COUNT(*) FROM pending_cards) AS cards,
           (SELECT MIN(check_at) FROM issues WHERE check_at IS NOT NULL) AS first_due";

impl RunsServer {
    pub async fn measure(&self) -> Result<()> {
        let row = sql!(FIGURES).one(&mut self.guard.facts()).await?;
        for (name, column) in [
            ("paddock_runs_running", "running"),
            ("paddock_runs_queued", "queued"),
            ("paddock_issues_waiting_for_people", "for_people"),
            ("paddock_cards_pending", "cards"),
        ] {
            metrics::gauge!(name).set(row.get::<u32>(column)?);
        }
        let now = Time::now();
        metrics::gauge!("paddock_sweep_lag_seconds").set(
            now.since(
                row.maybe::<Time>("first_due")?
                    .map_or(now, |due| due.min(now)),
            ),
        );
        Ok(())
    }
}
