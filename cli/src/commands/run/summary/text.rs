//! A run's summary for people.

use paddock_api::{
    money,
    runs::{Findings, ModelSpend, Run, StepState, StopReason, Verdict},
};
use paddock_display::patch::Note;
use paddock_gateway::Blocked;
use paddock_text::inert_line;
use strum::VariantArray;

use super::{FILES_SHOWN, Summary};
use crate::{failure, print::note};

/// One inert line of the summary, with its label.
pub struct Row {
    pub label: &'static str,
    pub text: String,
}

impl Row {
    fn new(label: &'static str, text: &str) -> Self {
        let text = inert_line(text).into_owned();
        Self { label, text }
    }
}

fn print_row(label: &str, text: &str) {
    note(format_args!("{label:9} {text}"));
}

/// Prints the label beside the first line only.
fn print_rows(mut label: &str, lines: &[String]) {
    for line in lines {
        print_row(label, line);
        label = "";
    }
}

impl Summary {
    /// Prints the summary on standard error. A run that never started has only its error to show.
    pub fn print(&self) {
        let Some(run) = &self.run else { return };
        if run.start_time.is_none() || run.stop_reason() == StopReason::LaunchFailed {
            return;
        }
        note("\n── paddock ──");
        print_row("verdict", &self.verdict_in_words());
        print_row("run", &run_line(run));
        for row in self.provenance() {
            print_row(row.label, &row.text);
        }
        print_rows("set-up", self.setup().as_slice());
        print_rows("packages", self.dependencies().as_slice());
        print_rows("cost", &self.cost());
        print_rows("provider", &self.model_failures());
        let blocked: Vec<_> = self.blocked().iter().map(blocked_line).collect();
        print_rows("blocked", &blocked);
        if is_out_of_budget(run) {
            let advice = "raise the run's own with --max-money, --max-tokens or --max-steps, \
                          and others with `paddock budget`";
            print_row("budget", advice);
        }
        if !self.withheld_files.is_empty() {
            print_row("withheld", &first_names(&self.withheld_files));
        }
        if !self.steps.is_empty() {
            let counts = self.step_counts();
            print_row("steps", &format!("{counts}: paddock explain {}", run.id));
        }
        if self.quarantined > 0 {
            let command = format!("paddock quarantine list --run {}", run.id);
            let count = self.quarantined;
            print_row("wrote", &format!("{count} in quarantine: {command}"));
        }
        self.print_patch();
    }

    pub fn print_problem(&self) {
        if let Some(problem) = &self.problem {
            failure::report(problem);
        }
    }

    fn print_patch(&self) {
        if let Some(path) = &self.patch {
            let path = inert_line(&path.to_string_lossy()).into_owned();
            let text = format!("{path} (untrusted: read it before `git apply`)");
            print_row("patch", &text);
        }
        for note in self.patch_notes(FILES_SHOWN) {
            print_row(note.label, &inert_line(&note.text));
        }
    }

    /// The verdict, with the number of findings of each severity.
    pub fn verdict_in_words(&self) -> String {
        match (self.verdict(), &self.findings) {
            (Verdict::Unspecified, None) => "none".into(),
            (Verdict::Inconclusive, None) => "inconclusive (the agent gave none)".into(),
            (verdict, None) => verdict.to_string(),
            (verdict, Some(findings)) => match finding_counts(findings).as_str() {
                "" => verdict.to_string(),
                counts => format!("{verdict} ({counts})"),
            },
        }
    }

    /// The repository and the commits.
    pub fn provenance(&self) -> Vec<Row> {
        let Some(source) = &self.result.provenance else {
            return Vec::new();
        };
        let mut rows = vec![
            Row::new("repo", &source.repository),
            Row::new("commit", &source.commit),
        ];
        if source.base != source.merge_base {
            let text = format!("{}, from the merge base {}", source.base, source.merge_base);
            rows.push(Row::new("base", &text));
        } else if !source.base.is_empty() {
            rows.push(Row::new("base", &source.base));
        }
        rows
    }

