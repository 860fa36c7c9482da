//! The documents of issues. A name is its writer's text like any other, so it is stamped, and found by its digest.

use paddock_api::{
    Error, Result, Time, field,
    runs::{document_service_server::DocumentService, *},
};
use paddock_guard::{Call, Reply, Stamped, begin};
use paddock_store::{Json, Row, Select, sql};
use paddock_trust::{
    Actor, AnyId, Id, Standing,
    table::{ChangeIssue, ReadIssue},
};
use tonic::{Request, Response};

use crate::{
    RunsRoom,
    issues::{graph, rules::MAX_TEXT},
    quarantine::store::Author,
};

const MAX_REVISIONS: u32 = 1_000;

fn name_digest(name: &str) -> Result<[u8; 32]> {
    Ok(paddock_keys::digest(&[field::name("name", name)?.as_bytes()]))
}

/// Without its body.
fn heading(row: &Row, reader: &Standing) -> Result<Document> {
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

#[tonic::async_trait]
impl DocumentService for RunsRoom {
    async fn put_document(&self, request: Request<PutDocumentRequest>) -> Reply<PutDocumentResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ChangeIssue(Id::target(&request.issue_id))).await?;
        let (id, digest, body) =
            (AnyId::generate(), name_digest(&request.name)?, field::text("body", &request.body, MAX_TEXT)?);
        let mut tx = begin!(permit, request);
        let issue = graph::enter_one(&mut tx, "").await?;
        let count =
            sql!("SELECT COUNT(*) AS kept FROM documents WHERE issue_id = $1", issue.id).one(&mut tx).await?;
        if count.get::<u32>("kept")? >= MAX_REVISIONS {
            return Err(Error::too_large("the issue's documents", MAX_REVISIONS as usize, "revisions").into());
        }
        let outdate = "UPDATE documents SET is_latest = FALSE WHERE issue_id = $1 AND name_digest = $2 AND is_latest RETURNING revision";
        let latest: u32 = sql!(outdate, issue.id, digest)
            .optional(&mut tx)
            .await?
            .map_or(Ok(0), |row| row.get("revision"))?;
        field::etag(&field::or_empty(request.base_revision), latest.into())?;

        let name = Stamped::by(permit.standing(), issue.id, request.name.clone());
        let body = Author::of(&permit, issue.id, issue.parent)
            .write(&mut tx, id, ArtifactKind::Document, body.into())
            .await?;
        let insert = "
            INSERT INTO documents (id, issue_id, name_digest, revision, is_latest, name, body, author, created_at)
            VALUES ($1, $2, $3, $4, TRUE, $5, $6, $7, $8) RETURNING *";
        let row =
            sql!(insert, id, issue.id, digest, latest + 1, &name, &body, Json(permit.actor()), Time::now())
                .one(&mut tx)
                .await?;
        permit.concerns(id);
        tx.reply(PutDocumentResponse { document: Some(heading(&row, permit.standing())?) }).await
    }

    async fn get_document(&self, request: Request<GetDocumentRequest>) -> Reply<GetDocumentResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ReadIssue(Id::target(&request.issue_id))).await?;
        let query = "SELECT * FROM documents WHERE issue_id = $1 AND name_digest = $2 AND (revision = $3 OR ($3 = 0 AND is_latest))";
        let row = sql!(query, permit.action().0, name_digest(&request.name)?, request.revision)
            .optional(&mut permit.reader())
            .await?;
        let row = row.ok_or_else(|| Error::not_found("document or revision"))?;
        let body = row.get::<Stamped>("body")?.text(permit.standing())?;
        Ok(Response::new(GetDocumentResponse {
            document: Some(Document { body, ..heading(&row, permit.standing())? }),
        }))
    }

    async fn list_documents(&self, request: Request<ListDocumentsRequest>) -> Reply<ListDocumentsResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ReadIssue(Id::target(&request.issue_id))).await?;
        let page = Select::new(sql!(
            "SELECT id, issue_id, name, revision, author, created_at FROM documents WHERE is_latest"
        ))
        .filter("issue_id = ?", Some(permit.action().0))
        .page(&mut permit.reader(), request.page_size, &request.page_token, |row| {
            heading(row, permit.standing()).map(Some)
        })
        .await?;
        Ok(Response::new(ListDocumentsResponse { documents: page.items, next_page_token: page.next_token }))
    }
}
