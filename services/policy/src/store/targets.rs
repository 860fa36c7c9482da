//! Finds out what the ids in another service's write name: a resource of some kind, or a person.

use std::collections::BTreeMap;

use paddock_api::Result;
use paddock_guard::Permit;
use paddock_store::{In, row, statements};
use paddock_trust::{AnyId, CompanyId, table::CheckTargets};

row! {
    struct KindRow {
        id: AnyId,
        kind: String,
    }
}

statements! {
    /// `|| ''` keeps both engines off the index of companies, so that they look up the ids.
    fn select_kinds(company: CompanyId, in_ids: In<AnyId>) -> Read<KindRow> {
        "SELECT id, kind FROM (
             SELECT id, company_id, kind FROM resources
             UNION ALL
             SELECT id, company_id, 'person' FROM people
         ) AS known
         WHERE company_id || '' = {company} AND id {in_ids}"
    }
}

/// The kind of each of `ids` that is in the caller's company: `person`, or a resource's kind.
pub async fn kinds(
    permit: &Permit<CheckTargets>,
    ids: &[AnyId],
) -> Result<BTreeMap<AnyId, String>> {
    let query = select_kinds(permit.company(), In(ids.to_vec()));
    let rows = query.all(&mut permit.reader()).await?;
    Ok(rows.into_iter().map(|row| (row.id, row.kind)).collect())
}
