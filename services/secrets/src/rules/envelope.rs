//! Envelope encryption.
//!
//! Each version of a secret has a data key of its own, which a master key from a file wraps. So
//! rotating the master key rewraps 32 bytes for each version, and touches no value.

use paddock_api::{Error, Result};
use paddock_keys::{Keyring, SealingKey};
use paddock_trust::{CompanyId, Reason, SecretId};
use secrecy::{ExposeSecret, SecretSlice, zeroize::Zeroizing};

/// Names one version of one company's secret.
#[derive(Clone, Copy)]
pub struct VersionRef {
    pub company: CompanyId,
    pub secret: SecretId,
    pub version: u32,
}

impl VersionRef {
    /// The associated data of the version's encryption. Because of it, an envelope that is copied
    /// to any other row does not open.
    fn context(self) -> String {
        format!("{}/{}/{}", self.company, self.secret, self.version)
    }
}

/// The encrypted material of one version.
#[derive(Clone)]
pub struct Envelope {
    pub master_key_id: String,
    /// The data key, encrypted under that master key.
    pub wrapped_key: Vec<u8>,
    /// The material, encrypted under the data key.
    pub sealed: Vec<u8>,
}

/// A stored version.
pub struct SealedVersion {
    pub version: VersionRef,
    pub envelope: Envelope,
}

/// How many versions have data keys that one master key wraps.
pub struct MasterKeyUsage {
    pub master_key_id: String,
    pub versions: u64,
}

impl Envelope {
    /// Encrypts `plaintext` under a new data key, and wraps that with the newest master key.
    pub fn seal(master_keys: &Keyring, version: VersionRef, plaintext: &[u8]) -> Result<Self> {
        let context = version.context();
        let context = [context.as_bytes()];
        let master = master_keys.newest();
        let data_key = Zeroizing::new(paddock_keys::random::<32>().map_err(Error::internal)?);
        let wrapped_key = master.seal(&*data_key, &context);
        let sealed = SealingKey::new(&*data_key).seal(plaintext, &context);
        Ok(Self {
            master_key_id: master.id().to_owned(),
            wrapped_key: wrapped_key.map_err(Error::internal)?,
            sealed: sealed.map_err(Error::internal)?,
        })
    }

    pub fn open(&self, master_keys: &Keyring, version: VersionRef) -> Result<SecretSlice<u8>> {
        let data_key = self.data_key(master_keys, version)?;
        SealingKey::new(data_key.expose_secret())
            .open(&self.sealed, &[version.context().as_bytes()])
            .map_err(unreadable)
    }

    /// Returns the data key, wrapped by the newest master key.
    pub fn rewrap(&self, master_keys: &Keyring, version: VersionRef) -> Result<Vec<u8>> {
        let data_key = self.data_key(master_keys, version)?;
        master_keys
            .newest()
            .seal(data_key.expose_secret(), &[version.context().as_bytes()])
            .map_err(Error::internal)
    }

    fn data_key(&self, master_keys: &Keyring, version: VersionRef) -> Result<SecretSlice<u8>> {
        let master = master_keys.find(&self.master_key_id).map_err(unreadable)?;
        master
            .open(&self.wrapped_key, &[version.context().as_bytes()])
            .map_err(unreadable)
    }
}

/// The error for a master key that is missing or wrong. The cause goes to the log.
pub fn unreadable(cause: paddock_keys::Error) -> Error {
    tracing::error!(%cause, "a secret cannot be opened");
    Error::plain(Reason::SecretUnreadable).next(
        "put the key back in `master.key`; if it is gone for good, \
         write a new random line there and rotate the secret",
    )
}

#[cfg(test)]
mod tests {
    use paddock_keys::KeyDir;
    use paddock_trust::Id;

    use super::*;

    #[test]
    fn a_value_opens_only_as_its_own_version() {
        let temp = tempfile::tempdir().unwrap();
        let dir = KeyDir::new(temp.path());
        dir.ensure("master.key").unwrap();
        let keys = dir.keyring("master.key").unwrap();
        let version = VersionRef {
            company: Id::generate(),
            secret: Id::generate(),
            version: 1,
        };
        let envelope = Envelope::seal(&keys, version, b"value").unwrap();

        assert_eq!(
            envelope.open(&keys, version).unwrap().expose_secret(),
            b"value"
        );
        let others = [
            VersionRef {
                company: Id::generate(),
                ..version
            },
            VersionRef {
                secret: Id::generate(),
                ..version
            },
            VersionRef {
                version: 2,
                ..version
            },
        ];
        for other in others {
            assert_eq!(
                envelope.open(&keys, other).unwrap_err().reason,
                Reason::SecretUnreadable
            );
        }
    }
}
