//! Checks that the ids in another service's write name something in the caller's company.

use std::collections::BTreeMap;

use paddock_api::{Error, Result, field, policy::CheckTargetsRequest};
use paddock_guard::Permit;
use paddock_store::sql;
use paddock_trust::{AnyId, table::CheckTargets};

const MAX_IDS: usize = 2_000;

pub async fn check(permit: &Permit<CheckTargets>, request: &CheckTargetsRequest) -> Result<()> {
    require(permit, &request.agent_ids, &["agent"]).await?;
    require(permit, &request.project_ids, &["project"]).await?;
    require(permit, &request.environment_ids, &["environment"]).await?;
    require(permit, &request.person_ids, &["person"]).await?;
    require(permit, &request.addressee_ids, &["person", "agent"]).await
}

/// Fails unless each of `ids` is of one of `kinds`.
async fn require(permit: &Permit<CheckTargets>, ids: &[String], kinds: &[&str]) -> Result<()> {
    let what = kinds.join(" or ");
    field::count(&what, ids.len(), MAX_IDS)?;
    let ids: Vec<AnyId> = ids
        .iter()
        .map(|id| field::id(&what, id))
        .collect::<Result<_>>()?;

    let query = "
        SELECT id, kind FROM (
            SELECT id, company_id, kind FROM resources UNION ALL SELECT id, company_id, 'person' FROM people
        ) AS known WHERE company_id || '' = $1 AND id IN (?)";
    let mut found = BTreeMap::new();
    for row in sql!(query, permit.company())
        .among(&ids)
        .all(&mut permit.reader())
        .await?
    {
        found.insert(row.parse::<AnyId>("id")?, row.text("kind")?);
    }
    let is_known = |id: &&AnyId| {
        found
            .get(id)
            .is_some_and(|kind| kinds.contains(&kind.as_str()))
    };
    match ids.iter().find(|id| !is_known(id)) {
        Some(unknown) => {
            Err(Error::not_found(&format!("{what} as {unknown}")).next("check the id"))
        }
        None => Ok(()),
    }
}
