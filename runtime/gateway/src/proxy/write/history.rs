//! Tells a repeat of a write from the same request made again on purpose, as in close, reopen, close. No I/O.
//!
//! A request's occurrences are numbered from 0 in each run, so a retry of the run arrives at the same step keys.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use paddock_api::{Error, Result, runs::StepState};
use paddock_trust::{AnyId, Id};

/// The different requests that are remembered for one run.
const MAX_REQUESTS: usize = 50_000;

/// Stands for a binding, and for all that is sent on it.
pub type RequestDigest = [u8; 32];

/// When a request that was made before is sent again.
#[derive(Clone, Copy)]
pub enum Resend {
    /// It asks for something and changes nothing.
    Query,
    /// Twice has the effect of once.
    Idempotent,
    /// The client has named it with an `Idempotency-Key`.
    Never,
    /// Another write on its binding may have undone it.
    AfterAnotherWrite,
}

/// One run's writes.
#[derive(Default)]
pub struct History(Mutex<Writes>);

#[derive(Default)]
struct Writes {
    /// For each binding, how many writes may have had an effect.
    effects: HashMap<String, u64>,
    latest: HashMap<RequestDigest, Occurrence>,
}

#[derive(Default)]
struct Occurrence {
    number: u32,
    /// Its binding's count of effects when it was last seen to be done.
    done_at: Option<u64>,
}

/// A write that is about to be put to the gate.
pub struct Attempt {
    binding_id: String,
    request: RequestDigest,
    resend: Resend,
    occurrence: u32,
}

impl Attempt {
    pub fn step_key(&self) -> String {
        match self.resend {
            Resend::Query | Resend::Idempotent => AnyId::generate().to_string(),
            Resend::Never | Resend::AfterAnotherWrite => {
                format!("{}-{}", hex::encode(self.request), self.occurrence)
            }
        }
    }
}

impl History {
    fn writes(&self) -> MutexGuard<'_, Writes> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn attempt(
        &self,
        binding_id: &str,
        request: RequestDigest,
        resend: Resend,
    ) -> Result<Attempt> {
        let occurrence = match resend {
            Resend::AfterAnotherWrite => self.writes().occurrence(binding_id, request)?,
            _ => 0,
        };
        Ok(Attempt {
            binding_id: binding_id.into(),
            request,
            resend,
            occurrence,
        })
    }

    /// Notes how an attempt ended. A replay counts as a success.
    pub fn record(&self, attempt: &Attempt, state: StepState) {
        if state == StepState::NotDone || matches!(attempt.resend, Resend::Query) {
            return;
        }
        let writes = &mut *self.writes();
        let effects = writes
            .effects
            .entry(attempt.binding_id.clone())
            .or_default();
        *effects += 1;
        if state == StepState::Succeeded
            && let Some(latest) = writes.latest.get_mut(&attempt.request)
            && latest.number == attempt.occurrence
        {
            latest.done_at = Some(*effects);
        }
    }
}

impl Writes {
    /// An occurrence that is not known to be done keeps its number, or a write whose outcome is unknown could be
    /// sent twice.
    fn occurrence(&mut self, binding_id: &str, request: RequestDigest) -> Result<u32> {
        if self.latest.len() >= MAX_REQUESTS && !self.latest.contains_key(&request) {
            let error = Error::too_large("a run", MAX_REQUESTS, "different brokered writes");
            return Err(error.next("give the request an `Idempotency-Key`"));
        }
        let effects = self.effects.get(binding_id).copied().unwrap_or_default();
        let latest = self.latest.entry(request).or_default();
        if latest.done_at.is_some_and(|done_at| done_at < effects) {
            *latest = Occurrence {
                number: latest.number + 1,
                done_at: None,
            };
        }
        Ok(latest.number)
    }
}
