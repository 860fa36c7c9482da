//! Notices, which tell people elsewhere that they are needed.
//!
//! A notice commits with its cause, and is sent to each webhook until that accepts it.

use std::time::Duration;

use paddock_api::{
    Time,
    runs::{Level, Need, StopReason},
};
use paddock_trust::{AgentId, AnyId, CompanyId, IssueId};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const FIRST_BACKOFF: Duration = Duration::from_secs(2);
const LONGEST_BACKOFF: Duration = Duration::from_secs(10 * 60);
const RETRIED_FOR: Duration = Duration::from_secs(3 * 86_400);

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantArray,
)]
#[strum(ascii_case_insensitive)]
pub enum Event {
    #[strum(to_string = "card.opened")]
    CardOpened,
    #[strum(to_string = "run.halted")]
    RunHalted,
    #[strum(to_string = "run.stopped")]
    RunStopped,
    #[strum(to_string = "issue.waiting")]
    IssueWaiting,
    #[strum(to_string = "budget.warning")]
    BudgetWarning,
}

/// What a webhook is told. It holds only ids and an enum's word, so nothing that an agent wrote.
#[derive(Serialize, Deserialize)]
pub struct Notice {
    event: Event,
    company: CompanyId,
    /// The card, the run, the issue or the payer.
    subject: AnyId,
    issue: Option<IssueId>,
    agent: Option<AgentId>,
    reason: String,
}

/// The enums whose words may go out as a notice's reason.
pub trait NoticeReason: ToString {}

impl NoticeReason for StopReason {}
impl NoticeReason for Need {}
impl NoticeReason for Level {}
impl NoticeReason for CardPurpose {}

#[derive(strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum CardPurpose {
    Approval,
    Question,
}

impl Notice {
    pub fn new(
        event: Event,
        company: CompanyId,
        subject: AnyId,
        reason: impl NoticeReason,
    ) -> Self {
        Self {
            event,
            company,
            subject,
            issue: None,
            agent: None,
            reason: reason.to_string(),
        }
    }

    /// Names the issue and the agent that it concerns.
    pub fn on(self, issue: Option<IssueId>, agent: Option<AgentId>) -> Self {
        Self {
            issue,
            agent,
            ..self
        }
    }

    pub fn event(&self) -> Event {
        self.event
    }

    pub fn company(&self) -> CompanyId {
        self.company
    }

    pub fn agent(&self) -> Option<AgentId> {
        self.agent
    }

    fn summary(&self, agent_name: Option<&str>) -> String {
        let who = agent_name.map_or("Someone".into(), |name| format!("The agent {name}"));
        let run = agent_name.map_or("A run".into(), |name| format!("A run of {name}"));
        let reason = self.reason.replace('_', " ");
        match self.event {
            Event::CardOpened if self.reason == CardPurpose::Approval.to_string() => format!(
                "{who} needs approval for a step. With no answer in 15 minutes, it is denied."
            ),
            Event::CardOpened => format!("{who} has asked a question."),
            Event::RunHalted => {
                format!("{run} can take no more steps until a person resumes it: {reason}.")
            }
            Event::RunStopped => format!("{run} has stopped: {reason}."),
            Event::IssueWaiting => format!("An issue waits for a person: {reason}."),
            Event::BudgetWarning if agent_name.is_some() => {
                format!("{who} has spent 80% of a budget.")
            }
            Event::BudgetWarning => format!("A {reason} has spent 80% of a budget."),
        }
    }

    /// Its page in the console.
    fn path(&self) -> String {
        match self.event {
            Event::CardOpened => format!("/cards/{}", self.subject),
            Event::IssueWaiting => format!("/issues/{}", self.subject),
            Event::BudgetWarning if self.reason != Level::Run.to_string() => "/spend".into(),
            _ => format!("/runs/{}", self.subject),
        }
    }
}

/// How a webhook wants its notices written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WebhookFormat {
    Standard,
    Slack,
}

/// A notice that one webhook has yet to accept.
pub struct Delivery {
    pub id: AnyId,
    pub webhook: String,
    pub notice: Notice,
    /// How many attempts there had been when it was read.
    pub attempts: u32,
    pub due: Time,
    pub created: Time,
}

impl Delivery {
    pub fn body(
        &self,
        format: WebhookFormat,
        console_url: &str,
        agent_name: Option<&str>,
    ) -> Value {
        let notice = &self.notice;
        let summary = notice.summary(agent_name);
        let url = format!("{console_url}{}", notice.path());
        match format {
            WebhookFormat::Slack => json!({
                "text": format!("{summary} <{url}|Open in Paddock>"),
                "unfurl_links": false,
            }),
            WebhookFormat::Standard => json!({
                "type": notice.event.to_string(),
                "timestamp": timestamp(self.created),
                "data": {
                    "summary": summary,
                    "url": url,
                    "id": notice.subject,
                    "reason": notice.reason,
                    "company_id": notice.company,
                    "issue_id": notice.issue,
                    "agent_id": notice.agent,
                },
            }),
        }
    }

    /// When to try again after an attempt has failed. With `None`, it is given up.
    pub fn retry_time(&self, now: Time) -> Option<Time> {
        if self.created + RETRIED_FOR < now {
            return None;
        }
        let backoff = FIRST_BACKOFF * 2_u32.pow(self.attempts.min(16));
        Some(now + backoff.min(LONGEST_BACKOFF))
    }
}

/// The time in RFC 3339, as the API writes it.
fn timestamp(time: Time) -> String {
    prost_types::Timestamp::from(time).to_string()
}
