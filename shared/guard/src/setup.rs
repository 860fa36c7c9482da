//! What every service needs in order to start.

use std::{num::NonZeroU32, time::Duration};

use anyhow::{anyhow, ensure};
use paddock_api::ServiceName;
use paddock_keys::{KeyDir, Keyring};
use paddock_store::{Db, Location, OpenError, audit};

use crate::Housekeeping;

#[derive(Clone)]
pub struct Setup {
    pub location: Location,
    pub keys: KeyDir,
    /// Where people find the console, with no `/` at the end.
    pub console_url: String,
    pub audit_retention: Duration,
    /// The calls in a second that one identity may make to one replica of a service.
    pub rate_limit: NonZeroU32,
    /// The bytes in a day that one untrusted run or bridge key may store in a service.
    pub storage_quota: u64,
}

/// The name of the file whose keys tag a service's audit records and seal its payloads.
pub fn key_file(service: ServiceName) -> String {
    format!("{service}.key")
}

/// Reads a service's [`key_file`].
pub fn service_keys(dir: &KeyDir, service: ServiceName) -> anyhow::Result<Keyring> {
    dir.keyring(&key_file(service)).map_err(|cause| {
        anyhow!(
            "{cause}; restore it or, if it is gone for good, write a line of 32 random characters \
             to it"
        )
    })
}

impl Setup {
    /// Opens and migrates a service's database, and returns the permit for its own upkeep.
    pub async fn open_database(
        &self,
        service: ServiceName,
        migrations: &[&'static str],
    ) -> Result<Housekeeping, OpenError> {
        let db = Db::open(&self.location, service, migrations).await?;
        Ok(Housekeeping { db })
    }

    /// Reads the service's keys, and refuses them if the database was written with others. Whatever
    /// was sealed under the wrong key would be lost when the right one was put back.
    pub(crate) async fn keyring(&self, service: ServiceName, db: &Db) -> anyhow::Result<Keyring> {
        let keys = service_keys(&self.keys, service)?;
        if let Some(lost_key) = audit::lost_key(&mut db.reader(), &keys).await? {
            let confirmation = format!("{service}.{lost_key}.lost");
            ensure!(
                self.keys.has(&confirmation),
                "`{}` is not the key of this database; restore it or, if it is gone for good, \
                 make an empty `{confirmation}` beside it",
                key_file(service)
            );
            audit::continue_under_new_key(db.begin().await?, &keys).await?;
        }
        Ok(keys)
    }
}
