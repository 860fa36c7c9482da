//! Reviews: one record for each time that an issue was finished.

use paddock_api::{
    Error, Result,
    field::{self, or_empty},
    runs::{Findings, FinishIssueRequest, GetReviewResponse, Review, Verdict},
};
use paddock_guard::Stamped;
use paddock_trust::{AnyId, Reader, RunId, Standing};

/// What a caller finishes an issue with, after it has been checked.
pub struct Conclusion {
    pub verdict: Option<Verdict>,
    /// The counts of the review's findings, or with no review, those that the caller gave.
    pub findings: Findings,
    pub review: Option<Review>,
}

impl Conclusion {
    pub fn parse(request: &FinishIssueRequest, caller: &Standing) -> Result<Self> {
        let verdict = field::choice("verdict", request.verdict)?;
        if verdict.is_none() && caller.resolution.containment().is_some() {
            return Err(Error::invalid("verdict", "is required of a contained run"));
        }
        let review = request.review.clone().map(Review::checked).transpose()?;
        let findings = match &review {
            Some(review) => review.counts(),
            None => request.findings.unwrap_or_default(),
        };
        Ok(Self {
            verdict,
            findings,
            review,
        })
    }
}

pub struct ReviewRecord {
    pub id: AnyId,
    pub run: Option<RunId>,
    pub verdict: Option<Verdict>,
    /// Stored format 2 kept no counts of a review that had been replaced.
    pub findings: Option<Findings>,
    pub content: Option<Stamped<Review>>,
    pub artifact: Option<AnyId>,
}

/// Which of an issue's reviews a caller asks for.
#[derive(Clone, Copy)]
pub enum WhichReview {
    /// By its own id or its artifact's. They differ only for a review of an earlier stored format.
    ById(AnyId),
    LatestOfRun(RunId),
    /// The one that the issue is finished with.
    Current,
}

impl ReviewRecord {
    pub fn message(&self, reader: Reader<'_>) -> Result<GetReviewResponse> {
        let mut response = GetReviewResponse {
            artifact_id: or_empty(self.artifact),
            run_id: or_empty(self.run),
            verdict: self.verdict.unwrap_or_default().into(),
            findings: self.verdict.and(self.findings),
            ..Default::default()
        };
        if let Some(content) = &self.content {
            let shown = content.show(reader)?;
            response.withheld = shown.content.is_none();
            response.review = shown.content;
            response.source_trust = shown.stamp;
        }
        Ok(response)
    }
}
