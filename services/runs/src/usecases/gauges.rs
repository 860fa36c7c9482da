//! Reports the state of all work to Prometheus. Every replica gives the same figures.

use std::time::Duration;

use metrics::gauge;
use paddock_api::{Result, Time};

use super::context::Context;
use crate::store;

pub async fn measure(context: &Context) -> Result<()> {
    let totals = store::gauges::totals(&mut context.background_reader()).await?;
    let sweep_lag = totals
        .first_check
        .map_or(Duration::ZERO, |due| Time::now().since(due));
    gauge!("paddock_runs_running").set(totals.running_runs);
    gauge!("paddock_runs_queued").set(totals.queued_runs);
    gauge!("paddock_issues_waiting_for_people").set(totals.issues_for_people);
    gauge!("paddock_cards_pending").set(totals.pending_cards);
    gauge!("paddock_sweep_lag_seconds").set(sweep_lag);
    Ok(())
}
