//! Shows what a run has used so far.

use std::{convert::Infallible, time::Duration};

use anyhow::Result;
use paddock_api::{
    Channel, money,
    runs::{Level, ListBudgetsRequest, Payer, Run, Usage},
};
use paddock_launch::OutputLock;
use tokio::time::{Instant, sleep};

use crate::print::note;

const INTERVAL: Duration = Duration::from_secs(15);

/// What the run's own budget has been charged, if it has an account yet.
pub async fn charged(api: &Channel, run_id: &str) -> Result<Option<Usage>> {
    let payer = Payer {
        level: Level::Run.into(),
        id: run_id.into(),
    };
    let request = ListBudgetsRequest {
        payer: Some(payer),
        ..Default::default()
    };
    let mut listed = api.budgets().list_budgets(request).await?.into_inner();
    Ok(listed.accounts.pop().and_then(|account| account.spent))
}

/// Prints a line at intervals, for as long as it is polled.
pub async fn keep_showing(api: &Channel, run: &Run, output: &OutputLock) -> Infallible {
    let began = Instant::now();
    loop {
        sleep(INTERVAL).await;
        let Ok(Some(spent)) = charged(api, &run.id).await else {
            continue;
        };
        let _held = output.hold().await;
        note(format_args!(
            "paddock: at work for {}s: steps {}, tokens {}, cost {}",
            began.elapsed().as_secs(),
            spent.steps,
            spent.tokens,
            money::show(spent.money_micros)
        ));
    }
}
