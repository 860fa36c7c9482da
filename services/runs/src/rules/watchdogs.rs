//! The task watchdog: an agent that is woken once for each way in which a subtree has stopped.

use paddock_api::{Error, Result, Time, runs as pb};
use paddock_guard::Stamped;
use paddock_trust::{AgentId, AnyId, Id, Reader, Reason};

use super::{runs::Run, wakes::Cause};

pub const MAX_INSTRUCTIONS: usize = 64 << 10;
pub const MAX_REPAIRS: usize = 50;
/// Each repair makes the subtree stop in a new way, so repairs too could go on for ever. After
/// this many wakes, a person is told.
pub const MAX_WAKES: u32 = 10;

pub struct Watchdog {
    pub agent: AgentId,
    pub instructions: Stamped,
    /// Wakes from before this time were an earlier watchdog's.
    pub set_at: Time,
}

impl Watchdog {
    /// The cause of a wake for a subtree that has stopped with this fingerprint.
    pub fn cause(&self, fingerprint: [u8; 32]) -> Cause {
        let id = AnyId::derived(paddock_keys::array(&fingerprint));
        Cause {
            occasion: self.set_at.0,
            ..Cause::once(id)
        }
    }

    pub fn message(&self, reader: Reader<'_>) -> Result<pb::Watchdog> {
        Ok(pb::Watchdog {
            agent_id: self.agent.to_string(),
            instructions: self.instructions.text(reader)?,
        })
    }
}

/// Checks that the agent of a watchdog's `run` is still the watchdog of its issue.
pub fn check_still_watching(run: &Run, watchdog: Option<&Watchdog>) -> Result<()> {
    if watchdog.is_some_and(|watchdog| watchdog.agent == run.agent) {
        return Ok(());
    }
    let message = "the issue does not have this agent as its watchdog";
    Err(Error::new(Reason::SubtreeChanged, message).next("exit"))
}

/// Checks that the subtree is as it was when the watchdog's `run` started.
pub fn check_subtree_unchanged(run: &Run, fingerprint: [u8; 32]) -> Result<()> {
    if fingerprint == *run.details.fingerprint {
        return Ok(());
    }
    let message = "the subtree has changed since this run started";
    Err(Error::new(Reason::SubtreeChanged, message)
        .next("exit; make all repairs in one `paddock watchdog repair`"))
}
