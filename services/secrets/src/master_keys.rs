//! The file of master keys, which wrap the data key of every version.

use std::sync::Arc;

use paddock_api::Result;
use paddock_keys::{KeyDir, Keyring};

use crate::rules::unreadable;

/// The name of the file, in the key directory.
pub const MASTER_KEY: &str = "master.key";

#[derive(Clone)]
pub struct MasterKeyFile {
    dir: Arc<KeyDir>,
}

impl MasterKeyFile {
    pub fn new(dir: &KeyDir) -> Self {
        Self {
            dir: Arc::new(dir.clone()),
        }
    }

    /// Reads the keys. Each use does so, which lets a new key take effect with no restart.
    pub fn read(&self) -> Result<Keyring> {
        self.dir
            .keyring(MASTER_KEY)
            .map_err(|cause| unreadable(cause).about(format_args!("`{MASTER_KEY}` cannot be read")))
    }
}
