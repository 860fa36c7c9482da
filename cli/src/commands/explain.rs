//! `paddock explain`: a run's story, from its record, its steps and the audit logs. None of those holds a payload.

use anyhow::Result;
use paddock_api::{
    Channel, Room, Time, all,
    common::{AuditQuery, AuditRecord},
    json,
    runs::*,
};
use paddock_text::inert_line;
use paddock_trust::Reason;
use serde_json::json;
use strum::VariantArray;

use super::{amounts, audit, budget};
use crate::{print::line, session::Session};

/// A step's record says all that these would.
const STEP_ACTIONS: [&str; 2] = ["step.take", "card.open_step"];

struct Story {
    run: Run,
    earlier: Option<Run>,
    later: Option<Run>,
    account: Option<Account>,
    steps: Vec<Step>,
    calls: Vec<AuditRecord>,
}

pub async fn execute(run_id: String, Session { api, print, .. }: &Session) -> Result<()> {
    let story = Story::gather(api, run_id).await?;
    if print.json { story.json().and_then(line) } else { story.tell() }
}

impl Story {
    async fn gather(api: &Channel, run_id: String) -> Result<Self> {
        let run = api.runs().get_run(GetRunRequest { run_id }).await?.into_inner().run.unwrap_or_default();
        let attempts = all!(
            api.runs(),
            list_runs,
            ListRunsRequest { issue_id: run.issue_id.clone(), ..Default::default() },
            runs
        );
        let mut calls =
            audit::merged(api, Room::VARIANTS, AuditQuery { run_id: run.id.clone(), ..Default::default() })
                .await?;
        // What runs passed on is the same call again, seen by the next service.
        calls.retain(|call| {
            call.step.is_none()
                && !(call.allowed && (STEP_ACTIONS.contains(&call.action.as_str()) || call.via == "runs"))
        });
        Ok(Self {
            earlier: attempts.iter().find(|other| other.id == run.retry_of_run_id).cloned(),
            later: attempts.into_iter().find(|other| other.retry_of_run_id == run.id),
            account: budget::accounts(api, Some(run.id.clone())).await?.pop(),
            steps: all!(
                api.steps(),
                list_steps,
                ListStepsRequest { run_id: run.id.clone(), ..Default::default() },
                steps
            ),
            calls,
            run,
        })
    }

    /// By money, then tokens, then tool cost, then time. Its number counts from 1.
    fn costliest(&self) -> Option<(usize, &Step)> {
        let cost = |(_, step): &(usize, &Step)| {
            step.usage.map(|usage| {
                (usage.money_micros, usage.tokens, usage.tool_cost, millis(step.start_time, step.end_time))
            })
        };
        (1..).zip(&self.steps).filter(|(_, step)| step.usage.is_some()).max_by_key(cost)
    }

    fn why_retried(&self) -> Option<String> {
        let (earlier, by) = (self.earlier.as_ref()?, self.run.creator.clone().unwrap_or_default());
        let ended = format!("ended {} ({})", earlier.status(), earlier.stop_reason());
        let by = if self.run.woken { "Paddock".into() } else { format!("{} {}", by.kind(), by.id) };
        Some(format!("attempt {}: {by} retried run {}, which {ended}", self.run.attempt, earlier.id))
    }

    fn why_stopped(&self) -> Option<String> {
        use StopReason::*;
        let run = &self.run;
        let said = self
            .steps
            .iter()
            .rev()
            .filter_map(|step| step.ruling.as_ref())
            .find(|ruling| ruling.decision() == Decision::Stop && !ruling.retryable);
        let reason = if run.stop_reason() == Unspecified { run.halt() } else { run.stop_reason() };
        let why = match reason {
            Unspecified => return None,
            Completed | AgentFailed => format!("the agent exited with {}", run.exit_code.unwrap_or(-1)),
            NoVerdict => "the agent exited and gave no verdict".into(),
            Cancelled => "it was cancelled".into(),
            Superseded => "it was no longer needed, and never started".into(),
            Paused => "its agent, project or company was paused".into(),
            DeadlineExceeded => {
                format!("its time of {} ran out", amounts::time(millis(run.start_time, run.deadline)))
            }
            ProcessLost => "its holder stopped renewing the lease".into(),
            AdmissionRefused => {
                "a runtime condition did not hold; `paddock logs` or `paddock audit list --refused` has which".into()
            }
            LaunchFailed => "its workspace, secrets or sandbox could not be set up".into(),
            ResourceLimit => "it went past its limit on memory or output".into(),
            NoProgress => "its steps kept failing or being denied".into(),
            StepLimit | TokenExhausted | ToolBudgetExceeded | CostExceeded => {
                said.map(|ruling| ruling.message.clone()).unwrap_or_default()
            }
        };
        Some(format!("{reason}: {why}"))
    }

    fn json(&self) -> Result<serde_json::Value> {
        let explained = |step: &Step| {
            let mut value = json::of(step)?;
            value["why"] = why(step).into();
            Ok(value)
        };
        Ok(json!({
            "run": json::of(&self.run)?,
            "why_stopped": self.why_stopped(),
            "why_retried": self.why_retried(),
            "retried_as": self.later.as_ref().map(|later| &later.id),
            "budget": self.account.as_ref().map(json::of).transpose()?,
            "costliest_step_id": self.costliest().map(|(_, step)| &step.id),
            "steps": self.steps.iter().map(explained).collect::<Result<Vec<_>>>()?,
            "calls": self.calls.iter().map(json::of).collect::<Result<Vec<_>, _>>()?,
        }))
    }

