//! `paddock explain`: what happened in a run, and why.
//!
//! It reads the run's record, its steps and the audit logs. None of those holds a payload.

use anyhow::Result;
use paddock_api::{
    Channel, ServiceName, all,
    common::{Actor, AuditQuery, AuditRecord},
    field, json,
    runs::{Account, GetRunRequest, ListRunsRequest, ListStepsRequest, Run, Step, Verdict},
};
use paddock_display::{
    amounts::{self, millis_between},
    run::why_stopped,
    step,
    timeline::{self, EventSource, RepeatedSteps, TimelineEvent},
};
use paddock_text::inert_line;
use serde_json::{Value, json};
use strum::VariantArray;

use super::{audit, budget};
use crate::{print::line, session::Session};

/// Everything that the services have recorded about one run.
struct RunReport {
    run: Run,
    /// The run that this one is a retry of.
    previous_attempt: Option<Run>,
    /// The run that is a retry of this one.
    next_attempt: Option<Run>,
    account: Option<Account>,
    steps: Vec<Step>,
    calls: Vec<AuditRecord>,
}

struct NumberedStep<'a> {
    /// The step's position in its run, counting from 1.
    number: usize,
    step: &'a Step,
}

pub async fn execute(run_id: String, session: &Session) -> Result<()> {
    let report = RunReport::load(&session.api, run_id).await?;
    if session.print.json {
        return line(report.to_json()?);
    }
    report.print_header()?;
    line("")?;
    report.print_timeline()?;
    line("")?;
    report.print_outcome()
}

impl RunReport {
    async fn load(api: &Channel, run_id: String) -> Result<Self> {
        let response = api.runs().get_run(GetRunRequest { run_id }).await?;
        let run = response.into_inner().run.unwrap_or_default();

        let request = ListRunsRequest {
            issue_id: run.issue_id.clone(),
            ..Default::default()
        };
        let attempts = all!(api.runs(), list_runs, request, runs);
        let previous_attempt = attempts
            .iter()
            .find(|other| other.id == run.retry_of_run_id);
        let next_attempt = attempts
            .iter()
            .find(|other| other.retry_of_run_id == run.id);

        let query = AuditQuery {
            run_id: run.id.clone(),
            ..Default::default()
        };
        let mut calls = audit::merged(api, ServiceName::VARIANTS, query).await?;
        calls.retain(timeline::adds_to_steps);

        let account = budget::accounts(api, Some(run.id.clone())).await?.pop();

        let request = ListStepsRequest {
            run_id: run.id.clone(),
            ..Default::default()
        };
        let steps = all!(api.steps(), list_steps, request, steps);

        Ok(Self {
            previous_attempt: previous_attempt.cloned(),
            next_attempt: next_attempt.cloned(),
            run,
            account,
            steps,
            calls,
        })
    }

