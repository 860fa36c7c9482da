//! Verifies an ID token against the keys that the provider publishes.

use anyhow::{Result, anyhow, ensure};
use jsonwebtoken::{Algorithm, DecodingKey, Validation, jwk::Jwk};
use serde::Deserialize;
use serde_json::Value;

/// With these, anyone who has a published key could sign.
const SHARED_KEY_ALGORITHMS: [Algorithm; 3] =
    [Algorithm::HS256, Algorithm::HS384, Algorithm::HS512];

/// What an ID token must say to be the answer to this sign-in.
pub struct Expected<'a> {
    pub issuer: &'a str,
    pub client_id: &'a str,
    pub nonce: &'a str,
}

/// Returns the claims of `token`, if a key of `key_set` signed it and it is the `expected` one.
pub fn verify(token: &str, key_set: &Value, expected: &Expected<'_>) -> Result<Value> {
    let header = jsonwebtoken::decode_header(token)?;
    ensure!(
        !SHARED_KEY_ALGORITHMS.contains(&header.alg),
        "the ID token is not signed with a public key"
    );
    let mut validation = Validation::new(header.alg);
    validation.set_issuer(&[expected.issuer]);
    validation.set_audience(&[expected.client_id]);
    validation.set_required_spec_claims(&["exp", "iss", "aud", "sub"]);

    let claims = decode_with_any_key(token, header.kid.as_deref(), key_set, &validation)?;
    ensure!(
        claims["nonce"] == expected.nonce,
        "the ID token is for another request"
    );
    ensure!(
        claims["azp"].is_null() || claims["azp"] == expected.client_id,
        "the ID token is for another client"
    );
    Ok(claims)
}

/// Tries each published key that has `key_id`, or every key if the token names none.
fn decode_with_any_key(
    token: &str,
    key_id: Option<&str>,
    key_set: &Value,
    validation: &Validation,
) -> Result<Value> {
    let mut last_error = anyhow!("no published key has the ID token's id");
    for key in key_set["keys"].as_array().into_iter().flatten() {
        if key_id.is_some_and(|id| key["kid"] != id) {
            continue;
        }
        match decode(token, key, validation) {
            Ok(claims) => return Ok(claims),
            Err(error) => last_error = error,
        }
    }
    Err(last_error)
}

fn decode(token: &str, key: &Value, validation: &Validation) -> Result<Value> {
    let key = DecodingKey::from_jwk(&Jwk::deserialize(key)?)?;
    Ok(jsonwebtoken::decode(token, &key, validation)?.claims)
}

#[cfg(test)]
mod tests {
    use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
    use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
    use jsonwebtoken::{EncodingKey, Header};
    use serde_json::json;

    use super::*;

    fn key_pair(seed: u8) -> Ed25519KeyPair {
        Ed25519KeyPair::from_seed_unchecked(&[seed; 32]).unwrap()
    }

    fn published_key() -> Ed25519KeyPair {
        key_pair(1)
    }

    fn good_claims() -> Value {
        json!({"iss": "i", "aud": "c", "sub": "s", "nonce": "n", "exp": u32::MAX})
    }

    fn sign(key: &Ed25519KeyPair, claims: &Value) -> String {
        let key = EncodingKey::from_ed_der(key.to_pkcs8v1().unwrap().as_ref());
        jsonwebtoken::encode(&Header::new(Algorithm::EdDSA), claims, &key).unwrap()
    }

    fn verifies(token: &str) -> bool {
        let x = URL_SAFE_NO_PAD.encode(published_key().public_key());
        let key_set = json!({"keys": [{"kty": "odd"}, {"kty": "OKP", "crv": "Ed25519", "x": x}]});
        let expected = Expected {
            issuer: "i",
            client_id: "c",
            nonce: "n",
        };
        verify(token, &key_set, &expected).is_ok()
    }

    #[test]
    fn only_the_private_half_of_a_published_key_signs() {
        assert!(verifies(&sign(&published_key(), &good_claims())));
        assert!(!verifies(&sign(&key_pair(2), &good_claims())));

        let public_half = EncodingKey::from_secret(published_key().public_key().as_ref()).unwrap();
        let token = jsonwebtoken::encode(&Header::default(), &good_claims(), &public_half);
        assert!(!verifies(&token.unwrap()));
    }

    #[test]
    fn every_claim_must_be_right() {
        for (claim, wrong) in [
            ("iss", json!("x")),
            ("aud", json!("x")),
            ("azp", json!("x")),
            ("nonce", json!("x")),
            ("nonce", json!(null)),
            ("exp", json!(1)),
        ] {
            let mut claims = good_claims();
            claims[claim] = wrong;
            assert!(!verifies(&sign(&published_key(), &claims)), "{claims}");
        }
    }
}
