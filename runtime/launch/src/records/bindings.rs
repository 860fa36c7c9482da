//! The bindings that let one launched run use its secrets and model keys.
//!
//! The boundary must list a binding's id, and the binding must hold the run's id. So the
//! ids are chosen first, then the issue and the run are created, and then the bindings. The run id
//! keeps every other run from using a binding, even one that is never removed.

use std::time::Duration;

use anyhow::Result;
use paddock_api::{
    Channel, Error, all,
    common::Owner,
    runs::Run,
    secrets::{
        ApplyBindingsRequest, Binding, DeleteSecretRequest, ListBindingsRequest,
        ListSecretsRequest, Mode,
    },
};
use paddock_trust::{BindingId, Id, Reason};

use super::{
    keys::{KeyValue, ReadyKey},
    renewal::StoredKey,
};
use crate::{InjectedSecret, RunRequest};

/// The bindings that a run needs.
pub struct RunBindings<'a> {
    /// The ids of the agent's own bindings that already inject a requested secret.
    declared_ids: Vec<String>,
    injected: Vec<Planned<'a, InjectedSecret>>,
    model_keys: Vec<Planned<'a, ReadyKey<'a>>>,
}

/// A binding that is made for the run, and removed after it.
struct Planned<'a, T> {
    id: String,
    wanted: &'a T,
}

impl<'a, T> Planned<'a, T> {
    fn new(wanted: &'a T) -> Self {
        let id = BindingId::generate().to_string();
        Self { id, wanted }
    }

    /// A unique name for the binding, and for a key that is stored with it. Its prefix is only a
    /// hint to whoever reads a list of bindings.
    fn name(&self) -> String {
        format!("run-{}", self.id)
    }

    /// The fields that every binding for `run` has.
    fn binding(&self, run: &Run, secret_id: String, mode: Mode) -> Binding {
        Binding {
            id: self.id.clone(),
            name: self.name(),
            secret_id,
            owner: Owner::Agent.into(),
            target_id: run.agent_id.clone(),
            mode: mode.into(),
            run_id: run.id.clone(),
            ..Binding::default()
        }
    }
}

impl<'a> RunBindings<'a> {
    /// Works out which bindings to make, and chooses their ids. It only reads.
    pub async fn plan(
        api: &Channel,
        request: &'a RunRequest,
        keys: &'a [ReadyKey<'a>],
        agent_id: &str,
    ) -> Result<Self> {
        let mut plan = Self {
            declared_ids: Vec::new(),
            injected: Vec::new(),
            model_keys: keys.iter().map(Planned::new).collect(),
        };
        for secret in &request.secrets {
            let list = ListBindingsRequest {
                secret_id: secret.secret_id.clone(),
                ..Default::default()
            };
            let existing = all!(api.secrets(), list_bindings, list, bindings);
            match find_declared(&existing, agent_id, &secret.variable) {
                Some(declared) => plan.declared_ids.push(declared.id.clone()),
                None => plan.injected.push(Planned::new(secret)),
            }
        }
        Ok(plan)
    }

    /// The ids that the run's boundary must grant.
    pub fn ids(&self) -> Vec<String> {
        let mut ids = self.declared_ids.clone();
        ids.extend(self.injected_ids());
        ids.extend(self.model_keys.iter().map(|planned| planned.id.clone()));
        ids
    }

    fn injected_ids(&self) -> Vec<String> {
        let planned = self.injected.iter();
        planned.map(|planned| planned.id.clone()).collect()
    }

    /// Stores the keys and makes the bindings. Call [`Self::remove`] afterwards, even if it fails.
    pub async fn create(
        &self,
        api: &Channel,
        run: &Run,
        timeout: Duration,
    ) -> Result<Vec<StoredKey<'a>>> {
        let mut bindings = Vec::new();
        for planned in &self.injected {
            let secret_id = planned.wanted.secret_id.clone();
            bindings.push(Binding {
                env_name: planned.wanted.variable.clone(),
                ..planned.binding(run, secret_id, Mode::Injected)
            });
        }
        let mut stored_keys = Vec::new();
        for planned in &self.model_keys {
            let ready = planned.wanted;
            let secret_id = ready.store(api, planned.name(), timeout).await?;
            bindings.push(Binding {
                route: Some(ready.key.route.clone()),
                ..planned.binding(run, secret_id.clone(), Mode::Brokered)
            });
            stored_keys.push(StoredKey { ready, secret_id });
        }
        if !bindings.is_empty() {
            let request = ApplyBindingsRequest {
                bindings,
                ..Default::default()
            };
            api.secrets().apply_bindings(request).await?;
        }
        Ok(stored_keys)
    }

    /// Removes whatever [`Self::create`] made, however far it got. One failure does not keep the
    /// rest from being removed, so this returns them all.
    pub async fn remove(&self, api: &Channel) -> Vec<anyhow::Error> {
        let mut errors = Vec::new();
        for id in self.injected_ids() {
            errors.extend(remove_binding(api, id).await.err());
        }
        for planned in &self.model_keys {
            errors.extend(remove_model_key(api, planned).await.err());
        }
        errors
    }
}

/// The agent's own lasting binding for `variable`. One with a run id belongs to another run, which
/// alone may use it, and which will remove it.
fn find_declared<'a>(
    of_secret: &'a [Binding],
    agent_id: &str,
    variable: &str,
) -> Option<&'a Binding> {
    of_secret.iter().find(|binding| {
        binding.target_id == agent_id && binding.env_name == variable && binding.run_id.is_empty()
    })
}

/// Removes a binding, unless it was never made or is gone already. Each has a call of its own,
/// because one that is missing would keep the others in that call from being removed.
async fn remove_binding(api: &Channel, id: String) -> Result<()> {
    let request = ApplyBindingsRequest {
        remove_ids: vec![id],
        ..Default::default()
    };
    let removed = api.secrets().apply_bindings(request).await;
    match removed.map_err(Error::from) {
        Err(error) if error.reason != Reason::NotFound => Err(error.into()),
        _ => Ok(()),
    }
}

async fn remove_model_key(api: &Channel, planned: &Planned<'_, ReadyKey<'_>>) -> Result<()> {
    remove_binding(api, planned.id.clone()).await?;
    if let KeyValue::Stored(_) = planned.wanted.value {
        return Ok(());
    }
    // It is found by name, because the reply that held its id may have been lost.
    let list = ListSecretsRequest {
        name: planned.name(),
        ..Default::default()
    };
    let mut listed = api.secrets().list_secrets(list).await?.into_inner();
    if let Some(secret) = listed.secrets.pop() {
        let request = DeleteSecretRequest {
            secret_id: secret.id,
            ..Default::default()
        };
        api.secrets().delete_secret(request).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn injected(name: &str, run_id: &str) -> Binding {
        Binding {
            name: name.into(),
            target_id: "agent".into(),
            env_name: "TOKEN".into(),
            run_id: run_id.into(),
            ..Default::default()
        }
    }

    #[test]
    fn a_binding_is_short_lived_by_its_run_id_and_not_by_its_name() {
        let bindings = [injected("lasting", "other-run"), injected("run-tests", "")];
        let declared = find_declared(&bindings, "agent", "TOKEN").unwrap();
        assert_eq!(declared.name, "run-tests");
        assert!(find_declared(&bindings, "agent", "OTHER").is_none());
        assert!(find_declared(&bindings, "other", "TOKEN").is_none());
    }
}
