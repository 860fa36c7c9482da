//! Some coding agents print nothing until they are done, so this says what a run has used so far.

use std::{convert::Infallible, time::Duration};

use paddock_api::{
    Channel, money,
    runs::{Level, ListBudgetsRequest, Payer, Run},
};
use paddock_runner::Hush;
use tokio::time::{Instant, sleep};

use crate::print::note;

const EVERY: Duration = Duration::from_secs(15);

pub async fn show(api: &Channel, run: &Run, hush: &Hush) -> Infallible {
    let began = Instant::now();
    let payer = Some(Payer {
        level: Level::Run.into(),
        id: run.id.clone(),
    });
    loop {
        sleep(EVERY).await;
        let listed = api
            .budgets()
            .list_budgets(ListBudgetsRequest {
                payer: payer.clone(),
                ..Default::default()
            })
            .await;
        if let Some(spent) = listed
            .ok()
            .and_then(|listed| listed.into_inner().accounts.pop()?.spent)
        {
            let _turn = hush.hold().await;
            let seconds = began.elapsed().as_secs();
            note(format_args!(
                "paddock: at work for {seconds}s: steps {}, tokens {}, cost {}",
                spent.steps,
                spent.tokens,
                money::show(spent.money_micros)
            ));
        }
    }
}
