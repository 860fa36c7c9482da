//! Comments on issues.

use paddock_api::{
    Result, Time, field,
    runs::{self as pb, Promotion},
};
use paddock_guard::Stamped;
use paddock_trust::{Actor, AnyId, IssueId, Reader, Standing};

use super::{
    derived_id,
    issues::{Issue, fields::MAX_TEXT},
};

pub struct Comment {
    pub id: AnyId,
    pub issue: IssueId,
    pub author: Actor,
    pub body: Stamped,
    /// The artifact that it is a promoted copy of.
    pub artifact: Option<AnyId>,
    pub created: Time,
}

impl Comment {
    /// Tells `parent` that its contained `child` has stopped, and nothing that the child wrote.
    /// There is one such comment for each status.
    pub fn relay(parent: IssueId, child: &Issue, now: Time) -> Self {
        let text = format!("The contained issue {} is {}.", child.id, child.status);
        Self {
            id: derived_id(&[&child.id.to_string(), &child.status.to_string()]),
            issue: parent,
            author: Actor::SYSTEM,
            body: Stamped::declared(text),
            artifact: None,
            created: now,
        }
    }

    pub fn message(&self, reader: Reader<'_>) -> Result<pb::Comment> {
        Ok(pb::Comment {
            id: self.id.to_string(),
            issue_id: self.issue.to_string(),
            body: self.body.text(reader)?,
            author: Some(self.author.into()),
            create_time: Some(self.created.into()),
            promotion: self.artifact.map(|id| Promotion {
                artifact_id: id.to_string(),
            }),
        })
    }
}

/// Checks the text of a new comment.
pub fn body(text: &str) -> Result<&str> {
    field::filled("body", text, MAX_TEXT)
}

/// What follows from a new comment, in this order.
#[derive(Debug, PartialEq)]
pub struct CommentEffects {
    pub store_issue: bool,
    pub wake_assignee: bool,
}

/// Notes on `issue` that `author` has commented on it.
pub fn apply(issue: &mut Issue, author: &Standing) -> CommentEffects {
    // An agent's own comment does not wake it, whichever of its runs wrote it.
    let wake_assignee = issue.assignee.is_some() && author.agent() != issue.assignee;
    let sponsor_before = issue.details.sponsor.clone();
    if wake_assignee {
        issue.note_sponsoring_caller(author);
    }
    if author.is_person() {
        issue.note_person();
    }
    CommentEffects {
        store_issue: author.is_person() || issue.details.sponsor != sponsor_before,
        wake_assignee,
    }
}

#[cfg(test)]
mod tests {
    use paddock_api::runs::IssueStatus;

    use super::*;
    use crate::rules::fixtures::{issue, run_on, standing_of};

    #[test]
    fn an_agents_own_comment_does_not_wake_it() {
        let mut issue = issue(IssueStatus::Todo);
        let author = standing_of(&run_on(&issue));
        let effects = apply(&mut issue, &author);
        assert_eq!(
            effects,
            CommentEffects {
                store_issue: false,
                wake_assignee: false
            }
        );
    }

    #[test]
    fn an_untrusted_run_sponsors_the_work_that_its_comment_wakes() {
        let mut other = run_on(&issue(IssueStatus::Todo));
        other.tainted = true;
        let mut issue = issue(IssueStatus::Todo);
        let effects = apply(&mut issue, &standing_of(&other));
        assert_eq!(
            effects,
            CommentEffects {
                store_issue: true,
                wake_assignee: true
            }
        );
        assert_eq!(issue.details.sponsor, other.id.to_string());
    }
}
