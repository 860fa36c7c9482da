//! How often an issue's agent may be run while it gets nowhere.

use std::time::Duration;

use paddock_api::Time;

/// The `rest_until` of an issue on which no run starts until a person has acted.
pub const UNTIL_A_PERSON_ACTS: Time = Time(i64::MAX);

const RUNS_BEFORE_BACKOFF: u32 = 3;
const FIRST_BACKOFF: Duration = Duration::from_secs(30);
const MAX_IDLE_RUNS: u32 = 6;
/// Delegating looks like progress, and can go round in a circle too.
const MAX_UNATTENDED_RUNS: u32 = 50;

#[derive(Clone, Copy, PartialEq, prost::Message)]
pub struct Throttle {
    /// Runs since the last progress.
    #[prost(uint32, tag = "1")]
    idle_runs: u32,
    /// Runs since a person last did anything on the issue.
    #[prost(uint32, tag = "2")]
    unattended_runs: u32,
    /// The issue has had its one recovery since the last progress.
    #[prost(bool, tag = "3")]
    pub recovered: bool,
}

impl Throttle {
    /// Counts a run that left the issue open, and returns the earliest time for the next.
    pub fn note_run(&mut self, now: Time) -> Time {
        self.idle_runs += 1;
        self.unattended_runs += 1;
        self.next_run(now)
    }

    /// Starts the count of idle runs afresh, and returns the earliest time for the next run.
    pub fn note_progress(&mut self, now: Time) -> Time {
        self.idle_runs = 0;
        self.recovered = false;
        self.next_run(now)
    }

    fn next_run(self, now: Time) -> Time {
        if self.idle_runs >= MAX_IDLE_RUNS || self.unattended_runs >= MAX_UNATTENDED_RUNS {
            return UNTIL_A_PERSON_ACTS;
        }
        match self.idle_runs.checked_sub(RUNS_BEFORE_BACKOFF) {
            Some(doublings) => now + FIRST_BACKOFF * 2_u32.pow(doublings),
            None => now,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::fixtures::NOW;

    #[test]
    fn idle_runs_back_off_and_then_wait_for_a_person() {
        let mut throttle = Throttle::default();
        for seconds in [0, 0, 30, 60, 120] {
            assert_eq!(throttle.note_run(NOW).since(NOW).as_secs(), seconds);
        }
        assert_eq!(throttle.note_run(NOW), UNTIL_A_PERSON_ACTS);
        assert_eq!(throttle.note_progress(NOW), NOW);
    }

    #[test]
    fn progress_does_not_lift_the_limit_on_unattended_runs() {
        let mut throttle = Throttle::default();
        for _ in 0..MAX_UNATTENDED_RUNS {
            assert_eq!(throttle.note_progress(NOW), NOW);
            throttle.note_run(NOW);
        }
        assert_eq!(throttle.note_progress(NOW), UNTIL_A_PERSON_ACTS);
    }
}
