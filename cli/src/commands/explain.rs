//! `paddock explain`: a run's story, from its record, its steps and the audit logs. None of those holds a payload.

use anyhow::Result;
use paddock_api::{
    Channel, ServiceName, Time, all,
    common::{AuditQuery, AuditRecord},
    field, json,
    runs::*,
};
use paddock_display::{
    amounts,
    run::{adds_to_steps, call_story, cost, millis, why_stopped},
};
use paddock_text::inert_line;
use serde_json::json;
use strum::VariantArray;

use super::{audit, budget};
use crate::{print::line, session::Session};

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
    if print.json {
        story.json().and_then(line)
    } else {
        story.tell()
    }
}

impl Story {
    async fn gather(api: &Channel, run_id: String) -> Result<Self> {
        let run = api
            .runs()
            .get_run(GetRunRequest { run_id })
            .await?
            .into_inner()
            .run
            .unwrap_or_default();
        let attempts = all!(
            api.runs(),
            list_runs,
            ListRunsRequest {
                issue_id: run.issue_id.clone(),
                ..Default::default()
            },
            runs
        );
        let mut calls = audit::merged(
            api,
            ServiceName::VARIANTS,
            AuditQuery {
                run_id: run.id.clone(),
                ..Default::default()
            },
        )
        .await?;
        calls.retain(adds_to_steps);
        Ok(Self {
            earlier: attempts
                .iter()
                .find(|other| other.id == run.retry_of_run_id)
                .cloned(),
            later: attempts
                .into_iter()
                .find(|other| other.retry_of_run_id == run.id),
            account: budget::accounts(api, Some(run.id.clone())).await?.pop(),
            steps: all!(
                api.steps(),
                list_steps,
                ListStepsRequest {
                    run_id: run.id.clone(),
                    ..Default::default()
                },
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
                (
                    usage.money_micros,
                    usage.tokens,
                    usage.tool_cost,
                    millis(step.start_time, step.end_time),
                )
            })
        };
        (1..)
            .zip(&self.steps)
            .filter(|(_, step)| step.usage.is_some())
            .max_by_key(cost)
    }

    fn why_retried(&self) -> Option<String> {
        let earlier = self.earlier.as_ref()?;
        let by = self.run.creator.clone().unwrap_or_default();
        let ended = format!("ended {} ({})", earlier.status(), earlier.stop_reason());
        let by = if self.run.woken {
            "Paddock".into()
        } else {
            format!("{} {}", by.kind(), by.id)
        };
        Some(format!(
            "attempt {}: {by} retried run {}, which {ended}",
            self.run.attempt, earlier.id
        ))
    }

    fn json(&self) -> Result<serde_json::Value> {
        let explained = |step: &Step| {
            let mut value = json::of(step)?;
            value["why"] = why(step).into();
            Ok(value)
        };
        Ok(json!({
            "run": json::of(&self.run)?,
            "why_stopped": why_stopped(&self.run, &self.steps),
            "why_retried": self.why_retried(),
            "retried_as": self.later.as_ref().map(|later| &later.id),
            "budget": self.account.as_ref().map(json::of).transpose()?,
            "costliest_step_id": self.costliest().map(|(_, step)| &step.id),
            "steps": self.steps.iter().map(explained).collect::<Result<Vec<_>>>()?,
            "calls": self.calls.iter().map(json::of).collect::<Result<Vec<_>, _>>()?,
        }))
    }

    fn tell(&self) -> Result<()> {
        let run = &self.run;
        let row = |label: &str, text: &str| line(format_args!("{label:10} {}", inert_line(text)));
        let trust = format!(
            "{}{}",
            run.preset(),
            if run.tainted { ", tainted" } else { "" }
        );
        row(
            "run",
            &format!(
                "{} {}, as {trust}, on issue {}",
                run.id,
                run.status(),
                run.issue_id
            ),
        )?;
        self.why_retried()
            .map_or(Ok(()), |why| row("retry", &why))?;
        if !run.parent_run_id.is_empty() {
            row(
                "parent",
                &format!("run {}, whose budget it draws on", run.parent_run_id),
            )?;
        }
        line("")?;

        let steps = (1..).zip(&self.steps).map(|(number, step)| {
            let intent = step.intent.as_ref().map(|intent| {
                format!(
                    "\n{:12}its stated reason (untrusted): {}",
                    "",
                    inert_line(&intent.text)
                )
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
        let mut events: Vec<_> = steps
            .chain(self.calls.iter().map(|call| (call.time, call_story(call))))
            .collect();
        events.sort_by_key(|(time, _)| time.map(Time::from));
        for same in events.chunk_by(|a, b| a.1 == b.1) {
            let times = if same.len() > 1 {
                format!(" ×{}", same.len())
            } else {
                String::new()
            };
            let at = millis(run.start_time, same[0].0);
            line(format_args!(
                "{:>6}.{:01}s  {}{times}",
                at / 1_000,
                at % 1_000 / 100,
                same[0].1
            ))?;
        }

        line("")?;
        why_stopped(&self.run, &self.steps).map_or(Ok(()), |why| row("stopped", &why))?;
        self.later.as_ref().map_or(Ok(()), |later| {
            row("retried", &format!("as run {}", later.id))
        })?;
        if run.verdict() != Verdict::Unspecified {
            row("verdict", &run.verdict().to_string())?;
        }
        // The log has only the first refusals of each kind.
        for Refusal {
            action,
            reason,
            count,
        } in &run.refusals
        {
            let action = field::given(action).unwrap_or("an unknown method");
            row("refused", &format!("{action} ({reason}) ×{count} in all"))?;
        }
        if let Some(account) = &self.account {
            row(
                "spent",
                &amounts::against(
                    account.spent.unwrap_or_default(),
                    account
                        .budget
                        .as_ref()
                        .and_then(|b| b.lifetime)
                        .unwrap_or_default(),
                ),
            )?;
        }
        self.costliest().map_or(Ok(()), |(number, step)| {
            row(
                "costliest",
                &format!("step {number} {}: {}", tool(step), cost(step)),
            )
        })
    }
}

fn tool(step: &Step) -> String {
    let tool = step.tool.clone().unwrap_or_default();
    format!(
        "`{}`{}",
        inert_line(&tool.text),
        if tool.source_trust.is_some() {
            " (untrusted name)"
        } else {
            ""
        }
    )
}

fn why(step: &Step) -> String {
    paddock_display::run::why(step, |actor| format!("{} {}", actor.kind(), actor.id))
}
