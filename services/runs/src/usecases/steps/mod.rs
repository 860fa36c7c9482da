//! Begins and finishes steps.
//!
//! ```text
//! begin -> judge (policy's tools, no lock) -> batch (one transaction) -> begin (card, taint, wait)
//! ```
//!
//! The decisions themselves are in [`crate::rules::steps`].

mod batch;
pub mod begin;
pub mod finish;
mod judge;
pub mod plan;

use std::sync::Arc;

use paddock_api::{Error, Result, runs as pb};
use paddock_guard::{Guard, Permit, batch::Batcher};
use paddock_store::{Page, PageRequest};
use paddock_trust::{
    Reason,
    table::{ListRuns, ReportRefusal, TakeStep},
};

use crate::{
    rules::{filters::StepFilter, runs::Run},
    store,
};

/// What all the steps on one replica share.
pub struct StepServices {
    batcher: Arc<Batcher<batch::StepWrite>>,
    tools: judge::ToolCache,
}

impl StepServices {
    pub fn new(guard: &Guard) -> Self {
        Self {
            batcher: Batcher::new(guard),
            tools: Default::default(),
        }
    }
}

pub async fn list(
    permit: &Permit<ListRuns>,
    filter: &StepFilter,
    page: PageRequest<'_>,
) -> Result<Page<pb::Step>> {
    store::steps::list(permit, filter, page).await
}

/// Puts a request that the gateway has refused by itself into the audit log.
pub async fn record_refusal(
    permit: &Permit<ReportRefusal>,
    action: &'static str,
    reason: Reason,
) -> Result<()> {
    permit.amend(|summary| {
        summary.action = action.into();
        summary.reason = Some(reason);
        summary.source = None;
    });
    let mut tx = permit.begin_write().await?;
    // Or a run could use up its quota to keep a refusal out of the log. The gateway limits how many
    // it records.
    tx.allow_past_quota();
    tx.commit().await
}

/// Reads the calling run.
async fn own_run(permit: &Permit<TakeStep>) -> Result<Run> {
    let Some(run) = permit.standing().run() else {
        return Err(Error::internal("a caller that is no run may take a step"));
    };
    store::runs::get(&mut permit.reader(), run.id).await
}
