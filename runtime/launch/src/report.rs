//! What a run came to.

use paddock_agents::Transcript;
use paddock_api::{
    Error,
    runs::{Run, RunResult},
};
use paddock_gateway::Traffic;

/// The outcome of a run that was claimed, whether or not its agent started.
#[derive(Default)]
pub struct Report {
    /// The run's record. With `unrecorded`, it holds the ending and verdict that the runner saw.
    pub run: Run,
    /// Why the runs service could not be told that the run has ended.
    pub unrecorded: Option<Error>,
    /// `None` if this host did not carry the run out.
    pub result: Option<RunResult>,
    /// The agent's changes, which are untrusted. It is empty if there are none.
    pub patch: Vec<u8>,
    /// An interactive coding agent's conversation, if it had one, or why that could not be kept.
    pub transcript: Option<anyhow::Result<Transcript>>,
    /// What passed through the run's gateway.
    pub traffic: Traffic,
    /// Why the agent could not start, or what stopped it, if the stop reason does not say it all.
    pub problem: Option<anyhow::Error>,
}
