//! The table of grants. A row with `ended_at` is a tombstone, which nothing revives.

use std::time::Duration;

use paddock_api::{Result, Time};
use paddock_guard::{Permit, Write};
use paddock_store::{Conn, Json, Text, row, statements};
use paddock_trust::{
    Actor, AgentId, AnyId, CompanyId, Containment, EnvironmentId, IssueId, KeyId, ProjectId, Run,
    RunId, RunKind,
    table::{ClaimRun, EndRun, HoldRun, TakeStep},
};

use super::{changes, keys::StatusColumns};
use crate::rules::{Grant, GrantParties, Inheritance, NewGrant};

row! {
    struct GrantRow {
        agent_id: AgentId,
        issue_id: IssueId,
        kind: Text<RunKind>,
        environment_id: Option<EnvironmentId>,
        snapshot: Json<Option<Containment>>,
        tainted: bool,
        sandboxed: bool,
        holder: Json<Option<Actor>>,
        holder_key_id: KeyId,
        sponsor_id: Option<RunId>,
        expires_at: Time,
        company_id: CompanyId,
        project_id: Option<ProjectId>,
        parent_id: Option<IssueId>,
        ancestors: Json<Vec<IssueId>>,
        status: StatusColumns,
    }

    struct PartiesRow {
        agent_id: AgentId,
        issue_id: IssueId,
        holder: Json<Option<Actor>>,
    }

    struct InheritanceRow {
        snapshot: Json<Option<Containment>>,
        tainted: bool,
    }
}

statements! {
    fn select_unexpired(run: RunId, now: Time) -> Read<GrantRow> {
        "SELECT g.agent_id, g.issue_id, g.kind, g.environment_id, g.snapshot, g.tainted,
                g.sandboxed, g.holder, g.holder_key_id, g.sponsor_id, g.expires_at,
                i.company_id, i.project_id, i.parent_id, i.ancestors,
                a.disabled, k.revoked_at, k.expires_at AS key_expires_at
         FROM grants g
         JOIN issues i ON i.id = g.issue_id
         JOIN resources a ON a.id = g.agent_id
         JOIN keys k ON k.id = g.holder_key_id
         WHERE g.run_id = {run} AND g.ended_at IS NULL AND g.expires_at > {now}"
    }

    fn select_parties(run: RunId) -> Read<PartiesRow> {
        "SELECT agent_id, issue_id, holder FROM grants WHERE run_id = {run}"
    }

    fn select_company(run: RunId) -> Read<CompanyId> {
        "SELECT i.company_id FROM grants g JOIN issues i ON i.id = g.issue_id
         WHERE g.run_id = {run}"
    }

    fn select_inheritance(run: RunId) -> Read<InheritanceRow> {
        "SELECT snapshot, tainted FROM grants WHERE run_id = {run}"
    }

    fn select_sandboxed(run: AnyId) -> Read<bool> {
        "SELECT sandboxed FROM grants WHERE run_id = {run}"
    }

    fn insert_grant(
        run: RunId,
        agent: AgentId,
        issue: IssueId,
        kind: Text<RunKind>,
        environment: Option<EnvironmentId>,
        snapshot: Json<Option<&Containment>>,
        tainted: bool,
        sandboxed: bool,
        holder: Json<Actor>,
        holder_key: AnyId,
        expires: Time,
        sponsor: Option<RunId>,
    ) -> Write {
        "INSERT INTO grants (run_id, agent_id, issue_id, kind, environment_id, snapshot, tainted,
                             sandboxed, holder, holder_key_id, expires_at, sponsor_id)
         VALUES ({run}, {agent}, {issue}, {kind}, {environment}, {snapshot}, {tainted},
                 {sandboxed}, {holder}, {holder_key}, {expires}, {sponsor})
         ON CONFLICT DO NOTHING"
    }

    fn extend_lease(run: RunId, now: Time, until: Time) -> Write {
        "UPDATE grants
         SET expires_at = CASE WHEN expires_at > {until} THEN expires_at ELSE {until} END
         WHERE run_id = {run} AND ended_at IS NULL AND expires_at > {now}"
    }

    fn upsert_tombstone(run: RunId, agent: AgentId, issue: IssueId, now: Time) -> Write {
        "INSERT INTO grants (run_id, agent_id, issue_id, tainted, sandboxed, expires_at, ended_at)
         VALUES ({run}, {agent}, {issue}, FALSE, FALSE, {now}, {now})
         ON CONFLICT (run_id) DO UPDATE SET ended_at = COALESCE(grants.ended_at, excluded.ended_at)"
    }

    fn set_tainted(run: AnyId) -> Write<AnyId> {
        "UPDATE grants SET tainted = TRUE WHERE run_id = {run} RETURNING run_id"
    }
}

