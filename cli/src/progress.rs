//! Tells a person at a terminal what is taking so long.

use std::{
    io::{IsTerminal, stderr},
    pin::pin,
    time::Duration,
};

use tokio::time::{Instant, interval_at};

use crate::print::note;

const FIRST_REPORT_AFTER: Duration = Duration::from_secs(1);
const REPORT_INTERVAL: Duration = Duration::from_secs(10);

/// Runs `work`, and prints `activity` from time to time until it ends. Quick work prints nothing.
pub async fn of<T>(activity: &str, work: impl Future<Output = T>) -> T {
    let start = Instant::now();
    let mut work = pin!(work);
    let mut ticks = interval_at(start + FIRST_REPORT_AFTER, REPORT_INTERVAL);
    loop {
        tokio::select! {
            result = &mut work => return result,
            _ = ticks.tick(), if stderr().is_terminal() => {
                let seconds = start.elapsed().as_secs();
                note(format_args!("paddock: {activity}… {seconds}s"));
            }
        }
    }
}