    /// Returns the step that cost the most: by money, then tokens, then tool cost, then time.
    fn costliest_step(&self) -> Option<NumberedStep<'_>> {
        (1..)
            .zip(&self.steps)
            .filter(|(_, step)| step.usage.is_some())
            .max_by_key(|(_, step)| {
                let usage = step.usage.unwrap_or_default();
                let millis = millis_between(step.start_time, step.end_time);
                [usage.money_micros, usage.tokens, usage.tool_cost, millis]
            })
            .map(|(number, step)| NumberedStep { number, step })
    }

    fn why_retried(&self) -> Option<String> {
        let previous = self.previous_attempt.as_ref()?;
        let retried_by = if self.run.woken {
            "Paddock".into()
        } else {
            actor_name(&self.run.creator.clone().unwrap_or_default())
        };
        Some(format!(
            "attempt {}: {retried_by} retried run {}, which ended {} ({})",
            self.run.attempt,
            previous.id,
            previous.status(),
            previous.stop_reason()
        ))
    }

    fn why_stopped(&self) -> Option<String> {
        why_stopped(&self.run, &self.steps).map(|why| why.to_string())
    }

    fn to_json(&self) -> Result<Value> {
        let mut steps = Vec::new();
        for step in &self.steps {
            let mut value = json::of(step)?;
            value["why"] = step::explain(step, actor_name).into();
            steps.push(value);
        }
        let calls: Vec<_> = self.calls.iter().map(json::of).collect::<Result<_, _>>()?;
        Ok(json!({
            "run": json::of(&self.run)?,
            "why_stopped": self.why_stopped(),
            "why_retried": self.why_retried(),
            "retried_as": self.next_attempt.as_ref().map(|next| &next.id),
            "budget": self.account.as_ref().map(json::of).transpose()?,
            "costliest_step_id": self.costliest_step().map(|costliest| &costliest.step.id),
            "steps": steps,
            "calls": calls,
        }))
    }

    fn print_header(&self) -> Result<()> {
        let run = &self.run;
        let tainted = if run.tainted { ", tainted" } else { "" };
        let summary = format!(
            "{} {}, as {}{tainted}, on issue {}",
            run.id,
            run.status(),
            run.preset(),
            run.issue_id
        );
        print_row("run", &summary)?;
        if let Some(why) = self.why_retried() {
            print_row("retry", &why)?;
        }
        if let Some(parent) = field::given(&run.parent_run_id) {
            print_row("parent", &format!("run {parent}, whose budget it draws on"))?;
        }
        Ok(())
    }

    fn print_timeline(&self) -> Result<()> {
        let events = timeline::events(
            &self.run,
            &self.steps,
            &self.calls,
            RepeatedSteps::ListEach,
            actor_name,
        );
        for event in &events {
            line(format_event(event))?;
        }
        Ok(())
    }

    fn print_outcome(&self) -> Result<()> {
        if let Some(why) = self.why_stopped() {
            print_row("stopped", &why)?;
        }
        if let Some(next) = &self.next_attempt {
            print_row("retried", &format!("as run {}", next.id))?;
        }
        if self.run.verdict() != Verdict::Unspecified {
            print_row("verdict", &self.run.verdict().to_string())?;
        }
        // The audit log has only the first refusals of each kind, so these are the totals.
        for refusal in &self.run.refusals {
            let action = field::given(&refusal.action).unwrap_or("an unknown method");
            let total = format!("{action} ({}) ×{} in all", refusal.reason, refusal.count);
            print_row("refused", &total)?;
        }
        if let Some(account) = &self.account {
            let spent = account.spent.unwrap_or_default();
            let limits = account.budget.as_ref().and_then(|budget| budget.lifetime);
            let text = amounts::against(spent, limits.unwrap_or_default());
            print_row("spent", &text)?;
        }
        if let Some(NumberedStep { number, step }) = self.costliest_step() {
            let text = format!("step {number} {}: {}", tool_name(step), step::cost(step));
            print_row("costliest", &text)?;
        }
        Ok(())
    }
}

fn print_row(label: &str, text: &str) -> Result<()> {
    line(format_args!("{label:10} {}", inert_line(text)))
}

fn format_event(event: &TimelineEvent<'_>) -> String {
    let seconds = event.offset_millis / 1_000;
    let tenths = event.offset_millis % 1_000 / 100;
    let description = match event.source {
        EventSource::Step { number, step } => format_step(number, step, &event.text),
        EventSource::Call(_) => event.text.clone(),
    };
    let mut text = format!("{seconds:>6}.{tenths}s  {description}");
    if event.count > 1 {
        text += &format!(" ×{}", event.count);
    }
    text
}

fn format_step(number: usize, step: &Step, explanation: &str) -> String {
    let tool = tool_name(step);
    let mut text = format!("step {number} {tool}: {}", inert_line(explanation));
    if let Some(intent) = &step.intent {
        let intent = inert_line(&intent.text);
        text += &format!("\n{:12}its stated reason (untrusted): {intent}", "");
    }
    text
}

fn tool_name(step: &Step) -> String {
    let tool = step.tool.clone().unwrap_or_default();
    let name = inert_line(&tool.text);
    if tool.source_trust.is_some() {
        format!("`{name}` (untrusted name)")
    } else {
        format!("`{name}`")
    }
}

fn actor_name(actor: &Actor) -> String {
    format!("{} {}", actor.kind(), actor.id)
}