/// The run's grant, unless it has lapsed or ended.
pub async fn find_unexpired(conn: &mut Conn, id: RunId) -> Result<Option<Grant>> {
    let Some(row) = select_unexpired(id, Time::now()).optional(conn).await? else {
        return Ok(None);
    };
    let snapshot = row.snapshot.0;
    let run = Run {
        id,
        kind: row.kind.0,
        agent: row.agent_id,
        issue: row.issue_id,
        parent: row.parent_id,
        project: row.project_id,
        environment: row.environment_id,
        tainted: row.tainted,
        started_contained: snapshot.is_some(),
        sponsor: row.sponsor_id,
    };
    Ok(Some(Grant {
        run,
        company: row.company_id,
        ancestors: row.ancestors.0,
        snapshot,
        sandboxed: row.sandboxed,
        expires: row.expires_at,
        holder: row.holder.0,
        holder_key: row.holder_key_id,
        status: row.status.into(),
    }))
}

pub async fn find_parties(conn: &mut Conn, run: RunId) -> Result<Option<GrantParties>> {
    let row = select_parties(run).optional(conn).await?;
    Ok(row.map(|row| GrantParties {
        agent: row.agent_id,
        issue: row.issue_id,
        holder: row.holder.0,
    }))
}

/// The run's company, whether its grant is live or not.
pub async fn find_company(conn: &mut Conn, run: RunId) -> Result<Option<CompanyId>> {
    select_company(run).optional(conn).await
}

/// What a new run keeps from `runs`.
pub async fn inheritance(
    conn: &mut Conn,
    runs: impl IntoIterator<Item = RunId>,
) -> Result<Inheritance> {
    let mut inheritance = Inheritance::default();
    for run in runs {
        if let Some(row) = select_inheritance(run).optional(conn).await? {
            inheritance.snapshots.extend(row.snapshot.0);
            inheritance.tainted |= row.tainted;
        }
    }
    Ok(inheritance)
}

/// Whether the calling run is in a sandbox.
pub async fn is_sandboxed(permit: &Permit<TakeStep>) -> Result<bool> {
    select_sandboxed(permit.actor().id)
        .one(&mut permit.reader())
        .await
}

/// Adds a grant that the caller holds, unless the run has a grant or a tombstone already.
pub async fn insert(tx: &mut Write<'_, ClaimRun>, grant: &NewGrant<'_>) -> Result<()> {
    let holder = tx.permit().actor();
    let run = grant.run;
    let insert = insert_grant(
        run.id,
        run.agent,
        run.issue,
        Text(run.kind),
        run.environment,
        Json(grant.snapshot),
        run.tainted,
        grant.sandboxed,
        Json(holder),
        holder.id,
        grant.expires,
        run.sponsor,
    );
    insert.execute(tx).await?;
    Ok(())
}

/// Extends the grant, and returns whether it was still live. A lease is never shortened, so cached
/// standings stay true and the change log need not know.
pub async fn renew(tx: &mut Write<'_, HoldRun>, run: RunId, lease: Duration) -> Result<bool> {
    let now = Time::now();
    let renewed = extend_lease(run, now, now + lease).execute(tx).await?;
    Ok(renewed == 1)
}

/// Ends the grant. If there is none yet, the tombstone keeps a late one from being added.
pub async fn end(tx: &mut Write<'_, EndRun>, run: RunId) -> Result<()> {
    let EndRun { issue, agent } = *tx.permit().action();
    upsert_tombstone(run, agent, issue, Time::now())
        .execute(tx)
        .await?;
    changes::record(tx, vec![run.any()]).await
}

/// Taints the calling run.
pub async fn taint(tx: &mut Write<'_, TakeStep>) -> Result<()> {
    let run = tx.permit().actor().id;
    let tainted = set_tainted(run).all(tx).await?;
    changes::record(tx, tainted).await
}
