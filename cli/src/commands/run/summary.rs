//! What a run came to, for people and as JSON.

use std::path::PathBuf;

use anyhow::Result;
use paddock_api::{
    Channel, all,
    field::given,
    gate::{GATEWAY_ACTIONS, MODEL_TOOL, WRITE_TOOL},
    json, money,
    runs::{
        Findings, GetReviewRequest, Level, ListArtifactsRequest, ListBudgetsRequest,
        ListStepsRequest, ModelSpend, Payer, Provenance, Run, RunResult, Step, StepState,
        StopReason, Usage, Verdict,
    },
};
use paddock_display::patch::Note;
use paddock_gateway::Blocked;
use paddock_text::inert_line;
use paddock_trust::Reason;
use serde_json::{Value, json};
use strum::VariantArray;

use super::{STOPPED, patch::Saved};
use crate::{failure, print::note};

pub const FILES_SHOWN: usize = 8;

/// It is filled in as the run goes on, so that a failure at any point has something to show.
#[derive(Default)]
pub struct Summary {
    pub run: Option<Run>,
    /// For a review that no run on its issue gave.
    pub verdict_without_run: Verdict,
    pub findings: Option<Findings>,
    pub withheld_files: Vec<String>,
    pub quarantined: usize,
    pub steps: Vec<Step>,
    pub result: RunResult,
    /// What the run's own budget was charged.
    pub charged: Usage,
    pub refused_by_gateway: Vec<Blocked>,
    pub patch: Option<PathBuf>,
    /// The patch is not where it was asked for, or is nowhere. That fails the command, whatever the run came to.
    pub is_patch_missing: bool,
    /// What went wrong after the agent had ended, and changed nothing of its result.
    pub warnings: Vec<String>,
    pub problem: Option<anyhow::Error>,
}

impl Summary {
    /// Turns a failure into a warning, which is shown at once. `effect` says what it means for the user.
    pub fn tolerate(&mut self, effect: &str, outcome: Result<()>) {
        if let Err(error) = outcome {
            self.warn(format!("{effect}: {}", failure::sentence(&error)));
        }
    }

