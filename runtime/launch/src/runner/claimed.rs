//! A run that this runner has claimed.

use std::time::Duration;

use paddock_api::{
    Time,
    common::{Preset, Text},
    policy::Launch,
    runs::{ClaimRunResponse, Issue, Run, Submission, Wake},
};
use paddock_server::trace;
use secrecy::SecretString;
use tracing::Span;

/// What the runs service hands over with a successful claim.
pub struct ClaimedRun {
    pub run: Run,
    pub issue: Issue,
    /// What policy admitted the run with: its command, variables, bindings and instructions.
    pub launch: Launch,
    /// Set if a client submitted the run, with a workspace of its own.
    pub submission: Option<Submission>,
    pub(super) token: SecretString,
    pub(super) wakes: Vec<Wake>,
    /// Set if the run is a watchdog's.
    pub(super) watchdog_instructions: Option<Text>,
    trace_links: Vec<String>,
}

impl From<ClaimRunResponse> for ClaimedRun {
    fn from(response: ClaimRunResponse) -> Self {
        Self {
            run: response.run.unwrap_or_default(),
            issue: response.issue.unwrap_or_default(),
            launch: response.launch.unwrap_or_default(),
            submission: response.submission,
            token: response.token.into(),
            wakes: response.wakes,
            watchdog_instructions: response.watchdog_instructions,
            trace_links: response.trace_links,
        }
    }
}

impl ClaimedRun {
    /// Whether the run has any preset but the standard one.
    pub fn is_contained(&self) -> bool {
        self.run.preset() != Preset::Standard
    }

    /// Whether the run is neither contained nor tainted.
    pub fn is_trusted(&self) -> bool {
        !self.run.is_untrusted()
    }

    /// How long the run may take. Both times are the server's, so this host's clock does not count.
    pub(super) fn timeout(&self) -> Duration {
        match (self.run.start_time, self.run.deadline) {
            (Some(start), Some(deadline)) => Time::from(deadline).since(start.into()),
            _ => Duration::ZERO,
        }
    }

    /// The run's span. It continues the trace of whoever submitted the run, and is linked to
    /// whatever woke it.
    pub(super) fn span(&self) -> Span {
        let span = tracing::info_span!(
            "invoke_agent",
            gen_ai.operation.name = "invoke_agent",
            gen_ai.agent.id = self.run.agent_id,
            paddock.run.id = self.run.id,
            paddock.issue.id = self.run.issue_id,
            paddock.preset = %self.run.preset(),
        );
        if let Some(submission) = &self.submission {
            trace::set_parent(&span, &submission.trace_parent);
        }
        for cause in &self.trace_links {
            trace::link(&span, cause);
        }
        span
    }
}
