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
pub struct Key {
    id: String,
    root: hmac::Key,
}

impl Key {
    pub fn new(material: &[u8]) -> Self {
        let mut key = Self {
            id: String::new(),
            root: hmac::Key::new(hmac::HMAC_SHA256, material),
        };
        key.id = URL_SAFE_NO_PAD.encode(&key.tag(&[b"id"])[..9]);
        key
    }

    /// Names the key without giving it away.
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

    pub fn open(&self, sealed: &[u8], context: &[&[u8]]) -> Result<SecretSlice<u8>, Error> {
        let (nonce, body) = sealed
            .split_first_chunk::<NONCE_LEN>()
            .ok_or(Error::Unopenable)?;
        let mut buffer = secrecy::zeroize::Zeroizing::new(body.to_vec());
        let value = self.cipher()?.open_in_place(
            Nonce::from(nonce),
            Aad::from(digest(context)),
            &mut buffer,
        );
        Ok(value.map_err(|_| Error::Unopenable)?.to_vec().into())
    }

    /// GCM-SIV, because random nonces are safe with it at any volume.
    fn cipher(&self) -> Result<LessSafeKey, Error> {
        UnboundKey::new(&AES_256_GCM_SIV, &self.tag(&[b"seal"]))
            .map(LessSafeKey::new)
            .map_err(|_| Error::Unopenable)
    }
}

/// The keys of one file. The first seals, and any of them opens.
#[derive(Clone, Debug)]
pub struct Keyring {
    newest: Key,
    older: Vec<Key>,
}

impl Keyring {
    pub(crate) fn new(lines: &[SecretString]) -> Option<Self> {
        let mut keys = lines
            .iter()
            .map(|line| Key::new(line.expose_secret().as_bytes()));
        Some(Self {
            newest: keys.next()?,
            older: keys.collect(),
        })
    }

    pub fn newest(&self) -> &Key {
        &self.newest
    }

    pub fn older_ids(&self) -> impl Iterator<Item = &str> {
        self.older
            .iter()
            .map(Key::id)
            .filter(|id| *id != self.newest.id())
    }

    pub fn find(&self, id: &str) -> Result<&Key, Error> {
        [&self.newest]
            .into_iter()
            .chain(&self.older)
            .find(|key| key.id == id)
            .ok_or(Error::Unopenable)
    }

    pub fn seal(&self, value: &[u8], context: &[&[u8]]) -> Result<Vec<u8>, Error> {
        self.newest.seal(value, context)
    }

    pub fn open(&self, sealed: &[u8], context: &[&[u8]]) -> Result<SecretSlice<u8>, Error> {
        self.older
            .iter()
            .fold(self.newest.open(sealed, context), |opened, key| {
                opened.or_else(|_| key.open(sealed, context))
            })
    }
}
