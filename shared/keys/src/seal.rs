//! Authenticated encryption, with each sealed value tied to the place where it belongs.

use aws_lc_rs::{
    aead::{AES_256_GCM_SIV, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey},
    hmac,
};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use secrecy::{ExposeSecret, SecretSlice, SecretString};

use crate::{Error, array, digest, random};

/// One secret, from which a separate key is derived for each purpose.
#[derive(Clone, Debug)]
pub struct SealingKey {
    id: String,
    root: hmac::Key,
}

impl SealingKey {
    pub fn new(material: &[u8]) -> Self {
        let mut key = Self {
            id: String::new(),
            root: hmac::Key::new(hmac::HMAC_SHA256, material),
        };
        key.id = URL_SAFE_NO_PAD.encode(&key.tag(&[b"id"])[..9]);
        key
    }

    /// A short name for the key, which reveals nothing about it.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// A keyed digest, which nobody without the key can compute or guess against.
    pub fn tag(&self, parts: &[&[u8]]) -> [u8; 32] {
        array(hmac::sign(&self.root, &digest(parts)).as_ref())
    }

    /// Encrypts `value` so that it opens only with the same `context`.
    pub fn seal(&self, value: &[u8], context: &[&[u8]]) -> Result<Vec<u8>, Error> {
        let nonce = random::<NONCE_LEN>()?;
        let mut sealed = value.to_vec();
        self.cipher()?
            .seal_in_place_append_tag(Nonce::from(&nonce), Aad::from(digest(context)), &mut sealed)
            .map_err(|_| Error::Unopenable)?;
        Ok([&nonce[..], &sealed].concat())
    }

    /// Decrypts a value that this key sealed with the same `context`.
    pub fn open(&self, sealed: &[u8], context: &[&[u8]]) -> Result<SecretSlice<u8>, Error> {
        let (nonce, body) = sealed
            .split_first_chunk::<NONCE_LEN>()
            .ok_or(Error::Unopenable)?;
        let mut buffer = secrecy::zeroize::Zeroizing::new(body.to_vec());
        let value = self
            .cipher()?
            .open_in_place(Nonce::from(nonce), Aad::from(digest(context)), &mut buffer)
            .map_err(|_| Error::Unopenable)?;
        Ok(value.to_vec().into())
    }

    /// The cipher for sealing. It is GCM-SIV, because random nonces are safe with that at any
    /// volume.
    fn cipher(&self) -> Result<LessSafeKey, Error> {
        UnboundKey::new(&AES_256_GCM_SIV, &self.tag(&[b"seal"]))
            .map(LessSafeKey::new)
            .map_err(|_| Error::Unopenable)
    }
}

/// The keys of one file. The first seals, and any of them opens.
#[derive(Clone, Debug)]
pub struct Keyring {
    newest: SealingKey,
    older: Vec<SealingKey>,
}

impl Keyring {
    pub(crate) fn new(lines: &[SecretString]) -> Option<Self> {
        let mut keys = lines
            .iter()
            .map(|line| SealingKey::new(line.expose_secret().as_bytes()));
        Some(Self {
            newest: keys.next()?,
            older: keys.collect(),
        })
    }

    /// The key that seals new values.
    pub fn newest(&self) -> &SealingKey {
        &self.newest
    }

    /// The ids of the keys that only open old values.
    pub fn older_ids(&self) -> impl Iterator<Item = &str> {
        self.older
            .iter()
            .map(SealingKey::id)
            .filter(|id| *id != self.newest.id())
    }

    /// The key with this id.
    pub fn find(&self, id: &str) -> Result<&SealingKey, Error> {
        self.keys()
            .find(|key| key.id == id)
            .ok_or(Error::Unopenable)
    }

    /// All keys, newest first.
    fn keys(&self) -> impl Iterator<Item = &SealingKey> {
        std::iter::once(&self.newest).chain(&self.older)
    }

    /// Encrypts a value with the newest key.
    pub fn seal(&self, value: &[u8], context: &[&[u8]]) -> Result<Vec<u8>, Error> {
        self.newest.seal(value, context)
    }

    /// Decrypts a value with the first key that opens it.
    pub fn open(&self, sealed: &[u8], context: &[&[u8]]) -> Result<SecretSlice<u8>, Error> {
        for key in self.keys() {
            if let Ok(value) = key.open(sealed, context) {
                return Ok(value);
            }
        }
        Err(Error::Unopenable)
    }
}
