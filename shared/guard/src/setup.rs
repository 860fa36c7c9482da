//! What every service needs in order to start.

use std::time::Duration;

use paddock_api::Room;
use paddock_keys::{KeyDir, Keyring};
use paddock_store::{Db, Location, OpenError};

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

    pub fn keyring(&self, room: Room) -> Result<Keyring, paddock_keys::Error> {
        self.keys.keyring(&key_file(room))
    }
}
