//! Tells the person at a terminal what is taking time.

use std::{
    io::{IsTerminal, stderr},
    time::Duration,
};

use tokio::time::{Instant, interval_at};

use crate::print::note;

const FIRST_AFTER: Duration = Duration::from_secs(1);
const THEN_EVERY: Duration = Duration::from_secs(10);

/// Quick work shows nothing.
pub async fn of<T>(doing: &str, work: impl Future<Output = T>) -> T {
    let began = Instant::now();
    let mut work = std::pin::pin!(work);
    let mut ticks = interval_at(began + FIRST_AFTER, THEN_EVERY);
    loop {
        tokio::select! {
            done = &mut work => return done,
            _ = ticks.tick(), if stderr().is_terminal() => note(format_args!("paddock: {doing}… {}s", began.elapsed().as_secs())),
        }
    }
}
