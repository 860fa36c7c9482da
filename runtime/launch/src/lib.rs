//! Sets up one run, carries it out and cleans up after it.
//!
//! A client stages a private copy of a repository as a [`StagedWorkspace`], describes the run in a
//! [`RunRequest`], and calls [`launch`]:
//!
//! ```text
//! check -> create the issue, run and bindings -> run here, or submit -> remove the bindings
//!          `records`                             `runner`     `submit`
//! ```
//!
//! A [`Runner`] carries a run out on this host, in a sandbox from a [`driver::SandboxDriver`]. The
//! deployed runner service uses the same code for the runs that it takes from the queue.

mod agent_files;
pub mod driver;
mod frontend;
mod interaction;
mod launch;
mod model_key;
mod output;
mod placement;
mod records;
mod report;
mod request;
mod retry;
mod runner;
mod sandbox_options;
mod source;
mod submit;
mod transfer;
mod unrecorded;
mod warnings;

pub use crate::{
    agent_files::LoadAgentFiles,
    frontend::Frontend,
    interaction::Interaction,
    launch::{LaunchError, launch},
    model_key::{CloudCli, FoundCli, HostEnvironment, KeySource, ModelKey},
    output::{Output, OutputLock, OutputTarget},
    placement::Placement,
    records::default_agent,
    report::Report,
    request::{InjectedSecret, NewIssue, Program, RunRequest, Work},
    runner::{ClaimedRun, Job, JobBuild, PrepareJob, RunLog, Runner, provenance},
    sandbox_options::{SandboxOptions, coding_agent_spec},
    source::{Commit, Revision, StagedWorkspace, Staging},
    transfer::fetch_output,
};
