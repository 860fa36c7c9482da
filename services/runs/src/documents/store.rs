//! The table of documents' revisions.

use paddock_api::{
    Error, Result, Time,
    runs::{Document, ListDocumentsRequest},
};
use paddock_guard::{Permit, Stamped, Write};
use paddock_store::{Conn, Json, Page, Row, Select, sql};
use paddock_trust::{
    Actor, AnyId, IssueId, Reader,
    table::{ChangeIssue, ReadIssue},
};

const MAX_REVISIONS: u32 = 1_000;

/// Makes way for a new revision on a locked issue, and gives the number of the last, or zero.
pub async fn outdate(tx: &mut Conn, issue: IssueId, name: [u8; 32]) -> Result<u32> {
    let count = sql!(
        "SELECT COUNT(*) AS kept FROM documents WHERE issue_id = $1",
        issue
    )
    .one(tx)
    .await?;
    if count.get::<u32>("kept")? >= MAX_REVISIONS {
        return Err(Error::too_large(
            "the issue's documents",
            MAX_REVISIONS as usize,
            "revisions",
        ));
    }
    let outdate = "UPDATE documents SET is_latest = FALSE WHERE issue_id = $1 AND name_digest = $2 AND is_latest RETURNING revision";
    sql!(outdate, issue, name)
        .optional(tx)
        .await?
        .map_or(Ok(0), |row| row.get("revision"))
}

pub async fn insert(
    tx: &mut Write<'_, ChangeIssue>,
    (id, issue, digest): (AnyId, IssueId, [u8; 32]),
    revision: u32,
    [name, body]: [Stamped; 2],
) -> Result<Document> {
    let insert = "
        INSERT INTO documents (id, issue_id, name_digest, revision, is_latest, name, body, author, created_at)
        VALUES ($1, $2, $3, $4, TRUE, $5, $6, $7, $8) RETURNING *";
    let permit = tx.permit();
    permit.concerns(id);
    let row = sql!(
        insert,
        id,
        issue,
        digest,
        revision,
        &name,
        &body,
        Json(permit.actor()),
        Time::now()
    )
    .one(tx)
    .await?;
    heading(&row, permit.text_reader())
}

/// Revision zero is the latest.
pub async fn get(permit: &Permit<ReadIssue>, name: [u8; 32], revision: u32) -> Result<Document> {
    let query = "SELECT * FROM documents WHERE issue_id = $1 AND name_digest = $2 AND (revision = $3 OR ($3 = 0 AND is_latest))";
    let row = sql!(query, permit.action().0, name, revision)
        .optional(&mut permit.reader())
        .await?;
    let row = row.ok_or_else(|| Error::not_found("document or revision"))?;
    Ok(Document {
        body: row.get::<Stamped>("body")?.text(permit.text_reader())?,
        ..heading(&row, permit.text_reader())?
    })
}

pub async fn list(
    permit: &Permit<ReadIssue>,
    request: &ListDocumentsRequest,
) -> Result<Page<Document>> {
    Select::new(sql!(
        "SELECT id, issue_id, name, revision, author, created_at FROM documents WHERE is_latest"
    ))
    .filter("issue_id = ?", Some(permit.action().0))
    .page(
        &mut permit.reader(),
        request.page_size,
        &request.page_token,
        |row| heading(row, permit.text_reader()).map(Some),
    )
    .await
}

/// Without its body.
fn heading(row: &Row, reader: Reader<'_>) -> Result<Document> {
    Ok(Document {
        id: row.get("id")?,
        issue_id: row.get("issue_id")?,
        name: row.get::<Stamped>("name")?.text(reader)?,
        revision: row.get("revision")?,
        body: None,
        author: Some(row.json::<Actor>("author")?.into()),
        create_time: row.timestamp("created_at")?,
    })
}
