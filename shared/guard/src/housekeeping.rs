//! The permit for writes that no caller asked for.

use paddock_api::Result;
use paddock_store::{Conn, Db, ReadPool, Transaction};

/// A service's permit to change its own database with no caller and no audit record.
///
/// A service gets one from [`crate::Setup::open_database`], and a [`crate::Guard`] never gives one
/// out. Hand it only to start-up, to background work, and to the few records that are kept whatever
/// a check decides. A request handler then has no way to write but its caller's permit.
#[derive(Clone)]
pub struct Housekeeping {
    pub(crate) db: Db,
}

impl Housekeeping {
    pub async fn begin_write(&self) -> Result<Transaction> {
        self.db.begin().await
    }

    pub fn reader(&self) -> Conn {
        self.db.reader()
    }

    /// A handle that can only read, for code that must not have this permit.
    pub fn read_pool(&self) -> ReadPool {
        self.db.read_pool()
    }
}
