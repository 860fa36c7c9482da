//! Each issue's lineage and policy.

use paddock_api::{Error, Result, field};
use paddock_guard::{Permit, Write};
use paddock_store::{Conn, Json, Row, sql};
use paddock_trust::{
    CompanyId, Containment, IssueId, Lineage, Policy, Reason,
    table::{ContainIssue, CreateIssue, ReadIssuePolicy},
};

use super::{changes, sources};

pub async fn lineage(conn: &mut Conn, issue: IssueId) -> Result<Option<Lineage>> {
    let row = sql!(
        "SELECT id, company_id, project_id, ancestors, creator FROM issues WHERE id = $1",
        issue
    )
    .optional(conn)
    .await?;
    row.as_ref().map(read_lineage).transpose()
}

fn read_lineage(row: &Row) -> Result<Lineage> {
    Ok(Lineage {
        issue: row.parse("id")?,
        company: row.parse("company_id")?,
        project: row.maybe_parse("project_id")?,
        ancestors: row.json("ancestors")?,
        creator: row.json("creator")?,
    })
}

/// Fails unless the issue to which `policy` sends promoted text, if it names one, is in `company`.
pub async fn check_promotion_target(
    conn: &mut Conn,
    company: CompanyId,
    policy: &Policy,
) -> Result<()> {
    let Some(target) = policy
        .boundary
        .as_ref()
        .and_then(|boundary| boundary.promotion_target)
    else {
        return Ok(());
    };
    match lineage(conn, target).await? {
        Some(issue) if issue.company == company => Ok(()),
        _ => Err(Error::not_found(&format!(
            "issue as {target}, the `outputPromotionTarget`"
        ))),
    }
}

/// Whether a tainted run made the issue or one of its ancestors.
pub async fn is_tainted(conn: &mut Conn, issue: Option<IssueId>) -> Result<bool> {
    Ok(
        sql!("SELECT id FROM issues WHERE id = $1 AND tainted", issue)
            .optional(conn)
            .await?
            .is_some(),
    )
}

/// Records a new issue, with the boundary and taint of whoever made it.
pub async fn register(
    permit: &Permit<CreateIssue>,
    issue: &Lineage,
    policy: &Policy,
    mut tainted: bool,
    digest: [u8; 32],
) -> Result<()> {
    let creator = permit.standing();
    tainted |= creator.run().is_some_and(|run| run.tainted)
        || is_tainted(&mut permit.reader(), issue.parent()).await?;
    let mut tx = permit.write().await?;
    let inherited = creator.resolution.containment();
    let insert = "
        INSERT INTO issues (id, company_id, project_id, parent_id, ancestors, creator, policy, inherited, tainted, digest, version)
        VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, 1) ON CONFLICT DO NOTHING";
    let insert = sql!(
        insert,
        issue.issue,
        issue.company,
        issue.project,
        issue.parent(),
        Json(&issue.ancestors),
        Json(issue.creator),
        sources::column(policy),
        Json(inherited),
        tainted,
        digest
    );
    if insert.execute(&mut tx).await? == 0 {
        // A retry finds its own row, and adds what its creator has lost in the meantime.
        let narrow = "UPDATE issues SET tainted = tainted OR $2, inherited = COALESCE($3, inherited) WHERE id = $1 AND digest = $4 AND creator = $5";
        if sql!(
            narrow,
            issue.issue,
            tainted,
            Json(inherited),
            digest,
            Json(issue.creator)
        )
        .execute(&mut tx)
        .await?
            == 0
        {
            return Err(Error::plain(Reason::RequestIdReused));
        }
        changes::note(&mut tx, vec![issue.issue.any()]).await?;
    }
    permit.concerns(issue.issue.any());
    tx.commit().await
}

/// The issue's own policy, what it inherited, and the policy's version.
pub async fn policy(
    permit: &Permit<ReadIssuePolicy>,
) -> Result<(Policy, Option<Containment>, i64)> {
    let query = sql!(
        "SELECT policy, inherited, version FROM issues WHERE id = $1",
        permit.action().0
    );
    let row = query.one(&mut permit.reader()).await?;
    Ok((
        row.json::<Option<_>>("policy")?.unwrap_or_default(),
        row.json("inherited")?,
        row.get("version")?,
    ))
}

/// Reads the issue's own policy, and keeps every other writer off it until `tx` ends.
pub async fn lock_policy(tx: &mut Write<'_, ContainIssue>, issue: IssueId) -> Result<Policy> {
    let row = sql!("SELECT policy FROM issues WHERE id = $1", issue)
        .locking()
        .one(tx)
        .await?;
    Ok(row.json::<Option<_>>("policy")?.unwrap_or_default())
}

pub async fn set_policy<A>(
    tx: &mut Write<'_, A>,
    issue: IssueId,
    policy: &Policy,
    etag: &str,
) -> Result<i64> {
    let update =
        "UPDATE issues SET policy = $2, version = version + 1 WHERE id = $1 RETURNING version";
    let version: i64 = sql!(update, issue, sources::column(policy))
        .one(tx)
        .await?
        .get("version")?;
    field::etag(etag, version - 1)?;
    changes::note(tx, vec![issue.any()]).await?;
    Ok(version)
}
