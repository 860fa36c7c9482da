//! Works out the calls that make a company match a file, and makes them in a safe order.

use std::collections::{BTreeMap, BTreeSet};

use paddock_api::{
    Channel, Error, field,
    policy::{AgentConfig, ApplyConfigRequest, Project},
    runs::{Budget, SetBudgetsRequest},
    secrets::{ApplyBindingsRequest, Binding, Mode},
};

use crate::{
    Change, Current, Fault, Faults, File, Verb, bindings, budgets, changes::rights,
    config::Translator, current::Kind, file::Name,
};

#[derive(Default)]
pub struct Plan {
    pub changes: Vec<Change>,
    pub notes: Vec<String>,
    config: ApplyConfigRequest,
    /// Bindings to remove, and those that will be put back in another form.
    unbind: Vec<String>,
    bind: Vec<Binding>,
    /// Those that change.
    budgets: Vec<Budget>,
    /// Where each thing is declared, by the label that the services' errors give it.
    lines: BTreeMap<String, u64>,
}

impl Plan {
    /// Fails unless both services would accept the whole plan. With `prune`, the projects, environments and
    /// agents that the file declares lose the bindings that it does not.
    pub async fn new(api: &Channel, file: &File, prune: bool) -> anyhow::Result<Self> {
        let mut current = Current::load(api).await?;
        let mut plan = Self::default();
        let mut faults = Faults::default();
        for agent in &file.agents {
            current.load_agent(api, agent.name.text()).await?;
        }
        let mut declare = |kind, name: &Name, id: Option<&Name>| {
            faults.or_default(plan.declare(&mut current, kind, name, id))
        };
        file.projects
            .iter()
            .for_each(|project| declare(Kind::Project, &project.name, project.id.as_ref()));
        file.environments
            .iter()
            .for_each(|environment| declare(Kind::Environment, &environment.name, None));
        file.skills
            .iter()
            .for_each(|skill| declare(Kind::Skill, &skill.name, None));
        file.agents
            .iter()
            .for_each(|agent| declare(Kind::Agent, &agent.name, agent.id.as_ref()));
        file.bindings
            .iter()
            .for_each(|binding| declare(Kind::Binding, &binding.name, binding.id.as_ref()));
        file.tools
            .iter()
            .flatten()
            .for_each(|tool| declare(Kind::Tool, &tool.name, None));
        file.guardrails
            .iter()
            .flatten()
            .for_each(|rule| declare(Kind::Guardrail, &rule.name, None));
        file.prices
            .iter()
            .flatten()
            .for_each(|price| declare(Kind::Price, &price.model, None));

        let budgets: Vec<_> = budgets::budgets(file, &current)
            .into_iter()
            .map(|budget| faults.or_default(budget))
            .collect();
        let declared: Vec<_> = file
            .bindings
            .iter()
            .map(|binding| faults.or_default(bindings::binding(binding, &current)))
            .collect();
        let others = current
            .bindings
            .iter()
            .filter(|old| declared.iter().all(|new| new.name != old.name))
            .cloned();
        let (pruned, kept): (Vec<_>, Vec<_>) =
            others.partition(|old| prune && plan.declares_target_of(old, &current));
        let mut translator = Translator {
            names: &current,
            declared: &declared,
            kept: &kept,
            faults: &mut faults,
            notes: &mut plan.notes,
        };
        plan.config = translator.config(file);
        if !faults.0.is_empty() {
            return Err(faults.into());
        }

        plan.compare_config(&current)?;
        plan.compare_budgets(&current, budgets)?;
        if prune {
            let tools = current
                .tools
                .iter()
                .filter(|_| file.tools.is_some())
                .map(|tool| (Kind::Tool, &tool.name, &tool.id));
            let rules = current
                .guardrails
                .iter()
                .filter(|_| file.guardrails.is_some())
                .map(|rule| (Kind::Guardrail, &rule.name, &rule.id));
            let prices = current
                .prices
                .iter()
                .filter(|_| file.prices.is_some())
                .map(|price| (Kind::Price, &price.name, &price.id));
            tools
                .chain(rules)
                .chain(prices)
                .for_each(|(kind, name, id)| plan.remove_if_undeclared(kind, name, id));
        }
        plan.compare_bindings(&current, declared, &pruned, &kept)?;
        plan.validate(api)
            .await
            .map_err(|error| plan.locate(error))?;
        Ok(plan)
    }

    /// Limits fall and bindings go before policies change; bindings come and limits rise after. So at no moment, and after no crash, does anyone
    /// have a right that neither the old state nor the new one gives.
    pub async fn apply(&self, api: &Channel) -> paddock_api::Result<()> {
        let set_budgets = async |lower_only| {
            let request = SetBudgetsRequest {
                budgets: self.budgets.clone(),
                lower_only,
                before_creation: lower_only,
                ..Default::default()
            };
            if self.budgets.is_empty() {
                Ok(())
            } else {
                api.budgets().set_budgets(request).await.map(drop)
            }
        };
        set_budgets(true).await?;
        if !self.unbind.is_empty() {
            api.secrets()
                .apply_bindings(ApplyBindingsRequest {
                    remove_ids: self.unbind.clone(),
                    ..Default::default()
                })
                .await?;
        }
        if self
            .changes
            .iter()
            .any(|change| change.verb != Verb::Unchanged && change.kind != Kind::Binding)
        {
            api.config().apply_config(self.config.clone()).await?;
        }
        if !self.bind.is_empty() {
            api.secrets()
                .apply_bindings(ApplyBindingsRequest {
                    bindings: self.bind.clone(),
                    ..Default::default()
                })
                .await?;
        }
        Ok(set_budgets(false).await?)
    }

