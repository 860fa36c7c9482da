//! Chooses each write's step key, which decides whether the write is sent or replayed. No I/O.
//!
//! A request can be repeated by accident, or on purpose, as in close, reopen, close. So the key is
//! the request's digest and the number of its occurrence, and a new occurrence begins only after
//! another write may have undone the last. Occurrences are numbered from 0 in each run, so a retry
//! of the run arrives at the same keys.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use paddock_api::{Error, Result, runs::StepState};
use paddock_trust::{AnyId, Id};

/// The most different requests that are tracked for one run.
const MAX_REQUESTS: usize = 50_000;

/// The digest of a binding's id and of everything in one request on it.
pub type RequestDigest = [u8; 32];

/// Whether a request that was made before is sent again.
#[derive(Clone, Copy)]
pub enum Resend {
    /// Always, because it asks for something and changes nothing.
    Query,
    /// Always, because twice has the effect of once.
    Idempotent,
    /// Never, because the client has named it with an `Idempotency-Key`.
    Never,
    /// Only after another write on its binding, which may have undone it.
    AfterAnotherWrite,
}

/// The writes that one run has made.
#[derive(Default)]
pub struct WriteHistory(Mutex<State>);

#[derive(Default)]
struct State {
    /// For each binding, how many writes may have had an effect.
    effects: HashMap<String, u64>,
    latest: HashMap<RequestDigest, Occurrence>,
}

#[derive(Default)]
struct Occurrence {
    number: u32,
    /// Its binding's count of effects when it was last seen to be done.
    effects_when_done: Option<u64>,
}

/// A write that is about to be put to the step gate.
pub struct WriteAttempt {
    binding_id: String,
    request: RequestDigest,
    resend: Resend,
    occurrence: u32,
}

impl WriteAttempt {
    pub fn step_key(&self) -> String {
        match self.resend {
            Resend::Query | Resend::Idempotent => AnyId::generate().to_string(),
            Resend::Never | Resend::AfterAnotherWrite => {
                format!("{}-{}", hex::encode(self.request), self.occurrence)
            }
        }
    }
}

impl WriteHistory {
    /// Begins an attempt at a request, and works out which occurrence of it this is.
    pub fn begin(
        &self,
        binding_id: &str,
        request: RequestDigest,
        resend: Resend,
    ) -> Result<WriteAttempt> {
        let occurrence = match resend {
            Resend::AfterAnotherWrite => self.state().current_occurrence(binding_id, request)?,
            Resend::Query | Resend::Idempotent | Resend::Never => 0,
        };
        Ok(WriteAttempt {
            binding_id: binding_id.into(),
            request,
            resend,
            occurrence,
        })
    }

    /// Records how an attempt ended. A replay counts as a success.
    pub fn record(&self, attempt: &WriteAttempt, outcome: StepState) {
        if outcome == StepState::NotDone || matches!(attempt.resend, Resend::Query) {
            return;
        }
        let state = &mut *self.state();
        let effects = state.effects.entry(attempt.binding_id.clone()).or_default();
        *effects += 1;
        if outcome == StepState::Succeeded
            && let Some(latest) = state.latest.get_mut(&attempt.request)
            && latest.number == attempt.occurrence
        {
            latest.effects_when_done = Some(*effects);
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    /// Returns the number of a request's occurrence, after starting a new one if that is due.
    ///
    /// An occurrence that is not known to be done keeps its number. Otherwise a write whose outcome
    /// is unknown could be sent twice.
    fn current_occurrence(&mut self, binding_id: &str, request: RequestDigest) -> Result<u32> {
        if self.latest.len() >= MAX_REQUESTS && !self.latest.contains_key(&request) {
            let error = Error::too_large("a run", MAX_REQUESTS, "different brokered writes");
            return Err(error.next("give the request an `Idempotency-Key`"));
        }
        let effects = self.effects.get(binding_id).copied().unwrap_or_default();
        let latest = self.latest.entry(request).or_default();
        if let Some(effects_when_done) = latest.effects_when_done
            && effects_when_done < effects
        {
            latest.number += 1;
            latest.effects_when_done = None;
        }
        Ok(latest.number)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLOSE: RequestDigest = [1; 32];
    const REOPEN: RequestDigest = [2; 32];

    /// Makes a write that ends in `outcome`, and returns its step key.
    fn write(history: &WriteHistory, request: RequestDigest, outcome: StepState) -> String {
        let attempt = history
            .begin("binding", request, Resend::AfterAnotherWrite)
            .unwrap();
        history.record(&attempt, outcome);
        attempt.step_key()
    }

    #[test]
    fn a_repeat_gets_a_new_key_only_after_another_write_that_may_have_had_an_effect() {
        let history = WriteHistory::default();
        let first = write(&history, CLOSE, StepState::Succeeded);
        assert_eq!(write(&history, CLOSE, StepState::Succeeded), first);

        write(&history, REOPEN, StepState::NotDone);
        assert_eq!(write(&history, CLOSE, StepState::Succeeded), first);

        write(&history, REOPEN, StepState::Unknown);
        assert_ne!(write(&history, CLOSE, StepState::Succeeded), first);
    }

    #[test]
    fn a_write_whose_outcome_is_unknown_keeps_its_key() {
        let history = WriteHistory::default();
        let first = write(&history, CLOSE, StepState::Unknown);
        write(&history, REOPEN, StepState::Succeeded);
        assert_eq!(write(&history, CLOSE, StepState::Unknown), first);
    }
}
