//! Asks an OpenID Connect provider who someone is. This is the authorization code flow, with PKCE.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use jsonwebtoken::{Algorithm, DecodingKey, Validation, jwk::Jwk};
use paddock_api::{Error, Result, field, policy::ProviderCode};
use paddock_keys::KeyDir;
use paddock_trust::{Reason, Role};
use reqwest::{Client, RequestBuilder, Url};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use tokio::sync::Semaphore;

const SECRET_FILE: &str = "oidc.secret";
const TIMEOUT: Duration = Duration::from_secs(8);
const REDISCOVER_AFTER: Duration = Duration::from_secs(300);
/// Anyone can ask to sign in, and each time the provider is called.
const AT_ONCE: usize = 32;
const MAX_NAME: usize = 54;

#[derive(Clone, Default)]
pub struct OidcSettings {
    pub issuer: String,
    pub client_id: String,
    pub scopes: String,
    pub groups_claim: String,
    pub roles: Vec<(String, Role)>,
    pub authority: Option<PathBuf>,
}

pub struct Provider {
    settings: OidcSettings,
    redirect_uri: String,
    secret: Option<PathBuf>,
    client: Client,
    turns: Semaphore,
    discovered: Mutex<Option<(Instant, Endpoints)>>,
}

#[derive(Clone, Deserialize)]
struct Endpoints {
    issuer: String,
    authorization_endpoint: String,
    token_endpoint: String,
    jwks_uri: String,
    userinfo_endpoint: Option<String>,
}

#[derive(Deserialize)]
struct Tokens {
    id_token: String,
    access_token: Option<String>,
}

pub struct Known {
    pub subject: String,
    pub name: String,
    pub role: Option<Role>,
}

/// The cause goes to the log, for the operator.
fn refused(cause: impl std::fmt::Display) -> Error {
    tracing::warn!(%cause, "a sign-in through the identity provider failed");
    Error::new(
        Reason::SignInRefused,
        "the identity provider did not vouch for you",
    )
    .next("try again; the policy service's log has the cause")
}

fn unreachable(cause: impl Into<anyhow::Error>) -> Error {
    tracing::warn!("the identity provider cannot be used: {:#}", cause.into());
    Error::new(Reason::Unavailable, "the identity provider cannot be used")
        .next("see the policy service's log")
}

impl Provider {
    pub fn new(settings: OidcSettings, console_url: &str, keys: &KeyDir) -> anyhow::Result<Self> {
        paddock_server::web::private_url(&settings.issuer).context("cannot use the OIDC issuer")?;
        ensure!(
            !settings.roles.is_empty(),
            "no group has a role, so nobody could sign in; give --oidc-role GROUP=ROLE"
        );
        Ok(Self {
            client: paddock_server::web::client(TIMEOUT, settings.authority.as_deref())?,
            redirect_uri: format!("{console_url}/sign-in/callback"),
            secret: keys.has(SECRET_FILE).then(|| keys.path(SECRET_FILE)),
            turns: Semaphore::new(AT_ONCE),
            discovered: Mutex::default(),
            settings,
        })
    }