    fn tell(&self) -> Result<()> {
        let (run, row) =
            (&self.run, |label: &str, text: &str| line(format_args!("{label:10} {}", inert_line(text))));
        let trust = format!("{}{}", run.preset(), if run.tainted { ", tainted" } else { "" });
        row("run", &format!("{} {}, as {trust}, on issue {}", run.id, run.status(), run.issue_id))?;
        self.why_retried().map_or(Ok(()), |why| row("retry", &why))?;
        if !run.parent_run_id.is_empty() {
            row("parent", &format!("run {}, whose budget it draws on", run.parent_run_id))?;
        }
        line("")?;

        let steps = (1..).zip(&self.steps).map(|(number, step)| {
            let intent = step.intent.as_ref().map(|intent| {
                format!("\n{:12}its stated reason (untrusted): {}", "", inert_line(&intent.text))
            });
            (
                step.create_time,
                format!(
                    "step {number} {}: {}{}",
                    tool(step),
                    inert_line(&why(step)),
                    intent.unwrap_or_default()
                ),
            )
        });
        let mut events: Vec<_> =
            steps.chain(self.calls.iter().map(|call| (call.time, call_story(call)))).collect();
        events.sort_by_key(|(time, _)| time.map(Time::from));
        for same in events.chunk_by(|a, b| a.1 == b.1) {
            let (times, at) = (
                if same.len() > 1 { format!(" ×{}", same.len()) } else { String::new() },
                millis(run.start_time, same[0].0),
            );
            line(format_args!("{:>6}.{:01}s  {}{times}", at / 1_000, at % 1_000 / 100, same[0].1))?;
        }

        line("")?;
        self.why_stopped().map_or(Ok(()), |why| row("stopped", &why))?;
        self.later.as_ref().map_or(Ok(()), |later| row("retried", &format!("as run {}", later.id)))?;
        if run.verdict() != Verdict::Unspecified {
            row("verdict", &run.verdict().to_string())?;
        }
        if let Some(account) = &self.account {
            row(
                "spent",
                &budget::against(
                    account.spent.unwrap_or_default(),
                    account.budget.as_ref().and_then(|b| b.lifetime).unwrap_or_default(),
                ),
            )?;
        }
        self.costliest().map_or(Ok(()), |(number, step)| {
            row("costliest", &format!("step {number} {}: {}", tool(step), cost(step)))
        })
    }
}

fn millis(from: Option<prost_types::Timestamp>, to: Option<prost_types::Timestamp>) -> u64 {
    from.zip(to)
        .and_then(|(from, to)| Time::from(to).since(from.into()).as_millis().try_into().ok())
        .unwrap_or(0)
}

fn tool(step: &Step) -> String {
    let tool = step.tool.clone().unwrap_or_default();
    format!(
        "`{}`{}",
        inert_line(&tool.text),
        if tool.source_trust.is_some() { " (untrusted name)" } else { "" }
    )
}

fn cost(step: &Step) -> String {
    amounts::describe(step.usage.map(|usage| Usage {
        steps: 0,
        time_millis: millis(step.start_time, step.end_time).max(1),
        ..usage
    }))
}

fn why(step: &Step) -> String {
    let (ruling, person) = (
        step.ruling.clone().unwrap_or_default(),
        step.decided_by.as_ref().map(|by| format!("{} {}", by.kind(), by.id)),
    );
    let by = person.map(|person| format!(" by {person}")).unwrap_or_default();
    let held = step
        .held_for
        .as_ref()
        .map(|held| format!("held for a person by the rule `{}` ({}), then ", held.rule, held.message));
    let allowed = if held.is_some() { format!("approved{by}") } else { "allowed".into() };
    let rule =
        if ruling.rule.is_empty() { String::new() } else { format!(", by the rule `{}`", ruling.rule) };
    let outcome = match step.state() {
        StepState::AwaitingApproval => format!("left waiting on card {}", step.card_id),
        StepState::Approved => format!("{allowed}, and not taken yet"),
        StepState::Running => format!("{allowed}, and still running"),
        StepState::Unknown => {
            format!("{allowed}; its outcome is unknown until `paddock step settle {}`", step.id)
        }
        StepState::Unfinished => {
            format!("{allowed}; its outcome was never reported, and it was charged {}", cost(step))
        }
        state if let Some(person) = &step.settled_by => {
            let found = if state == StepState::NotDone { "did not happen" } else { "happened" };
            format!(
                "{allowed}; its outcome was unknown, and {} {} said that it {found}",
                person.kind(),
                person.id
            )
        }
        StepState::Replayed => {
            format!("replayed from step {}, which had the same key", step.original_step_id)
        }
        StepState::Denied => format!("denied{by} ({}{rule}): {}", ruling.reason, ruling.message),
        StepState::Stopped => format!("stopped ({}): {}", ruling.stop_reason(), ruling.message),
        state => format!("{allowed}; it {state}, and cost {}", cost(step)),
    };
    held.unwrap_or_default() + &outcome
}

fn call_story(call: &AuditRecord) -> String {
    let within = if call.source.is_empty() {
        "the built-in rules".into()
    } else {
        format!("the policy of {}", call.source)
    };
    match call.reason.parse::<Reason>() {
        Ok(reason) => format!("call {}: refused ({reason}) by {within}: {}", call.action, reason.meaning()),
        Err(_) => format!("call {}: allowed by {within}", call.action),
    }
}
