//! Envelope encryption. Each version has a data key of its own, wrapped by a master key from a file, so
//! rotating the master key rewraps 32 bytes a version and touches no value.

use anyhow::ensure;
use paddock_api::{Error, Result};
use paddock_keys::{Key, KeyDir, Keyring};
use paddock_store::{Db, sql};
use paddock_trust::{CompanyId, Reason, SecretId};
use secrecy::{ExposeSecret, SecretSlice};

pub const MASTER_KEY: &str = "master.key";

/// Where a value belongs. Copied to any other row, it will not open.
#[derive(Clone, Copy)]
pub struct Place {
    pub company: CompanyId,
    pub secret: SecretId,
    pub version: u32,
}

pub struct Envelope {
    pub master_key_id: String,
    pub wrapped_key: Vec<u8>,
    pub sealed: Vec<u8>,
}

impl Place {
    fn context(self) -> String {
        format!("{}/{}/{}", self.company, self.secret, self.version)
    }
}

/// The file is read at each use, so a new key takes effect with no restart.
#[derive(Clone)]
pub struct MasterKeys(KeyDir);

fn unreadable(cause: paddock_keys::Error) -> Error {
    tracing::error!(%cause, "a secret cannot be opened");
    Error::plain(Reason::SecretUnreadable)
        .next("put the key back in `master.key`; if it is gone for good, write a new random line there and rotate the secret")
}

impl MasterKeys {
    /// Only the very first start makes the file. A replica that made its own would seal what no other opens.
    pub async fn open(db: &Db, dir: &KeyDir) -> anyhow::Result<Self> {
        let conn = &mut db.reader();
        if sql!("SELECT id FROM master_keys")
            .optional(conn)
            .await?
            .is_none()
        {
            dir.ensure(MASTER_KEY)?;
            let keys = dir.keyring(MASTER_KEY)?;
            let mut tx = db.begin().await?;
            let insert =
                "INSERT INTO master_keys (position, id) VALUES (1, $1) ON CONFLICT DO NOTHING";
            sql!(insert, keys.newest().id()).execute(&mut tx).await?;
            let first: String = sql!("SELECT id FROM master_keys")
                .one(&mut tx)
                .await?
                .get("id")?;
            ensure!(
                keys.find(&first).is_ok(),
                "another replica started with a different `{MASTER_KEY}`: give them all the same"
            );
            tx.commit().await?;
        }
        Ok(Self(dir.clone()))
    }

    pub fn keys(&self) -> Result<Keyring> {
        self.0
            .keyring(MASTER_KEY)
            .map_err(|cause| unreadable(cause).about(format_args!("`{MASTER_KEY}` cannot be read")))
    }
}

impl Envelope {
    pub fn seal(keys: &Keyring, place: Place, value: &[u8]) -> Result<Self> {
        let context = place.context();
        let master = keys.newest();
        let seal = || {
            let data_key = secrecy::zeroize::Zeroizing::new(paddock_keys::random::<32>()?);
            Ok(Self {
                master_key_id: master.id().to_owned(),
                wrapped_key: master.seal(&*data_key, &[context.as_bytes()])?,
                sealed: Key::new(&*data_key).seal(value, &[context.as_bytes()])?,
            })
        };
        seal().map_err(|error: paddock_keys::Error| Error::internal(error))
    }

    pub fn open(&self, keys: &Keyring, place: Place) -> Result<SecretSlice<u8>> {
        Key::new(self.data_key(keys, place)?.expose_secret())
            .open(&self.sealed, &[place.context().as_bytes()])
            .map_err(unreadable)
    }

    /// The data key, wrapped by the newest master key.
    pub fn rewrap(&self, keys: &Keyring, place: Place) -> Result<Vec<u8>> {
        keys.newest()
            .seal(
                self.data_key(keys, place)?.expose_secret(),
                &[place.context().as_bytes()],
            )
            .map_err(Error::internal)
    }

    fn data_key(&self, keys: &Keyring, place: Place) -> Result<SecretSlice<u8>> {
        let master = keys.find(&self.master_key_id);
        master
            .and_then(|master| master.open(&self.wrapped_key, &[place.context().as_bytes()]))
            .map_err(unreadable)
    }
}

#[cfg(test)]
mod tests {
    use paddock_trust::Id;

    use super::*;

    #[test]
    fn a_value_opens_only_in_its_own_place() {
        let temp = tempfile::tempdir().unwrap();
        let dir = KeyDir::new(temp.path());
        dir.ensure(MASTER_KEY).unwrap();
        let keys = dir.keyring(MASTER_KEY).unwrap();
        let place = Place {
            company: Id::generate(),
            secret: Id::generate(),
            version: 1,
        };
        let envelope = Envelope::seal(&keys, place, b"value").unwrap();

        assert_eq!(
            envelope.open(&keys, place).unwrap().expose_secret(),
            b"value"
        );
        let others = [
            Place {
                company: Id::generate(),
                ..place
            },
            Place {
                secret: Id::generate(),
                ..place
            },
            Place {
                version: 2,
                ..place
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
