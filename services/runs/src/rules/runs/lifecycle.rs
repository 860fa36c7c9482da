//! The moves that a run makes from its claim to its end.

use std::time::Duration;

use paddock_api::{
    Error, METHODS, Result, Time,
    bounds::{MAX_REFUSALS, MAX_STORED_PATCH},
    common::Preset,
    field,
    gate::GATEWAY_ACTIONS,
    policy::Launch,
    runs::{
        Decision, FinishRunRequest, Refusal, Ruling, RunStatus as Status, RuntimeServiceState,
        StopReason, Verdict,
    },
};
use paddock_trust::{Actor, Reason, Standing};

use super::run::Run;
use crate::rules::{
    artifacts::promotion_target,
    issues::Issue,
    notices::{Event, Notice},
};

/// A run is halted when one step has gone wrong this often with no success in between.
const MAX_FAILURES_OF_ONE_STEP: usize = 5;
/// A run is halted when this many steps have gone wrong with no success in between.
const MAX_FAILURES: usize = 100;

/// Whether a claim may be repeated.
#[derive(Clone, Copy)]
pub enum Repeat {
    /// The run's holder may repeat it, as after a lost reply.
    AllowedFor(Actor),
    /// Not even the holder may. Dispatch claims like this, since runners can share a credential.
    Refused,
}

/// What a run's holder reports once the agent has ended.
pub struct HolderReport {
    /// There is none when the agent exited by itself.
    pub stop_reason: Option<StopReason>,
    pub exit_code: Option<i32>,
    pub refusals: Vec<Refusal>,
    pub patch: String,
}

impl HolderReport {
    pub fn parse(request: FinishRunRequest) -> Result<Self> {
        let stop_reason = field::choice("stop_reason", request.stop_reason)?;
        if !stop_reason.is_none_or(holder_may_report) {
            return Err(Error::invalid(
                "stop_reason",
                "must be left out when the agent exited by itself",
            ));
        }
        field::count("refusals", request.refusals.len(), MAX_REFUSALS)?;
        // A run's record is shown unstamped, so it may hold only words that Paddock knows.
        if !request.refusals.iter().all(is_known_refusal) {
            return Err(Error::invalid(
                "refusals",
                "must name known actions and reasons",
            ));
        }
        if request.patch.len() > MAX_STORED_PATCH {
            return Err(Error::too_large("patch", MAX_STORED_PATCH, "bytes"));
        }
        Ok(Self {
            stop_reason,
            exit_code: request.exit_code,
            refusals: request.refusals,
            patch: request.patch,
        })
    }
}

/// The other endings are the server's to decide.
fn holder_may_report(reason: StopReason) -> bool {
    matches!(
        reason,
        StopReason::AdmissionRefused
            | StopReason::Cancelled
            | StopReason::DeadlineExceeded
            | StopReason::LaunchFailed
            | StopReason::ProcessLost
            | StopReason::ResourceLimit
    )
}

fn is_known_refusal(refusal: &Refusal) -> bool {
    let action = refusal.action.as_str();
    let is_known_action = action.is_empty()
        || GATEWAY_ACTIONS.contains(&action)
        || METHODS.iter().any(|method| method.action == action);
    is_known_action && refusal.reason.parse::<Reason>().is_ok()
}

impl Run {
    /// Has it keep the boundary and the taint of `earlier`.
    pub fn inherit(&mut self, earlier: &Self) {
        self.tainted |= earlier.tainted;
        // A run that has started has the boundaries of its own forebears in its snapshot.
        if !earlier.has_started() {
            self.details
                .forebears
                .extend_from_slice(&earlier.details.forebears);
        }
        self.details.forebears.push(earlier.id.to_string());
    }

    /// Makes it the attempt that follows `earlier`.
    pub fn become_retry_of(&mut self, earlier: &Self) {
        self.inherit(earlier);
        self.retry_of = Some(earlier.id);
        self.details.attempt = earlier.details.attempt + 1;
    }

    pub fn check_claimable(&self, repeat: Repeat) -> Result<()> {
        let is_claimable = match (self.status, repeat) {
            (Status::Queued, _) => true,
            (Status::Running, Repeat::AllowedFor(caller)) => self.holder == Some(caller),
            _ => false,
        };
        if !is_claimable {
            return Err(self.illegal_move());
        }
        Ok(())
    }

    /// Takes over what policy has granted it. `granted` is the standing that it will have.
    pub fn accept_grant(&mut self, granted: &Standing, launch: Option<&Launch>, issue: &Issue) {
        self.preset = granted.resolution.preset().map(Into::into);
        self.tainted = granted.run().is_none_or(|run| run.tainted);
        self.promote_to = Some(promotion_target(granted, issue.id, issue.parent));
        self.details.services.clear();
        let Some(launch) = launch else { return };
        for service in &launch.services {
            self.details.services.push(RuntimeServiceState {
                name: service.name.clone(),
                running: true,
            });
        }
        if self.details.woken && launch.timeout_seconds > 0 {
            self.timeout = Duration::from_secs(launch.timeout_seconds.into());
        }
    }

    pub fn start(&mut self, holder: Actor, now: Time) {
        self.status = Status::Running;
        self.holder = Some(holder);
        self.started.get_or_insert(now);
        self.details.admission_faults.clear();
        self.lease_expires = Some(now + self.next_lease(now));
    }

    pub fn set_service(&mut self, wanted: &RuntimeServiceState) -> Result<()> {
        self.check_running()?;
        let mut services = self.details.services.iter_mut();
        let Some(service) = services.find(|service| service.name == wanted.name) else {
            return Err(Error::not_found("runtime service in the run's environment"));
        };
        service.running = wanted.running;
        Ok(())
    }

