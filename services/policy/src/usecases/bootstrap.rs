//! Gives an installation its first company, its operator and its service credentials.
//!
//! Whoever can write policy's key directory is the operator: each start registers any token there
//! that it has not seen. That is how generated Kubernetes Secrets get in, and how a lost admin key
//! is replaced.

use std::io::ErrorKind;

use anyhow::Result;
use paddock_api::ServiceName;
use paddock_guard::{Housekeeping, key_file, service_keys};
use paddock_keys::KeyDir;
use paddock_store::Transaction;
use paddock_trust::{CompanyId, Id, Service};
use strum::{IntoEnumIterator, VariantArray};

use super::signing;
use crate::{
    rules::{KeyOwner, NewKey, PersonRef, Tenancy},
    store::{companies, keys, people},
    tokens::Signer,
};

/// The name of the file, in the key directory, with the operator's token.
pub const ADMIN_TOKEN: &str = "admin.token";
const FIRST_COMPANY: &str = "default";

/// The name of the file, in the key directory, with a service's token.
pub fn token_file(service: Service) -> String {
    format!("{service}.token")
}

/// When to create the token files that are missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MissingFiles {
    /// Only once, so that an operator may take the files away after handing them out.
    CreateOnFirstStart,
    /// At each start, because this same process needs them all.
    Create,
}

/// Sets up whatever the installation lacks, and returns the signer of run tokens.
pub async fn run(
    housekeeping: &Housekeeping,
    dir: &KeyDir,
    missing: MissingFiles,
) -> Result<Signer> {
    let mut tx = housekeeping.begin_write().await?;
    let operator = match people::find_operator(&mut tx).await? {
        Some(operator) => Operator::Existing(operator),
        None => create_operator(&mut tx).await?,
    };
    match operator {
        Operator::Created(operator) => {
            create_token_files(dir)?;
            register_tokens(&mut tx, dir, operator).await?;
            // Never later: a service that got a new key could not open what it has stored.
            create_service_keys(dir)?;
        }
        Operator::Existing(operator) => {
            // This fails before anything is written to what may be the wrong directory.
            service_keys(dir, ServiceName::Policy)?;
            if missing == MissingFiles::Create {
                create_token_files(dir)?;
            }
            register_tokens(&mut tx, dir, operator).await?;
        }
    }

    let keyring = dir.keyring(&key_file(ServiceName::Policy))?;
    let signer = Signer::new(keyring.newest().clone());
    signing::ensure_key(&mut tx, &signer).await?;
    tx.commit().await?;
    Ok(signer)
}

enum Operator {
    /// This is the installation's first start.
    Created(PersonRef),
    Existing(PersonRef),
}

async fn create_operator(tx: &mut Transaction) -> Result<Operator> {
    let company = CompanyId::generate();
    // Of replicas that start together, one adds the company, and the rest wait for it here.
    if !companies::insert(tx, company, FIRST_COMPANY).await? {
        return Ok(Operator::Existing(people::operator(tx).await?));
    }
    let operator = people::insert_first_admin(tx, company, Tenancy::Operator).await?;
    Ok(Operator::Created(operator))
}

fn create_token_files(dir: &KeyDir) -> Result<()> {
    dir.ensure(ADMIN_TOKEN)?;
    for service in Service::iter() {
        dir.ensure(&token_file(service))?;
    }
    Ok(())
}

/// Stores a key for each token file that is there, unless its token is known already.
async fn register_tokens(tx: &mut Transaction, dir: &KeyDir, operator: PersonRef) -> Result<()> {
    let admin_key = NewKey::new(operator.company, ADMIN_TOKEN, KeyOwner::Person(operator.id));
    register_token(tx, dir, &admin_key).await?;
    for service in Service::iter() {
        let file = token_file(service);
        let key = NewKey::new(operator.company, &file, KeyOwner::Service(service));
        register_token(tx, dir, &key).await?;
    }
    Ok(())
}

/// The key is named after the file that holds its token.
async fn register_token(tx: &mut Transaction, dir: &KeyDir, key: &NewKey<'_>) -> Result<()> {
    if dir.has(key.name) {
        keys::insert(tx, key, &dir.token(key.name)?).await?;
    }
    Ok(())
}

fn create_service_keys(dir: &KeyDir) -> Result<()> {
    for service in ServiceName::VARIANTS {
        match dir.ensure(&key_file(*service)) {
            // The directory is a mounted Secret, and the other services have their own.
            Err(paddock_keys::Error::File { cause, .. })
                if cause.kind() == ErrorKind::ReadOnlyFilesystem => {}
            result => result?,
        }
    }
    Ok(())
}
