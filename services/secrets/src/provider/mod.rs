//! Secret providers, which keep the values of secrets.
//!
//! Each version of a secret has a [`Source`]: the value itself, or the place where another system
//! keeps it. Whatever the provider, the database holds that source in an
//! [envelope](crate::rules::Envelope). A provider checks a new source, and turns a stored one into
//! the value.
//!
//! To add a provider, implement [`SecretProvider`] in a new file, and select it in [`Providers`].

mod command;
mod local;
mod vault;

use paddock_api::{
    Error, Result,
    secrets::{self as pb, material::Source},
};
use paddock_keys::KeyDir;
use paddock_trust::CompanyId;

pub use self::vault::VaultSettings;
use self::{command::CommandProvider, local::LocalProvider, vault::VaultProvider};

/// A place where the values of secrets are kept.
///
/// A provider makes no access decision: it is called only after the guard has allowed the call. It
/// must keep companies apart, and put no value in an error or a log.
#[tonic::async_trait]
pub trait SecretProvider: Send + Sync {
    /// The provider's name in the API.
    fn kind(&self) -> pb::Provider;

    /// Checks a source before it is stored, so that a mistake shows then and not in a run.
    async fn check(&self, company: CompanyId, source: &Source) -> Result<()>;

    /// Returns the value that a stored source stands for. It is called at each use.
    async fn read(&self, company: CompanyId, source: Source) -> Result<Vec<u8>>;
}

/// All providers, as the operator has configured them.
pub struct Providers {
    local: LocalProvider,
    vault: VaultProvider,
    command: CommandProvider,
}

impl Providers {
    pub fn new(keys: &KeyDir, vault: Option<VaultSettings>) -> anyhow::Result<Self> {
        Ok(Self {
            local: LocalProvider,
            vault: VaultProvider::new(vault)?,
            command: CommandProvider::new(keys),
        })
    }

    /// The provider that handles `source`.
    pub fn select(&self, source: &Source) -> &dyn SecretProvider {
        match source {
            Source::Value(_) => &self.local,
            Source::Vault(_) => &self.vault,
            Source::Command(_) => &self.command,
        }
    }
}

/// The error of a provider to which [`Providers::select`] sent another provider's source.
fn wrong_source() -> Error {
    Error::internal("a secret provider was given the source of another")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_source_goes_to_its_own_provider() {
        let providers = Providers::new(&KeyDir::new("/keys"), None).unwrap();
        let kind = |source| providers.select(&source).kind();
        assert_eq!(kind(Source::Value(Vec::new())), pb::Provider::Local);
        assert_eq!(kind(Source::Vault(Default::default())), pb::Provider::Vault);
        assert_eq!(kind(Source::Command("c".into())), pb::Provider::Command);
    }
}
