//! The calls that load what a plan needs, validate the plan, and carry it out.

use paddock_api::{
    Channel, Error, Result, policy::ApplyConfigRequest, runs::SetBudgetsRequest,
    secrets::ApplyBindingsRequest,
};

use super::{Plan, Undeclared};
use crate::{CurrentState, File, FileError, FileErrors, Kind, Verb};

impl Plan {
    /// Makes a plan for the caller's company, and changes nothing.
    ///
    /// It fails unless the policy and secrets services would both accept the whole plan.
    pub async fn prepare(
        api: &Channel,
        file: &File,
        undeclared: Undeclared,
    ) -> anyhow::Result<Self> {
        let mut current = CurrentState::load(api).await?;
        current.load_agents(api, file).await?;
        let plan = Self::compute(current, file, undeclared)?;
        if let Err(error) = plan.validate(api).await {
            return Err(plan.with_line(error));
        }
        Ok(plan)
    }

    /// Carries out the plan.
    ///
    /// Three services cannot change in one transaction, so the order matters. Everything that takes
    /// rights away comes before the policies change, and everything that adds rights comes after.
    /// Even after a crash, nobody has a right that neither the old state nor the new one gives.
    pub async fn apply(&self, api: &Channel) -> Result<()> {
        self.lower_limits(api).await?;
        self.remove_bindings(api).await?;
        self.apply_config(api).await?;
        self.add_bindings(api).await?;
        self.set_limits(api).await
    }

    async fn lower_limits(&self, api: &Channel) -> Result<()> {
        if !self.changed_budgets.is_empty() {
            let request = SetBudgetsRequest {
                budgets: self.changed_budgets.clone(),
                lower_only: true,
                // A new agent or project gets its limits before it exists.
                before_creation: true,
                ..Default::default()
            };
            api.budgets().set_budgets(request).await?;
        }
        Ok(())
    }

    async fn remove_bindings(&self, api: &Channel) -> Result<()> {
        if !self.binding_ids_to_remove.is_empty() {
            let request = ApplyBindingsRequest {
                remove_ids: self.binding_ids_to_remove.clone(),
                ..Default::default()
            };
            api.secrets().apply_bindings(request).await?;
        }
        Ok(())
    }

    async fn apply_config(&self, api: &Channel) -> Result<()> {
        let is_needed = self
            .changes
            .iter()
            .any(|change| change.verb != Verb::Unchanged && change.kind != Kind::Binding);
        if is_needed {
            api.config().apply_config(self.config.clone()).await?;
        }
        Ok(())
    }

    async fn add_bindings(&self, api: &Channel) -> Result<()> {
        if !self.bindings_to_add.is_empty() {
            let request = ApplyBindingsRequest {
                bindings: self.bindings_to_add.clone(),
                ..Default::default()
            };
            api.secrets().apply_bindings(request).await?;
        }
        Ok(())
    }

    async fn set_limits(&self, api: &Channel) -> Result<()> {
        if !self.changed_budgets.is_empty() {
            let request = SetBudgetsRequest {
                budgets: self.changed_budgets.clone(),
                ..Default::default()
            };
            api.budgets().set_budgets(request).await?;
        }
        Ok(())
    }

    async fn validate(&self, api: &Channel) -> Result<()> {
        let config = ApplyConfigRequest {
            validate_only: true,
            ..self.config.clone()
        };
        api.config().apply_config(config).await?;
        let bindings = ApplyBindingsRequest {
            remove_ids: self.binding_ids_to_remove.clone(),
            bindings: self.bindings_to_add.clone(),
            validate_only: true,
            ..Default::default()
        };
        api.secrets().apply_bindings(bindings).await?;
        Ok(())
    }

    /// Adds a line number to a service's error, if it is about something that the file declares.
    fn with_line(&self, error: Error) -> anyhow::Error {
        match self.declarations.line_for_message(&error.message) {
            Some(line) => FileErrors(vec![FileError::new(line, error)]).into(),
            None => error.into(),
        }
    }
}
