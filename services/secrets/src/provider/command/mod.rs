//! The provider that gets values from commands on this service's own host.
//!
//! Only the operator's [file](file) says what a command runs, and for which companies. A secret
//! holds just a command's name, so no caller of the API can choose what runs beside the master key.

mod cache;
mod file;

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
};

use paddock_api::{
    Error, Result, field,
    secrets::{self as pb, material::Source},
};
use paddock_credentials::CredentialCommand;
use paddock_keys::KeyDir;
use paddock_trust::{CompanyId, Reason};
use secrecy::{ExposeSecret, SecretString};

use self::cache::CachedCommand;
use super::{SecretProvider, wrong_source};

const FILE: &str = "commands.json";

pub struct CommandProvider {
    /// It is read at each use, so a company that the operator removes loses the command at once.
    file: PathBuf,
    by_name: Mutex<HashMap<String, Arc<CachedCommand>>>,
}

impl CommandProvider {
    pub fn new(keys: &KeyDir) -> Self {
        Self {
            file: keys.path(FILE),
            by_name: Mutex::default(),
        }
    }

    async fn value(&self, company: CompanyId, name: &str) -> Result<SecretString> {
        let listed = file::read(&self.file).await.map_err(|cause| {
            let message = format!("the host's {FILE} cannot be used: {cause:#}");
            Error::new(Reason::SecretUnreadable, message)
        })?;
        let found = listed
            .into_iter()
            .find(|entry| entry.name == name && entry.companies.contains(&company));
        let Some(entry) = found else {
            let message = format!("the host has no command `{name}` for this company");
            let next = format!("have the operator list it in {FILE} for the company {company}");
            return Err(Error::new(Reason::SecretUnreadable, message).next(next));
        };
        self.cached(name, entry.command).value().await
    }

    /// Returns the cache of the command called `name`, which starts empty if that has changed.
    fn cached(&self, name: &str, command: CredentialCommand) -> Arc<CachedCommand> {
        let mut by_name = self.by_name.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(cached) = by_name.get(name)
            && cached.command == command
        {
            return cached.clone();
        }
        let cached = Arc::new(CachedCommand::new(name, command));
        by_name.insert(name.into(), cached.clone());
        cached
    }
}

#[tonic::async_trait]
impl SecretProvider for CommandProvider {
    fn kind(&self) -> pb::Provider {
        pb::Provider::Command
    }

    async fn check(&self, company: CompanyId, source: &Source) -> Result<()> {
        let Source::Command(name) = source else {
            return Err(wrong_source());
        };
        self.value(company, field::name("command", name)?).await?;
        Ok(())
    }

    async fn read(&self, company: CompanyId, source: Source) -> Result<Vec<u8>> {
        let Source::Command(name) = source else {
            return Err(wrong_source());
        };
        let value = self.value(company, &name).await?;
        Ok(value.expose_secret().into())
    }
}
