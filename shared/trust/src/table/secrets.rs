//! The rows for secrets. Two of the three delegations are here: injecting and brokering.

use strum::{Display, EnumString};

use super::{
    Action, Case, Column, Ruling,
    config::{company_wide, people_only},
    needs_role, never, only_runs, require,
};
use crate::{AnyId, BindingId, CompanyId, EnvOwner, Reason, Refusal, Role, Run, RunId, Service};

company_wide!(
    /// Create, rotate, disable or bind secrets.
    ManageSecrets, "secret.manage", |_, column| people_only(Role::Admin, column)
);

company_wide!(
    /// Read bindings and access records.
    ReadSecretUse, "secret.audit", |_, column| people_only(Role::Viewer, column)
);

company_wide!(
    /// Read what is known about secrets, but no value. A run gets only those bound to it.
    ListSecrets, "secret.list", |case, column| match column {
        Column::Person(role) => needs_role(role, Role::Viewer),
        Column::StandardRun(_) | Column::Watchdog(_) => case.is_trusted_run(),
        _ => never(column),
    }
);

company_wide!(
    /// Learn which requests the gateway would add a secret to. The answer holds only what
    /// [`UseSecret`] allows.
    MatchRoutes, "secret.routes", |case, column| {
        case.passed_on_by(Service::Gateway)?;
        only_runs(column)
    }
);

company_wide!(
    /// Learn whether the company lets model requests have a field that the gateway does not know.
    MatchModelFeatures, "model.features", |case, column| {
        case.passed_on_by(Service::Gateway)?;
        only_runs(column)
    }
);

/// The one way in which a binding lets its secret be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Mode {
    Brokered,
    Injected,
    Fetched,
}

/// What the rule needs to know about a binding.
#[derive(Clone, Copy, Debug)]
pub struct Bound {
    pub id: BindingId,
    pub company: CompanyId,
    pub mode: Mode,
    pub owner: EnvOwner,
    pub target: AnyId,
    /// The one run that it is for.
    pub run: Option<RunId>,
}

impl Bound {
    pub fn applies_to(&self, run: &Run) -> bool {
        self.run.is_none_or(|only| only == run.id)
            && Some(self.target)
                == match self.owner {
                    EnvOwner::Agent => Some(run.agent.any()),
                    EnvOwner::Project => run.project.map(|project| project.any()),
                    EnvOwner::Environment => run.environment.map(|environment| environment.any()),
                    EnvOwner::Routine => None,
                }
    }
}

/// Get a secret's value for a run. `binding` is `None` when none matches the request.
#[derive(Clone, Copy, Debug)]
pub struct UseSecret {
    pub mode: Mode,
    pub binding: Option<Bound>,
}

impl Action for UseSecret {
    const NAME: &'static str = "secret.use";

    fn rule(&self, case: &Case<'_>, column: Column<'_>) -> Ruling {
        match self.mode {
            Mode::Brokered => case.passed_on_by(Service::Gateway)?,
            Mode::Injected => case.passed_on_by(Service::Runner)?,
            Mode::Fetched => {}
        }
        let bound_to = |run| {
            let rule = "no binding lets this run use that secret in this way";
            self.binding
                .filter(|b| {
                    Some(b.company) == case.standing.company
                        && b.mode == self.mode
                        && b.applies_to(run)
                })
                .ok_or(Refusal::new(
                    Reason::SecretBindingMissing,
                    rule,
                    "have an admin add a binding",
                ))
        };
        match column {
            Column::ContainedRun(run, containment) if self.mode != Mode::Fetched => {
                let refusal = Refusal::new(
                    Reason::BindingNotAllowed,
                    "the run's boundary does not grant that binding",
                    "have an admin list it in `allowedSecretBindingIds`",
                );
                require(
                    containment.bindings.contains(&bound_to(run)?.id),
                    refusal.by(containment.ceiling),
                )
            }
            Column::StandardRun(run) | Column::Watchdog(run) => {
                // A brokered value stays outside the sandbox, and a boundary grants a binding by
                // name.
                if self.mode != Mode::Brokered && case.standing.resolution.containment().is_none() {
                    case.is_trusted_run()?;
                }
                bound_to(run).map(drop)
            }
            // A skill test still needs its model, and never holds the credential.
            Column::SkillTest(run) if self.mode == Mode::Brokered => bound_to(run).map(drop),
            _ => never(column),
        }
    }
}
