//! Turns a provider's key on this host into a brokered secret that lasts for one run.

use std::time::Duration;

use anyhow::{Context, Result};
use paddock_api::{
    Channel,
    common::Owner,
    field,
    runs::Run,
    secrets::{
        ApplyBindingsRequest, Binding, CreateSecretRequest, DeleteSecretRequest, Material, Mode,
        ModelApi, Route, material::Source,
    },
};
use paddock_trust::{BindingId, Id};
use secrecy::{ExposeSecret, SecretString};

use super::enlist::FOR_ONE_RUN;
use crate::{input, names};

/// If this process is killed, the secret outlives the run's time by this much.
const SPARE_TIME: Duration = Duration::from_secs(10 * 60);

pub struct Provider {
    /// Known before the binding is made, so that the run's boundary can grant it.
    pub binding_id: String,
    route: Route,
    key: Key,
}

enum Key {
    Given(SecretString),
    /// A secret's name.
    Stored(String),
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name)
        .ok()
        .map(|value| value.trim().to_owned())
        .filter(|value| !value.is_empty())
}

impl Provider {
    /// The first of the API's usual variables that is set, and its value.
    pub fn host_key(api: ModelApi) -> Option<(&'static str, SecretString)> {
        let other = match api {
            ModelApi::Anthropic => "ANTHROPIC_AUTH_TOKEN",
            ModelApi::Gemini => "GOOGLE_API_KEY",
            _ => "CODEX_API_KEY",
        };
        [api.variables().0, other]
            .into_iter()
            .find_map(|name| Some((name, variable(name)?.into())))
    }

    pub fn new(api: ModelApi, stored: Option<String>) -> Result<Self> {
        let (key_variable, url_variable) = api.variables();
        let url = variable(url_variable).unwrap_or(api.home().into());
        let mut route =
            Route::below(&url, &["GET", "POST"]).map_err(|error| error.about(url_variable))?;
        route.set_api(api);
        let key = match stored {
            Some(name) => Key::Stored(name),
            None => {
                let (name, value) =
                    Self::host_key(api).with_context(|| format!("{key_variable} is not set"))?;
                if name == "ANTHROPIC_AUTH_TOKEN" {
                    route.header = "authorization".into();
                }
                Key::Given(value)
            }
        };
        Ok(Self {
            binding_id: BindingId::generate().to_string(),
            route,
            key,
        })
    }

    fn name(&self) -> String {
        format!("{FOR_ONE_RUN}{}", self.binding_id)
    }

    pub async fn bind(&self, api: &Channel, run: &Run, timeout: Duration) -> Result<()> {
        let secret_id = match &self.key {
            Key::Stored(name) => names::secret(api, name.clone()).await?,
            Key::Given(value) => {
                let material = Some(Material {
                    source: Some(Source::Value(value.expose_secret().into())),
                });
                let ttl = input::wire(Some(timeout + SPARE_TIME))?;
                let request = CreateSecretRequest {
                    name: self.name(),
                    material,
                    ttl,
                    ..Default::default()
                };
                field::required(
                    "secret",
                    api.secrets()
                        .create_secret(request)
                        .await?
                        .into_inner()
                        .secret,
                )?
                .id
            }
        };
        let binding = Binding {
            id: self.binding_id.clone(),
            name: self.name(),
            secret_id,
            owner: Owner::Agent.into(),
            target_id: run.agent_id.clone(),
            mode: Mode::Brokered.into(),
            route: Some(self.route.clone()),
            run_id: run.id.clone(),
            ..Binding::default()
        };
        api.secrets()
            .apply_bindings(ApplyBindingsRequest {
                bindings: vec![binding],
                ..Default::default()
            })
            .await?;
        Ok(())
    }

    /// It is safe whether or not [`Provider::bind`] got anywhere.
    pub async fn unbind(&self, api: &Channel) -> Result<()> {
        let remove_ids = vec![self.binding_id.clone()];
        api.secrets()
            .apply_bindings(ApplyBindingsRequest {
                remove_ids,
                ..Default::default()
            })
            .await?;
        if let Ok(secret_id) = names::secret(api, self.name()).await {
            api.secrets()
                .delete_secret(DeleteSecretRequest {
                    secret_id,
                    ..Default::default()
                })
                .await?;
        }
        Ok(())
    }
}
