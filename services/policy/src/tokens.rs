//! Run tokens: short-lived Ed25519 JWTs that name a run and nothing more.
//!
//! The private keys are stored sealed under a key from a file, so neither the database nor the file
//! alone can sign. The newest key signs, and every stored key verifies.

use std::time::Duration;

use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use paddock_api::{Error, Result, Time};
use paddock_keys::SealingKey;
use paddock_trust::{Id, KeyId, Reason, RunId};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};

use crate::rules::SigningKey;

const LIFETIME: Duration = Duration::from_secs(15 * 60);
const AUDIENCE: &str = "paddock";
const UNIX_EPOCH: Time = Time(0);

#[derive(Clone, Serialize, Deserialize)]
struct Claims {
    sub: RunId,
    aud: String,
    exp: u64,
}

/// What a good token says.
#[derive(Debug, PartialEq, Eq)]
pub struct VerifiedToken {
    pub run: RunId,
    pub expires: Time,
}

/// Makes signing keys, and signs tokens with them.
#[derive(Clone)]
pub struct Signer {
    sealing_key: SealingKey,
}

impl Signer {
    pub fn new(sealing_key: SealingKey) -> Self {
        Self { sealing_key }
    }

    /// The id of the key under which this signer seals. It can use no other's signing keys.
    pub fn sealing_key_id(&self) -> &str {
        self.sealing_key.id()
    }

    pub fn generate_key(&self) -> Result<SigningKey> {
        let id = KeyId::generate();
        let seed = paddock_keys::random::<32>().map_err(Error::internal)?;
        let sealed_seed = self.sealing_key.seal(&seed, &[id.to_string().as_bytes()]);
        Ok(SigningKey {
            id,
            public_key: key_pair(&seed)?.public_key().as_ref().to_vec(),
            sealed_seed: sealed_seed.map_err(Error::internal)?,
        })
    }

    /// Returns a token for `run`.
    pub fn sign(&self, key: &SigningKey, run: RunId, now: Time) -> Result<String> {
        let claims = Claims {
            sub: run,
            aud: AUDIENCE.into(),
            exp: (now + LIFETIME).since(UNIX_EPOCH).as_secs(),
        };
        let header = Header {
            kid: Some(key.id.to_string()),
            ..Header::new(Algorithm::EdDSA)
        };
        jsonwebtoken::encode(&header, &claims, &self.private_key(key)?).map_err(Error::internal)
    }

    fn private_key(&self, key: &SigningKey) -> Result<EncodingKey> {
        let seed = self
            .sealing_key
            .open(&key.sealed_seed, &[key.id.to_string().as_bytes()])
            .map_err(Error::internal)?;
        let document = key_pair(seed.expose_secret())?.to_pkcs8v1();
        let document = document.map_err(Error::internal)?;
        Ok(EncodingKey::from_ed_der(document.as_ref()))
    }
}

fn key_pair(seed: &[u8]) -> Result<Ed25519KeyPair> {
    Ed25519KeyPair::from_seed_unchecked(seed).map_err(Error::internal)
}

/// The signing key that `token` claims, or `None` if it is no JWT of ours.
pub fn claimed_key(token: &str) -> Option<KeyId> {
    let header = jsonwebtoken::decode_header(token).ok()?;
    header.kid?.parse().ok()
}

/// Checks the token's signature, audience and expiry. It does not check that the run is live.
pub fn verify(token: &str, public_key: &[u8], now: Time) -> Result<VerifiedToken, Reason> {
    let mut validation = Validation::new(Algorithm::EdDSA);
    // The library would allow some leeway, and would not use `now`.
    validation.validate_exp = false;
    validation.set_audience(&[AUDIENCE]);
    let key = DecodingKey::from_ed_der(public_key);
    let Ok(decoded) = jsonwebtoken::decode::<Claims>(token, &key, &validation) else {
        return Err(Reason::CredentialInvalid);
    };
    let claims = decoded.claims;
    if claims.exp < now.since(UNIX_EPOCH).as_secs() {
        return Err(Reason::CredentialExpired);
    }
    Ok(VerifiedToken {
        run: claims.sub,
        expires: UNIX_EPOCH + Duration::from_secs(claims.exp),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn signer() -> Signer {
        Signer::new(SealingKey::new(&[1; 32]))
    }

    fn at(seconds: u64) -> Time {
        UNIX_EPOCH + Duration::from_secs(seconds)
    }

    #[test]
    fn a_token_names_its_run_and_its_key_for_fifteen_minutes() {
        let key = signer().generate_key().unwrap();
        let run = RunId::generate();
        let token = signer().sign(&key, run, at(100)).unwrap();
        assert_eq!(claimed_key(&token), Some(key.id));

        let expires = at(1_000);
        let on_time = verify(&token, &key.public_key, expires);
        assert_eq!(on_time, Ok(VerifiedToken { run, expires }));
        let late = verify(&token, &key.public_key, at(1_001));
        assert_eq!(late, Err(Reason::CredentialExpired));
    }

    #[test]
    fn a_token_verifies_under_no_other_key() {
        let key = signer().generate_key().unwrap();
        let other = signer().generate_key().unwrap();
        let token = signer().sign(&key, RunId::generate(), at(0)).unwrap();
        let outcome = verify(&token, &other.public_key, at(0));
        assert_eq!(outcome, Err(Reason::CredentialInvalid));
    }

    #[test]
    fn a_token_for_another_audience_or_algorithm_is_invalid() {
        let key = signer().generate_key().unwrap();
        let refusal = |algorithm, signing_key: &EncodingKey, audience: &str| {
            let claims = Claims {
                sub: RunId::generate(),
                aud: audience.into(),
                exp: 60,
            };
            let token = jsonwebtoken::encode(&Header::new(algorithm), &claims, signing_key);
            verify(&token.unwrap(), &key.public_key, at(0)).err()
        };
        let invalid = Some(Reason::CredentialInvalid);

        let private = signer().private_key(&key).unwrap();
        assert_eq!(refusal(Algorithm::EdDSA, &private, AUDIENCE), None);
        assert_eq!(refusal(Algorithm::EdDSA, &private, "other"), invalid);
        let public = EncodingKey::from_secret(&key.public_key).unwrap();
        assert_eq!(refusal(Algorithm::HS256, &public, AUDIENCE), invalid);
    }
}
