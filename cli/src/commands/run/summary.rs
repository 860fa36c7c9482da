//! What a run came to, for people and as JSON.

use std::path::PathBuf;

use anyhow::Result;
use paddock_api::{
    Channel, all,
    gate::{GATEWAY_ACTIONS, MODEL_TOOL, WRITE_TOOL},
    json, money,
    runs::{
        Findings, GetIssueRequest, ListArtifactsRequest, ListRunsRequest, ListStepsRequest, Run, Step,
        StepState, StopReason, Verdict,
    },
};
use paddock_gateway::{Blocked, Spend, Traffic};
use paddock_text::inert_line;
use paddock_trust::Reason;
use serde_json::{Value, json};
use strum::VariantArray;

use super::STOPPED;
use crate::{failure, print::note};

const FILES_SHOWN: usize = 8;

/// It is filled in as the run goes on, so that a failure at any point has something to show.
#[derive(Default)]
pub struct Summary {
    pub run: Option<Run>,
    pub findings: Option<Findings>,
    pub withheld_files: Vec<String>,
    pub quarantined: usize,
    pub steps: Vec<Step>,
    pub traffic: Traffic,
    pub patch: Option<PathBuf>,
    pub problem: Option<anyhow::Error>,
}

impl Summary {
    /// That of the last run on an issue, from the record.
    pub async fn of_issue(api: &Channel, issue_id: String) -> Result<Self> {
        let run = all!(api.runs(), list_runs, ListRunsRequest { issue_id, ..Default::default() }, runs).pop();
        let mut summary = Self { run, ..Self::default() };
        summary.complete(api).await.map(|()| summary)
    }

    /// Adds what the services know of the run.
    pub async fn complete(&mut self, api: &Channel) -> Result<()> {
        let Some(Run { id: run_id, issue_id, .. }) = self.run.clone() else { return Ok(()) };
        let issue = api.issues().get_issue(GetIssueRequest { issue_id }).await?.into_inner().issue;
        self.findings = issue.and_then(|issue| issue.findings);
        self.steps = all!(
            api.steps(),
            list_steps,
            ListStepsRequest { run_id: run_id.clone(), ..Default::default() },
            steps
        );
        self.quarantined = all!(
            api.quarantine(),
            list_artifacts,
            ListArtifactsRequest { run_id, ..Default::default() },
            artifacts
        )
        .len();
        Ok(())
    }

    /// Whether the agent gave a verdict, and ran to its end.
    pub fn is_complete(&self) -> bool {
        self.run.as_ref().is_some_and(|run| run.stop_reason() == StopReason::Completed)
    }

    /// Takes in how the attempt ended, and gives the exit code.
    pub fn conclude(&mut self, outcome: Result<()>, fail_on: &[Verdict]) -> i32 {
        let failed = outcome.is_err();
        self.problem = outcome.err().or(self.problem.take());
        let exited = [StopReason::Completed, StopReason::NoVerdict, StopReason::AgentFailed];
        match self.run.as_ref().filter(|run| !failed && exited.contains(&run.stop_reason())) {
            // No verdict is as good as an inconclusive one, whatever the preset.
            Some(run) if run.exit_code == Some(0) && run.verdict() == Verdict::Unspecified => {
                fail_on.contains(&Verdict::Inconclusive).into()
            }
            Some(run) if run.exit_code == Some(0) => fail_on.contains(&run.verdict()).into(),
            Some(run) => run.exit_code.unwrap_or(STOPPED),
            None => STOPPED,
        }
    }

    /// A line for each model.
    pub fn cost(&self) -> Vec<String> {
        let line = |spend: &Spend| {
            let Spend { model, calls, input_tokens, cached_tokens, output_tokens, unmetered_calls, .. } =
                spend;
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
        self.traffic.spend.iter().map(line).collect()
    }

    /// A line for each way in which a provider failed.
    pub fn failures(&self) -> Vec<String> {
        self.traffic.failures.iter().map(|(what, count)| format!("{} ×{count}", inert_line(what))).collect()
    }

    /// All that the gateway, the gate and the API refused. The details are untrusted.
    pub fn blocked(&self) -> Vec<Blocked> {
        let mut all = self.traffic.blocked.clone();
        let mut add = |reason: &str, detail: String, count| {
            let Ok(reason) = reason.parse() else { return };
            match all.iter_mut().find(|known| (known.reason, &known.detail) == (reason, &detail)) {
                Some(known) => known.count += count,
                None => all.push(Blocked { reason, detail, count }),
            }
        };
        let of_api = self.run.iter().flat_map(|run| &run.refusals).filter(|refusal| {
            self.traffic.blocked.is_empty() || !GATEWAY_ACTIONS.contains(&&*refusal.action)
        });
        // Where the gateway has given details, its counts in the record would only repeat them.
        for refusal in of_api {
            let action = paddock_api::field::given(&refusal.action).unwrap_or("an unknown method");
            add(
                &refusal.reason,
                format!("{action}: {}", refusal.reason.parse().map_or("", Reason::meaning)),
                refusal.count,
            );
        }
        for step in
            self.steps.iter().filter(|step| matches!(step.state(), StepState::Denied | StepState::Stopped))
        {
            let (tool, ruling) =
                (step.tool.clone().unwrap_or_default().text, step.ruling.clone().unwrap_or_default());
            if ![MODEL_TOOL, WRITE_TOOL].contains(&tool.as_str()) || self.traffic.blocked.is_empty() {
                add(&ruling.reason, format!("{tool}: {}", ruling.message), 1);
            }
        }
        all
    }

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
            "blocked": self.blocked(),
            "cost": {
                "money_micros": self.traffic.spend.iter().map(|spend| spend.money_micros).fold(0, u64::saturating_add),
                "tokens": self.traffic.spend.iter().map(|spend| spend.tokens).fold(0, u64::saturating_add),
                "models": self.traffic.spend,
            },
            "model_failures": self.traffic.failures,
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
        for (label, lines) in [("cost", self.cost()), ("provider", self.failures())] {
            lines.iter().enumerate().for_each(|(i, text)| row(if i == 0 { label } else { "" }, text));
        }
        for (i, Blocked { reason, detail, count }) in self.blocked().iter().enumerate() {
            let times = if *count > 1 { format!(" ×{count}") } else { String::new() };
            row(if i == 0 { "blocked" } else { "" }, &format!("({reason}){times} {}", inert_line(detail)));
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
        if let Some(path) = &self.patch {
            row(
                "patch",
                &format!("{} (untrusted: read it before `git apply`)", inert_line(&path.to_string_lossy())),
            );
        }
    }

    pub fn verdict(&self, run: &Run) -> String {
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
