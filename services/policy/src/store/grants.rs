//! What each run was granted. A grant is live until it lapses or ends, and is never live again.

use std::time::Duration;

use paddock_api::{Error, Result, Time};
use paddock_guard::{Permit, Write};
use paddock_store::{Conn, Json, sql};
use paddock_trust::{
    Actor, AgentId, CompanyId, Containment, Identity, IssueId, Reason, Run, RunId, Standing,
    table::{ClaimRun, EndRun, HoldRun, TakeStep},
};

use super::{changes, sources};
use crate::authority::Basis;

pub struct Live {
    pub standing: Standing,
    pub holder: Option<Actor>,
    pub sandboxed: bool,
}

/// The run's standing now. A run lives only while its agent and its holder's key do.
pub async fn live(conn: &mut Conn, run: RunId, basis: &mut Basis) -> Result<Live> {
    let query = sql!(
        "SELECT g.agent_id, g.issue_id, g.kind, g.environment_id, g.snapshot, g.tainted, g.sandboxed, g.holder, g.sponsor_id,
                i.company_id, i.project_id, i.parent_id, i.ancestors, g.expires_at, g.holder_key_id, a.disabled, k.revoked_at, k.expires_at AS key_expires_at
         FROM grants g
         JOIN issues i ON i.id = g.issue_id
         JOIN resources a ON a.id = g.agent_id
         JOIN keys k ON k.id = g.holder_key_id
         WHERE g.run_id = $1 AND g.ended_at IS NULL AND g.expires_at > $2",
        run,
        Time::now(),
    );
    let row = query
        .optional(conn)
        .await?
        .ok_or_else(|| Error::plain(Reason::RunEnded))?;
    super::keys::check_live(
        row.maybe("revoked_at")?,
        row.maybe("key_expires_at")?,
        row.get("disabled")?,
    )?;

    let company = row.parse("company_id")?;
    let snapshot: Option<Containment> = row.json("snapshot")?;
    let run = Run {
        id: run,
        kind: row.parse("kind")?,
        agent: row.parse("agent_id")?,
        issue: row.parse("issue_id")?,
        parent: row.maybe_parse("parent_id")?,
        project: row.maybe_parse("project_id")?,
        environment: row.maybe_parse("environment_id")?,
        tainted: row.get("tainted")?,
        started_contained: snapshot.is_some(),
        sponsor: row.maybe_parse("sponsor_id")?,
    };
    basis.add(
        [
            run.id.any(),
            run.agent.any(),
            run.issue.any(),
            row.parse("holder_key_id")?,
        ],
        Some(row.get("expires_at")?),
    );
    basis.add(
        row.json::<Vec<_>>("ancestors")?
            .into_iter()
            .chain(run.project.map(|project| project.any())),
        row.maybe("key_expires_at")?,
    );
    let resolution = sources::resolution(
        conn,
        company,
        run.agent,
        Some(run.issue),
        snapshot.as_slice(),
    )
    .await?;
    let standing = Standing {
        company: Some(company),
        identity: Identity::Run(run),
        resolution,
    };
    Ok(Live {
        standing,
        holder: row.json("holder")?,
        sandboxed: row.get("sandboxed")?,
    })
}

/// The agent, issue and holder of a grant, live or not.
pub async fn facts(
    conn: &mut Conn,
    run: RunId,
) -> Result<Option<(AgentId, IssueId, Option<Actor>)>> {
    let row = sql!(
        "SELECT agent_id, issue_id, holder FROM grants WHERE run_id = $1",
        run
    )
    .optional(conn)
    .await?;
    row.map(|row| {
        Ok((
            row.parse("agent_id")?,
            row.parse("issue_id")?,
            row.json("holder")?,
        ))
    })
    .transpose()
}

