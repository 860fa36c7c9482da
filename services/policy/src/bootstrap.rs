//! Gives an installation its first company, its operator and its service credentials.
//!
//! Whoever can write policy's key directory is the operator: each start registers any token there that it has
//! not seen. That is how generated Kubernetes Secrets get in, and how a lost admin key is replaced.

use anyhow::Result;
use paddock_api::ServiceName;
use paddock_guard::{key_file, service_keys};
use paddock_keys::KeyDir;
use paddock_store::{Db, sql};
use paddock_trust::{Id, KeyId, Service};
use strum::{IntoEnumIterator, VariantArray};

use crate::{
    store::{
        keys::{self, NewKey, Owner},
        people,
    },
    tokens::Signer,
};

pub const ADMIN_TOKEN: &str = "admin.token";
const FIRST_COMPANY: &str = "default";

pub fn token_file(service: Service) -> String {
    format!("{service}.token")
}

/// When to make token files that are not there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MissingFiles {
    /// An operator may take the files away once they have been handed out.
    CreateOnFirstStart,
    /// The same process needs them all.
    Create,
}

pub(crate) async fn run(db: &Db, dir: &KeyDir, missing: MissingFiles) -> Result<Signer> {
    let files: Vec<_> = [(ADMIN_TOKEN.to_owned(), None)]
        .into_iter()
        .chain(Service::iter().map(|s| (token_file(s), Some(s))))
        .collect();

    let mut tx = db.begin().await?;
    let known_operator = sql!("SELECT id FROM people WHERE operator")
        .optional(&mut tx)
        .await?;
    let (operator, is_first_start) = match known_operator {
        Some(row) => (row.parse("id")?, false),
        // Of replicas that start together, one makes the company, and the rest wait for it here.
        None => match people::create_company(&mut tx, Id::generate(), FIRST_COMPANY, true).await? {
            Some(operator) => (operator, true),
            None => (
                sql!("SELECT id FROM people WHERE operator")
                    .one(&mut tx)
                    .await?
                    .parse("id")?,
                false,
            ),
        },
    };
    if !is_first_start {
        // Before anything is written to what may be the wrong directory.
        service_keys(dir, ServiceName::Policy)?;
    }
    let company = sql!("SELECT company_id FROM people WHERE id = $1", operator)
        .one(&mut tx)
        .await?
        .parse("company_id")?;

    for (file, service) in files {
        if is_first_start || missing == MissingFiles::Create {
            dir.ensure(&file)?;
        }
        if dir.has(&file) {
            let owner = service.map_or(Owner::Person(operator), Owner::Service);
            let key = NewKey {
                id: KeyId::generate(),
                company,
                name: &file,
                owner,
                expires: None,
            };
            keys::insert(&mut tx, &key, &dir.token(&file)?).await?;
        }
    }

    // Never later: a service that got a new key could no longer open what it has stored.
    if is_first_start {
        for room in ServiceName::VARIANTS {
            match dir.ensure(&key_file(*room)) {
                // It is a mounted Secret, and the other services have their own.
                Err(paddock_keys::Error::File { cause, .. })
                    if cause.kind() == std::io::ErrorKind::ReadOnlyFilesystem => {}
                made => made?,
            }
        }
    }
    let signer = Signer::new(
        dir.keyring(&key_file(ServiceName::Policy))?
            .newest()
            .clone(),
    );
    signer.ensure_key(&mut tx).await?;
    tx.commit().await?;
    Ok(signer)
}
