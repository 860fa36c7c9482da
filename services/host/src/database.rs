//! Prepares the place where the services store their data.

use std::time::Duration;

use anyhow::Result;
use paddock_api::ServiceName;
use paddock_keys::KeyDir;
use paddock_store::Location;
use secrecy::SecretString;
use strum::VariantArray;

use crate::{
    data_dir::{DataDir, Part},
    retry_start,
};

/// Returns the location of the SQLite files in the data directory, and prepares this process to
/// share them.
///
/// Other processes use the same files, so from here on Ctrl-Z suspends this one only between
/// transactions.
pub fn sqlite_location(data_dir: &DataDir) -> Result<Location> {
    let directory = data_dir.part(Part::Db)?;
    paddock_store::suspend_between_transactions();
    Ok(Location::Sqlite(directory))
}

/// Gives each service a PostgreSQL role named `PREFIX_SERVICE`, which owns only that service's
/// schema. It is safe to repeat.
///
/// Each role's password is the file `SERVICE.password` in `keys`, which is created if it is
/// missing. If the database does not answer, this keeps trying until `timeout`.
pub async fn set_up_database_roles(
    url: &SecretString,
    role_prefix: &str,
    keys: &KeyDir,
    timeout: Duration,
) -> Result<()> {
    let mut passwords = Vec::new();
    for service in ServiceName::VARIANTS {
        let file = format!("{service}.password");
        keys.ensure(&file)?;
        passwords.push((*service, keys.token(&file)?));
    }
    retry_start(timeout, async || {
        paddock_store::set_up_roles(url, role_prefix, &passwords).await?;
        Ok(())
    })
    .await
}
