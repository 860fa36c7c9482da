//! The table of documents' revisions. An issue's lock covers its documents.

use paddock_api::{Result, Time, runs as pb};
use paddock_guard::{Permit, Stamped};
use paddock_store::{
    Conn, Json, ListQuery, Page, PageRequest, Transaction, Values, check_lists,
    list::{equals, literal},
    row,
    sea_query::Query,
    statements,
};
use paddock_trust::{Actor, AnyId, Id, IssueId, table::ReadIssue};

use super::locks::{HeldLock, Locked};
use crate::rules::{
    documents::{Document, DocumentName},
    issues::Issue,
};

row! {
    /// A revision without its body.
    struct HeadingRow {
        id: AnyId,
        issue_id: IssueId,
        name: Stamped,
        revision: u32,
        author: Json<Actor>,
        created_at: Time,
    }

    struct DocumentRow {
        heading: HeadingRow,
        body: Stamped,
    }

    struct NewDocumentRow<'a> {
        id: AnyId,
        issue_id: IssueId,
        name_digest: [u8; 32],
        revision: u32,
        is_latest: bool,
        name: &'a Stamped,
        body: &'a Stamped,
        author: Json<Actor>,
        created_at: Time,
    }
}

statements! {
    fn count_revisions_of(issue: IssueId) -> Read<u32> {
        "SELECT COUNT(*) FROM documents WHERE issue_id = {issue}"
    }

    fn update_latest(issue: IssueId, name: [u8; 32]) -> Write<u32> {
        "UPDATE documents SET is_latest = FALSE
         WHERE issue_id = {issue} AND name_digest = {name} AND is_latest RETURNING revision"
    }

    fn insert_revision(rows: Values<NewDocumentRow<'_>>) -> Write {
        "INSERT INTO documents {rows}"
    }

    fn select_revision(issue: IssueId, name: [u8; 32], revision: u32) -> Read<DocumentRow> {
        "SELECT * FROM documents WHERE issue_id = {issue} AND name_digest = {name}
           AND (revision = {revision} OR ({revision} = 0 AND is_latest))"
    }
}

impl From<HeadingRow> for Document {
    fn from(row: HeadingRow) -> Self {
        Self {
            id: row.id,
            issue: row.issue_id,
            name: row.name,
            revision: row.revision,
            body: None,
            author: row.author.0,
            created: row.created_at,
        }
    }
}

/// How many revisions all of the issue's documents have together.
pub async fn count_revisions(conn: &mut Conn, issue: IssueId) -> Result<u32> {
    count_revisions_of(issue).one(conn).await
}

/// Makes way for a new revision, and returns the number of the last one, or zero.
pub async fn outdate(
    tx: &mut Transaction,
    issue: &Locked<Issue>,
    name: &DocumentName<'_>,
) -> Result<u32> {
    let last = update_latest(issue.id, name.digest).optional(tx).await?;
    Ok(last.unwrap_or(0))
}

/// Stores the latest revision of the document called `name`.
pub async fn insert(
    tx: &mut Transaction,
    _: HeldLock<Issue>,
    name: &DocumentName<'_>,
    document: &Document,
    body: &Stamped,
) -> Result<()> {
    let row = NewDocumentRow {
        id: document.id,
        issue_id: document.issue,
        name_digest: name.digest,
        revision: document.revision,
        is_latest: true,
        name: &document.name,
        body,
        author: Json(document.author),
        created_at: document.created,
    };
    insert_revision(Values(vec![row])).execute(tx).await?;
    Ok(())
}

/// One revision of a document on the permit's issue. Revision zero is the latest.
pub async fn find(
    permit: &Permit<ReadIssue>,
    name: &DocumentName<'_>,
    revision: u32,
) -> Result<Option<Document>> {
    let query = select_revision(permit.action().0, name.digest, revision);
    let row = query.optional(&mut permit.reader()).await?;
    Ok(row.map(|row| Document {
        body: Some(row.body),
        ..row.heading.into()
    }))
}

/// One page of the documents on the permit's issue, each at its latest revision and with no body.
pub async fn list(permit: &Permit<ReadIssue>, page: PageRequest<'_>) -> Result<Page<pb::Document>> {
    let list = latest_revisions(permit.action().0);
    list.page(&mut permit.reader(), page, |row| {
        Document::from(row).message(permit.text_reader()).map(Some)
    })
    .await
}

fn latest_revisions(issue: IssueId) -> ListQuery<HeadingRow> {
    let columns = ["id", "issue_id", "name", "revision", "author", "created_at"];
    ListQuery::new(Query::select().columns(columns).from("documents").take())
        .require(literal("is_latest"))
        .filter(equals("issue_id", issue))
}

check_lists!(latest_revisions(Id::generate()));
