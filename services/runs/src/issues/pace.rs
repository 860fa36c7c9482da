//! How often an issue's agent may be run while it gets nowhere. No I/O.

use std::time::Duration;

use paddock_api::Time;

/// Until a person acts.
pub const HELD: Time = Time(i64::MAX);

const RUNS_BEFORE_COOLING: u32 = 3;
const FIRST_COOLING: Duration = Duration::from_secs(30);
const MAX_IDLE_RUNS: u32 = 6;
/// Delegating looks like progress, and can go round in a circle too.
const MAX_UNATTENDED_RUNS: u32 = 50;

#[derive(Clone, Copy, PartialEq, prost::Message)]
pub struct Pace {
    /// Runs since the last progress.
    #[prost(uint32, tag = "1")]
    idle: u32,
    /// Runs since a person last did anything on the issue.
    #[prost(uint32, tag = "2")]
    unattended: u32,
    /// It has had its one recovery since the last progress.
    #[prost(bool, tag = "3")]
    pub recovered: bool,
}

impl Pace {
    /// Counts a run that left the issue open, and gives the earliest time for the next.
    pub fn ran(&mut self, now: Time) -> Time {
        (self.idle, self.unattended) = (self.idle + 1, self.unattended + 1);
        self.rest(now)
    }

    pub fn progress(&mut self, now: Time) -> Time {
        self.idle = 0;
        self.recovered = false;
        self.rest(now)
    }

    fn rest(self, now: Time) -> Time {
        match self.idle.checked_sub(RUNS_BEFORE_COOLING) {
            _ if self.idle >= MAX_IDLE_RUNS || self.unattended >= MAX_UNATTENDED_RUNS => HELD,
            Some(over) => now + FIRST_COOLING * 2_u32.pow(over),
            None => now,
        }
    }
}
