//! What a reviewer wrote, and the offer to promote it.

use std::io::{IsTerminal, stdout};

use anyhow::Result;
use paddock_api::{
    Channel, all,
    common::{Disposition, Text},
    runs::{GetReviewRequest, ListCommentsRequest, PromoteArtifactRequest, Review},
};

use crate::{commands::run::terminal::Terminal, print::note};

#[derive(Default)]
pub struct Outcome {
    pub review: Review,
    /// The comments of its run on its issue that are in quarantine.
    pub notes: Vec<String>,
    pub artifact_id: String,
}

impl Outcome {
    /// The review that a run gave. With an empty `run_id`, the one that the issue is finished with.
    pub async fn load(api: &Channel, issue_id: String, run_id: String) -> Result<Self> {
        let request = GetReviewRequest {
            issue_id: issue_id.clone(),
            run_id: run_id.clone(),
            ..Default::default()
        };
        let found = api.issues().get_review(request).await?.into_inner();
        anyhow::ensure!(
            !found.withheld,
            "the review is withheld from this caller until a person promotes it"
        );
        let comments = all!(
            api.issues(),
            list_comments,
            ListCommentsRequest {
                issue_id,
                ..Default::default()
            },
            comments
        );
        let is_quarantined = |body: &Text| {
            body.source_trust.as_ref().is_some_and(|stamp| {
                stamp.disposition() == Disposition::Quarantined
                    && (run_id.is_empty() || stamp.source_run_id == run_id)
            })
        };
        let notes = comments
            .into_iter()
            .filter_map(|comment| comment.body)
            .filter(is_quarantined)
            .map(|body| body.text);
        Ok(Self {
            review: found.review.unwrap_or_default(),
            notes: notes.collect(),
            artifact_id: found.artifact_id,
        })
    }

    /// Only what the person has just been shown can be promoted by a key.
    pub async fn offer_promotion(&self, api: &Channel, was_shown: bool) -> Result<()> {
        let terminal = Terminal::attached()
            .filter(|_| was_shown && stdout().is_terminal() && !self.artifact_id.is_empty());
        let Some(mut terminal) = terminal else {
            return Ok(());
        };
        let question = "\nPress p to promote this review, so that trusted agents can read it, or any other key to leave it:";
        if terminal.key(question).await == Some(b'p') {
            let request = PromoteArtifactRequest {
                artifact_id: self.artifact_id.clone(),
                text: self.review.markdown(),
                ..Default::default()
            };
            let comment = api
                .quarantine()
                .promote_artifact(request)
                .await?
                .into_inner()
                .comment
                .unwrap_or_default();
            note(format_args!("Promoted to issue {}.", comment.issue_id));
        }
        Ok(())
    }
}
