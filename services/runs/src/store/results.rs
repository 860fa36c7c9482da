//! The table of runs' results: their commits, cost and patch notes. A result holds an agent's
//! words, so it is sealed.

use paddock_api::{Error, Result, runs::RunResult};
use paddock_guard::{Permit, Tx};
use paddock_store::statements;
use paddock_trust::{IssueId, RunId, table::ReadIssue};
use prost::Message;
use secrecy::ExposeSecret;

use super::locks::Locked;
use crate::rules::runs::Run;

statements! {
    fn upsert_result(run: RunId, sealed: Vec<u8>) -> Write {
        "INSERT INTO run_results (run_id, content) VALUES ({run}, {sealed})
         ON CONFLICT (run_id) DO UPDATE SET content = excluded.content"
    }

    fn select_result(run: RunId, issue: IssueId) -> Read<Vec<u8>> {
        "SELECT run_results.content FROM run_results JOIN runs ON runs.id = run_results.run_id
         WHERE run_results.run_id = {run} AND runs.issue_id = {issue}"
    }
}

/// What a sealed result is tied to, so that it opens for no other run.
fn associated_data(run: RunId) -> String {
    format!("{run} result")
}

pub async fn replace(tx: &mut impl Tx, run: &Locked<Run>, result: &RunResult) -> Result<()> {
    let sealed = tx
        .keys()
        .seal(
            &result.encode_to_vec(),
            &[associated_data(run.id).as_bytes()],
        )
        .map_err(Error::internal)?;
    upsert_result(run.id, sealed).execute(tx).await?;
    Ok(())
}

/// The result of a run on the permit's issue. There is none if its key has been lost, so that the
/// verdict and the findings that go with it stay readable.
pub async fn find(permit: &Permit<ReadIssue>, run: RunId) -> Result<Option<RunResult>> {
    let query = select_result(run, permit.action().0);
    let Some(sealed) = query.optional(&mut permit.reader()).await? else {
        return Ok(None);
    };
    let Ok(opened) = permit
        .keys()
        .open(&sealed, &[associated_data(run).as_bytes()])
    else {
        return Ok(None);
    };
    let result = RunResult::decode(opened.expose_secret()).map_err(Error::internal)?;
    Ok(Some(result))
}
