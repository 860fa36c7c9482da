//! The table of artifacts.

use paddock_api::{
    Result, Time,
    field::given,
    runs::{Artifact, ArtifactKind},
};
use paddock_guard::{Permit, Stamped, Write};
use paddock_store::{Conn, Query, Row, Select, sql};
use paddock_trust::{
    AnyId, CompanyId, Id, IssueId, Reader, Standing,
    table::{Promote, ReadQuarantine},
};

/// Where something was written, and where a promoted copy of it would go.
#[derive(Clone, Copy)]
pub struct Author {
    pub company: CompanyId,
    pub issue: IssueId,
    pub promote_to: IssueId,
}

/// Where promoted copies of what `writer` writes on `issue` go.
pub fn promotion_target(writer: &Standing, issue: IssueId, parent: Option<IssueId>) -> IssueId {
    let named = writer
        .resolution
        .containment()
        .and_then(|containment| containment.promotion_target);
    named.unwrap_or(writer.run().map_or(parent.unwrap_or(issue), |run| {
        run.parent.unwrap_or(run.issue)
    }))
}

impl Author {
    pub fn of<A>(permit: &Permit<A>, issue: IssueId, parent: Option<IssueId>) -> Self {
        Self {
            company: permit.company(),
            issue,
            promote_to: promotion_target(permit.standing(), issue, parent),
        }
    }

    /// Stamps the caller's text and, if that quarantines it, keeps it as an artifact.
    pub fn write<A>(
        self,
        tx: &mut Write<'_, A>,
        id: AnyId,
        kind: ArtifactKind,
        text: String,
    ) -> Result<Stamped> {
        let stamped = Stamped::by(tx.permit().standing(), self.issue, text);
        self.keep(tx, id, kind, &stamped)?;
        Ok(stamped)
    }

    pub fn keep<A>(
        self,
        tx: &mut Write<'_, A>,
        id: AnyId,
        kind: ArtifactKind,
        content: &Stamped,
    ) -> Result<()> {
        let Some(stamp) = content.quarantine().filter(|_| !content.is_empty()) else {
            return Ok(());
        };
        let insert = "
            INSERT INTO artifacts (id, company_id, issue_id, run_id, kind, content, promotion_issue_id, created_at)
            VALUES ?";
        let row = [
            id.into(),
            self.company.into(),
            self.issue.into(),
            given(&stamp.source_run_id).into(),
            kind.to_string().into(),
            content.into(),
            self.promote_to.into(),
            Time::now().into(),
        ];
        Query::with_rows(insert, vec![row]).defer(tx)
    }
}

/// The issue that a promoted copy would go to, which is what the permit to promote must be for.
pub async fn destination(conn: &mut Conn, id: AnyId) -> Result<IssueId> {
    let row = sql!("SELECT promotion_issue_id FROM artifacts WHERE id = $1", id)
        .optional(conn)
        .await?;
    row.map_or(Ok(IssueId::UNKNOWN), |row| row.parse("promotion_issue_id"))
}

/// Notes the promoted copy, and returns the original.
pub async fn mark_promoted(
    tx: &mut Write<'_, Promote>,
    id: AnyId,
    copy: AnyId,
) -> Result<Option<Stamped>> {
    let update = "UPDATE artifacts SET promoted_comment_id = $3 WHERE id = $1 AND company_id = $2 RETURNING content";
    sql!(update, id, tx.permit().company(), copy)
        .optional(tx)
        .await?
        .map(|row| row.get("content"))
        .transpose()
}

pub fn all(permit: &Permit<ReadQuarantine>) -> Select {
    Select::of_company("artifacts", permit.company())
}

pub fn message(row: &Row, reader: Reader<'_>) -> Result<Artifact> {
    Ok(Artifact {
        id: row.get("id")?,
        issue_id: row.get("issue_id")?,
        kind: row.parse::<ArtifactKind>("kind")?.into(),
        content: row.get::<Stamped>("content")?.text(reader)?,
        promotion_issue_id: row.get("promotion_issue_id")?,
        promoted_comment_id: row.text("promoted_comment_id")?,
        create_time: row.timestamp("created_at")?,
    })
}
