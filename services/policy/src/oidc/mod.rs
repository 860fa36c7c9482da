//! Asks an OpenID Connect provider who someone is, by the authorization code flow with PKCE.

mod claims;
mod id_token;

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use anyhow::{Context, anyhow, ensure};
use paddock_api::{Error, Result, field, policy::ProviderCode};
use paddock_keys::KeyDir;
use paddock_server::web;
use paddock_trust::{Reason, Role};
use reqwest::{Client, RequestBuilder, Url};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use tokio::sync::Semaphore;

/// The file in the key directory that holds the client secret, if the client has one.
const SECRET_FILE: &str = "oidc.secret";
const TIMEOUT: Duration = Duration::from_secs(8);
const REDISCOVER_AFTER: Duration = Duration::from_secs(300);
/// Anyone can ask to sign in, and each attempt calls the provider, so the calls are limited.
const MAX_CONCURRENT_REQUESTS: usize = 32;

/// How the operator has set up signing in through an identity provider.
#[derive(Clone, Default)]
pub struct OidcSettings {
    pub issuer: String,
    pub client_id: String,
    pub scopes: String,
    /// The claim that lists a person's groups: its name or, for a nested one, its JSON pointer.
    pub groups_claim: String,
    /// The role that each group gives.
    pub roles: Vec<(String, Role)>,
    /// The PEM file of the authority that signed the provider's certificate.
    pub authority: Option<PathBuf>,
}

/// A client of the identity provider.
pub struct OidcClient {
    settings: OidcSettings,
    redirect_uri: String,
    secret_file: Option<PathBuf>,
    http: Client,
    request_slots: Semaphore,
    cache: Mutex<Option<CachedEndpoints>>,
}

/// Someone whom the identity provider has authenticated.
pub struct OidcUser {
    /// The issuer and its own id for them, which together never name anyone else.
    pub subject: String,
    pub name: String,
    /// The highest role that any of their groups gives.
    pub role: Option<Role>,
}

/// The provider's discovery document.
#[derive(Clone, Deserialize)]
struct Endpoints {
    issuer: String,
    authorization_endpoint: String,
    token_endpoint: String,
    jwks_uri: String,
    userinfo_endpoint: Option<String>,
}

struct CachedEndpoints {
    endpoints: Endpoints,
    fetched: Instant,
}

#[derive(Deserialize)]
struct TokenResponse {
    id_token: String,
    access_token: Option<String>,
}

impl OidcClient {
    pub fn new(settings: OidcSettings, console_url: &str, keys: &KeyDir) -> anyhow::Result<Self> {
        web::private_url(&settings.issuer).context("cannot use the OIDC issuer")?;
        ensure!(
            !settings.roles.is_empty(),
            "no group has a role, so nobody could sign in; give --oidc-role GROUP=ROLE"
        );
        Ok(Self {
            http: web::client(TIMEOUT, settings.authority.as_deref())?,
            redirect_uri: format!("{console_url}/sign-in/callback"),
            secret_file: keys.has(SECRET_FILE).then(|| keys.path(SECRET_FILE)),
            request_slots: Semaphore::new(MAX_CONCURRENT_REQUESTS),
            cache: Mutex::default(),
            settings,
        })
    }

    /// Where to send a browser to sign in. The console adds the state, nonce and code challenge.
    pub async fn authorization_url(&self) -> Result<String> {
        let endpoints = self.endpoints().await?;
        let query = [
            ("response_type", "code"),
            ("client_id", &self.settings.client_id),
            ("redirect_uri", &self.redirect_uri),
            ("scope", &self.settings.scopes),
        ];
        let url = Url::parse_with_params(&endpoints.authorization_endpoint, query);
        Ok(url.map_err(unavailable)?.into())
    }

    /// Exchanges the code that a browser brought back, and returns whom it is for.
    pub async fn identify(&self, code: ProviderCode) -> Result<OidcUser> {
        let endpoints = self.endpoints().await?;
        let tokens = self.exchange(&endpoints, &code).await?;
        let nonce = field::filled("nonce", &code.nonce, 256)?;
        let mut claims = self.verify(&endpoints, &tokens.id_token, nonce).await?;
        let Some(subject) = claims::subject(&claims) else {
            return Err(refused("the ID token has no subject"));
        };
        let subject = format!("{} {subject}", endpoints.issuer);

        // Some providers keep the ID token small, and give the groups only as user info.
        if claims::groups(&claims, &self.settings).is_null()
            && let Some(url) = &endpoints.userinfo_endpoint
            && let Some(access_token) = &tokens.access_token
        {
            self.add_user_info(&mut claims, url, access_token).await?;
        }
        Ok(OidcUser {
            subject,
            name: claims::name(&claims),
            role: claims::role(&claims, &self.settings),
        })
    }

