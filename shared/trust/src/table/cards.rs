//! The rows for cards. The third delegation is here: runs opens a step card.

use super::{
    Action, Case, Column, Ruling,
    config::company_wide,
    issues::{may_change, may_read, on_issue},
    never, require,
};
use crate::{Actor, AgentId, AnyId, IssueId, Reason, Refusal, Role, Service};

fn deals_with_cards(column: Column<'_>) -> Ruling {
    match column {
        Column::Person(_) | Column::StandardRun(_) | Column::Watchdog(_) | Column::SkillTest(_) => {
            Ok(())
        }
        _ => never(column),
    }
}

company_wide!(
    /// List cards. The list holds those that [`ReadCard`] allows.
    ListCards, "card.list", |_, column| deals_with_cards(column)
);

on_issue!(
    /// Read a card on this issue.
    ReadCard, "card.read", |case, column| {
        deals_with_cards(column)?;
        may_read(case, column)
    }
);

on_issue!(CreateCard, "card.create", |case, column| deals_with_cards(
    column
)
.and_then(|()| may_change(case, column)));

on_issue!(
    /// Runs asks a person about a step, on the run's own issue.
    OpenStepCard, "card.open_step", |case, column| {
        case.passed_on_by(Service::Runs)?;
        match column {
            Column::ContainedRun(run, containment) => {
                case.inside(containment)?;
                case.is_own_issue(run)
            }
            Column::StandardRun(run) | Column::Watchdog(run) | Column::SkillTest(run) => {
                case.is_own_issue(run)
            }
            _ => never(column),
        }
    }
);

/// Who a card is from and who may answer it. This is fixed when the card is made.
#[derive(Clone, Copy, Debug, Default)]
pub struct Audience {
    pub creator: Option<Actor>,
    /// A later run of the same agent counts as the creator too.
    pub creator_agent: Option<AgentId>,
    pub human_only: bool,
    pub allow_creator: bool,
    /// A person or an agent. It excludes everyone else.
    pub addressee: Option<AnyId>,
}

impl Audience {
    fn is_from(&self, case: &Case<'_>) -> bool {
        self.creator == Some(case.standing.actor())
            || self
                .creator_agent
                .is_some_and(|agent| case.standing.agent() == Some(agent))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct ResolveCard {
    pub issue: IssueId,
    pub audience: Audience,
}

impl Action for ResolveCard {
    const NAME: &'static str = "card.resolve";

    fn issue(&self) -> Option<IssueId> {
        Some(self.issue)
    }

    fn rule(&self, case: &Case<'_>, column: Column<'_>) -> Ruling {
        let mismatch = |rule| {
            Refusal::new(
                Reason::CardAudienceMismatch,
                rule,
                "leave it to someone that it is for",
            )
        };
        let answerer = match column {
            Column::Person(role) => {
                case.person_on_issue(role, Role::Approver)?;
                case.standing.actor().id
            }
            Column::StandardRun(run) | Column::Watchdog(run) => {
                case.is_trusted_run()?;
                case.in_subtree(run)?;
                require(
                    !self.audience.human_only,
                    mismatch("only a person may answer this card"),
                )?;
                run.agent.any()
            }
            _ => return never(column),
        };
        let Audience {
            addressee,
            allow_creator,
            ..
        } = self.audience;
        require(
            addressee.is_none_or(|id| id == answerer),
            mismatch("this card is addressed to someone else"),
        )?;
        require(
            allow_creator || !self.audience.is_from(case),
            mismatch("a card is not answered by its creator"),
        )
    }
}

#[derive(Clone, Copy, Debug)]
pub struct WithdrawCard {
    pub issue: IssueId,
    pub audience: Audience,
}

impl Action for WithdrawCard {
    const NAME: &'static str = "card.withdraw";

    fn issue(&self) -> Option<IssueId> {
        Some(self.issue)
    }

    fn rule(&self, case: &Case<'_>, column: Column<'_>) -> Ruling {
        match column {
            Column::Person(role) => case.person_on_issue(role, Role::Approver),
            Column::StandardRun(run) => {
                // A run is its issue's assignee because it holds the checkout.
                let is_assignee = case.known_target()?.issue == run.issue;
                let rule = "only the card's creator or the issue's assignee may withdraw it";
                require(
                    is_assignee || self.audience.is_from(case),
                    Refusal::new(Reason::CardAudienceMismatch, rule, "ask a person"),
                )
            }
            _ => never(column),
        }
    }
}
