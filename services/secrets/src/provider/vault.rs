//! Reads values from Vault's KV version 2 engine. They are never stored here.

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, ensure};
use paddock_api::{Error, Result, secrets::VaultEntry};
use paddock_trust::{CompanyId, Reason};
use reqwest::{Certificate, Client, StatusCode, Url, header::HeaderValue, redirect};
use secrecy::SecretSlice;

const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub struct VaultSettings {
    pub address: String,
    /// It is read at each use, so an agent beside this process can renew it.
    pub token_file: PathBuf,
    pub mount: String,
    /// Every entry's path is below this. `{company}` stands for the company's id.
    pub prefix: String,
    pub namespace: Option<String>,
    pub authority: Option<PathBuf>,
    pub allow_plaintext: bool,
}

#[derive(Clone)]
pub struct Vault(Option<Arc<(VaultSettings, Url, Client)>>);

fn unreadable(problem: &str) -> Error {
    Error::new(Reason::SecretUnreadable, problem)
}

impl Vault {
    pub fn new(settings: Option<VaultSettings>) -> anyhow::Result<Self> {
        let Some(settings) = settings else {
            return Ok(Self(None));
        };
        let url = Url::parse(&settings.address).context("the Vault address is not a URL")?;
        let is_local = url.host_str().is_some_and(paddock_api::is_loopback);
        ensure!(
            url.scheme() == "https"
                || (url.scheme() == "http" && (is_local || settings.allow_plaintext)),
            "the Vault address must begin with `https://`"
        );
        // A redirect or a proxy would take the token to a host that nobody named.
        let mut client = Client::builder()
            .timeout(TIMEOUT)
            .redirect(redirect::Policy::none())
            .no_proxy();
        if let Some(path) = &settings.authority {
            let pem =
                std::fs::read(path).with_context(|| format!("cannot read `{}`", path.display()))?;
            client = client.tls_certs_only(Certificate::from_pem_bundle(&pem)?);
        }
        Ok(Self(Some(Arc::new((settings, url, client.build()?)))))
    }

    pub async fn read(&self, company: CompanyId, entry: &VaultEntry) -> Result<SecretSlice<u8>> {
        let (settings, base, client) = self
            .0
            .as_deref()
            .ok_or_else(|| unreadable("no Vault is configured").next("set PADDOCK_VAULT_ADDR"))?;
        let path = format!(
            "{}/{}",
            settings.prefix.replace("{company}", &company.to_string()),
            entry.path
        );
        let full = format!("v1/{}/data/{path}", settings.mount);
        let mut url = base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments
                .pop_if_empty()
                .extend(full.split('/').filter(|segment| !segment.is_empty()));
        }
        url.query_pairs_mut()
            .append_pair("version", &entry.version.to_string());

        let token = tokio::fs::read_to_string(&settings.token_file).await.ok();
        let token = token.and_then(|token| {
            HeaderValue::from_str(token.trim_start_matches('\u{feff}').trim()).ok()
        });
        let mut token = token.ok_or_else(|| unreadable("the Vault token file cannot be read"))?;
        token.set_sensitive(true);
        let mut request = client.get(url).header("X-Vault-Token", token);
        if let Some(namespace) = &settings.namespace {
            request = request.header("X-Vault-Namespace", namespace);
        }

        let unavailable = |error: reqwest::Error| {
            tracing::warn!(error = %error.without_url(), "Vault is unavailable");
            Error::new(Reason::Unavailable, "Vault cannot be reached, or is sealed")
        };
        let response = request.send().await.map_err(unavailable)?;
        match response.status() {
            StatusCode::NOT_FOUND => {
                return Err(unreadable(&format!(
                    "Vault has no such entry at `{}`",
                    path.trim_matches('/')
                )));
            }
            StatusCode::FORBIDDEN => {
                return Err(unreadable("Vault refused Paddock's token for that entry"));
            }
            _ => {}
        }
        let body: serde_json::Value = response
            .error_for_status()
            .map_err(unavailable)?
            .json()
            .await
            .map_err(unavailable)?;
        let value = body["data"]["data"][&entry.field]
            .as_str()
            .filter(|value| !value.is_empty());
        Ok(value
            .ok_or_else(|| unreadable("the Vault entry has no text in that field"))?
            .as_bytes()
            .to_vec()
            .into())
    }
}