    /// How the set-up went, if there was one.
    pub fn setup(&self) -> Option<String> {
        let text = paddock_display::setup::summary(self.result.setup.as_ref()?);
        Some(inert_line(&text).into_owned())
    }

    /// What the dependency diffs showed, if the change alters a lockfile.
    pub fn dependencies(&self) -> Option<String> {
        let text = paddock_display::dependencies::summary(self.result.dependencies.as_ref()?);
        Some(inert_line(&text).into_owned())
    }

    /// A line for each model, and one for the total if that is more.
    pub fn cost(&self) -> Vec<String> {
        let mut lines: Vec<_> = self.result.spend.iter().map(spend_line).collect();
        if self.charged.money_micros > self.metered_money() {
            lines.push(format!("{} in all", money::show(self.charged.money_micros)));
        }
        lines
    }

    /// The cost of the model calls that passed through the run's gateway.
    pub(super) fn metered_money(&self) -> u64 {
        let amounts = self.result.spend.iter().map(|spend| spend.money_micros);
        amounts.fold(0, u64::saturating_add)
    }

    /// A line for each way in which a model's provider failed.
    pub fn model_failures(&self) -> Vec<String> {
        let failures = self.result.model_failures.iter();
        failures
            .map(|failed| format!("{} ×{}", inert_line(&failed.failure), failed.count))
            .collect()
    }

    /// What was masked in the patch or left out of it, and what in it needs care.
    pub fn patch_notes(&self, max_names: usize) -> Vec<Note> {
        match &self.result.patch_notes {
            Some(notes) => paddock_display::patch::notes(notes, max_names),
            None => Vec::new(),
        }
    }

    fn step_counts(&self) -> String {
        let mut counts = Vec::new();
        for state in StepState::VARIANTS {
            let in_state = self.steps.iter().filter(|step| step.state() == *state);
            let count = in_state.count();
            if count > 0 {
                counts.push(format!("{count} {state}"));
            }
        }
        counts.join(", ")
    }
}

fn is_out_of_budget(run: &Run) -> bool {
    matches!(
        run.stop_reason(),
        StopReason::StepLimit | StopReason::TokenExhausted | StopReason::CostExceeded
    )
}

fn run_line(run: &Run) -> String {
    let mut ending = run.stop_reason().to_string();
    if let Some(code) = run.exit_code {
        ending += &format!(", exit {code}");
    }
    format!("{} {} ({ending}) as {}", run.id, run.status(), run.preset())
}

fn blocked_line(blocked: &Blocked) -> String {
    let detail = inert_line(&blocked.detail);
    match blocked.count {
        0 | 1 => format!("({}) {detail}", blocked.reason),
        count => format!("({}) ×{count} {detail}", blocked.reason),
    }
}

fn spend_line(spend: &ModelSpend) -> String {
    let mut amount = money::show(spend.money_micros);
    if !spend.priced {
        amount = format!("at most {amount} (it has no price: see `paddock price set`)");
    }
    let calls = if spend.calls == 1 { "call" } else { "calls" };
    let mut line = format!(
        "{amount} for {}: {} {calls}, {} tokens in ({} cached), {} out",
        spend.model, spend.calls, spend.input_tokens, spend.cached_tokens, spend.output_tokens
    );
    if spend.unmetered_calls > 0 {
        let count = spend.unmetered_calls;
        line +=
            &format!("; {count} of the calls gave no figures, and cost the most that they could");
    }
    line
}

fn finding_counts(findings: &Findings) -> String {
    let mut counts = Vec::new();
    for (count, severity) in [
        (findings.critical, "critical"),
        (findings.high, "high"),
        (findings.medium, "medium"),
        (findings.low, "low"),
    ] {
        if count > 0 {
            counts.push(format!("{count} {severity}"));
        }
    }
    counts.join(", ")
}

fn first_names(names: &[String]) -> String {
    let first = names.iter().take(FILES_SHOWN);
    let shown: Vec<_> = first.map(|name| inert_line(name)).collect();
    let mut text = shown.join(", ");
    if names.len() > FILES_SHOWN {
        text += &format!(" and {} more", names.len() - FILES_SHOWN);
    }
    text
}
