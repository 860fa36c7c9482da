//! Which pending cards expire because of something that happened in the runs service.

use paddock_api::{
    Error, Result, Time, field,
    interactions::{ExpireCardsRequest, Expiry},
};
use paddock_trust::{IssueId, RunId};

/// The pending cards on one issue that are to expire.
pub struct ExpiringCards {
    pub issue: IssueId,
    /// Cards that were made after this time stay, since they came after the cause.
    pub before: Time,
    pub cause: ExpiryCause,
}

#[derive(Clone, Copy)]
pub enum ExpiryCause {
    /// All of the issue's cards expire.
    IssueClosed,
    /// The cards about the issue's title and description expire.
    IssueEdited,
    /// The cards of the run's steps expire.
    RunEnded(RunId),
}

impl ExpiringCards {
    pub fn parse(request: &ExpireCardsRequest, now: Time) -> Result<Self> {
        let issue = field::id("issue_id", &request.issue_id)?;
        let cause = match request.expiry() {
            Expiry::IssueClosed => ExpiryCause::IssueClosed,
            Expiry::StaleTarget => ExpiryCause::IssueEdited,
            Expiry::RunEnded => ExpiryCause::RunEnded(field::id("run_id", &request.run_id)?),
            Expiry::Deadline | Expiry::Unspecified => {
                return Err(Error::invalid("expiry", "is not one that runs decides"));
            }
        };
        Ok(Self {
            issue,
            before: request.before.map_or(now, Time::from),
            cause,
        })
    }

    /// What the cards will say of why they expired.
    pub fn expiry(&self) -> Expiry {
        match self.cause {
            ExpiryCause::IssueClosed => Expiry::IssueClosed,
            ExpiryCause::IssueEdited => Expiry::StaleTarget,
            ExpiryCause::RunEnded(_) => Expiry::RunEnded,
        }
    }
}
