//! Run tokens: short-lived Ed25519 JWTs that name a run and nothing more.
//!
//! The private keys are stored sealed under a file, so neither the database nor the file alone can sign. The
//! newest key signs, and every stored key verifies.

use std::time::Duration;

use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use paddock_api::{Error, Result, Time};
use paddock_keys::Key;
use paddock_store::{Conn, sql};
use paddock_trust::{Id, KeyId, Reason, RunId};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};

const LIFETIME: Duration = Duration::from_secs(15 * 60);
const AUDIENCE: &str = "paddock";

#[derive(Clone, Serialize, Deserialize)]
struct Claims {
    sub: RunId,
    aud: String,
    exp: u64,
}

#[derive(Clone)]
pub struct Signer(Key);

impl Signer {
    pub fn new(sealing_key: Key) -> Self {
        Self(sealing_key)
    }

    pub async fn sign(&self, conn: &mut Conn, run: RunId) -> Result<String> {
        let (id, sealed) = self
            .newest(conn)
            .await?
            .ok_or_else(|| Error::internal("no signing key opens under `policy.key`"))?;
        let seed = self
            .0
            .open(&sealed, &[id.as_bytes()])
            .map_err(Error::internal)?;
        let private = key_pair(seed.expose_secret())?
            .to_pkcs8v1()
            .map_err(Error::internal)?;
        let header = Header {
            kid: Some(id),
            ..Header::new(Algorithm::EdDSA)
        };
        let claims = Claims {
            sub: run,
            aud: AUDIENCE.into(),
            exp: (Time::now() + LIFETIME).since(Time(0)).as_secs(),
        };
        jsonwebtoken::encode(
            &header,
            &claims,
            &EncodingKey::from_ed_der(private.as_ref()),
        )
        .map_err(Error::internal)
    }

    pub async fn ensure_key(&self, tx: &mut Conn) -> Result<()> {
        if self.newest(tx).await?.is_none() {
            self.rotate(tx, false).await?;
        }
        Ok(())
    }

    pub async fn rotate(&self, tx: &mut Conn, revoke_previous: bool) -> Result<KeyId> {
        if revoke_previous {
            sql!("DELETE FROM signing_keys").execute(tx).await?;
            crate::store::changes::note(tx, vec![Id::UNKNOWN]).await?;
        }
        let id = KeyId::generate();
        let seed = paddock_keys::random::<32>().map_err(Error::internal)?;
        let sealed = self
            .0
            .seal(&seed, &[id.to_string().as_bytes()])
            .map_err(Error::internal)?;
        let public = key_pair(&seed)?.public_key().as_ref().to_vec();
        let insert = "INSERT INTO signing_keys (id, public_key, sealed_seed, sealed_under, created_at) VALUES ($1, $2, $3, $4, $5)";
        sql!(insert, id, public, sealed, self.0.id(), Time::now())
            .execute(tx)
            .await?;
        Ok(id)
    }

    async fn newest(&self, conn: &mut Conn) -> Result<Option<(String, Vec<u8>)>> {
        let newest = "SELECT id, sealed_seed FROM signing_keys WHERE sealed_under = $1 ORDER BY created_at DESC LIMIT 1";
        let row = sql!(newest, self.0.id()).optional(conn).await?;
        row.map(|row| Ok((row.get("id")?, row.get("sealed_seed")?)))
            .transpose()
    }
}

fn key_pair(seed: &[u8]) -> Result<Ed25519KeyPair> {
    Ed25519KeyPair::from_seed_unchecked(seed).map_err(Error::internal)
}

/// The signing key that `token` claims, or `None` if it is no JWT of ours.
pub fn claimed_key(token: &str) -> Option<KeyId> {
    jsonwebtoken::decode_header(token).ok()?.kid?.parse().ok()
}

/// The run, and when the token expires.
pub async fn verify(conn: &mut Conn, token: &str, key: KeyId) -> Result<(RunId, Time)> {
    let row = sql!("SELECT public_key FROM signing_keys WHERE id = $1", key)
        .optional(conn)
        .await?;
    let public: Vec<u8> = row
        .ok_or_else(|| Error::plain(Reason::CredentialInvalid))?
        .get("public_key")?;
    check(token, &public, Time::now()).map_err(Error::plain)
}

fn check(token: &str, public_key: &[u8], now: Time) -> Result<(RunId, Time), Reason> {
    let mut validation = Validation::new(Algorithm::EdDSA);
    validation.validate_exp = false;
    validation.set_audience(&[AUDIENCE]);
    let claims: Claims =
        jsonwebtoken::decode(token, &DecodingKey::from_ed_der(public_key), &validation)
            .map_err(|_| Reason::CredentialInvalid)?
            .claims;
    if claims.exp < now.since(Time(0)).as_secs() {
        Err(Reason::CredentialExpired)
    } else {
        Ok((claims.sub, Time(0) + Duration::from_secs(claims.exp)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_current_token_under_the_right_key_verifies() {
        let pair = key_pair(&[1; 32]).unwrap();
        let run = RunId::generate();
        let public = pair.public_key().as_ref();
        let private = EncodingKey::from_ed_der(pair.to_pkcs8v1().unwrap().as_ref());
        let now = Time::now().since(Time(0)).as_secs();
        let token = |algorithm, key: &EncodingKey, aud: &str, exp| {
            jsonwebtoken::encode(
                &Header::new(algorithm),
                &Claims {
                    sub: run,
                    aud: aud.into(),
                    exp,
                },
                key,
            )
            .unwrap()
        };

        let good = token(Algorithm::EdDSA, &private, AUDIENCE, now + 60);
        let later = Time::now() + Duration::from_secs(62);
        assert_eq!(
            check(&good, public, Time::now()).map(|(run, _)| run),
            Ok(run)
        );
        assert_eq!(check(&good, public, later), Err(Reason::CredentialExpired));
        let check = |token: &str, key: &[u8]| check(token, key, Time::now());
        assert_eq!(
            check(&good, key_pair(&[2; 32]).unwrap().public_key().as_ref()),
            Err(Reason::CredentialInvalid)
        );
        assert_eq!(
            check(
                &token(Algorithm::EdDSA, &private, AUDIENCE, now - 2),
                public
            ),
            Err(Reason::CredentialExpired)
        );
        assert_eq!(
            check(
                &token(Algorithm::EdDSA, &private, "other", now + 60),
                public
            ),
            Err(Reason::CredentialInvalid)
        );
        let public_as_secret = EncodingKey::from_secret(public).unwrap();
        let confused = token(Algorithm::HS256, &public_as_secret, AUDIENCE, now + 60);
        assert_eq!(check(&confused, public), Err(Reason::CredentialInvalid));
    }
}