    fn cache(&self) -> MutexGuard<'_, Option<CachedEndpoints>> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn endpoints(&self) -> Result<Endpoints> {
        if let Some(cached) = &*self.cache()
            && cached.fetched.elapsed() < REDISCOVER_AFTER
        {
            return Ok(cached.endpoints.clone());
        }
        let endpoints = self.discover().await?;
        *self.cache() = Some(CachedEndpoints {
            endpoints: endpoints.clone(),
            fetched: Instant::now(),
        });
        Ok(endpoints)
    }

    async fn discover(&self) -> Result<Endpoints> {
        let issuer = self.settings.issuer.trim_end_matches('/');
        let url = format!("{issuer}/.well-known/openid-configuration");
        let found: Endpoints = self.fetch(self.http.get(url)).await?;
        if found.issuer.trim_end_matches('/') != issuer {
            let cause = anyhow!("it calls itself {:?}, and not {issuer:?}", found.issuer);
            return Err(unavailable(cause));
        }
        let mut urls = vec![
            &found.authorization_endpoint,
            &found.token_endpoint,
            &found.jwks_uri,
        ];
        urls.extend(&found.userinfo_endpoint);
        for url in urls {
            web::private_url(url).map_err(unavailable)?;
        }
        Ok(found)
    }

    async fn exchange(&self, endpoints: &Endpoints, code: &ProviderCode) -> Result<TokenResponse> {
        let authorization_code = field::filled("code", &code.code, 8 << 10)?;
        let verifier = field::filled("code_verifier", &code.code_verifier, 256)?;
        let mut form = vec![
            ("grant_type", "authorization_code"),
            ("code", authorization_code),
            ("code_verifier", verifier),
            ("redirect_uri", &self.redirect_uri),
        ];
        let client_id = &self.settings.client_id;
        let mut request = self.http.post(&endpoints.token_endpoint);
        match &self.secret_file {
            Some(path) => {
                let secret = std::fs::read_to_string(path).map_err(unavailable)?;
                let secret = secret.trim_start_matches('\u{feff}').trim();
                request = request.basic_auth(form_encoded(client_id), Some(form_encoded(secret)));
            }
            None => form.push(("client_id", client_id)),
        }
        self.fetch(request.form(&form)).await
    }

    /// Returns the claims of an ID token, if the provider signed it for this request.
    async fn verify(&self, endpoints: &Endpoints, token: &str, nonce: &str) -> Result<Value> {
        let key_set: Value = self.fetch(self.http.get(&endpoints.jwks_uri)).await?;
        let expected = id_token::Expected {
            issuer: &endpoints.issuer,
            client_id: &self.settings.client_id,
            nonce,
        };
        id_token::verify(token, &key_set, &expected).map_err(refused)
    }

    async fn add_user_info(&self, claims: &mut Value, url: &str, access_token: &str) -> Result<()> {
        let request = self.http.get(url).bearer_auth(access_token);
        let user_info: BTreeMap<String, Value> = self.fetch(request).await?;
        if user_info.get("sub") != Some(&claims["sub"]) {
            return Err(refused("its user info is about someone else"));
        }
        for (name, value) in user_info {
            claims[name] = value;
        }
        Ok(())
    }

    async fn fetch<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        let Ok(_slot) = self.request_slots.try_acquire() else {
            return Err(Error::plain(Reason::Overloaded));
        };
        let response = request.send().await.map_err(unavailable)?;
        let status = response.status();
        if !status.is_success() {
            let url = response.url().clone();
            let body: Value = response.json().await.unwrap_or_default();
            let code = body["error"].to_string();
            let cause = format!("{url} answered {status}, with the error {code:.80}");
            return Err(refused(cause));
        }
        response.json().await.map_err(unavailable)
    }
}

fn form_encoded(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

/// The error for a sign-in that the provider does not confirm. The cause goes to the log.
fn refused(cause: impl std::fmt::Display) -> Error {
    tracing::warn!(%cause, "a sign-in through the identity provider failed");
    let message = "the identity provider did not vouch for you";
    Error::new(Reason::SignInRefused, message)
        .next("try again; the policy service's log has the cause")
}

/// The error for a provider that cannot be reached or is misconfigured. The cause goes to the log.
fn unavailable(cause: impl Into<anyhow::Error>) -> Error {
    tracing::warn!("the identity provider cannot be used: {:#}", cause.into());
    Error::new(Reason::Unavailable, "the identity provider cannot be used")
        .next("see the policy service's log")
}