    pub fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            note(format_args!("paddock: warning: {}", inert_line(&warning)));
            self.warnings.push(warning);
        }
    }

    pub fn add_patch(&mut self, saved: Saved) {
        self.patch = saved.path;
        saved
            .warning
            .into_iter()
            .for_each(|warning| self.warn(warning));
        self.is_patch_missing = saved.failure.is_some();
        self.problem = saved.failure;
    }

    /// Adds what the services know of the run.
    pub async fn complete(&mut self, api: &Channel) -> Result<()> {
        let Some(Run {
            id: run_id,
            issue_id,
            ..
        }) = self.run.clone()
        else {
            return Ok(());
        };
        let request = GetReviewRequest {
            issue_id,
            run_id: run_id.clone(),
            ..Default::default()
        };
        let record = api.issues().get_review(request).await?.into_inner();
        self.findings = record.findings;
        // A result that was made on this host is whole already, even if the service could not store it.
        if let Some(stored) = record.result.filter(|_| self.result.patch_notes.is_none()) {
            let provenance = self.result.provenance.take().or(stored.provenance.clone());
            self.result = RunResult {
                provenance,
                ..stored
            };
        }

        let payer = Some(Payer {
            level: Level::Run.into(),
            id: run_id.clone(),
        });
        let accounts = api
            .budgets()
            .list_budgets(ListBudgetsRequest {
                payer,
                ..Default::default()
            })
            .await?;
        self.charged = accounts
            .into_inner()
            .accounts
            .pop()
            .and_then(|account| account.spent)
            .unwrap_or_default();
        self.steps = all!(
            api.steps(),
            list_steps,
            ListStepsRequest {
                run_id: run_id.clone(),
                ..Default::default()
            },
            steps
        );
        self.quarantined = all!(
            api.quarantine(),
            list_artifacts,
            ListArtifactsRequest {
                run_id,
                ..Default::default()
            },
            artifacts
        )
        .len();
        Ok(())
    }

    /// Whether the agent gave a verdict, and ran to its end.
    pub fn is_complete(&self) -> bool {
        self.run
            .as_ref()
            .is_some_and(|run| run.stop_reason() == StopReason::Completed)
    }

    /// Takes in how the attempt ended, and gives the exit code.
    pub fn conclude(&mut self, outcome: Result<()>, fail_on: &[Verdict]) -> i32 {
        let failed = outcome.is_err() || self.is_patch_missing;
        self.problem = outcome.err().or(self.problem.take());
        let exited = [
            StopReason::Completed,
            StopReason::NoVerdict,
            StopReason::AgentFailed,
        ];
        match self
            .run
            .as_ref()
            .filter(|run| !failed && exited.contains(&run.stop_reason()))
        {
            // No verdict is as good as an inconclusive one, whatever the preset.
            Some(run) if run.exit_code == Some(0) && run.verdict() == Verdict::Unspecified => {
                fail_on.contains(&Verdict::Inconclusive).into()
            }
            Some(run) if run.exit_code == Some(0) => fail_on.contains(&run.verdict()).into(),
            Some(run) => run.exit_code.unwrap_or(STOPPED),
            None => STOPPED,
        }
    }

    /// The run's budget also counts what its steps reported, and what the runs below it spent.
    fn total(&self) -> Usage {
        let mut total = Usage::default();
        for spend in &self.result.spend {
            total.money_micros = total.money_micros.saturating_add(spend.money_micros);
            total.tokens = total.tokens.saturating_add(spend.tokens);
        }
        total.money_micros = total.money_micros.max(self.charged.money_micros);
        total.tokens = total.tokens.max(self.charged.tokens);
        total
    }

    /// A line for each model, and one for the total if that is more.
    pub fn cost(&self) -> Vec<String> {
        let line = |spend: &ModelSpend| {
            let ModelSpend {
                model,
                calls,
                input_tokens,
                cached_tokens,
                output_tokens,
                unmetered_calls,
                ..
            } = spend;
            let amount = money::show(spend.money_micros);
            let amount = if spend.priced {
                amount
            } else {
                format!("at most {amount} (it has no price: see `paddock price set`)")
            };
            let unmetered = Some(unmetered_calls).filter(|count| **count > 0);
            let unmetered =
                unmetered.map(|count| format!(", and {count} charged in full for lack of figures"));
            format!(
                "{amount} for {model}: {calls} call{}, {input_tokens} tokens in ({cached_tokens} cached), {output_tokens} out{}",
                if *calls == 1 { "" } else { "s" },
                unmetered.unwrap_or_default()
            )
        };
        let mut lines: Vec<_> = self.result.spend.iter().map(line).collect();
        let metered = self
            .result
            .spend
            .iter()
            .map(|spend| spend.money_micros)
            .fold(0, u64::saturating_add);
        if self.charged.money_micros > metered {
            lines.push(format!("{} in all", money::show(self.charged.money_micros)));
        }
        lines
    }

    /// A line for each way in which a provider failed.
    pub fn failures(&self) -> Vec<String> {
        let failures = self.result.model_failures.iter();
        failures
            .map(|one| format!("{} ×{}", inert_line(&one.failure), one.count))
            .collect()
    }

    /// The repository and the commits, each with its label.
    pub fn provenance(&self) -> Vec<(&'static str, String)> {
        let Some(Provenance {
            repository,
            commit,
            base,
            merge_base,
            ..
        }) = &self.result.provenance
        else {
            return Vec::new();
        };
        let mut rows = vec![("repo", repository.clone()), ("commit", commit.clone())];
        if base != merge_base {
            rows.push(("base", format!("{base}, from the merge base {merge_base}")));
        } else if !base.is_empty() {
            rows.push(("base", base.clone()));
        }
        rows.into_iter()
            .map(|(label, text)| (label, inert_line(&text).into_owned()))
            .collect()
    }

    /// What was masked in the patch or left out of it, and what in it needs care.
    pub fn patch_notes(&self, most_names: usize) -> Vec<Note> {
        self.result
            .patch_notes
            .iter()
            .flat_map(|notes| paddock_display::patch::notes(notes, most_names))
            .collect()
    }

    pub fn verdict(&self) -> Verdict {
        self.run
            .as_ref()
            .map_or(self.verdict_without_run, Run::verdict)
    }

    /// All that the gateway, the gate and the API refused. The details are untrusted.
    pub fn blocked(&self) -> Vec<Blocked> {
        let mut all = self.refused_by_gateway.clone();
        let mut add = |reason: &str, detail: String, count| {
            let Ok(reason) = reason.parse() else { return };
            match all
                .iter_mut()
                .find(|known| (known.reason, &known.detail) == (reason, &detail))
            {
                Some(known) => known.count += count,
                None => all.push(Blocked {
                    reason,
                    detail,
                    count,
                }),
            }
        };
        let of_api = self
            .run
            .iter()
            .flat_map(|run| &run.refusals)
            .filter(|refusal| {
                self.refused_by_gateway.is_empty() || !GATEWAY_ACTIONS.contains(&&*refusal.action)
            });
        // Where the gateway has given details, its counts in the record would only repeat them.
        for refusal in of_api {
            let action = given(&refusal.action).unwrap_or("an unknown method");
            add(
                &refusal.reason,
                format!(
                    "{action}: {}",
                    refusal.reason.parse().map_or("", Reason::meaning)
                ),
                refusal.count,
            );
        }
        for step in self
            .steps
            .iter()
            .filter(|step| matches!(step.state(), StepState::Denied | StepState::Stopped))
        {
            let tool = step.tool.clone().unwrap_or_default().text;
            let ruling = step.ruling.clone().unwrap_or_default();
            if ![MODEL_TOOL, WRITE_TOOL].contains(&tool.as_str())
                || self.refused_by_gateway.is_empty()
            {
                add(&ruling.reason, format!("{tool}: {}", ruling.message), 1);
            }
        }
        all
    }

    pub fn json(&self) -> Result<Value> {
        let run = self
            .run
            .as_ref()
            .map(json::of)
            .transpose()?
            .unwrap_or_default();
        let error = self.problem.as_ref().map(|problem| {
            let api = failure::from_api(problem);
            let violations: Vec<_> = api.iter().flat_map(|error| &error.violations).map(|violation| violation.reason).collect();
            json!({"reason": api.map(|error| error.reason), "message": failure::sentence(problem), "violations": violations})
        });
        let provenance = self.result.provenance.clone().unwrap_or_default();
        let verdict = Some(self.verdict()).filter(|verdict| *verdict != Verdict::Unspecified);
        let models: Vec<_> = self
            .result
            .spend
            .iter()
            .map(json::of)
            .collect::<Result<_, _>>()?;
        let failures = self
            .result
            .model_failures
            .iter()
            .map(|one| (one.failure.clone(), json!(one.count)));
        let total = self.total();
        Ok(json!({
            "run_id": run["id"],
            "issue_id": run["issue_id"],
            "preset": run["preset"],
            "status": run.get("status").unwrap_or(&json!("failed")),
            "stop_reason": run.get("stop_reason").unwrap_or(&json!(StopReason::LaunchFailed.to_string())),
            "exit_code": run["exit_code"],
            "repository": given(&provenance.repository),
            "directory": given(&provenance.directory),
            "commit": given(&provenance.commit),
            "base": given(&provenance.base),
            "merge_base": given(&provenance.merge_base),
            "verdict": verdict.map(|verdict| verdict.to_string()),
            "findings": self.findings.as_ref().map(json::of).transpose()?,
            "withheld_files": self.withheld_files,
            "refusals": run.get("refusals").unwrap_or(&json!([])),
            "blocked": self.blocked(),
            "cost": {"money_micros": total.money_micros, "tokens": total.tokens, "models": models},
            "model_failures": serde_json::Map::from_iter(failures),
            "patch": self.patch.as_ref().map(|path| path.to_string_lossy()),
            "patch_notes": json::of(&self.result.patch_notes.clone().unwrap_or_default())?,
            "warnings": self.warnings,
            "error": error,
        }))
    }

    /// A run that never started has only its error to show.
    pub fn print(&self) {
        let Some(run) = self.run.as_ref().filter(|run| {
            run.start_time.is_some() && run.stop_reason() != StopReason::LaunchFailed
        }) else {
            return;
        };
        let row = |label: &str, text: &str| note(format_args!("{label:9} {text}"));
        note("\n── paddock ──");
        row("verdict", &self.verdict_in_words());
        let exit = run
            .exit_code
            .map(|code| format!(", exit {code}"))
            .unwrap_or_default();
        row(
            "run",
            &format!(
                "{} {} ({}{exit}) as {}",
                run.id,
                run.status(),
                run.stop_reason(),
                run.preset()
            ),
        );
        self.provenance()
            .iter()
            .for_each(|(label, text)| row(label, text));
        for (label, lines) in [("cost", self.cost()), ("provider", self.failures())] {
            lines
                .iter()
                .enumerate()
                .for_each(|(i, text)| row(if i == 0 { label } else { "" }, text));
        }
        for (
            i,
            Blocked {
                reason,
                detail,
                count,
            },
        ) in self.blocked().iter().enumerate()
        {
            let times = if *count > 1 {
                format!(" ×{count}")
            } else {
                String::new()
            };
            row(
                if i == 0 { "blocked" } else { "" },
                &format!("({reason}){times} {}", inert_line(detail)),
            );
        }
        if matches!(
            run.stop_reason(),
            StopReason::StepLimit | StopReason::TokenExhausted | StopReason::CostExceeded
        ) {
            row(
                "budget",
                "raise the run's own with --max-money, --max-tokens or --max-steps, and others with `paddock budget`",
            );
        }
        if !self.withheld_files.is_empty() {
            let shown: Vec<_> = self
                .withheld_files
                .iter()
                .take(FILES_SHOWN)
                .map(|name| inert_line(name))
                .collect();
            let more = self.withheld_files.len() - shown.len();
            row(
                "withheld",
                &(shown.join(", ")
                    + &if more > 0 {
                        format!(" and {more} more")
                    } else {
                        String::new()
                    }),
            );
        }
        if !self.steps.is_empty() {
            let count = |state: &StepState| {
                Some(
                    self.steps
                        .iter()
                        .filter(|step| step.state() == *state)
                        .count(),
                )
                .filter(|count| *count > 0)
            };
            let counts: Vec<_> = StepState::VARIANTS
                .iter()
                .filter_map(|state| Some(format!("{} {state}", count(state)?)))
                .collect();
            row(
                "steps",
                &format!("{}: paddock explain {}", counts.join(", "), run.id),
            );
        }
        if self.quarantined > 0 {
            row(
                "wrote",
                &format!(
                    "{} in quarantine: paddock quarantine list --run {}",
                    self.quarantined, run.id
                ),
            );
        }
        if let Some(path) = &self.patch {
            row(
                "patch",
                &format!(
                    "{} (untrusted: read it before `git apply`)",
                    inert_line(&path.to_string_lossy())
                ),
            );
        }
        self.patch_notes(FILES_SHOWN)
            .iter()
            .for_each(|note| row(note.label, &inert_line(&note.text)));
    }

    pub fn verdict_in_words(&self) -> String {
        let verdict = self.verdict();
        let Some(Findings {
            critical,
            high,
            medium,
            low,
        }) = self.findings
        else {
            return match verdict {
                Verdict::Unspecified => "none".into(),
                Verdict::Inconclusive => "inconclusive (the agent gave none)".into(),
                verdict => verdict.to_string(),
            };
        };
        let counts = [
            (critical, "critical"),
            (high, "high"),
            (medium, "medium"),
            (low, "low"),
        ];
        let counts: Vec<_> = counts
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, name)| format!("{count} {name}"))
            .collect();
        if counts.is_empty() {
            verdict.to_string()
        } else {
            format!("{verdict} ({})", counts.join(", "))
        }
    }
}
