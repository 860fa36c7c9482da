//! The one path by which a value leaves the service: decide, record, and only then decrypt.
//!
//! The decision depends on the binding, so these use cases take a [`Caller`] in place of a permit.
//! The decision and its record are made in a [batch](super::use_batch).

use std::sync::Arc;

use paddock_api::{
    Error, Result, field,
    secrets::{Header, Material},
};
use paddock_guard::{Caller, Guard, batch::Batcher};
use paddock_trust::{
    BindingId, Reason,
    table::{Mode, UseSecret},
};
use prost::Message;
use secrecy::ExposeSecret;

use super::use_batch::{AllowedUse, BindingChoice, UseRequest};
use crate::{
    master_keys::MasterKeyFile,
    provider::Providers,
    rules::{BrokeredRequest, ResolvedBinding},
    store::bindings,
};

/// Gives the values of secrets to the callers who may use them.
pub struct SecretReleaser {
    guard: Guard,
    batcher: Arc<Batcher<UseRequest>>,
    master_keys: MasterKeyFile,
    providers: Arc<Providers>,
}

/// A value whose use has been allowed and recorded, and the binding that allowed it.
pub struct ReleasedSecret {
    pub value: Vec<u8>,
    /// The headers that are stored with the value, for the gateway.
    pub headers: Vec<Header>,
    pub binding: ResolvedBinding,
}

impl SecretReleaser {
    pub fn new(guard: &Guard, master_keys: MasterKeyFile, providers: Arc<Providers>) -> Self {
        Self {
            guard: guard.clone(),
            batcher: Batcher::new(guard),
            master_keys,
            providers,
        }
    }

    /// Releases the secret called `name` to a run that has a `fetched` binding of it.
    pub async fn fetch(&self, caller: Caller, name: String) -> Result<ReleasedSecret> {
        // An invalid name is refused and recorded like any other that the run has no binding of.
        let choice = if field::name("name", &name).is_ok() {
            BindingChoice::BySecretName(name)
        } else {
            BindingChoice::Missing
        };
        self.release(caller, Mode::Fetched, choice).await
    }

    /// Releases the secret of an injected binding, for the runner to put in the run's environment.
    pub async fn inject(&self, caller: Caller, id: BindingId) -> Result<ReleasedSecret> {
        let choice = match self.resolve(&caller, id).await? {
            Some(binding) => BindingChoice::Found(binding),
            None => BindingChoice::Missing,
        };
        self.release(caller, Mode::Injected, choice).await
    }

    /// Releases the secret of a brokered binding, for the gateway to add to `request`.
    pub async fn broker(
        &self,
        caller: Caller,
        id: BindingId,
        request: &BrokeredRequest,
    ) -> Result<ReleasedSecret> {
        let choice = match self.resolve(&caller, id).await? {
            Some(binding) if request.is_covered_by(&binding.route) => BindingChoice::Found(binding),
            Some(binding) => BindingChoice::NotCovering(binding),
            None => BindingChoice::Missing,
        };
        self.release(caller, Mode::Brokered, choice).await
    }

    /// Checks that a brokered request which is under way would still be allowed. It releases
    /// nothing, and leaves no access record.
    pub async fn recheck_brokered(
        &self,
        caller: Caller,
        id: BindingId,
        request: &BrokeredRequest,
    ) -> Result<()> {
        let found = self.resolve(&caller, id).await?;
        let covering = found.filter(|binding| request.is_covered_by(&binding.route));
        caller.recheck(UseSecret {
            mode: Mode::Brokered,
            binding: covering.as_ref().map(|binding| binding.bound),
        })?;
        if covering.is_some_and(|binding| binding.disabled) {
            return Err(Error::plain(Reason::SecretDisabled));
        }
        Ok(())
    }

    async fn resolve(&self, caller: &Caller, id: BindingId) -> Result<Option<ResolvedBinding>> {
        let conn = &mut self.guard.reader_before_check();
        bindings::resolve(conn, caller.standing().company, id).await
    }

    async fn release(
        &self,
        caller: Caller,
        mode: Mode,
        choice: BindingChoice,
    ) -> Result<ReleasedSecret> {
        let request = UseRequest::new(caller, mode, choice, self.master_keys.clone());
        let AllowedUse {
            binding,
            master_keys,
        } = self.batcher.submit(request).await?;

        let plaintext = binding.envelope.open(&master_keys, binding.version)?;
        let material = Material::decode(plaintext.expose_secret()).map_err(Error::internal)?;
        let source = field::required("material", material.source)?;
        let provider = self.providers.select(&source);
        let value = provider.read(binding.version.company, source).await?;
        Ok(ReleasedSecret {
            value,
            headers: material.headers,
            binding,
        })
    }
}