    pub fn note_step_succeeded(&mut self) {
        self.details.failed_steps.clear();
    }

    /// Counts a step that failed or was denied, and halts a run that gets nowhere. `action` is the
    /// digest of the step's tool and arguments.
    pub fn note_step_failed(&mut self, action: &[u8]) {
        let step = u64::from_be_bytes(paddock_keys::array(action));
        let failed = &mut self.details.failed_steps;
        failed.push(step);
        let repeats = failed.iter().filter(|other| **other == step).count();
        if failed.len() < MAX_FAILURES && repeats < MAX_FAILURES_OF_ONE_STEP {
            return;
        }
        failed.clear();
        let message = "your steps keep failing or being denied; report what you have, and exit";
        self.details.halt.get_or_insert(Ruling {
            decision: Decision::Stop.into(),
            reason: Reason::NoProgress.to_string(),
            stop_reason: StopReason::NoProgress.into(),
            message: message.into(),
            ..Ruling::default()
        });
    }

    /// Lets a halted run take steps again.
    pub fn resume(&mut self) -> Result<()> {
        if self.status != Status::Running {
            return Err(self
                .illegal_move()
                .next("retry it with `paddock run --retry`"));
        }
        self.details.halt = None;
        Ok(())
    }

    /// Why it must be ended, if its lease has lapsed.
    pub fn lapse_reason(&self, now: Time) -> Option<StopReason> {
        let expires = self.lease_expires?;
        if expires > now {
            None
        } else if self.is_overdue(expires) {
            Some(StopReason::DeadlineExceeded)
        } else {
            Some(StopReason::ProcessLost)
        }
    }

    /// How much time it is charged for if it ends now. Time after its lease lapsed does not count.
    pub fn time_used(&self, now: Time) -> Duration {
        let Some(started) = self.started else {
            return Duration::ZERO;
        };
        let until = self.lease_expires.map_or(now, |expires| expires.min(now));
        until.since(started).min(self.timeout)
    }

    /// Ends it, unless it has ended already. With no `reason`, the agent exited by itself.
    pub fn end(&mut self, reason: Option<StopReason>, now: Time) {
        if self.has_ended() {
            return;
        }
        let reason = reason.unwrap_or_else(|| self.reason_for_exit());
        self.status = match reason {
            StopReason::Completed | StopReason::NoVerdict => Status::Succeeded,
            StopReason::Cancelled | StopReason::Paused | StopReason::Superseded => {
                Status::Cancelled
            }
            StopReason::DeadlineExceeded => Status::TimedOut,
            _ => Status::Failed,
        };
        if self.owes_verdict() {
            self.verdict = Some(Verdict::Inconclusive);
        }
        self.stop_reason = Some(reason);
        self.ended = Some(now);
        self.lease_expires = None;
        self.details.env.clear();
        for service in &mut self.details.services {
            service.running = false;
        }
    }

    /// What people are told of its end, if it failed or timed out.
    pub fn stopped_notice(&self) -> Option<Notice> {
        if !matches!(self.status, Status::Failed | Status::TimedOut) {
            return None;
        }
        Some(self.notice(Event::RunStopped, self.stop_reason?))
    }

    fn owes_verdict(&self) -> bool {
        self.preset == Some(Preset::LowTrustReview) && self.verdict.is_none()
    }

    fn reason_for_exit(&self) -> StopReason {
        if let Some(halt) = &self.details.halt {
            return halt.stop_reason();
        }
        match self.exit_code {
            Some(0) if self.owes_verdict() => StopReason::NoVerdict,
            Some(0) => StopReason::Completed,
            _ => StopReason::AgentFailed,
        }
    }
}

#[cfg(test)]
mod tests {
    use paddock_api::runs::IssueStatus;

    use super::*;
    use crate::rules::fixtures::{NOW, issue, run_on};

    fn running() -> Run {
        let mut run = run_on(&issue(IssueStatus::Todo));
        run.start(Actor::SYSTEM, NOW);
        run
    }

    #[test]
    fn the_first_ending_stands_and_takes_the_lease() {
        let mut run = running();
        assert!(run.is_leased(NOW));
        run.end(Some(StopReason::Cancelled), NOW);
        run.end(Some(StopReason::ProcessLost), NOW);
        assert_eq!(run.stop_reason, Some(StopReason::Cancelled));
        assert!(!run.is_leased(NOW));
    }

    #[test]
    fn a_contained_run_that_gives_no_verdict_is_inconclusive() {
        let mut run = running();
        run.preset = Some(Preset::LowTrustReview);
        run.exit_code = Some(0);
        run.end(None, NOW);
        assert_eq!(run.stop_reason, Some(StopReason::NoVerdict));
        assert_eq!(run.verdict, Some(Verdict::Inconclusive));
    }

    #[test]
    fn only_the_holder_repeats_a_claim_and_never_through_dispatch() {
        let run = running();
        assert!(
            run.check_claimable(Repeat::AllowedFor(Actor::SYSTEM))
                .is_ok()
        );
        assert!(run.check_claimable(Repeat::Refused).is_err());
    }

    #[test]
    fn a_step_that_keeps_failing_halts_the_run_unless_another_succeeds() {
        let mut run = running();
        for _ in 1..MAX_FAILURES_OF_ONE_STEP {
            run.note_step_failed(&[1; 32]);
        }
        run.note_step_succeeded();
        for _ in 0..MAX_FAILURES_OF_ONE_STEP {
            assert_eq!(run.details.halt, None);
            run.note_step_failed(&[1; 32]);
        }
        assert_eq!(
            run.details.halt.unwrap().stop_reason(),
            StopReason::NoProgress
        );
    }
}
