//! What every service needs in order to start.

use std::time::Duration;

use paddock_api::ServiceName;
use paddock_keys::{KeyDir, Keyring};
use paddock_store::{Db, Location, OpenError, audit};

#[derive(Clone)]
pub struct Setup {
    pub location: Location,
    pub keys: KeyDir,
    /// Where people find the console, with no `/` at the end.
    pub console_url: String,
    pub audit_retention: Duration,
    /// The calls in a second that one identity may make to one replica of a service.
    pub rate_limit: std::num::NonZeroU32,
    /// The bytes in a day that one untrusted run or bridge key may store in a service.
    pub storage_quota: u64,
}

/// The file whose keys tag a service's audit records and seal the payloads that it stores.
pub fn key_file(room: ServiceName) -> String {
    format!("{room}.key")
}

pub fn service_keys(dir: &KeyDir, room: ServiceName) -> anyhow::Result<Keyring> {
    dir.keyring(&key_file(room)).map_err(|cause| {
        anyhow::anyhow!(
            "{cause}; restore it or, if it is gone for good, write a line of 32 random characters to it"
        )
    })
}

impl Setup {
    pub async fn database(
        &self,
        room: ServiceName,
        migrations: &[&'static str],
    ) -> Result<Db, OpenError> {
        Db::open(&self.location, room, migrations).await
    }

    /// Whatever was sealed under the wrong key would be lost when the right one was put back.
    pub(crate) async fn keyring(&self, room: ServiceName, db: &Db) -> anyhow::Result<Keyring> {
        let file = key_file(room);
        let keys = service_keys(&self.keys, room)?;
        if let Some(given_up) = audit::lost_key(&mut db.reader(), &keys)
            .await?
            .map(|id| format!("{id}.lost"))
        {
            anyhow::ensure!(
                self.keys.has(&format!("{room}.{given_up}")),
                "`{file}` is not the key of this database; restore it or, if it is gone for good, make an empty `{room}.{given_up}` beside it"
            );
            audit::go_on_without_key(db.begin().await?, &keys).await?;
        }
        Ok(keys)
    }
}
