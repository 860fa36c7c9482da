//! What is kept of a decision. The audit record and the span are both made from it.

use paddock_trust::{Actor, AgentId, AnyId, CompanyId, IssueId, Preset, Reason, RunId, Service, Source};
use serde::Serialize;
use tracing::{Span, field::Empty};

/// Every field is an id, an enum, a number or text fixed at compile time, so no payload fits in.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Summary {
    pub method: &'static str,
    pub action: &'static str,
    /// Why it was refused. `None` means that it was allowed.
    pub reason: Option<Reason>,
    pub source: Option<Source>,
    /// `None` when the credential was bad.
    pub caller: Option<Actor>,
    pub via: Option<Service>,
    pub preset: Option<Preset>,
    pub company: Option<CompanyId>,
    pub agent: Option<AgentId>,
    pub run: Option<RunId>,
    /// Set only when the issue exists, because a made-up id could spell a message.
    pub issue: Option<IssueId>,
    /// What a write made or changed, when that is not the issue.
    pub subject: Option<AnyId>,
    pub micros: u64,
    pub trace_id: Option<String>,
}

impl Summary {
    /// Opens the span that [`Summary::describe`] fills in.
    pub fn span(action: &'static str) -> Span {
        tracing::info_span!(
            "decision",
            otel.name = format!("decide {action}"),
            paddock.action = action,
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
        )
    }

    pub fn describe(&self, span: &Span) {
        fn text(value: Option<impl ToString>) -> Option<String> {
            value.map(|value| value.to_string())
        }
        if span.is_disabled() {
            return;
        }
        let attributes = [
            ("paddock.outcome", text(Some(if self.reason.is_none() { "allowed" } else { "refused" }))),
            ("paddock.reason", text(self.reason)),
            ("paddock.source", text(self.source)),
            ("paddock.caller.kind", text(self.caller.map(|caller| caller.kind))),
            ("paddock.caller.id", text(self.caller.map(|caller| caller.id))),
            ("paddock.preset", text(self.preset)),
            ("paddock.company.id", text(self.company)),
            ("paddock.agent.id", text(self.agent)),
            ("paddock.run.id", text(self.run)),
            ("paddock.issue.id", text(self.issue)),
        ];
        for (name, value) in attributes {
            span.record(name, value);
        }
    }
}
