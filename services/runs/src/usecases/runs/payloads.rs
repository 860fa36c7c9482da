//! Stores and reads what goes to a run and comes back from it: transfers, and its result.

use paddock_api::{Error, Result, runs::RunResult};
use paddock_guard::Permit;
use paddock_trust::{
    RunId,
    table::{Changing, HoldRun},
};

use crate::{rules::runs::payloads::TransferPiece, store};

pub async fn put_piece<A: Changing>(
    permit: &Permit<A>,
    piece: TransferPiece,
    content: &[u8],
) -> Result<()> {
    let run = store::runs::get(&mut permit.reader(), piece.run).await?;
    piece.check_storable(&run, content)?;
    let sealed = store::transfers::seal(permit.keys(), piece, content)?;

    let mut tx = permit.begin_write().await?;
    tx.count_against(run.quota_owner());
    store::transfers::insert(&mut tx, sealed).await?;
    tx.commit().await
}

/// A piece that has not been stored reads as empty.
pub async fn read_piece<A>(permit: &Permit<A>, piece: TransferPiece) -> Result<Vec<u8>> {
    // A runner belongs to no company. Its permit is for the one run that it holds.
    let own_company = permit.standing().company;
    let run = store::runs::find(&mut permit.reader(), piece.run).await?;
    let is_visible = run.is_some_and(|run| own_company.is_none_or(|own| own == run.company));
    if !is_visible {
        return Err(Error::not_found("run"));
    }
    let content = store::transfers::find(&mut permit.reader(), permit.keys(), piece).await?;
    Ok(content.unwrap_or_default())
}

/// Replaces the run's result. After the holder's report, it stands.
pub async fn record_result(permit: &Permit<HoldRun>, id: RunId, result: &RunResult) -> Result<()> {
    let mut tx = permit.begin_write().await?;
    let run = store::runs::lock_without_graph(&mut tx, id).await?;
    run.check_not_reported()?;
    tx.count_against(run.quota_owner());
    store::results::replace(&mut tx, &run, result).await?;
    tx.commit().await
}
