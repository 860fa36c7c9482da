//! Proofs that a transaction holds a lock. Only the store's lock functions make them.
//!
//! Every transaction takes its locks in one order, so that no two wait for each other:
//!
//! ```text
//! the company's graph -> running runs, by id -> issues        -> accounts, and with them the
//! HeldLock<Graph>        Locked<Run>, Fence     Locked<Issue>    keys of steps: Locked<Ledger>
//! ```
//!
//! A lock function demands the proof of the lock before it, and a write demands the proof of the
//! lock that covers it. The few functions that start further along the order say so in their names.
//! Without the graph's lock, a transaction locks at most one issue, because that uses up its
//! [`Fence`].
//!
//! The types cannot show that a lock is not taken too late, or whom a transaction serves. So a
//! write that a run may call must begin with `usecases::locking`, which takes the first locks and
//! the fence together.

use std::{
    collections::BTreeMap,
    marker::PhantomData,
    ops::{Deref, DerefMut},
};

use paddock_api::{Error, Result, Time};
use paddock_trust::{Reason, RunId, Standing};

use crate::rules::runs::Run;

/// Stands for how a company's issues stand to each other: statuses, assignees and blockers.
pub enum Graph {}

/// Proof that the transaction has locked a `T`.
pub struct HeldLock<T>(PhantomData<fn() -> T>);

impl<T> HeldLock<T> {
    pub(super) fn new() -> Self {
        Self(PhantomData)
    }
}

impl<T> Clone for HeldLock<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for HeldLock<T> {}

/// A value whose rows no other transaction can change until this one ends.
pub struct Locked<T>(T);

impl<T> Locked<T> {
    pub(super) fn new(value: T) -> Self {
        Self(value)
    }

    pub fn held(&self) -> HeldLock<T> {
        HeldLock::new()
    }

    /// Gives up the proof, for a value that is only read from here on.
    pub fn into_inner(self) -> T {
        self.0
    }
}

impl<T> Deref for Locked<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Locked<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

/// Proof that the caller may still write: it is no run, or its run is locked and has its lease.
///
/// A call that was admitted just before its run ended gets none, so a run that has lost its issue
/// cannot write.
pub struct Fence {
    run: Option<RunId>,
}

/// Several runs that were locked together.
pub struct LockedRuns(BTreeMap<RunId, Locked<Run>>);

impl LockedRuns {
    pub(super) fn new(runs: impl Iterator<Item = Run>) -> Self {
        Self(runs.map(|run| (run.id, Locked(run))).collect())
    }

    pub fn held(&self) -> HeldLock<Run> {
        HeldLock::new()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Run> {
        self.0.values().map(|run| &run.0)
    }

    /// Refuses a caller that is a run, unless it is among these and has its lease.
    pub fn fence(&self, caller: &Standing) -> Result<Fence> {
        let Some(run) = caller.run() else {
            return Ok(Fence { run: None });
        };
        match self.0.get(&run.id) {
            Some(run) if run.is_leased(Time::now()) => Ok(Fence { run: Some(run.id) }),
            _ => Err(Error::plain(Reason::CheckoutLost)),
        }
    }

    /// The run that has passed `fence`, if the caller is a run.
    pub fn caller(&self, fence: &Fence) -> Option<&Run> {
        self.0.get(&fence.run?).map(|run| &run.0)
    }

    /// Takes out the run that has passed `fence`, in order to change it.
    pub fn take_caller(&mut self, fence: &Fence) -> Result<Locked<Run>> {
        let run = fence.run.and_then(|id| self.0.remove(&id));
        run.ok_or_else(|| Error::plain(Reason::CheckoutLost))
    }
}

#[cfg(test)]
mod tests {
    use paddock_api::runs::{IssueStatus, StopReason};
    use paddock_trust::Actor;

    use super::*;
    use crate::rules::fixtures::{issue, person, run_on, standing_of};

    #[test]
    fn a_person_and_a_leased_run_pass_the_fence_and_an_ended_run_does_not() {
        let mut live = run_on(&issue(IssueStatus::Todo));
        let mut ended = run_on(&issue(IssueStatus::Todo));
        live.start(Actor::SYSTEM, Time::now());
        ended.start(Actor::SYSTEM, Time::now());
        ended.end(Some(StopReason::Cancelled), Time::now());
        let live_caller = standing_of(&live);
        let ended_caller = standing_of(&ended);

        let runs = LockedRuns::new([live, ended].into_iter());
        assert!(runs.fence(&person()).is_ok());
        assert!(runs.fence(&live_caller).is_ok());
        assert_eq!(
            runs.fence(&ended_caller).err().unwrap().reason,
            Reason::CheckoutLost
        );
    }
}
