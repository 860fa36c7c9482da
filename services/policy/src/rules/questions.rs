//! Puts the question of `Authorize` or `Explain` to the decision table, and words the answer.

use paddock_api::{
    Error, Result, field,
    policy::{self as pb, Answer, Question},
};
use paddock_guard::Caller;
use paddock_trust::{
    Action, AgentId, Case, Id, IssueId, Lineage, Reason, Refusal, RunId, Standing, table,
};

/// What the decision table says: allowed, or refused and why.
pub type Ruling = Result<(), Refusal>;

/// Someone about whom the decision table can be asked. Each action is a type of its own, so a
/// closure could not stand for this.
pub trait Principal {
    fn standing(&self) -> &Standing;

    fn decide(self, action: impl Action) -> Ruling;
}

/// A real caller, whose decision is recorded.
impl Principal for Caller {
    fn standing(&self) -> &Standing {
        Caller::standing(self)
    }

    fn decide(self, action: impl Action) -> Ruling {
        Caller::decide(self, action)?;
        Ok(())
    }
}

/// A hypothetical caller.
impl Principal for Case<'_> {
    fn standing(&self) -> &Standing {
        self.standing
    }

    fn decide(self, action: impl Action) -> Ruling {
        paddock_trust::decide(self, &action)
    }
}

/// Decides the action that `question` names. It is an error if it names none.
pub fn ask(principal: impl Principal, question: &Question) -> Result<Ruling> {
    let issue = IssueId::target(&question.issue_id);
    let agent = AgentId::target(&question.agent_id);
    let assignee = field::optional_target(&question.agent_id);
    let ruling = match question.action() {
        pb::Action::IssueRead => principal.decide(table::ReadIssue(issue)),
        pb::Action::IssueCreate => principal.decide(table::CreateIssue {
            parent: field::optional_target(&question.issue_id),
            project: None,
            assignee,
        }),
        pb::Action::IssueMutate => principal.decide(table::ChangeIssue(issue)),
        pb::Action::IssueReopen => principal.decide(table::ReopenIssue(issue)),
        pb::Action::IssueComment => principal.decide(table::Comment(issue)),
        pb::Action::IssueAssign => principal.decide(table::Assign {
            issue,
            agent: assignee,
        }),
        pb::Action::AgentRead => principal.decide(table::ReadAgent(agent)),
        pb::Action::AgentConfigRead => principal.decide(table::ReadAgentConfig(agent)),
        pb::Action::ConfigWrite => principal.decide(table::ChangeConfig),
        pb::Action::SecretList => principal.decide(table::ListSecrets),
        pb::Action::RuntimeManage => {
            let action = manage_own_runtime(principal.standing(), issue);
            principal.decide(action)
        }
        pb::Action::CardCreate => principal.decide(table::CreateCard(issue)),
        pb::Action::CardResolve => principal.decide(table::ResolveCard {
            issue,
            audience: table::Audience::default(),
        }),
        pb::Action::QuarantinePromote => principal.decide(table::Promote(issue)),
        pb::Action::Egress => principal.decide(table::Egress),
        pb::Action::Registries => principal.decide(table::UseRegistries),
        pb::Action::Unspecified => return Err(missing_action()),
    };
    Ok(ruling)
}

pub fn missing_action() -> Error {
    Error::invalid("question.action", "is required")
}

/// A run asks about its own runtime services. Anyone else asks about some run's on `issue`.
fn manage_own_runtime(standing: &Standing, issue: IssueId) -> table::ManageRuntime {
    match standing.run() {
        Some(run) => table::ManageRuntime {
            run: run.id,
            issue: run.issue,
        },
        None => table::ManageRuntime {
            run: RunId::NONEXISTENT,
            issue,
        },
    }
}

/// Makes a refusal name the very source whose scope keeps `target` out of the boundary. A person
/// may know that, and the run itself may not.
pub fn name_excluding_source(
    refusal: Refusal,
    standing: &Standing,
    target: Option<&Lineage>,
) -> Refusal {
    if refusal.reason == Reason::OutsideTrustBoundary
        && let Some(containment) = standing.resolution.containment()
        && let Some(target) = target
        && let Some(source) = containment.excluded_by(target)
    {
        return refusal.by(Some(source));
    }
    refusal
}

pub fn answer(ruling: Ruling, standing: &Standing) -> Answer {
    match ruling {
        Ok(()) => {
            let containment = standing.resolution.containment();
            Answer {
                allowed: true,
                source: containment.map(|containment| containment.ceiling.into()),
                ..Answer::default()
            }
        }
        Err(refusal) => Answer {
            allowed: false,
            reason: refusal.reason.to_string(),
            rule: refusal.rule.into(),
            next: refusal.next.into(),
            source: refusal.source.map(Into::into),
        },
    }
}

#[cfg(test)]
mod tests {
    use paddock_trust::{Identity, Resolution, Role};

    use super::*;

    fn ask_as(role: Role, action: pb::Action) -> Result<Answer> {
        let standing = Standing {
            company: Some(Id::generate()),
            identity: Identity::Person {
                id: Id::generate(),
                role,
                operator: false,
            },
            resolution: Resolution::Standard,
        };
        let case = Case {
            standing: &standing,
            via: None,
            target: None,
        };
        let question = Question {
            action: action.into(),
            ..Question::default()
        };
        Ok(answer(ask(case, &question)?, &standing))
    }

    #[test]
    fn a_refusal_is_an_answer_and_a_missing_action_is_an_error() {
        let allowed = ask_as(Role::Admin, pb::Action::ConfigWrite).unwrap();
        assert!(allowed.allowed);

        let refused = ask_as(Role::Viewer, pb::Action::ConfigWrite).unwrap();
        assert!(!refused.allowed);
        assert_eq!(refused.reason, Reason::RoleTooLow.to_string());

        assert!(ask_as(Role::Admin, pb::Action::Unspecified).is_err());
    }
}
