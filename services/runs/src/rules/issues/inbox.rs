//! Limits how many issues one untrusted run or bridge key can put before people.
//!
//! Such an owner has a fixed number of places in the inbox. An issue that it takes back before any
//! person has acted keeps its place for a day, so asking and withdrawing cannot flood people with
//! notifications. Past the limit, the owner's own request is refused. An issue that Paddock itself
//! must hand to a person is held back, and is shown when a place is free.

use std::time::Duration;

use paddock_api::{Error, Result};
use paddock_trust::{AnyId, CompanyId, Reason};

use super::{issue::Issue, transition::ChangedBy};
use crate::rules::notices::{Event, Notice};

pub const PLACES: u32 = 100;
pub const WITHDRAWN_COUNTS_FOR: Duration = Duration::from_secs(24 * 60 * 60);

/// An untrusted run or a bridge key that has put issues before people.
pub struct InboxOwner {
    pub company: CompanyId,
    pub id: AnyId,
}

/// How a new entry in the inbox starts.
#[derive(Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum EntryState {
    Shown,
    Held,
}

/// Whose places a change to `issue` uses, if anyone's.
pub fn owner(issue: &Issue, by: ChangedBy<'_>) -> Option<AnyId> {
    match by {
        ChangedBy::Caller(caller) => caller.quota_owner(),
        ChangedBy::System => issue.quota_owner,
    }
}

/// Decides on a new entry for an owner that has `free_places`.
pub fn admit(free_places: u32, by: ChangedBy<'_>) -> Result<EntryState> {
    if free_places > 0 {
        return Ok(EntryState::Shown);
    }
    if matches!(by, ChangedBy::System) {
        return Ok(EntryState::Held);
    }
    let message = format!(
        "an untrusted run or key may have {PLACES} issues waiting for people, and this is one more"
    );
    Err(Error::new(Reason::LimitExceeded, message).next("wait until a person has dealt with one"))
}

/// The notice for people about `issue`, if it waits for one of them.
pub fn notice(issue: &Issue) -> Option<Notice> {
    if !issue.is_for_person() {
        return None;
    }
    let notice = Notice::new(
        Event::IssueWaiting,
        issue.company,
        issue.id.any(),
        issue.need()?,
    );
    Some(notice.on(Some(issue.id), issue.assignee))
}
