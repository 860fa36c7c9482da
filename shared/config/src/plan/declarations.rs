//! The names that a file declares, and the line of each.

use std::{collections::BTreeMap, fmt::Display};

use paddock_api::{field, secrets::Binding};

use crate::{File, FileError, FileErrors, Kind, Names, located::Located};

/// The line of each declaration, by its label.
#[derive(Default)]
pub struct Declarations(BTreeMap<String, u64>);

/// Names a thing as the services' error messages do, such as ``agent `reviewer` ``.
fn label(kind: impl Display, name: &str) -> String {
    format!("{kind} `{name}`")
}

impl Declarations {
    /// Checks every name that `file` declares, and adds it to `names`.
    ///
    /// This comes before any translation, so that a file can refer to what it declares further
    /// down.
    pub fn collect(file: &File, names: &mut Names, errors: &mut FileErrors) -> Self {
        let mut declarations = Self::default();
        let mut add = |kind: Kind, name: &Located, id: Option<&Located>| {
            if let Err(error) = declarations.add(names, kind, name, id) {
                errors.push(error);
            }
        };
        for project in &file.projects {
            add(Kind::Project, &project.name, project.id.as_ref());
        }
        for environment in &file.environments {
            add(Kind::Environment, &environment.name, None);
        }
        for skill in &file.skills {
            add(Kind::Skill, &skill.name, None);
        }
        for agent in &file.agents {
            add(Kind::Agent, &agent.name, agent.id.as_ref());
        }
        for binding in &file.bindings {
            add(Kind::Binding, &binding.name, binding.id.as_ref());
        }
        for tool in file.tools.iter().flatten() {
            add(Kind::Tool, &tool.name, None);
        }
        for guardrail in file.guardrails.iter().flatten() {
            add(Kind::Guardrail, &guardrail.name, None);
        }
        for price in file.prices.iter().flatten() {
            add(Kind::Price, &price.model, None);
        }
        for feature in file.model_features.iter().flatten() {
            add(Kind::ModelFeature, &feature.name, None);
        }
        declarations
    }

    pub fn contains(&self, kind: Kind, name: &str) -> bool {
        self.0.contains_key(&label(kind, name))
    }

    /// Whether the file declares the agent, project or environment that `binding` is for.
    pub fn contains_target_of(&self, binding: &Binding, names: &Names) -> bool {
        let target = names.name_of(&binding.target_id);
        self.0.contains_key(&label(binding.owner(), target))
    }

    /// Returns the line of the thing that a service's error message is about, if it starts with
    /// that thing's label.
    pub fn line_for_message(&self, message: &str) -> Option<u64> {
        let (label, _problem) = message.split_once(": ")?;
        self.0.get(label).copied()
    }

    fn add(
        &mut self,
        names: &mut Names,
        kind: Kind,
        name: &Located,
        id: Option<&Located>,
    ) -> Result<(), FileError> {
        let label = label(kind, name.text());
        if let Some(earlier) = self.0.insert(label.clone(), name.line()) {
            return Err(name.error(format!("{label} is declared on line {earlier} already")));
        }
        names.declare(kind, name, id)?;
        // These are spelt as agents and providers spell them. The policy service checks them.
        if matches!(kind, Kind::Tool | Kind::Price | Kind::ModelFeature) {
            return Ok(());
        }
        if let Err(error) = field::name("name", name.text()) {
            return Err(name.error(format!("{label}: {}", error.message)));
        }
        Ok(())
    }
}
