//! Keeps any one identity from taking all of a replica, and an untrusted one from filling the audit
//! log.

use std::{
    num::NonZeroU32,
    sync::atomic::{AtomicU32, Ordering},
    time::Duration,
};

use governor::{DefaultKeyedRateLimiter, Quota};
use paddock_api::{Error, Result};
use paddock_trust::{ActorKind, AnyId, Reason, Service, Standing};

use crate::Identified;

/// About once in this many calls, the identities that have gone quiet are forgotten.
const PRUNE_EVERY: u32 = 10_000;
/// About what the audit record of a read or a refusal takes up, when many are packed together.
const PACKED_RECORD_BYTES: u64 = 128;
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

pub struct RateLimits {
    callers: DefaultKeyedRateLimiter<AnyId>,
    per_second: NonZeroU32,
    /// The daily limits, by the owner of each storage quota.
    untrusted: DefaultKeyedRateLimiter<AnyId>,
    per_day: NonZeroU32,
    calls: AtomicU32,
}

impl RateLimits {
    /// Makes the limits. Each call leaves an audit record, so an untrusted caller gets as many
    /// calls in a day as would fill `storage_quota`.
    pub fn new(per_second: NonZeroU32, storage_quota: u64) -> Self {
        let per_day = u32::try_from(storage_quota / PACKED_RECORD_BYTES).unwrap_or(u32::MAX);
        let per_day = NonZeroU32::new(per_day).unwrap_or(NonZeroU32::MIN);
        let daily = Quota::with_period(DAY / per_day.get()).unwrap_or(Quota::per_second(per_day));
        Self {
            callers: DefaultKeyedRateLimiter::keyed(Quota::per_second(per_second)),
            per_second,
            untrusted: DefaultKeyedRateLimiter::keyed(daily.allow_burst(per_day)),
            per_day,
            calls: 0.into(),
        }
    }

    /// Counts a call, and refuses it if its caller is past a limit.
    ///
    /// Services have no limit. Nor has a call that runs makes on behalf of one that it has
    /// admitted.
    pub fn admit(&self, Identified { standing, via, .. }: &Identified) -> Result<()> {
        let actor = standing.actor();
        let calls = self.calls.fetch_add(1, Ordering::Relaxed);
        if calls.is_multiple_of(PRUNE_EVERY) {
            self.callers.retain_recent();
            self.untrusted.retain_recent();
        }
        if actor.kind == ActorKind::Service || *via == Some(Service::Runs) {
            return Ok(());
        }
        if self.callers.check_key(&actor.id).is_err() {
            return Err(overloaded(format!(
                "this caller has made more than {} calls in a second",
                self.per_second
            )));
        }
        if daily_owner(standing).is_some_and(|owner| self.untrusted.check_key(&owner).is_err()) {
            let error = overloaded(format!(
                "this untrusted caller is past its {} calls in a day",
                self.per_day
            ));
            return Err(
                error.next("call less often, or have an operator raise PADDOCK_STORAGE_QUOTA")
            );
        }
        Ok(())
    }
}

/// Whose daily limit the caller's calls count against, if anybody's.
fn daily_owner(standing: &Standing) -> Option<AnyId> {
    // A run with no sponsor is bounded by its sandbox's own limit on calls.
    if standing.run().is_some_and(|run| run.sponsor.is_none()) {
        return None;
    }
    standing.quota_owner()
}

fn overloaded(message: String) -> Error {
    metrics::counter!("paddock_rpc_shed_total", "cause" => "rate_limit").increment(1);
    Error::new(Reason::Overloaded, message)
}
