//! What every service needs in order to start.

use std::time::Duration;

use paddock_api::Room;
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
}

/// The file whose keys tag a service's audit records and seal the payloads that it stores.
pub fn key_file(room: Room) -> String {
    format!("{room}.key")
}

impl Setup {
    pub async fn database(&self, room: Room, migrations: &[&'static str]) -> Result<Db, OpenError> {
        Db::open(&self.location, room, migrations).await
    }

    /// Whatever was sealed under the wrong key would be lost when the right one was put back.
    pub(crate) async fn keyring(&self, room: Room, db: &Db) -> anyhow::Result<Keyring> {
        let (file, given_up) = (key_file(room), format!("{}.lost", key_file(room)));
        let keys = self.keys.keyring(&file)?;
        anyhow::ensure!(
            !audit::is_key_lost(&mut db.reader(), &keys).await? || self.keys.has(&given_up),
            "`{file}` is not the key of this database; restore it or, if it is gone for good, make an empty `{given_up}` beside it"
        );
        Ok(keys)
    }
}
