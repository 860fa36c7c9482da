//! Reads the policies that bear on an agent and an issue, from both tables that hold policies.

use paddock_api::Result;
use paddock_store::{Conn, Json, Text, row, statements};
use paddock_trust::{AgentId, AnyId, CompanyId, Containment, IssueId, Policy, Rank, Source};

use crate::rules::policies::SourcePolicy;

/// A `policy` column as it is read. It is null for a policy that says nothing.
pub(super) type PolicyColumn = Json<Option<Policy>>;

pub(super) fn to_column(policy: &Policy) -> Json<Option<&Policy>> {
    let says_nothing = *policy == Policy::default();
    Json(if says_nothing { None } else { Some(policy) })
}

pub(super) fn from_column(column: PolicyColumn) -> Policy {
    column.0.unwrap_or_default()
}

row! {
    struct SourceRow {
        kind: Text<Rank>,
        id: AnyId,
        company_id: CompanyId,
        policy: PolicyColumn,
        inherited: Json<Option<Containment>>,
    }
}

statements! {
    /// It is one statement, so that all the sources come from one moment. `height` is an issue's
    /// distance above `issue`, and the project and the agent rank above any issue.
    fn select_sources(agent: AgentId, issue: Option<IssueId>) -> Read<SourceRow> {
        "WITH RECURSIVE chain AS (
             SELECT id, company_id, parent_id, policy, inherited, 0 AS height
             FROM issues WHERE id = {issue}
             UNION ALL
             SELECT up.id, up.company_id, up.parent_id, up.policy, up.inherited, chain.height + 1
             FROM issues up JOIN chain ON up.id = chain.parent_id
         )
         SELECT 'issue' AS kind, id, company_id, policy, inherited, height FROM chain
         WHERE policy IS NOT NULL OR inherited IS NOT NULL
         UNION ALL
         SELECT kind, id, company_id, policy, NULL, 1000 FROM resources
         WHERE id = (SELECT project_id FROM issues WHERE id = {issue})
         UNION ALL
         SELECT kind, id, company_id, policy, NULL, 1001 FROM resources WHERE id = {agent}
         ORDER BY height DESC"
    }
}

/// The policies of `agent`, of the issue's project, and of the issue and its ancestors from the
/// root down. That is the order of their rank, from the highest.
pub async fn sources(
    conn: &mut Conn,
    agent: AgentId,
    issue: Option<IssueId>,
) -> Result<Vec<SourcePolicy>> {
    let mut sources = Vec::new();
    for row in select_sources(agent, issue).all(conn).await? {
        sources.push(SourcePolicy {
            source: Source::new(row.kind.0, row.id),
            owner: row.company_id,
            policy: from_column(row.policy),
            inherited: row.inherited.0,
        });
    }
    Ok(sources)
}
