//! Tells people elsewhere that they are needed. A notice commits with its cause, and is sent until it is taken.

mod deliver;
mod webhooks;

use paddock_api::{Result, Time, runs::Level};
use paddock_store::{Conn, Json, sql};
use paddock_trust::{AgentId, AnyId, CompanyId, Id, IssueId};
use serde::{Deserialize, Serialize};
pub use webhooks::Webhooks;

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

/// It has room for ids and for an enum's word, and so for nothing that an agent wrote.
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

/// The enums whose words may go out.
pub trait Word: ToString {}
impl Word for paddock_api::runs::StopReason {}
impl Word for paddock_api::runs::Need {}
impl Word for Level {}
impl Word for Asked {}

#[derive(strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Asked {
    Approval,
    Question,
}

impl Notice {
    pub fn new(event: Event, company: CompanyId, subject: AnyId, reason: impl Word) -> Self {
        Self {
            event,
            company,
            subject,
            issue: None,
            agent: None,
            reason: reason.to_string(),
        }
    }

    pub fn on(self, issue: Option<IssueId>, agent: Option<AgentId>) -> Self {
        Self {
            issue,
            agent,
            ..self
        }
    }

    /// Queues it for each webhook that wants it.
    pub async fn post(self, tx: &mut Conn) -> Result<()> {
        let insert = "
            INSERT INTO notices (id, webhook, notice, attempts, due_at, created_at)
            SELECT $1, webhook, $2, 0, $3, $3 FROM subscriptions WHERE event = $4 AND COALESCE(company_id = $5, TRUE)";
        sql!(
            insert,
            AnyId::generate(),
            Json(&self),
            Time::now(),
            self.event.to_string(),
            self.company
        )
        .execute(tx)
        .await
        .map(drop)
    }

    fn summary(&self, agent: Option<&str>) -> String {
        let who = agent.map_or("Someone".into(), |name| format!("The agent {name}"));
        let reason = self.reason.replace('_', " ");
        let run = agent.map_or("A run".into(), |name| format!("A run of {name}"));
        match self.event {
            Event::CardOpened if self.reason == Asked::Approval.to_string() => {
                format!(
                    "{who} needs approval for a step. With no answer in 15 minutes, it is denied."
                )
            }
            Event::CardOpened => format!("{who} has asked a question."),
            Event::RunHalted => {
                format!("{run} can take no more steps until a person resumes it: {reason}.")
            }
            Event::RunStopped => format!("{run} has stopped: {reason}."),
            Event::IssueWaiting => format!("An issue waits for a person: {reason}."),
            Event::BudgetWarning => match agent {
                Some(name) => format!("The agent {name} has spent 80% of a budget."),
                None => format!("A {reason} has spent 80% of a budget."),
            },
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
