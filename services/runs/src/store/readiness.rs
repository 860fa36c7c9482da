//! The one definition of when a queued run is ready, for the statements that need it.

/// The rows `b` and `x` of the blockers that are not yet done, for the issue whose id is the SQL
/// expression `issue`.
pub fn open_blockers(issue: &str) -> String {
    format!(
        "blockers b JOIN issues x ON x.id = b.blocker_id
         WHERE b.issue_id = {issue} AND x.status <> 'done'"
    )
}

/// The condition that the issue whose id is the SQL expression `issue` has a blocker not yet done.
pub fn has_open_blocker(issue: &str) -> String {
    format!("EXISTS (SELECT 1 FROM {})", open_blockers(issue))
}

/// The condition that the queued run `q` waits neither for the blockers of its issue `i` nor for
/// whoever that was handed to. The issue may still be resting, or be checked out.
pub fn is_ready() -> String {
    let is_blocked = has_open_blocker("i.id");
    format!("(q.urgent OR NOT i.handed_on AND NOT {is_blocked})")
}
