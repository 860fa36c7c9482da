//! What a reviewer wrote, and the offer to promote it.

use std::io::{IsTerminal, stdout};

use anyhow::{Result, ensure};
use paddock_api::{
    Channel, all,
    common::{Disposition, Text},
    runs::{GetReviewRequest, ListCommentsRequest, PromoteArtifactRequest, Review},
};

use crate::{commands::run::terminal::Terminal, print::note};

/// A reviewer's own words, which are untrusted.
#[derive(Default)]
pub struct WrittenReview {
    pub review: Review,
    /// The quarantined comments that its run made on its issue.
    pub notes: Vec<String>,
    /// The review's id in quarantine. It is empty if the review is not there.
    pub artifact_id: String,
}

impl WrittenReview {
    /// Loads the review that a run gave. With an empty `run_id`, it loads the one that the issue
    /// was finished with.
    pub async fn load(api: &Channel, issue_id: String, run_id: String) -> Result<Self> {
        let request = GetReviewRequest {
            issue_id: issue_id.clone(),
            run_id: run_id.clone(),
            ..Default::default()
        };
        let found = api.issues().get_review(request).await?.into_inner();
        ensure!(
            !found.withheld,
            "the review is withheld from this caller until a person promotes it"
        );
        let request = ListCommentsRequest {
            issue_id,
            ..Default::default()
        };
        let mut notes = Vec::new();
        for comment in all!(api.issues(), list_comments, request, comments) {
            if let Some(body) = comment.body
                && is_quarantined(&body, &run_id)
            {
                notes.push(body.text);
            }
        }
        Ok(Self {
            review: found.review.unwrap_or_default(),
            notes,
            artifact_id: found.artifact_id,
        })
    }

    /// Offers to promote the review with one key. Call it only after printing the review as text,
    /// because a person may promote only what they have just been shown.
    pub async fn offer_promotion(&self, api: &Channel) -> Result<()> {
        if self.artifact_id.is_empty() || !stdout().is_terminal() {
            return Ok(());
        }
        let Some(mut terminal) = Terminal::attached() else {
            return Ok(());
        };
        let question = "\nPress p to promote this review, so that trusted agents can read it, \
                        or any other key to leave it:";
        if terminal.ask_for_key(question).await != Some(b'p') {
            return Ok(());
        }
        let request = PromoteArtifactRequest {
            artifact_id: self.artifact_id.clone(),
            text: self.review.markdown(),
            ..Default::default()
        };
        let reply = api.quarantine().promote_artifact(request).await?;
        let comment = reply.into_inner().comment.unwrap_or_default();
        note(format_args!("Promoted to issue {}.", comment.issue_id));
        Ok(())
    }
}

/// Whether `text` is in quarantine and came from this run, or from any if `run_id` is empty.
fn is_quarantined(text: &Text, run_id: &str) -> bool {
    let Some(stamp) = &text.source_trust else {
        return false;
    };
    let is_from_run = run_id.is_empty() || stamp.source_run_id == run_id;
    is_from_run && stamp.disposition() == Disposition::Quarantined
}
