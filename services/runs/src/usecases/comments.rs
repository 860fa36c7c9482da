//! Adds comments to issues. The comments of one company that arrive together share a transaction.

use std::{collections::BTreeMap, sync::Arc};

use paddock_api::{
    Error, Result, Time,
    runs::{self as pb, AddCommentRequest, AddCommentResponse, ArtifactKind, WakeReason},
};
use paddock_guard::{
    Permit, RequestKey, Stamped, Write,
    batch::{Batch, BatchFailed, BatchedWrite, Batcher, Outcome, Replays},
};
use paddock_store::{Page, PageRequest};
use paddock_trust::{
    AnyId, Id, IssueId,
    table::{self, ReadIssue},
};
use tracing::{Instrument, Span};

use super::{context::Context, locking, text, wakes};
use crate::{
    rules::{
        comments::{self, Comment},
        issues::Issue,
        wakes::Cause,
    },
    store::{
        self,
        locks::{Locked, LockedRuns},
    },
};

/// Adds the caller's comment, as part of the next batch. Its body has been checked.
pub async fn add(
    context: &Context,
    batcher: &Arc<Batcher<CommentWrite>>,
    permit: Permit<table::Comment>,
    request: AddCommentRequest,
) -> Result<AddCommentResponse> {
    let write = CommentWrite {
        key: permit.key_of_request(&request.request_id, &request)?,
        permit,
        body: request.body,
        span: Span::current(),
    };
    let response = batcher.submit(write).await?;
    context.work.notify();
    Ok(response)
}

pub async fn list(
    permit: &Permit<ReadIssue>,
    newest_first: bool,
    page: PageRequest<'_>,
) -> Result<Page<pb::Comment>> {
    store::comments::list(permit, newest_first, page).await
}

/// Adds a comment in the caller's own words.
pub async fn write<A>(
    tx: &mut Write<'_, A>,
    issue: &mut Locked<Issue>,
    body: &str,
) -> Result<pb::Comment> {
    let id = AnyId::generate();
    let body = text::stamp(tx, issue, id, ArtifactKind::Comment, body)?;
    insert(tx, issue, id, body, None).await
}

/// Stores the caller's comment, and wakes the issue's assignee. `artifact` is what the comment is a
/// promoted copy of.
pub async fn insert<A>(
    tx: &mut Write<'_, A>,
    issue: &mut Locked<Issue>,
    id: AnyId,
    body: Stamped,
    artifact: Option<AnyId>,
) -> Result<pb::Comment> {
    let permit = tx.permit();
    permit.record_subject(id);
    let comment = Comment {
        id,
        issue: issue.id,
        author: permit.actor(),
        body,
        artifact,
        created: Time::now(),
    };
    let message = comment.message(permit.text_reader())?;
    store::comments::insert(tx, issue.held(), comment)?;

    let effects = comments::apply(issue, permit.standing());
    if effects.store_issue {
        store::issues::save(tx, issue).await?;
    }
    if effects.wake_assignee {
        wakes::wake_assignee(tx, issue, WakeReason::IssueCommented, Cause::once(id)).await?;
    }
    Ok(message)
}

/// One comment that waits for its batch.
pub struct CommentWrite {
    permit: Permit<table::Comment>,
    key: Option<RequestKey>,
    body: String,
    span: Span,
}

impl CommentWrite {
    fn issue(&self) -> IssueId {
        self.permit.action().0
    }
}

impl BatchedWrite for CommentWrite {
    const KIND: &'static str = "comment";

    type Action = table::Comment;
    type Output = AddCommentResponse;

    fn lane(&self) -> Option<AnyId> {
        Some(self.permit.company().any())
    }

    fn subject(&self) -> Option<AnyId> {
        Some(self.issue().any())
    }

    fn quota_owner(&self) -> Option<AnyId> {
        self.permit.standing().quota_owner()
    }

    async fn run_batch(
        tx: &mut Batch<table::Comment>,
        writes: Vec<Self>,
    ) -> Result<Vec<Outcome<AddCommentResponse>>, BatchFailed> {
        let Some(first) = writes.first() else {
            return Ok(Vec::new());
        };
        let keys = writes.iter().filter_map(|write| write.key).collect();
        let callers = writes
            .iter()
            .filter_map(|write| write.permit.standing().run());
        let run_ids = callers.map(|run| run.id).collect();
        let issue_ids = writes.iter().map(Self::issue).collect();

        // The batch locks many issues, for which it needs the graph's lock.
        let graph = store::graphs::lock_quietly(tx, first.permit.company()).await?;
        let mut batch = CommentBatch {
            replays: Replays::look_up(tx, keys).await?,
            runs: store::runs::lock_all(tx, graph, run_ids).await?,
            issues: store::issues::lock_all(tx, graph, issue_ids).await?,
            tx,
        };
        let mut outcomes = Vec::new();
        for write in writes {
            let result = batch.apply(&write).await?;
            outcomes.push(batch.tx.finish_write(&write.permit, result)?);
        }
        Ok(outcomes)
    }
}

/// A batch's transaction, with what it has locked and looked up.
struct CommentBatch<'a> {
    tx: &'a mut Batch<table::Comment>,
    replays: Replays,
    runs: LockedRuns,
    issues: BTreeMap<IssueId, Locked<Issue>>,
}

impl CommentBatch<'_> {
    /// An error after the checks fails the whole batch, since one comment cannot be undone alone.
    async fn apply(
        &mut self,
        comment: &CommentWrite,
    ) -> Result<Outcome<AddCommentResponse>, BatchFailed> {
        match self.replays.find(self.tx, comment.key) {
            Ok(None) => {}
            Ok(Some(first_response)) => return Ok(Ok(first_response)),
            Err(refusal) => return Ok(Err(refusal)),
        }
        let mut issue = match self.check(comment).await {
            Ok(issue) => issue,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let mut tx = self.tx.write_as(&comment.permit);
        let written = write(&mut tx, &mut issue, &comment.body)
            .instrument(comment.span.clone())
            .await?;
        let response = AddCommentResponse {
            comment: Some(written),
        };
        self.replays.save(&mut tx, comment.key, &response)?;
        Ok(Ok(response))
    }

    /// Makes every check that can refuse the comment, and returns its issue.
    async fn check(&mut self, comment: &CommentWrite) -> Result<Locked<Issue>> {
        self.tx.check_quota(&comment.permit)?;
        locking::pass_fence(self.tx, &self.runs, comment.permit.standing()).await?;
        self.issues
            .remove(&comment.issue())
            .ok_or_else(|| Error::not_found("issue"))
    }
}
