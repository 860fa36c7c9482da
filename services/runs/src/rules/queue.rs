//! The queue of runs that wait for a dispatcher.
//!
//! An agent has at most one queued run of each kind on an issue, and its wakes merge into that run.

use paddock_api::Time;
use paddock_trust::{AgentId, RunId};

/// What a queued run is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QueueKind {
    /// It will check the issue out.
    Task,
    Watchdog,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Urgency {
    /// The run waits for the blockers, and for whoever the issue was handed to.
    Normal,
    /// The run waits for neither.
    Urgent,
}

/// A queued run that would check its issue out.
pub struct QueuedRun {
    pub run: RunId,
    pub agent: AgentId,
    pub urgency: Urgency,
    /// A person queued it, with a workspace of their own.
    pub submitted: bool,
    pub created: Time,
}

/// The runs that are queued to check one issue out, oldest first.
#[derive(Default)]
pub struct QueuedRuns {
    /// Only the issue's own rest, or another run's checkout, keeps these from starting.
    pub ready: Vec<QueuedRun>,
    /// These wait for the blockers, or for whoever it was handed to.
    pub waiting: Vec<QueuedRun>,
}