    fn remove_if_undeclared(&mut self, kind: Kind, name: &str, id: &str) {
        if !self.lines.contains_key(&format!("{kind} `{name}`")) {
            self.config.remove_ids.push(id.into());
            self.changes.push(Change {
                verb: Verb::Remove,
                kind,
                name: name.into(),
                gains: vec![],
                loses: vec![],
                fields: vec![],
            });
        }
    }

    fn compare_budgets(
        &mut self,
        current: &Current,
        declared: Vec<Budget>,
    ) -> paddock_api::Result<()> {
        for new in declared {
            let old = current
                .accounts
                .iter()
                .filter_map(|account| account.budget.clone())
                .find(|old| old.payer == new.payer);
            let old = old.unwrap_or(Budget {
                payer: new.payer.clone(),
                ..Budget::default()
            });
            if old != new {
                let payer = new.payer.clone().unwrap_or_default();
                let name = format!("of {} {}", payer.level(), current.name(&payer.id));
                self.changes.push(Change::between(
                    Kind::Budget,
                    &name,
                    (Some(&old), Some(&new)),
                    budgets::describe,
                )?);
                self.budgets.push(new);
            }
        }
        Ok(())
    }

    fn declare(
        &mut self,
        current: &mut Current,
        kind: Kind,
        name: &Name,
        id: Option<&Name>,
    ) -> Result<(), Fault> {
        let label = format!("{kind} `{}`", name.text());
        if let Some(first) = self.lines.insert(label.clone(), name.line()) {
            return Err(name.fault(format!("{label} is declared on line {first} already")));
        }
        current.declare(kind, name, id)?;
        if matches!(kind, Kind::Tool | Kind::Price) {
            // These are spelt as agents spell them, and the policy service has the rule for that.
            return Ok(());
        }
        field::name("name", name.text())
            .map(drop)
            .map_err(|error| name.fault(format!("{label}: {}", error.message)))
    }

    fn declares_target_of(&self, binding: &Binding, current: &Current) -> bool {
        self.lines.contains_key(&format!(
            "{} `{}`",
            binding.owner(),
            current.name(&binding.target_id)
        ))
    }

    /// Each thing gets the etag that was read, so that a change by someone else in between fails the apply.
    fn compare_config(&mut self, current: &Current) -> paddock_api::Result<()> {
        macro_rules! compare {
            ($kind:ident, $items:ident, $rights:expr) => {
                for new in &mut self.config.$items {
                    let old = current.$items.iter().find(|old| old.name == new.name);
                    new.etag = old.map_or("0".into(), |old| old.etag.clone());
                    self.changes.push(Change::between(
                        Kind::$kind,
                        &new.name,
                        (old, Some(new)),
                        $rights,
                    )?);
                }
            };
        }
        compare!(Project, projects, |project: &Project| rights(
            &project.policy,
            current
        ));
        compare!(Environment, environments, |_| BTreeSet::new());
        compare!(Tool, tools, |_| BTreeSet::new());
        compare!(Guardrail, guardrails, |_| BTreeSet::new());
        compare!(Price, prices, |_| BTreeSet::new());
        compare!(Skill, skills, |_| BTreeSet::new());
        compare!(Agent, agents, |agent: &AgentConfig| if agent.disabled {
            BTreeSet::new()
        } else {
            rights(&agent.policy, current)
        });
        Ok(())
    }

    fn compare_bindings(
        &mut self,
        current: &Current,
        declared: Vec<Binding>,
        pruned: &[Binding],
        kept: &[Binding],
    ) -> paddock_api::Result<()> {
        let describe = |binding: &Binding| [bindings::describe(binding, current)].into();
        for old in pruned {
            self.changes.push(Change::between(
                Kind::Binding,
                &old.name,
                (Some(old), None),
                describe,
            )?);
            self.unbind.push(old.id.clone());
        }
        for old in kept
            .iter()
            .filter(|old| self.declares_target_of(old, current))
            .collect::<Vec<_>>()
        {
            self.notes.push(format!(
                "binding `{}` is not in the file, and stays; --prune removes it",
                old.name
            ));
        }
        for new in declared {
            let old = current.bindings.iter().find(|old| old.name == new.name);
            self.changes.push(Change::between(
                Kind::Binding,
                &new.name,
                (old, Some(&new)),
                describe,
            )?);
            if new.mode() == Mode::Injected && !self.declares_target_of(&new, current) {
                let owner = new.owner();
                let variable = &new.env_name;
                self.notes.push(format!(
                    "binding `{}` takes effect only if its {owner} lists {variable} under `secrets`",
                    new.name
                ));
            }
            if old != Some(&new) {
                self.unbind.extend(old.map(|old| old.id.clone()));
                self.bind.push(new);
            }
        }
        Ok(())
    }

    async fn validate(&self, api: &Channel) -> paddock_api::Result<()> {
        api.config()
            .apply_config(ApplyConfigRequest {
                validate_only: true,
                ..self.config.clone()
            })
            .await?;
        let remove_ids = self.unbind.clone();
        let bindings = self.bind.clone();
        api.secrets()
            .apply_bindings(ApplyBindingsRequest {
                remove_ids,
                bindings,
                validate_only: true,
                ..Default::default()
            })
            .await?;
        Ok(())
    }

    /// Gives a service's error the line of the thing that it is about.
    fn locate(&self, error: Error) -> anyhow::Error {
        match error
            .message
            .split_once(": ")
            .and_then(|(label, _)| self.lines.get(label))
        {
            Some(line) => Faults(vec![Fault::new(*line, error)]).into(),
            None => error.into(),
        }
    }
}