    async fn fetch<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        let _turn = self
            .turns
            .try_acquire()
            .map_err(|_| Error::plain(Reason::Overloaded))?;
        let response = request.send().await.map_err(unreachable)?;
        let status = response.status();
        let url = response.url().clone();
        if !status.is_success() {
            let code = response.json::<Value>().await.unwrap_or_default()["error"].to_string();
            return Err(refused(format_args!(
                "{url} answered {status}, with the error {code:.80}"
            )));
        }
        response.json().await.map_err(unreachable)
    }

    async fn endpoints(&self) -> Result<Endpoints> {
        let kept = || {
            self.discovered
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
        };
        if let Some((_, endpoints)) = kept()
            .clone()
            .filter(|(at, _)| at.elapsed() < REDISCOVER_AFTER)
        {
            return Ok(endpoints);
        }
        let issuer = self.settings.issuer.trim_end_matches('/');
        let found: Endpoints = self
            .fetch(
                self.client
                    .get(format!("{issuer}/.well-known/openid-configuration")),
            )
            .await?;
        if found.issuer.trim_end_matches('/') != issuer {
            return Err(unreachable(anyhow::anyhow!(
                "it calls itself {:?}, and not {issuer:?}",
                found.issuer
            )));
        }
        for url in [
            &found.authorization_endpoint,
            &found.token_endpoint,
            &found.jwks_uri,
        ]
        .into_iter()
        .chain(&found.userinfo_endpoint)
        {
            paddock_server::web::private_url(url).map_err(unreachable)?;
        }
        *kept() = Some((Instant::now(), found.clone()));
        Ok(found)
    }

    pub async fn authorization_url(&self) -> Result<String> {
        let OidcSettings {
            client_id, scopes, ..
        } = &self.settings;
        let query = [
            ("response_type", "code"),
            ("client_id", client_id),
            ("redirect_uri", &self.redirect_uri),
            ("scope", scopes),
        ];
        Ok(
            Url::parse_with_params(&self.endpoints().await?.authorization_endpoint, query)
                .map_err(unreachable)?
                .into(),
        )
    }

    pub async fn identify(&self, proof: ProviderCode) -> Result<Known> {
        let endpoints = self.endpoints().await?;
        let tokens = self.exchange(&endpoints, &proof).await?;
        let mut claims = self
            .verify(
                &endpoints,
                &tokens.id_token,
                field::filled("nonce", &proof.nonce, 256)?,
            )
            .await?;
        let subject = claims["sub"]
            .as_str()
            .filter(|sub| !sub.is_empty() && !sub.contains('\0'))
            .ok_or_else(|| refused("the ID token has no subject"))?
            .to_owned();
        // Some providers keep the ID token small, and have the rest here.
        if let Some((url, token)) = endpoints
            .userinfo_endpoint
            .zip(tokens.access_token)
            .filter(|_| self.groups(&claims).is_null())
        {
            let more: BTreeMap<String, Value> =
                self.fetch(self.client.get(url).bearer_auth(token)).await?;
            if more.get("sub") != Some(&claims["sub"]) {
                return Err(refused("its user info is about someone else"));
            }
            more.into_iter()
                .for_each(|(name, value)| claims[name] = value);
        }
        let groups = self.groups(&claims);
        let groups = groups
            .as_array()
            .map_or(std::slice::from_ref(groups), Vec::as_slice);
        let role = self
            .settings
            .roles
            .iter()
            .filter(|(group, _)| groups.iter().any(|own| own == group))
            .map(|(_, role)| *role)
            .max();
        Ok(Known {
            subject: format!("{} {subject}", endpoints.issuer),
            name: name(&claims),
            role,
        })
    }

    /// A claim by its name or, for one within another, by its JSON pointer.
    fn groups<'a>(&self, claims: &'a Value) -> &'a Value {
        claims
            .pointer(&self.settings.groups_claim)
            .unwrap_or(&claims[&self.settings.groups_claim])
    }

    async fn exchange(&self, endpoints: &Endpoints, proof: &ProviderCode) -> Result<Tokens> {
        let mut form = vec![
            ("grant_type", "authorization_code"),
            ("code", field::filled("code", &proof.code, 8 << 10)?),
            (
                "code_verifier",
                field::filled("code_verifier", &proof.code_verifier, 256)?,
            ),
            ("redirect_uri", &self.redirect_uri),
        ];
        let mut request = self.client.post(&endpoints.token_endpoint);
        match &self.secret {
            Some(path) => {
                let secret = std::fs::read_to_string(path).map_err(unreachable)?;
                let encoded = |text: &str| {
                    form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>()
                };
                request = request.basic_auth(
                    encoded(&self.settings.client_id),
                    Some(encoded(secret.trim_start_matches('\u{feff}').trim())),
                );
            }
            None => form.push(("client_id", &self.settings.client_id)),
        }
        self.fetch(request.form(&form)).await
    }

    async fn verify(&self, endpoints: &Endpoints, token: &str, nonce: &str) -> Result<Value> {
        let published: Value = self.fetch(self.client.get(&endpoints.jwks_uri)).await?;
        check(
            token,
            &published,
            (&endpoints.issuer, &self.settings.client_id, nonce),
        )
        .map_err(refused)
    }
}

