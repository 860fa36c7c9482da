//! Collects what a caller's standing was read from, so that a cache knows when to drop it.

use paddock_api::Time;
use paddock_trust::AnyId;

/// A standing stays true until one of `ids` is in the change log, or until `good_until`.
pub struct Dependencies {
    pub ids: Vec<AnyId>,
    pub good_until: Time,
}

impl Dependencies {
    pub fn none() -> Self {
        Self {
            ids: Vec::new(),
            good_until: Time(i64::MAX),
        }
    }

    pub fn add(&mut self, id: AnyId) {
        self.ids.push(id);
    }

    /// Notes that something on which the standing rests expires at `time`.
    pub fn expire_by(&mut self, time: Time) {
        self.good_until = self.good_until.min(time);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_earliest_expiry_counts() {
        let mut dependencies = Dependencies::none();
        for time in [7, 3, 5] {
            dependencies.expire_by(Time(time));
        }
        assert_eq!(dependencies.good_until, Time(3));
    }
}
