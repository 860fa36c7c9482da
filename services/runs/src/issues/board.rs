//! The transaction that a company's comments share.

use std::collections::BTreeMap;

use paddock_api::{
    Error, Result,
    runs::{AddCommentRequest, AddCommentResponse},
};
use paddock_guard::{Batch, BatchedWrite, Permit, RequestKey};
use paddock_trust::{AnyId, IssueId, RunId, table::Comment};
use tracing::{Instrument, Span};

use super::{edits, graph, rules::Issue, store};
use crate::{
    RunsServer,
    runs::{self, rules::Run},
    watchdog,
};

pub struct Posting {
    permit: Permit<Comment>,
    once: Option<RequestKey>,
    request: AddCommentRequest,
    span: Span,
}

impl RunsServer {
    pub(super) async fn post(
        &self,
        permit: Permit<Comment>,
        request: AddCommentRequest,
    ) -> Result<AddCommentResponse> {
        edits::comment_body(&request)?;
        let once = permit.once(&request.request_id, &request)?;
        self.board
            .run(Posting {
                permit,
                once,
                request,
                span: Span::current(),
            })
            .await
            .inspect(|_| self.work.ring())
    }
}

#[allow(clippy::large_enum_variant, reason = "it is moved once")]
enum Checked {
    Fresh(Issue),
    Replay(AddCommentResponse),
}

/// What the transaction has locked.
struct Board {
    runs: BTreeMap<RunId, Run>,
    issues: BTreeMap<IssueId, Issue>,
}

impl Posting {
    fn run(&self) -> Option<RunId> {
        self.permit.standing().run().map(|run| run.id)
    }

    async fn check(&self, tx: &mut Batch, board: &mut Board) -> Result<Checked> {
        if let Some(first) = tx.replay(self.once)? {
            return Ok(Checked::Replay(first));
        }
        tx.check_quota(&self.permit)?;
        if let Some(run) = self.run() {
            watchdog::check_write(tx, runs::store::still_held(board.runs.get(&run))?).await?;
        }
        board
            .issues
            .remove(&self.permit.action().0)
            .map(Checked::Fresh)
            .ok_or_else(|| Error::not_found("issue"))
    }

    async fn apply(&self, tx: &mut Batch, mut issue: Issue) -> Result<AddCommentResponse> {
        let comment =
            edits::comment(&mut tx.write_as(&self.permit), &mut issue, &self.request).await?;
        let response = AddCommentResponse { comment };
        tx.remember(self.once, &response).map(|()| response)
    }
}

impl BatchedWrite for Posting {
    type Done = AddCommentResponse;

    fn lane(&self) -> Option<AnyId> {
        Some(self.permit.company().any())
    }

    fn subject(&self) -> Option<AnyId> {
        Some(self.permit.action().0.any())
    }

    fn quota_owner(&self) -> Option<AnyId> {
        self.permit.standing().quota_owner()
    }

    async fn run_all(tx: &mut Batch, all: Vec<Self>) -> Result<Vec<Result<Self::Done>>> {
        let Some(first) = all.first() else {
            return Ok(Vec::new());
        };
        graph::hold(tx, first.permit.company()).await?;
        tx.look_up(all.iter().filter_map(|posting| posting.once).collect())
            .await?;
        let runs =
            runs::store::lock_all(tx, all.iter().filter_map(Self::run).collect::<Vec<_>>()).await?;
        let issues = store::lock_all(
            tx,
            all.iter()
                .map(|posting| posting.permit.action().0)
                .collect(),
        )
        .await?;
        let mut board = Board {
            runs: runs.into_iter().map(|run| (run.id, run)).collect(),
            issues: issues.into_iter().map(|issue| (issue.id, issue)).collect(),
        };
        let mut outcomes = Vec::new();
        for posting in all {
            let outcome = match posting.check(tx, &mut board).await {
                Ok(Checked::Fresh(issue)) => Ok(posting
                    .apply(tx, issue)
                    .instrument(posting.span.clone())
                    .await?),
                Ok(Checked::Replay(first)) => Ok(first),
                Err(refusal) => Err(refusal),
            };
            outcomes.push(tx.conclude(&posting.permit, outcome)?);
        }
        Ok(outcomes)
    }
}
