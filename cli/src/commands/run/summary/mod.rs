//! What a run came to: the facts that the CLI collects, and its exit code. `text` and `json` show
//! them to people and to programs.

mod blocked;
mod json;
mod text;

use std::path::PathBuf;

use anyhow::Result;
use paddock_agents::Transcript;
use paddock_api::{
    Channel, all,
    runs::{
        Findings, GetReviewRequest, ListArtifactsRequest, ListStepsRequest, Run, RunResult, Step,
        StopReason, Usage, Verdict,
    },
};
use paddock_gateway::Blocked;
use paddock_launch::Report;
use paddock_text::inert_line;
use paddock_workspace::SourceRepository;

use super::{STOPPED, patch::SavedPatch, usage};
use crate::{failure, print::note};

/// How many names of a list of files are shown to a person.
pub const FILES_SHOWN: usize = 8;

/// It is filled in as the run goes on, so that a failure at any point has something to show.
#[derive(Default)]
pub struct Summary {
    pub run: Option<Run>,
    /// The verdict of a review that no run on its issue gave.
    pub verdict_without_run: Verdict,
    pub findings: Option<Findings>,
    pub withheld_files: Vec<String>,
    /// How many of the things that the run wrote are in quarantine.
    pub quarantined: usize,
    pub steps: Vec<Step>,
    pub result: RunResult,
    /// What the run's own budget was charged. That also counts what its steps reported, and what
    /// the runs below it spent.
    pub charged: Usage,
    pub refused_by_gateway: Vec<Blocked>,
    pub patch: Option<PathBuf>,
    /// The patch is not where it was asked for, or is nowhere. That fails the command, whatever the
    /// run came to.
    pub is_patch_missing: bool,
    /// An interactive coding agent's conversation.
    pub transcript: Option<Transcript>,
    /// What went wrong after the agent had ended, and changed nothing of its result.
    pub warnings: Vec<String>,
    pub problem: Option<anyhow::Error>,
}

impl Summary {
    pub fn set_source(&mut self, source: &SourceRepository) {
        self.result.provenance = Some(paddock_launch::provenance(&source.provenance()));
    }

    /// Shows a warning at once, and keeps it for the result. A repeated one is left out.
    pub fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            note(format_args!("paddock: warning: {}", inert_line(&warning)));
            self.warnings.push(warning);
        }
    }

    /// Warns of a failure. `effect` says what it means for the user.
    pub fn warn_of(&mut self, effect: &str, error: &anyhow::Error) {
        self.warn(format!("{effect}: {}", failure::sentence(error)));
    }

    pub fn warn_on_error(&mut self, effect: &str, outcome: Result<()>) {
        if let Err(error) = outcome {
            self.warn_of(effect, &error);
        }
    }

    pub fn add_patch(&mut self, saved: SavedPatch) {
        self.patch = saved.path;
        if let Some(warning) = saved.warning {
            self.warn(warning);
        }
        self.is_patch_missing = saved.failure.is_some();
        self.problem = saved.failure;
    }

    pub fn add_report(&mut self, report: Report) {
        self.run = Some(report.run);
        if self.problem.is_none() {
            self.problem = report.problem;
        }
        match report.transcript.transpose() {
            Ok(transcript) => self.transcript = transcript,
            Err(error) => self.warn_of("this conversation cannot be resumed", &error),
        }
        self.refused_by_gateway = report.traffic.blocked;
        if let Some(result) = report.result {
            self.result = result;
        }
    }

    /// Adds what the services know of the run.
    pub async fn load_records(&mut self, api: &Channel) -> Result<()> {
        let Some(run) = &self.run else {
            return Ok(());
        };
        let run_id = run.id.clone();
        let request = GetReviewRequest {
            issue_id: run.issue_id.clone(),
            run_id: run_id.clone(),
            ..Default::default()
        };
        let record = api.issues().get_review(request).await?.into_inner();
        self.findings = record.findings;
        // A result that was made on this host is whole, even if the service could not store it.
        let has_own_result = self.result.patch_notes.is_some();
        if !has_own_result && let Some(mut stored) = record.result {
            stored.provenance = self.result.provenance.take().or(stored.provenance);
            self.result = stored;
        }

        self.charged = usage::charged(api, &run_id).await?.unwrap_or_default();
        let request = ListStepsRequest {
            run_id: run_id.clone(),
            ..Default::default()
        };
        self.steps = all!(api.steps(), list_steps, request, steps);
        let request = ListArtifactsRequest {
            run_id,
            ..Default::default()
        };
        self.quarantined = all!(api.quarantine(), list_artifacts, request, artifacts).len();
        Ok(())
    }

    /// Whether the agent gave a verdict, and ran to its end.
    pub fn is_complete(&self) -> bool {
        let run = self.run.as_ref();
        run.is_some_and(|run| run.stop_reason() == StopReason::Completed)
    }

    pub fn verdict(&self) -> Verdict {
        match &self.run {
            Some(run) => run.verdict(),
            None => self.verdict_without_run,
        }
    }

    /// The verdict's name, if there is one.
    pub fn verdict_name(&self) -> Option<String> {
        match self.verdict() {
            Verdict::Unspecified => None,
            verdict => Some(verdict.to_string()),
        }
    }

    /// Takes in how the launch ended, and returns the command's exit code.
    pub fn conclude(&mut self, outcome: Result<()>, fail_on: &[Verdict]) -> i32 {
        if let Err(error) = outcome {
            self.problem = Some(error);
            return STOPPED;
        }
        match &self.run {
            Some(run) if !self.is_patch_missing => exit_code(run, fail_on),
            _ => STOPPED,
        }
    }
}

fn exit_code(run: &Run, fail_on: &[Verdict]) -> i32 {
    let exited_by_itself = matches!(
        run.stop_reason(),
        StopReason::Completed | StopReason::NoVerdict | StopReason::AgentFailed
    );
    if !exited_by_itself {
        return STOPPED;
    }
    if run.exit_code != Some(0) {
        return run.exit_code.unwrap_or(STOPPED);
    }
    // No verdict is as good as an inconclusive one, whatever the preset.
    let verdict = match run.verdict() {
        Verdict::Unspecified => Verdict::Inconclusive,
        verdict => verdict,
    };
    i32::from(fail_on.contains(&verdict))
}
