//! Works out what must change for a company to match a file. This does no I/O; [`calls`] does.

mod calls;
mod declarations;
#[cfg(test)]
mod tests;

use paddock_api::{
    Result,
    policy::{AgentConfig, ApplyConfigRequest, Project},
    runs::Budget,
    secrets::{Binding, Mode},
};

use self::declarations::Declarations;
use crate::{
    Change, CurrentState, File, FileErrors, Kind,
    change::{Rights, describe_binding, describe_budget, describe_model_feature, describe_policy},
    translate::{self, ConfigTranslator},
};

/// The etag that means "this must not exist yet".
const ETAG_OF_NEW: &str = "0";

/// What to do with things that exist and that the file does not declare.
#[derive(Clone, Copy, PartialEq)]
pub enum Undeclared {
    Keep,
    /// Remove the undeclared bindings of the file's projects, environments and agents. Also remove
    /// undeclared tools, guardrails, prices and model features, each only if the file has a list of
    /// that kind.
    Remove,
}

/// The changes that make a company match a file, and the requests that carry them out.
#[derive(Default)]
pub struct Plan {
    pub changes: Vec<Change>,
    /// Warnings for the person who applies the file.
    pub notes: Vec<String>,
    config: ApplyConfigRequest,
    /// A binding that changes is removed and then added again, so it is in both of these lists.
    binding_ids_to_remove: Vec<String>,
    bindings_to_add: Vec<Binding>,
    changed_budgets: Vec<Budget>,
    declarations: Declarations,
}

/// The file's bindings, and the existing ones that it does not declare.
#[derive(Default)]
struct SortedBindings {
    declared: Vec<Binding>,
    pruned: Vec<Binding>,
    kept: Vec<Binding>,
}

impl Plan {
    /// Compares `file` with `current`. If the file has mistakes, the error is [`FileErrors`].
    fn compute(
        mut current: CurrentState,
        file: &File,
        undeclared: Undeclared,
    ) -> anyhow::Result<Self> {
        let mut errors = FileErrors::default();
        let mut plan = Self {
            declarations: Declarations::collect(file, &mut current.names, &mut errors),
            ..Self::default()
        };

        let mut budgets = Vec::new();
        for budget in translate::budgets::budgets(file, &current.names) {
            budgets.push(errors.or_default(budget));
        }
        let bindings = plan.sort_bindings(&current, file, undeclared, &mut errors);
        let mut translator = ConfigTranslator {
            names: &current.names,
            declared_bindings: &bindings.declared,
            kept_bindings: &bindings.kept,
            errors: &mut errors,
            notes: &mut plan.notes,
        };
        plan.config = translator.translate(file);
        if !errors.0.is_empty() {
            return Err(errors.into());
        }

        plan.compare_config(&current)?;
        plan.compare_budgets(&current, budgets)?;
        if undeclared == Undeclared::Remove {
            plan.prune_config(&current, file);
        }
        plan.compare_bindings(&current, bindings)?;
        Ok(plan)
    }

    fn sort_bindings(
        &self,
        current: &CurrentState,
        file: &File,
        undeclared: Undeclared,
        errors: &mut FileErrors,
    ) -> SortedBindings {
        let mut bindings = SortedBindings::default();
        for declared in &file.bindings {
            let binding = translate::bindings::binding(declared, &current.names);
            bindings.declared.push(errors.or_default(binding));
        }
        for old in &current.bindings {
            if bindings.declared.iter().any(|new| new.name == old.name) {
                continue;
            }
            let has_declared_target = self.declarations.contains_target_of(old, &current.names);
            if undeclared == Undeclared::Remove && has_declared_target {
                bindings.pruned.push(old.clone());
            } else {
                bindings.kept.push(old.clone());
            }
        }
        bindings
    }

