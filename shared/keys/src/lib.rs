//! Key files, random tokens, digests and sealing, all on one crypto provider.

mod dir;
mod seal;

use aws_lc_rs::digest::{Context, SHA256};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
pub use dir::KeyDir;
pub use seal::{Keyring, SealingKey};
use secrecy::SecretString;

/// What every long-lived token begins with, so that scanners can find a leaked one.
pub const TOKEN_PREFIX: &str = "pdk_";

/// Why a key could not be made, read or used.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {verb} `{}`: {cause}", .path.display())]
    File {
        verb: &'static str,
        path: std::path::PathBuf,
        cause: std::io::Error,
    },
    #[error("`{}` must hold at least 32 random characters on each line", .0.display())]
    Weak(std::path::PathBuf),
    #[error("the system gave no random bytes")]
    NoRandomness,
    #[error("none of the keys opens the value")]
    Unopenable,
}

/// Returns `N` random bytes from the operating system.
pub fn random<const N: usize>() -> Result<[u8; N], Error> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|_| Error::NoRandomness)?;
    Ok(bytes)
}

/// A fresh token with 256 random bits.
pub fn new_token() -> Result<SecretString, Error> {
    Ok(format!("{TOKEN_PREFIX}{}", URL_SAFE_NO_PAD.encode(random::<32>()?)).into())
}

/// SHA-256 over `parts`, each with its length, so that moving a boundary changes the digest.
pub fn digest(parts: &[&[u8]]) -> [u8; 32] {
    let mut context = Context::new(&SHA256);
    for part in parts {
        context.update(&(part.len() as u64).to_be_bytes());
        context.update(part);
    }
    array(context.finish().as_ref())
}

/// The first `N` bytes of a digest, which must be at least that long.
pub fn array<const N: usize>(digest: &[u8]) -> [u8; N] {
    std::array::from_fn(|i| digest[i])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_digest_depends_on_where_its_parts_end() {
        assert_eq!(digest(&[b"ab", b"c"]), digest(&[b"ab", b"c"]));
        assert_ne!(digest(&[b"ab", b"c"]), digest(&[b"a", b"bc"]));
        assert_ne!(digest(&[b"ab"]), digest(&[b"ab", b""]));
    }
}
