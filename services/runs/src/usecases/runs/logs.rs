//! Appends to a run's log, and lets people follow it.

use std::time::Duration;

use paddock_api::{Error, Result, Time, runs::ReadLogResponse};
use paddock_guard::{Call, Permit};
use paddock_server::trace::untraced;
use paddock_trust::{
    RunId,
    table::{HoldRun, ReadQuarantine},
};
use tokio::time::{Instant, sleep};

use crate::{
    rules::runs::logs::{self, KEPT_BYTES, LogChunk},
    store,
    usecases::context::Context,
};

const POLL_EVERY: Duration = Duration::from_millis(200);

/// The part of a log that a caller asks for.
pub struct LogRange {
    pub run: RunId,
    pub offset: u64,
    /// Only about the last so many bytes.
    pub tail: Option<u32>,
}

pub async fn append(permit: &Permit<HoldRun>, id: RunId, offset: u64, text: String) -> Result<()> {
    let run = store::runs::get(&mut permit.reader(), id).await?;
    run.check_not_reported()?;
    let chunk = LogChunk::printed_by(&run, offset, text)?;

    let mut tx = permit.begin_write().await?;
    store::logs::append(&mut tx, id, &chunk).await?;
    let is_full = store::logs::truncate_before(&mut tx, id, chunk.next_byte - KEPT_BYTES).await?;
    // A full log takes no more space as it goes on.
    if !is_full {
        tx.count_against(run.quota_owner());
    }
    tx.commit().await
}

/// Reads the log, and waits up to `wait` for there to be something new. The caller is checked
/// again for as long as it waits.
pub async fn follow(
    context: &Context,
    call: &Call,
    mut permit: Permit<ReadQuarantine>,
    range: LogRange,
    wait: Duration,
) -> Result<ReadLogResponse> {
    let deadline = Instant::now() + wait;
    loop {
        let response = read(&permit, &range).await?;
        let has_answer = response.text.is_some() || response.ended;
        if has_answer || Instant::now() >= deadline || context.is_shutting_down() {
            return Ok(response);
        }
        sleep(POLL_EVERY).await;
        permit = untraced(context.guard.recheck(call, ReadQuarantine)).await?;
    }
}

async fn read(permit: &Permit<ReadQuarantine>, range: &LogRange) -> Result<ReadLogResponse> {
    // The run is read before the log, so that an end is never reported ahead of the last chunk.
    let run = store::runs::find_in_company(permit, range.run)
        .await?
        .ok_or_else(|| Error::not_found("run"))?;
    let is_complete = logs::is_complete(&run, Time::now());
    let chunks = store::logs::read(
        &mut permit.reader(),
        permit.keys(),
        run.id,
        range.offset,
        range.tail,
    )
    .await?;
    let mut response = logs::join(range.offset, chunks, permit.text_reader())?;
    response.ended = is_complete && response.text.is_none();
    Ok(response)
}
