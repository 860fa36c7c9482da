//! Loads the policy sources of an agent on an issue, and resolves them.

use paddock_api::Result;
use paddock_store::{Conn, sql};
use paddock_trust::{
    AgentId, CompanyId, Containment, IssueId, Layer, Policy, Resolution, Source, resolve,
};

/// One statement, so that the sources all come from one moment. The highest rank sorts first.
const SOURCES: &str = "
    WITH RECURSIVE chain AS (
        SELECT id, company_id, parent_id, policy, inherited, 0 AS height FROM issues WHERE id = $2
        UNION ALL
        SELECT up.id, up.company_id, up.parent_id, up.policy, up.inherited, chain.height + 1
        FROM issues up JOIN chain ON up.id = chain.parent_id
    )
    SELECT 'issue' AS kind, id, company_id, policy, inherited, height FROM chain
    WHERE policy IS NOT NULL OR inherited IS NOT NULL
    UNION ALL
    SELECT kind, id, company_id, policy, NULL, 1000 FROM resources WHERE id = (SELECT project_id FROM issues WHERE id = $2)
    UNION ALL
    SELECT kind, id, company_id, policy, NULL, 1001 FROM resources WHERE id = $1
    ORDER BY height DESC";

struct Stored {
    source: Source,
    owner: CompanyId,
    policy: Policy,
    inherited: Option<Containment>,
}

/// The trust that `agent` has on `issue` now, within `snapshots`.
pub async fn resolution(
    conn: &mut Conn,
    company: CompanyId,
    agent: AgentId,
    issue: Option<IssueId>,
    snapshots: &[Containment],
) -> Result<Resolution> {
    let mut stored = Vec::new();
    for row in sql!(SOURCES, agent, issue).all(conn).await? {
        stored.push(Stored {
            source: Source::new(row.parse("kind")?, row.parse("id")?),
            owner: row.parse("company_id")?,
            policy: row.json::<Option<_>>("policy")?.unwrap_or_default(),
            inherited: row.json("inherited")?,
        });
    }
    // What an issue inherited from its creator outranks the policy that the creator attached.
    let layers = stored.iter().flat_map(
        |Stored {
             source,
             owner,
             policy,
             inherited,
         }| {
            inherited
                .iter()
                .map(Layer::Resolved)
                .chain([Layer::Document {
                    source: *source,
                    owner: *owner,
                    policy,
                }])
        },
    );
    Ok(resolve(
        company,
        &layers
            .chain(snapshots.iter().map(Layer::Resolved))
            .collect::<Vec<_>>(),
    ))
}

/// A policy as its column holds it: null when it says nothing.
pub fn column(policy: &Policy) -> paddock_store::Json<Option<&Policy>> {
    paddock_store::Json(Some(policy).filter(|policy| **policy != Policy::default()))
}
