//! What is kept of a decision. The audit record and the span are both made from it.

use std::borrow::Cow;

use paddock_api::{
    common::{self, AuditRecord},
    field::or_empty,
    gate::MODEL_TOOL,
};
use paddock_trust::{
    Actor, AgentId, AnyId, CompanyId, IssueId, Preset, Reason, RunId, Service, Source,
};
use serde::{Deserialize, Serialize};
use tracing::{Span, field::Empty};

/// One decision. Every field is an id, an enum, a number, or a name that the code or an operator
/// declared, so no payload fits in.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Summary {
    pub method: Cow<'static, str>,
    pub action: Cow<'static, str>,
    /// Why it was refused. `None` means that it was allowed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,
    /// `None` when the credential was never good.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caller: Option<Actor>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub via: Option<Service>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preset: Option<Preset>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub company: Option<CompanyId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<AgentId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<RunId>,
    /// Set only when the issue exists, because a made-up id could spell a message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub issue: Option<IssueId>,
    /// What a write made or changed, when that is not the issue.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<AnyId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<StepSummary>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub correction: Option<Box<Correction>>,
    pub micros: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace_id: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StepSummary {
    /// Set only when the operator declared it.
    pub tool: Option<String>,
    pub decision: String,
    pub rule: Option<String>,
    pub budget_percent: u32,
}

/// How an admin changed what a step was charged.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Correction {
    pub tokens_before: u64,
    pub tokens_after: u64,
    pub money_micros_before: u64,
    pub money_micros_after: u64,
}

impl Summary {
    /// Opens the span that [`Summary::report`] fills in.
    pub fn span(action: &'static str) -> Span {
        tracing::info_span!(
            "decision",
            otel.name = format!("decide {action}"),
            paddock.action = Empty,
            paddock.outcome = Empty,
            paddock.reason = Empty,
            paddock.source = Empty,
            paddock.caller.kind = Empty,
            paddock.caller.id = Empty,
            paddock.preset = Empty,
            paddock.company.id = Empty,
            paddock.agent.id = Empty,
            paddock.run.id = Empty,
            paddock.issue.id = Empty,
            paddock.step.decision = Empty,
            paddock.step.rule = Empty,
            paddock.budget.percent = Empty,
            gen_ai.operation.name = Empty,
            gen_ai.tool.name = Empty,
        )
    }

    /// Counts the decision in the metrics, and sets the attributes of its span.
    pub fn report(&self, span: &Span) {
        let outcome = self.reason.map_or("allowed", <&str>::from);
        metrics::counter!(
            "paddock_decisions_total",
            "action" => self.action.clone(),
            "outcome" => outcome
        )
        .increment(1);
        if span.is_disabled() {
            return;
        }

        let outcome = match self.reason {
            None => "allowed",
            Some(_) => "refused",
        };
        span.record("paddock.action", &*self.action);
        span.record("paddock.outcome", outcome);
        record_text(span, "paddock.reason", self.reason);
        record_text(span, "paddock.source", self.source);
        record_text(span, "paddock.preset", self.preset);
        record_text(span, "paddock.company.id", self.company);
        record_text(span, "paddock.agent.id", self.agent);
        record_text(span, "paddock.run.id", self.run);
        record_text(span, "paddock.issue.id", self.issue);
        if let Some(caller) = self.caller {
            span.record("paddock.caller.kind", caller.kind.to_string());
            span.record("paddock.caller.id", caller.id.to_string());
        }
        if let Some(step) = &self.step {
            step.report(span);
        }
    }
}

impl StepSummary {
    fn report(&self, span: &Span) {
        span.record("paddock.step.decision", &self.decision);
        span.record("paddock.step.rule", &self.rule);
        span.record("paddock.budget.percent", i64::from(self.budget_percent));
        span.record("gen_ai.tool.name", &self.tool);
        if self.tool.as_deref() != Some(MODEL_TOOL) {
            span.record("gen_ai.operation.name", "execute_tool");
        }
    }
}

fn record_text(span: &Span, attribute: &str, value: Option<impl ToString>) {
    span.record(attribute, value.map(|value| value.to_string()));
}

/// The record as the API shows it, without its place in the log.
impl From<Summary> for AuditRecord {
    fn from(summary: Summary) -> Self {
        let preset = summary.preset.map(common::Preset::from);
        Self {
            method: summary.method.into(),
            action: summary.action.into(),
            allowed: summary.reason.is_none(),
            reason: or_empty(summary.reason),
            source: or_empty(summary.source),
            caller: summary.caller.map(Into::into),
            via: or_empty(summary.via),
            preset: preset.unwrap_or_default().into(),
            agent_id: or_empty(summary.agent),
            run_id: or_empty(summary.run),
            issue_id: or_empty(summary.issue),
            subject_id: or_empty(summary.subject),
            step: summary.step.map(|step| common::StepSummary {
                tool: or_empty(step.tool),
                decision: step.decision,
                rule: or_empty(step.rule),
                budget_percent: step.budget_percent,
            }),
            correction: summary.correction.map(|correction| common::Correction {
                tokens_before: correction.tokens_before,
                tokens_after: correction.tokens_after,
                money_micros_before: correction.money_micros_before,
                money_micros_after: correction.money_micros_after,
            }),
            duration_micros: summary.micros,
            trace_id: or_empty(summary.trace_id),
            ..Self::default()
        }
    }
}
