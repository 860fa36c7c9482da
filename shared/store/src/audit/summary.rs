//! What is kept of a decision. The audit record and the span are both made from it.

use std::borrow::Cow;

use paddock_trust::{
    Actor, AgentId, AnyId, CompanyId, IssueId, Preset, Reason, RunId, Service, Source,
};
use serde::{Deserialize, Serialize};
use tracing::{Span, field::Empty};

/// Every field is an id, an enum, a number, or a name that the code or an operator declared, so no payload
/// fits in.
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
    /// Opens the span that [`Summary::describe`] fills in.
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

    /// Also counts the decision.
    pub fn describe(&self, span: &Span) {
        fn text(value: Option<impl ToString>) -> Option<String> {
            value.map(|value| value.to_string())
        }
        let reason = self.reason.map_or("allowed", <&str>::from);
        metrics::counter!("paddock_decisions_total", "action" => self.action.clone(), "outcome" => reason)
            .increment(1);
        if span.is_disabled() {
            return;
        }
        let step = self.step.as_ref();
        let attributes = [
            (
                "paddock.outcome",
                text(Some(if self.reason.is_none() {
                    "allowed"
                } else {
                    "refused"
                })),
            ),
            ("paddock.reason", text(self.reason)),
            ("paddock.source", text(self.source)),
            (
                "paddock.caller.kind",
                text(self.caller.map(|caller| caller.kind)),
            ),
            (
                "paddock.caller.id",
                text(self.caller.map(|caller| caller.id)),
            ),
            ("paddock.preset", text(self.preset)),
            ("paddock.company.id", text(self.company)),
            ("paddock.agent.id", text(self.agent)),
            ("paddock.run.id", text(self.run)),
            ("paddock.issue.id", text(self.issue)),
            ("paddock.action", text(Some(&self.action))),
            (
                "paddock.step.decision",
                text(step.map(|step| &step.decision)),
            ),
            ("paddock.step.rule", step.and_then(|step| step.rule.clone())),
            (
                "gen_ai.operation.name",
                text(
                    step.filter(|step| step.tool.as_deref() != Some(paddock_api::gate::MODEL_TOOL))
                        .map(|_| "execute_tool"),
                ),
            ),
            ("gen_ai.tool.name", step.and_then(|step| step.tool.clone())),
        ];
        span.record(
            "paddock.budget.percent",
            step.map(|step| i64::from(step.budget_percent)),
        );
        for (name, value) in attributes {
            span.record(name, value);
        }
    }
}
