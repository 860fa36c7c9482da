//! Keeps any one identity from taking all of a replica.

use std::num::NonZeroU32;

use governor::{DefaultKeyedRateLimiter, Quota};
use paddock_api::{Error, Result};
use paddock_trust::{ActorKind, AnyId, Reason, Service};

use crate::Identified;

/// About once in this many calls, the identities that have gone quiet are forgotten.
const TIDY_EVERY: u32 = 10_000;

pub struct Rates {
    callers: DefaultKeyedRateLimiter<AnyId>,
    per_second: NonZeroU32,
    calls: std::sync::atomic::AtomicU32,
}

impl Rates {
    pub fn new(per_second: NonZeroU32) -> Self {
        Self {
            callers: DefaultKeyedRateLimiter::keyed(Quota::per_second(per_second)),
            per_second,
            calls: 0.into(),
        }
    }

    /// A service is never held back, and nor is a call that runs makes to finish one that it has admitted.
    pub fn admit(&self, Identified { standing, via, .. }: &Identified) -> Result<()> {
        let actor = standing.actor();
        if self.calls.fetch_add(1, std::sync::atomic::Ordering::Relaxed).is_multiple_of(TIDY_EVERY) {
            self.callers.retain_recent();
        }
        if actor.kind == ActorKind::Service
            || *via == Some(Service::Runs)
            || self.callers.check_key(&actor.id).is_ok()
        {
            return Ok(());
        }
        metrics::counter!("paddock_rpc_shed_total", "cause" => "rate_limit").increment(1);
        Err(Error::new(
            Reason::Overloaded,
            format!("this caller has made more than {} calls in a second", self.per_second),
        ))
    }
}