    /// Records a change for each thing in the policy service's request.
    ///
    /// Each thing also gets the etag that was loaded, so that the apply fails if someone else
    /// changes the thing in the meantime.
    fn compare_config(&mut self, current: &CurrentState) -> Result<()> {
        macro_rules! compare {
            ($kind:expr, $items:ident, $rights_of:expr) => {
                for new in &mut self.config.$items {
                    let old = current.$items.iter().find(|old| old.name == new.name);
                    new.etag = match old {
                        Some(old) => old.etag.clone(),
                        None => ETAG_OF_NEW.to_owned(),
                    };
                    let change = Change::between($kind, &new.name, old, new, $rights_of)?;
                    self.changes.push(change);
                }
            };
        }
        let names = &current.names;
        let project_rights = |project: &Project| describe_policy(&project.policy, names);
        let agent_rights = |agent: &AgentConfig| {
            if agent.disabled {
                return Rights::new();
            }
            describe_policy(&agent.policy, names)
        };
        compare!(Kind::Project, projects, project_rights);
        compare!(Kind::Environment, environments, no_rights);
        compare!(Kind::Tool, tools, no_rights);
        compare!(Kind::Guardrail, guardrails, no_rights);
        compare!(Kind::Price, prices, no_rights);
        compare!(Kind::ModelFeature, model_features, describe_model_feature);
        compare!(Kind::Skill, skills, no_rights);
        compare!(Kind::Agent, agents, agent_rights);
        Ok(())
    }

    fn compare_budgets(&mut self, current: &CurrentState, declared: Vec<Budget>) -> Result<()> {
        for new in declared {
            let unlimited = Budget {
                payer: new.payer.clone(),
                ..Budget::default()
            };
            let existing = current.budgets.iter().find(|old| old.payer == new.payer);
            let old = existing.unwrap_or(&unlimited);
            if *old == new {
                continue;
            }
            let payer = new.payer.clone().unwrap_or_default();
            let name = format!("of {} {}", payer.level(), current.names.name_of(&payer.id));
            let change = Change::between(Kind::Budget, &name, Some(old), &new, describe_budget)?;
            self.changes.push(change);
            self.changed_budgets.push(new);
        }
        Ok(())
    }

    fn prune_config(&mut self, current: &CurrentState, file: &File) {
        if file.tools.is_some() {
            for tool in &current.tools {
                self.remove_if_undeclared(Kind::Tool, &tool.name, &tool.id);
            }
        }
        if file.guardrails.is_some() {
            for guardrail in &current.guardrails {
                self.remove_if_undeclared(Kind::Guardrail, &guardrail.name, &guardrail.id);
            }
        }
        if file.prices.is_some() {
            for price in &current.prices {
                self.remove_if_undeclared(Kind::Price, &price.name, &price.id);
            }
        }
        if file.model_features.is_some() {
            for feature in &current.model_features {
                self.remove_if_undeclared(Kind::ModelFeature, &feature.name, &feature.id);
            }
        }
    }

    fn remove_if_undeclared(&mut self, kind: Kind, name: &str, id: &str) {
        if !self.declarations.contains(kind, name) {
            self.config.remove_ids.push(id.into());
            let change = Change::removal(kind, name, Rights::new());
            self.changes.push(change);
        }
    }

    fn compare_bindings(&mut self, current: &CurrentState, bindings: SortedBindings) -> Result<()> {
        let names = &current.names;
        let rights_of = |binding: &Binding| describe_binding(binding, names);
        for old in bindings.pruned {
            let change = Change::removal(Kind::Binding, &old.name, rights_of(&old));
            self.changes.push(change);
            self.binding_ids_to_remove.push(old.id);
        }
        for old in bindings.kept {
            if self.declarations.contains_target_of(&old, names) {
                self.notes.push(format!(
                    "binding `{}` is not in the file, and stays; --prune removes it",
                    old.name
                ));
            }
        }
        for new in bindings.declared {
            let old = current.bindings.iter().find(|old| old.name == new.name);
            let change = Change::between(Kind::Binding, &new.name, old, &new, rights_of)?;
            self.changes.push(change);
            if new.mode() == Mode::Injected && !self.declarations.contains_target_of(&new, names) {
                self.notes.push(format!(
                    "binding `{}` takes effect only if its {} lists {} under `secrets`",
                    new.name,
                    new.owner(),
                    new.env_name
                ));
            }
            if old == Some(&new) {
                continue;
            }
            if let Some(old) = old {
                self.binding_ids_to_remove.push(old.id.clone());
            }
            self.bindings_to_add.push(new);
        }
        Ok(())
    }
}

/// For things that give nobody a right by themselves.
fn no_rights<T>(_: &T) -> Rights {
    Rights::new()
}
