//! Checks that the ids in another service's write name something in the caller's company.

use paddock_api::{Error, Result, field, policy::CheckTargetsRequest};
use paddock_guard::Permit;
use paddock_trust::{AnyId, table::CheckTargets};

use crate::store::targets;

const MAX_IDS: usize = 2_000;

pub async fn check(permit: &Permit<CheckTargets>, request: &CheckTargetsRequest) -> Result<()> {
    require(permit, &request.agent_ids, &["agent"]).await?;
    require(permit, &request.project_ids, &["project"]).await?;
    require(permit, &request.environment_ids, &["environment"]).await?;
    require(permit, &request.person_ids, &["person"]).await?;
    require(permit, &request.addressee_ids, &["person", "agent"]).await
}

/// Fails unless each of `texts` is the id of something of one of `kinds`.
async fn require(permit: &Permit<CheckTargets>, texts: &[String], kinds: &[&str]) -> Result<()> {
    let what = kinds.join(" or ");
    field::count(&what, texts.len(), MAX_IDS)?;
    let mut ids: Vec<AnyId> = Vec::new();
    for text in texts {
        ids.push(field::id(&what, text)?);
    }

    let found = targets::kinds(permit, &ids).await?;
    for id in ids {
        match found.get(&id) {
            Some(kind) if kinds.contains(&kind.as_str()) => {}
            _ => return Err(Error::not_found(&format!("{what} as {id}")).next("check the id")),
        }
    }
    Ok(())
}
