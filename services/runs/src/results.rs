//! The commits, cost and patch notes of each run. They hold an agent's words, so they are sealed, and only people read them.

use paddock_api::{Error, Result, bounds::MAX_RESULT, reflect, runs::RunResult};
use paddock_guard::Permit;
use paddock_store::sql;
use paddock_trust::{
    Identity, RunId,
    table::{HoldRun, ReadIssue},
};
use prost::Message;
use secrecy::ExposeSecret;

use crate::runs;

/// What a sealed result is tied to.
fn place(run: RunId) -> String {
    format!("{run} result")
}

/// Replaces the run's result. After the holder's report, it stands.
pub async fn record(permit: &Permit<HoldRun>, id: RunId, result: RunResult) -> Result<()> {
    if result.encoded_len() > MAX_RESULT {
        return Err(Error::too_large("result", MAX_RESULT, "bytes"));
    }
    let sealed = permit
        .keys()
        .seal(&result.encode_to_vec(), &[place(id).as_bytes()])
        .map_err(Error::internal)?;

    let mut tx = permit.write().await?;
    let run = runs::store::lock(&mut tx, id).await?;
    if run.reported {
        return Err(run.illegal_move());
    }
    tx.count_against(run.quota_owner());
    let upsert = "
        INSERT INTO run_results (run_id, content) VALUES ($1, $2)
        ON CONFLICT (run_id) DO UPDATE SET content = excluded.content";
    sql!(upsert, id, sealed).execute(&mut tx).await?;
    tx.commit().await
}

/// The result of a run on the permit's issue, made inert. Only a person gets one.
pub async fn get(permit: &Permit<ReadIssue>, id: RunId) -> Result<Option<RunResult>> {
    if !matches!(permit.standing().identity, Identity::Person { .. }) {
        return Ok(None);
    }
    let query = "
        SELECT run_results.content FROM run_results JOIN runs ON runs.id = run_results.run_id
        WHERE run_results.run_id = $1 AND runs.issue_id = $2";
    let Some(row) = sql!(query, id, permit.action().0)
        .optional(&mut permit.reader())
        .await?
    else {
        return Ok(None);
    };
    // The verdict and the findings stay readable when the key has been lost.
    let Ok(opened) = permit
        .keys()
        .open(&row.get::<Vec<u8>>("content")?, &[place(id).as_bytes()])
    else {
        return Ok(None);
    };
    let result = RunResult::decode(opened.expose_secret()).map_err(Error::internal)?;
    reflect::with_strings(&result, |text| {
        *text = paddock_text::inert_line(text).into_owned()
    })
    .map(Some)
}
