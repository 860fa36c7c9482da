//! Deletes the shared tables' expired rows, and gives the space back.

use paddock_api::Result;

use crate::{Db, quotas, requests};

/// Does one short round, so that no caller waits long for it. Returns whether more is left to do.
pub async fn run_once(db: &Db) -> Result<bool> {
    let mut tx = db.begin().await?;
    let has_more_requests = requests::delete_expired(&mut tx).await?;
    quotas::delete_expired(&mut tx).await?;
    tx.commit().await?;
    let can_shrink_more = db.shrink().await?;
    Ok(has_more_requests || can_shrink_more)
}
