//! Renews, taints and ends the grants of runs. [`launch`](super::launch) makes them.

use std::time::Duration;

use paddock_api::Result;
use paddock_guard::Permit;
use paddock_store::Conn;
use paddock_trust::{
    Actor, RunId,
    table::{EndRun, HoldRun, TakeStep},
};

use super::{signing, standings};
use crate::{
    rules::{Dependencies, LiveGrant, run_ended},
    store::grants,
    tokens::Signer,
};

/// The run's grant, if it is live and `holder` holds it.
pub(super) async fn held_grant(conn: &mut Conn, run: RunId, holder: Actor) -> Result<LiveGrant> {
    match standings::live_grant(conn, run, &mut Dependencies::none()).await {
        Ok(grant) if grant.holder == Some(holder) => Ok(grant),
        Ok(_) => Err(run_ended()),
        Err(error) if error.is_refusal() => Err(run_ended()),
        Err(error) => Err(error),
    }
}

/// Extends the run's grant if policy still lets the run go on, and returns a fresh token.
pub async fn renew(
    permit: &Permit<HoldRun>,
    signer: &Signer,
    run: RunId,
    lease: Duration,
) -> Result<String> {
    let grant = held_grant(&mut permit.reader(), run, permit.actor()).await?;
    grant.check_renewable()?;

    let mut tx = permit.begin_write().await?;
    if !grants::renew(&mut tx, run, lease).await? {
        return Err(run_ended());
    }
    permit.record_subject(run.any());
    let token = signing::issue_token(&mut tx, signer, run).await?;
    tx.commit().await?;
    Ok(token)
}

/// Taints the calling run, for good.
pub async fn taint(permit: &Permit<TakeStep>) -> Result<()> {
    let mut tx = permit.begin_write().await?;
    // A run must not be able to escape its taint by using up its quota.
    tx.allow_past_quota();
    grants::taint(&mut tx).await?;
    tx.commit().await
}

/// Ends the run's grant, so that its tokens stop working at once.
pub async fn end(permit: &Permit<EndRun>, run: RunId) -> Result<()> {
    let mut tx = permit.begin_write().await?;
    grants::end(&mut tx, run).await?;
    permit.record_subject(run.any());
    tx.commit().await
}
