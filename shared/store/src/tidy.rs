//! Deletes what a service no longer needs to remember, and gives the space back.

use paddock_api::Result;

use crate::{Db, quotas, requests};

/// Does one short round of that, so that no caller waits long for it. Returns whether more is left to do.
pub async fn tidy(db: &Db) -> Result<bool> {
    let mut tx = db.begin().await?;
    let forgot_requests = requests::forget_old(&mut tx).await?;
    quotas::forget_old(&mut tx).await?;
    tx.commit().await?;
    let can_shrink_more = db.shrink().await?;
    Ok(forgot_requests || can_shrink_more)
}
