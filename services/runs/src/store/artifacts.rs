//! The table of artifacts, which is the quarantine.

use paddock_api::{
    Result, Time,
    field::given,
    runs::{self as pb, ArtifactKind},
};
use paddock_guard::{Permit, Stamped, Write};
use paddock_store::{
    Conn, ListQuery, Page, PageRequest, Text, Transaction, Values, check_lists,
    list::{equals, literal},
    row, statements,
};
use paddock_trust::{
    AnyId, CompanyId, Id, IssueId,
    table::{Promote, ReadQuarantine},
};

use crate::rules::{
    artifacts::{Artifact, TextOrigin, is_artifact},
    filters::ArtifactFilter,
};

row! {
    struct ArtifactRow {
        id: AnyId,
        issue_id: IssueId,
        kind: Text<ArtifactKind>,
        content: Stamped,
        promotion_issue_id: IssueId,
        promoted_comment_id: Option<AnyId>,
        created_at: Time,
    }

    struct NewArtifactRow<'a> {
        id: AnyId,
        company_id: CompanyId,
        issue_id: IssueId,
        run_id: Option<&'a str>,
        kind: Text<ArtifactKind>,
        content: &'a Stamped,
        promotion_issue_id: IssueId,
        created_at: Time,
    }
}

statements! {
    fn insert_artifacts(rows: Values<NewArtifactRow<'_>>) -> Write {
        "INSERT INTO artifacts {rows}"
    }

    fn select_artifact(company: CompanyId, id: AnyId) -> Read<ArtifactRow> {
        "SELECT * FROM artifacts WHERE company_id = {company} AND id = {id}"
    }

    fn select_promotion_issue(id: AnyId) -> Read<IssueId> {
        "SELECT promotion_issue_id FROM artifacts WHERE id = {id}"
    }

    fn update_promoted(company: CompanyId, id: AnyId, comment: AnyId) -> Write<Stamped> {
        "UPDATE artifacts SET promoted_comment_id = {comment}
         WHERE id = {id} AND company_id = {company} RETURNING content"
    }
}

impl From<ArtifactRow> for Artifact {
    fn from(row: ArtifactRow) -> Self {
        Self {
            id: row.id,
            issue: row.issue_id,
            kind: row.kind.0,
            content: row.content,
            promote_to: row.promotion_issue_id,
            promoted_comment: row.promoted_comment_id,
            created: row.created_at,
        }
    }
}

/// Keeps a copy of `content` if it is in quarantine, and does nothing for other text. The copy is
/// written together with the transaction's next query.
pub fn keep(
    tx: &mut Transaction,
    id: AnyId,
    origin: TextOrigin,
    kind: ArtifactKind,
    content: &Stamped,
) -> Result<()> {
    if !is_artifact(content) {
        return Ok(());
    }
    let row = NewArtifactRow {
        id,
        company_id: origin.company,
        issue_id: origin.issue,
        run_id: content
            .quarantine()
            .and_then(|stamp| given(&stamp.source_run_id)),
        kind: Text(kind),
        content,
        promotion_issue_id: origin.promote_to,
        created_at: Time::now(),
    };
    insert_artifacts(Values(vec![row])).defer(tx)
}

/// The issue that a promoted copy of the artifact would go to.
pub async fn promotion_issue(conn: &mut Conn, id: AnyId) -> Result<Option<IssueId>> {
    select_promotion_issue(id).optional(conn).await
}

/// Notes the comment that is the artifact's promoted copy, and returns the original text.
pub async fn mark_promoted(
    tx: &mut Write<'_, Promote>,
    id: AnyId,
    comment: AnyId,
) -> Result<Option<Stamped>> {
    update_promoted(tx.permit().company(), id, comment)
        .optional(tx)
        .await
}

pub async fn find(permit: &Permit<ReadQuarantine>, id: AnyId) -> Result<Option<Artifact>> {
    let row = select_artifact(permit.company(), id)
        .optional(&mut permit.reader())
        .await?;
    Ok(row.map(Artifact::from))
}

/// One page of the company's artifacts, each with the start of its text.
pub async fn list(
    permit: &Permit<ReadQuarantine>,
    filter: &ArtifactFilter,
    page: PageRequest<'_>,
) -> Result<Page<pb::Artifact>> {
    let list = artifacts_of(permit.company(), filter);
    list.page(&mut permit.reader(), page, |row| {
        Artifact::from(row).preview(permit.text_reader()).map(Some)
    })
    .await
}

fn artifacts_of(company: CompanyId, filter: &ArtifactFilter) -> ListQuery<ArtifactRow> {
    ListQuery::table("artifacts")
        .in_company(company)
        .filter(filter.issue.map(|id| equals("issue_id", id)))
        .filter(filter.run.map(|id| equals("run_id", id)))
        .filter(
            filter
                .unpromoted_only
                .then(|| literal("promoted_comment_id IS NULL")),
        )
        .newest_first(filter.newest_first)
}

check_lists!(artifacts_of(
    Id::generate(),
    &ArtifactFilter {
        issue: Some(Id::generate()),
        run: Some(Id::generate()),
        unpromoted_only: true,
        newest_first: true
    }
));