/// The claims of an ID token that one of the `published` keys signed, for this client and this request.
fn check(
    token: &str,
    published: &Value,
    (issuer, client, nonce): (&str, &str, &str),
) -> anyhow::Result<Value> {
    let header = jsonwebtoken::decode_header(token)?;
    ensure!(
        ![Algorithm::HS256, Algorithm::HS384, Algorithm::HS512].contains(&header.alg),
        "the ID token is not signed with a public key"
    );
    let mut validation = Validation::new(header.alg);
    validation.set_issuer(&[issuer]);
    validation.set_audience(&[client]);
    validation.set_required_spec_claims(&["exp", "iss", "aud", "sub"]);
    let keys = published["keys"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|key| header.kid.as_ref().is_none_or(|id| key["kid"] == *id));
    let tried = keys.map(|key| {
        anyhow::Ok(
            jsonwebtoken::decode::<Value>(
                token,
                &DecodingKey::from_jwk(&Jwk::deserialize(key)?)?,
                &validation,
            )?
            .claims,
        )
    });
    let claims = tried
        .reduce(Result::or)
        .context("no published key has the ID token's id")??;
    ensure!(
        claims["nonce"] == nonce,
        "the ID token is for another request"
    );
    ensure!(
        claims["azp"].is_null() || claims["azp"] == client,
        "the ID token is for another client"
    );
    Ok(claims)
}

/// A valid name that is as near as can be to what the provider calls them.
fn name(claims: &Value) -> String {
    let given = ["preferred_username", "email", "name"]
        .iter()
        .find_map(|claim| claims[claim].as_str())
        .unwrap_or_default()
        .to_lowercase();
    let plain = given.chars().map(|c| {
        if c.is_ascii_alphanumeric() || "._".contains(c) {
            c
        } else {
            '-'
        }
    });
    let name: String = plain
        .skip_while(|c| !c.is_ascii_alphanumeric())
        .take(MAX_NAME)
        .collect();
    if field::name("name", &name).is_ok() {
        name
    } else {
        "person".into()
    }
}

#[cfg(test)]
mod tests {
    use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
    use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
    use jsonwebtoken::{EncodingKey, Header};
    use serde_json::json;

    use super::*;

    #[test]
    fn an_id_token_counts_only_if_all_of_it_is_right() {
        let [own, other] =
            [1, 2].map(|seed| Ed25519KeyPair::from_seed_unchecked(&[seed; 32]).unwrap());
        let published = json!({"keys": [{"kty": "odd"}, {"kty": "OKP", "crv": "Ed25519", "x": URL_SAFE_NO_PAD.encode(own.public_key())}]});
        let good = json!({"iss": "i", "aud": "c", "sub": "s", "nonce": "n", "exp": u32::MAX});
        let sign = |key: &Ed25519KeyPair, claims: &Value| {
            jsonwebtoken::encode(
                &Header::new(Algorithm::EdDSA),
                claims,
                &EncodingKey::from_ed_der(key.to_pkcs8v1().unwrap().as_ref()),
            )
            .unwrap()
        };
        let counts = |token: String| check(&token, &published, ("i", "c", "n")).is_ok();
        assert!(counts(sign(&own, &good)));
        assert!(!counts(sign(&other, &good)));
        assert!(!counts(
            jsonwebtoken::encode(
                &Header::default(),
                &good,
                &EncodingKey::from_secret(own.public_key().as_ref()).unwrap()
            )
            .unwrap()
        ));
        for (claim, wrong) in [
            ("iss", json!("x")),
            ("aud", json!("x")),
            ("azp", json!("x")),
            ("nonce", json!("x")),
            ("nonce", json!(null)),
            ("exp", json!(1)),
        ] {
            let mut claims = good.clone();
            claims[claim] = wrong;
            assert!(!counts(sign(&own, &claims)), "{claims}");
        }
    }

    #[test]
    fn any_claim_gives_a_valid_name() {
        for (given, expected) in [
            ("Ab.C@example.com", "ab.c-example.com"),
            ("<b>", "b-"),
            ("文", "person"),
            ("0190b5c2-7e3a-7c11-9d55-3f1c2a4b6d80", "person"),
        ] {
            assert_eq!(name(&json!({"email": given})), expected);
        }
    }
}
