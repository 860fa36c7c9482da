//! Counts the work of all companies, for the metrics.

use paddock_api::{Result, Time};
use paddock_store::{Conn, row, statements};

pub struct WorkTotals {
    pub running_runs: u32,
    pub queued_runs: u32,
    pub issues_for_people: u32,
    pub pending_cards: u32,
    /// The earliest time at which the sweep is to check an issue.
    pub first_check: Option<Time>,
}

row! {
    struct TotalsRow {
        running: u32,
        queued: u32,
        for_people: u32,
        cards: u32,
        first_due: Option<Time>,
    }
}

statements! {
    fn select_totals() -> Read<TotalsRow> {
        "SELECT (SELECT COUNT(*) FROM runs WHERE lease_expires_at IS NOT NULL) AS running,
                (SELECT COUNT(*) FROM queue) AS queued,
                (SELECT COUNT(*) FROM issues WHERE for_person) AS for_people,
                (SELECT COUNT(*) FROM pending_cards) AS cards,
                (SELECT MIN(check_at) FROM issues WHERE check_at IS NOT NULL) AS first_due"
    }
}

pub async fn totals(conn: &mut Conn) -> Result<WorkTotals> {
    let row = select_totals().one(conn).await?;
    Ok(WorkTotals {
        running_runs: row.running,
        queued_runs: row.queued,
        issues_for_people: row.for_people,
        pending_cards: row.cards,
        first_check: row.first_due,
    })
}
