//! The background jobs, and when each one runs.
//!
//! | Job | Service | What it does | When |
//! |---|---|---|---|
//! | sweep | interactions | Expires cards whose deadline has passed | Every 2 s |
//! | | runs | Ends lapsed runs, checks issues and watchdogs, deletes old data | Every 2 s |
//! | | secrets | Deletes secrets that have expired | Every 2 s |
//! | apply card endings | runs | Acts on cards that were answered or expired | A long poll |
//! | send notifications | runs | Calls the webhooks, if there are any | Every 500 ms |
//! | update gauges | runs | Counts runs, issues and cards, if metrics are served | Every 15 s |
//!
//! A job runs only in a process that hosts its service. Any number of replicas may run the same job
//! at once. A job that fails is simply tried again at its next turn.

use std::{convert::Infallible, time::Duration};

use paddock_api::field::MAX_WAIT;
use paddock_runs::RunsServer;
use paddock_server::trace::untraced;
use paddock_trust::Reason;
use tokio::time::{sleep, timeout};

use crate::LocalServices;

const SWEEP_INTERVAL: Duration = Duration::from_secs(2);
const NOTIFICATION_INTERVAL: Duration = Duration::from_millis(500);
const GAUGE_INTERVAL: Duration = Duration::from_secs(15);
/// The pause after a long poll for card endings has failed.
const CARD_RETRY_DELAY: Duration = Duration::from_millis(250);
/// How long an exiting process spends on its last notifications.
const FINAL_NOTIFICATION_TIMEOUT: Duration = Duration::from_secs(2);

/// Runs every job except the gauges on its schedule, for as long as the future is polled.
pub async fn run_forever(services: &LocalServices) -> Infallible {
    let (never, (), ()) = tokio::join!(
        keep_sweeping(services),
        keep_applying_card_endings(services),
        keep_sending_notifications(services),
    );
    never
}

/// Keeps the gauges up to date, for as long as the future is polled.
pub async fn keep_updating_gauges(services: &LocalServices) {
    let Some(runs) = &services.runs else {
        return;
    };
    loop {
        // After a failure the gauges keep their last values.
        let _ = runs.measure().await;
        sleep(GAUGE_INTERVAL).await;
    }
}

/// Does one sweep and applies the card endings that are waiting, without waiting for more.
///
/// An embedded command calls this first, because no process may have been running before it.
pub async fn catch_up(services: &LocalServices) {
    sweep(services).await;
    if let Some(runs) = &services.runs {
        while apply_card_endings(runs, Duration::ZERO).await == CardPoll::Applied {}
    }
}

/// Sends the notifications that are due now.
pub async fn send_notifications(services: &LocalServices) {
    let Some(runs) = &services.runs else {
        return;
    };
    if let Err(error) = untraced(runs.notify()).await {
        tracing::warn!(%error, "notifications must wait");
    }
}

/// Sends the last notifications of a process that is about to exit, since no other process may be
/// running to send them.
pub async fn send_final_notifications(services: &LocalServices) {
    let Some(runs) = &services.runs else {
        return;
    };
    if runs.has_webhooks() {
        apply_card_endings(runs, Duration::ZERO).await;
        let _ = timeout(FINAL_NOTIFICATION_TIMEOUT, send_notifications(services)).await;
    }
}

async fn keep_sweeping(services: &LocalServices) -> Infallible {
    loop {
        sleep(SWEEP_INTERVAL).await;
        sweep(services).await;
    }
}

async fn keep_applying_card_endings(services: &LocalServices) {
    let Some(runs) = &services.runs else {
        return;
    };
    loop {
        if apply_card_endings(runs, MAX_WAIT).await == CardPoll::Failed {
            sleep(CARD_RETRY_DELAY).await;
        }
    }
}

async fn keep_sending_notifications(services: &LocalServices) {
    while services.runs.as_ref().is_some_and(RunsServer::has_webhooks) {
        sleep(NOTIFICATION_INTERVAL).await;
        send_notifications(services).await;
    }
}

/// Sweeps each local service, even if another one fails, and reports the first failure.
async fn sweep(services: &LocalServices) {
    let mut errors = Vec::new();
    if let Some(interactions) = &services.interactions {
        errors.extend(interactions.sweep().await.err());
    }
    if let Some(runs) = &services.runs {
        errors.extend(runs.sweep().await.err());
    }
    if let Some(secrets) = &services.secrets {
        errors.extend(secrets.sweep().await.err());
    }
    if let Some(error) = errors.first() {
        metrics::counter!("paddock_sweep_failures_total").increment(1);
        tracing::warn!(%error, "background work must wait");
    }
}

/// The result of asking the interactions service once for cards that have ended.
#[derive(PartialEq)]
enum CardPoll {
    Applied,
    NothingNew,
    Failed,
}

/// Applies the next card endings to their issues and steps, waiting up to `wait` for one.
async fn apply_card_endings(runs: &RunsServer, wait: Duration) -> CardPoll {
    match untraced(runs.follow_cards(wait)).await {
        Ok(true) => CardPoll::Applied,
        Ok(false) => CardPoll::NothingNew,
        Err(error) if error.reason == Reason::Unavailable => {
            tracing::debug!(%error, "cannot follow cards for now");
            CardPoll::Failed
        }
        Err(error) => {
            tracing::warn!(%error, "cannot follow cards");
            CardPoll::Failed
        }
    }
}
