//! The one type for points in time.

use std::{
    ops::{Add, Sub},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use prost_types::Timestamp;

/// Microseconds since the Unix epoch, which is how times are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub i64);

#[cfg(feature = "controlled-clock")]
thread_local! {
    static SKIPPED: std::cell::Cell<Duration> = const { std::cell::Cell::new(Duration::ZERO) };
}

fn micros(duration: Duration) -> i64 {
    duration.as_micros().try_into().unwrap_or(i64::MAX)
}

impl Time {
    pub fn now() -> Self {
        let now = SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default();
        #[cfg(feature = "controlled-clock")]
        let now = now + SKIPPED.get();
        Self(micros(now))
    }

    /// Moves this thread's clock on, for a simulation whose services all run on it.
    #[cfg(feature = "controlled-clock")]
    pub fn skip(duration: Duration) {
        SKIPPED.set(SKIPPED.get() + duration);
    }

    /// Puts this thread's clock right again.
    #[cfg(feature = "controlled-clock")]
    pub fn stop_skipping() {
        SKIPPED.take();
    }

    /// How long after `earlier` this is, or zero.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(micros(duration)))
    }
}

impl Sub<Duration> for Time {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(micros(duration)))
    }
}

impl From<Time> for Timestamp {
    fn from(time: Time) -> Self {
        (UNIX_EPOCH + time.since(Time(0))).into()
    }
}

impl From<Timestamp> for Time {
    fn from(stamp: Timestamp) -> Self {
        Self(
            stamp
                .seconds
                .saturating_mul(1_000_000)
                .saturating_add(i64::from(stamp.nanos) / 1_000),
        )
    }
}
