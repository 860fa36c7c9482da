//! What a run came to, for people and as JSON.

use std::path::PathBuf;

use anyhow::Result;
use paddock_api::runs::{Findings, Run, Step, StepState, StopReason, Verdict};
use paddock_text::inert_line;
use paddock_trust::Reason;
use serde_json::{Value, json};
use strum::VariantArray;

use crate::{failure, json, print::note};

const FILES_SHOWN: usize = 8;

/// It is filled in as the run goes on, so that a failure at any point has something to show.
#[derive(Default)]
pub struct Summary {
    pub run: Option<Run>,
    pub findings: Option<Findings>,
    pub withheld_files: Vec<String>,
    pub quarantined: usize,
    pub steps: Vec<Step>,
    pub patch: Option<PathBuf>,
    pub problem: Option<anyhow::Error>,
}

impl Summary {
    pub fn json(&self) -> Result<Value> {
        let run = self.run.as_ref().map(json::of).transpose()?.unwrap_or_default();
        let error = self.problem.as_ref().map(|problem| {
            let api = failure::from_api(problem);
            let violations: Vec<_> = api.iter().flat_map(|error| &error.violations).map(|violation| violation.reason).collect();
            json!({"reason": api.map(|error| error.reason), "message": failure::sentence(problem), "violations": violations})
        });
        Ok(json!({
            "run_id": run["id"],
            "issue_id": run["issue_id"],
            "preset": run["preset"],
            "status": run.get("status").unwrap_or(&json!("failed")),
            "stop_reason": run.get("stop_reason").unwrap_or(&json!(StopReason::LaunchFailed.to_string())),
            "exit_code": run["exit_code"],
            "verdict": run["verdict"],
            "findings": self.findings.as_ref().map(json::of).transpose()?,
            "withheld_files": self.withheld_files,
            "refusals": run.get("refusals").unwrap_or(&json!([])),
            "patch": self.patch.as_ref().map(|path| path.to_string_lossy()),
            "error": error,
        }))
    }

    /// A run that never started has only its error to show.
    pub fn print(&self) {
        let Some(run) = self
            .run
            .as_ref()
            .filter(|run| run.start_time.is_some() && run.stop_reason() != StopReason::LaunchFailed)
        else {
            return;
        };
        let row = |label: &str, text: &str| note(format_args!("{label:9} {text}"));
        note("\n── paddock ──");
        row("verdict", &self.verdict(run));
        let exit = run.exit_code.map(|code| format!(", exit {code}")).unwrap_or_default();
        row("run", &format!("{} {} ({}{exit}) as {}", run.id, run.status(), run.stop_reason(), run.preset()));
        for (i, refusal) in run.refusals.iter().enumerate() {
            let action = Some(refusal.action.as_str())
                .filter(|action| !action.is_empty())
                .unwrap_or("an unknown method");
            let times = if refusal.count > 1 { format!(" ×{}", refusal.count) } else { String::new() };
            let meaning = refusal.reason.parse().map_or("", Reason::meaning);
            row(
                if i == 0 { "refused" } else { "" },
                &format!("{action}{times} ({}): {meaning}", refusal.reason),
            );
        }
        if !self.withheld_files.is_empty() {
            let shown: Vec<_> =
                self.withheld_files.iter().take(FILES_SHOWN).map(|name| inert_line(name)).collect();
            let more = self.withheld_files.len() - shown.len();
            row(
                "withheld",
                &(shown.join(", ") + &if more > 0 { format!(" and {more} more") } else { String::new() }),
            );
        }
        if !self.steps.is_empty() {
            let count = |state: &StepState| {
                Some(self.steps.iter().filter(|step| step.state() == *state).count())
                    .filter(|count| *count > 0)
            };
            let counts: Vec<_> = StepState::VARIANTS
                .iter()
                .filter_map(|state| Some(format!("{} {state}", count(state)?)))
                .collect();
            row("steps", &format!("{}: paddock explain {}", counts.join(", "), run.id));
        }
        if self.quarantined > 0 {
            row(
                "wrote",
                &format!("{} in quarantine: paddock quarantine list --run {}", self.quarantined, run.id),
            );
        }
        match &self.patch {
            Some(path) => row(
                "patch",
                &format!("{} (untrusted: read it before `git apply`)", inert_line(&path.to_string_lossy())),
            ),
            None => row("patch", "none"),
        }
    }

    fn verdict(&self, run: &Run) -> String {
        let Some(Findings { critical, high, medium, low }) = self.findings else {
            return match run.verdict() {
                Verdict::Unspecified => "none".into(),
                Verdict::Inconclusive => "inconclusive (the agent gave none)".into(),
                verdict => verdict.to_string(),
            };
        };
        let counts = [(critical, "critical"), (high, "high"), (medium, "medium"), (low, "low")];
        let counts: Vec<_> = counts
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, name)| format!("{count} {name}"))
            .collect();
        if counts.is_empty() {
            run.verdict().to_string()
        } else {
            format!("{} ({})", run.verdict(), counts.join(", "))
        }
    }
}