pub async fn company(conn: &mut Conn, run: RunId) -> Result<Option<CompanyId>> {
    let query =
        "SELECT i.company_id FROM grants g JOIN issues i ON i.id = g.issue_id WHERE g.run_id = $1";
    sql!(query, run)
        .optional(conn)
        .await?
        .map(|row| row.parse("company_id"))
        .transpose()
}

/// Records a grant, unless the run has one already, or a tombstone.
pub async fn insert(
    permit: &Permit<ClaimRun>,
    run: &Run,
    snapshot: Option<&Containment>,
    sandboxed: bool,
    lease: Duration,
) -> Result<()> {
    let mut tx = permit.write().await?;
    sql!(
        "INSERT INTO grants (run_id, agent_id, issue_id, kind, environment_id, snapshot, tainted, sandboxed, holder,
                             holder_key_id, expires_at, sponsor_id)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12) ON CONFLICT DO NOTHING",
        run.id,
        run.agent,
        run.issue,
        run.kind.to_string(),
        run.environment,
        Json(snapshot),
        run.tainted,
        sandboxed,
        Json(permit.actor()),
        permit.actor().id,
        Time::now() + lease,
        run.sponsor,
    )
    .execute(&mut tx)
    .await?;
    permit.concerns(run.id.any());
    tx.commit().await
}

/// Whether the grant was still live. It is never shortened, so what is remembered of it stays true.
pub async fn renew(tx: &mut Write<'_, HoldRun>, run: RunId, lease: Duration) -> Result<bool> {
    let now = Time::now();
    let renew = "
        UPDATE grants SET expires_at = CASE WHEN expires_at > $3 THEN expires_at ELSE $3 END
        WHERE run_id = $1 AND ended_at IS NULL AND expires_at > $2";
    Ok(sql!(renew, run, now, now + lease).execute(tx).await? == 1)
}

pub async fn end(permit: &Permit<EndRun>, run: RunId) -> Result<()> {
    let EndRun { issue, agent } = *permit.action();
    let mut tx = permit.write().await?;
    let tombstone = "
        INSERT INTO grants (run_id, agent_id, issue_id, tainted, sandboxed, expires_at, ended_at)
        VALUES ($1, $2, $3, FALSE, FALSE, $4, $4)
        ON CONFLICT (run_id) DO UPDATE SET ended_at = COALESCE(grants.ended_at, excluded.ended_at)";
    sql!(tombstone, run, agent, issue, Time::now())
        .execute(&mut tx)
        .await?;
    changes::note(&mut tx, vec![run.any()]).await?;
    permit.concerns(run.any());
    tx.commit().await
}

/// The snapshots of those of `runs` that were contained, and whether any was tainted.
pub async fn legacy(
    conn: &mut Conn,
    runs: impl IntoIterator<Item = RunId>,
) -> Result<(Vec<Containment>, bool)> {
    let mut snapshots = Vec::new();
    let mut tainted = false;
    for run in runs {
        if let Some(row) = sql!(
            "SELECT snapshot, tainted FROM grants WHERE run_id = $1",
            run
        )
        .optional(conn)
        .await?
        {
            snapshots.extend(row.json::<Option<Containment>>("snapshot")?);
            tainted |= row.get::<bool>("tainted")?;
        }
    }
    Ok((snapshots, tainted))
}

pub async fn is_sandboxed(permit: &Permit<TakeStep>) -> Result<bool> {
    sql!(
        "SELECT sandboxed FROM grants WHERE run_id = $1",
        permit.actor().id
    )
    .one(&mut permit.reader())
    .await?
    .get("sandboxed")
}

pub async fn taint(permit: &Permit<TakeStep>) -> Result<()> {
    let mut tx = permit.write().await?;
    tx.allow_past_quota();
    changes::apply(
        &mut tx,
        sql!(
            "UPDATE grants SET tainted = TRUE WHERE run_id = $1 RETURNING run_id AS id",
            permit.actor().id
        ),
    )
    .await?;
    tx.commit().await
}
