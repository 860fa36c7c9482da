//! The provider that reads values from Vault's KV version 2 engine, at each use. Paddock stores
//! only the entry's path, field and version.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, ensure};
use paddock_api::{
    Error, Result, field,
    route::is_plain_path,
    secrets::{self as pb, VaultEntry, material::Source},
};
use paddock_trust::{CompanyId, Reason};
use reqwest::{Certificate, Client, StatusCode, Url, header::HeaderValue, redirect};
use secrecy::{ExposeSecret, SecretSlice};

use super::{SecretProvider, wrong_source};

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_PATH: usize = 1_024;

/// Where the secrets service finds Vault.
#[derive(Clone, Debug)]
pub struct VaultSettings {
    pub address: String,
    /// The file with Vault's token. It is read at each use, so a Vault agent can renew it.
    pub token_file: PathBuf,
    /// Where the key-value engine is mounted.
    pub mount: String,
    /// The path below which every entry is. `{company}` stands for the company's id.
    pub prefix: String,
    pub namespace: Option<String>,
    /// The PEM file of the authority that signed Vault's certificate, in place of the system's.
    pub authority: Option<PathBuf>,
    /// Whether `address` may be `http://` although it is not loopback.
    pub allow_plaintext: bool,
}

pub struct VaultProvider {
    /// `None` if the operator has configured no Vault.
    client: Option<VaultClient>,
}

impl VaultProvider {
    pub fn new(settings: Option<VaultSettings>) -> anyhow::Result<Self> {
        let client = settings.map(VaultClient::new).transpose()?;
        Ok(Self { client })
    }

    fn client(&self) -> Result<&VaultClient> {
        self.client
            .as_ref()
            .ok_or_else(|| unreadable("no Vault is configured").next("set PADDOCK_VAULT_ADDR"))
    }
}

#[tonic::async_trait]
impl SecretProvider for VaultProvider {
    fn kind(&self) -> pb::Provider {
        pb::Provider::Vault
    }

    async fn check(&self, company: CompanyId, source: &Source) -> Result<()> {
        let Source::Vault(entry) = source else {
            return Err(wrong_source());
        };
        check_entry(entry)?;
        self.client()?.read(company, entry).await?;
        Ok(())
    }

    async fn read(&self, company: CompanyId, source: Source) -> Result<Vec<u8>> {
        let Source::Vault(entry) = source else {
            return Err(wrong_source());
        };
        let value = self.client()?.read(company, &entry).await?;
        Ok(value.expose_secret().to_vec())
    }
}

/// Checks that the entry's path cannot lead out of its company's prefix.
fn check_entry(entry: &VaultEntry) -> Result<()> {
    field::line("vault.field", &entry.field, MAX_PATH)?;
    let path = field::line("vault.path", &entry.path, MAX_PATH)?;
    if !is_plain_path(&format!("/{path}")) {
        return Err(Error::invalid(
            "vault.path",
            "must be relative, with no `.` or `..`",
        ));
    }
    Ok(())
}

struct VaultClient {
    settings: VaultSettings,
    address: Url,
    http: Client,
}

impl VaultClient {
    fn new(settings: VaultSettings) -> anyhow::Result<Self> {
        let address = Url::parse(&settings.address).context("the Vault address is not a URL")?;
        let is_loopback = address.host_str().is_some_and(paddock_api::is_loopback);
        let may_be_plaintext = is_loopback || settings.allow_plaintext;
        ensure!(
            address.scheme() == "https" || (address.scheme() == "http" && may_be_plaintext),
            "the Vault address must begin with `https://`"
        );
        // A redirect or a proxy would take the token to a host that nobody named.
        let mut http = Client::builder()
            .timeout(TIMEOUT)
            .redirect(redirect::Policy::none())
            .no_proxy();
        if let Some(path) = &settings.authority {
            let pem =
                std::fs::read(path).with_context(|| format!("cannot read `{}`", path.display()))?;
            http = http.tls_certs_only(Certificate::from_pem_bundle(&pem)?);
        }
        Ok(Self {
            settings,
            address,
            http: http.build()?,
        })
    }

    async fn read(&self, company: CompanyId, entry: &VaultEntry) -> Result<SecretSlice<u8>> {
        let path = self.path(company, entry);
        let url = self.url(&path, entry);
        let token = self.token().await?;
        let mut request = self.http.get(url).header("X-Vault-Token", token);
        if let Some(namespace) = &self.settings.namespace {
            request = request.header("X-Vault-Namespace", namespace);
        }

        let response = request.send().await.map_err(unavailable)?;
        if response.status() == StatusCode::NOT_FOUND {
            let path = path.trim_matches('/');
            return Err(unreadable(&format!("Vault has no such entry at `{path}`")));
        }
        if response.status() == StatusCode::FORBIDDEN {
            return Err(unreadable("Vault refused Paddock's token for that entry"));
        }
        let response = response.error_for_status().map_err(unavailable)?;
        let body: serde_json::Value = response.json().await.map_err(unavailable)?;
        match body["data"]["data"][&entry.field].as_str() {
            Some(value) if !value.is_empty() => Ok(value.as_bytes().to_vec().into()),
            _ => Err(unreadable("the Vault entry has no text in that field")),
        }
    }

    /// The entry's path within the engine, which is below its company's prefix.
    fn path(&self, company: CompanyId, entry: &VaultEntry) -> String {
        let company = company.to_string();
        let prefix = self.settings.prefix.replace("{company}", &company);
        format!("{prefix}/{}", entry.path)
    }

    fn url(&self, path: &str, entry: &VaultEntry) -> Url {
        let api_path = format!("v1/{}/data/{path}", self.settings.mount);
        let mut url = self.address.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty();
            segments.extend(api_path.split('/').filter(|segment| !segment.is_empty()));
        }
        url.query_pairs_mut()
            .append_pair("version", &entry.version.to_string());
        url
    }

    async fn token(&self) -> Result<HeaderValue> {
        const PROBLEM: &str = "the Vault token file cannot be read";
        let text = tokio::fs::read_to_string(&self.settings.token_file)
            .await
            .map_err(|_| unreadable(PROBLEM))?;
        let text = text.trim_start_matches('\u{feff}').trim();
        let mut token = HeaderValue::from_str(text).map_err(|_| unreadable(PROBLEM))?;
        token.set_sensitive(true);
        Ok(token)
    }
}

fn unreadable(problem: &str) -> Error {
    Error::new(Reason::SecretUnreadable, problem)
}

fn unavailable(error: reqwest::Error) -> Error {
    tracing::warn!(error = %error.without_url(), "Vault is unavailable");
    Error::new(Reason::Unavailable, "Vault cannot be reached, or is sealed")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_cannot_lead_out_of_its_prefix() {
        let is_valid = |path: &str| {
            let entry = VaultEntry {
                path: path.into(),
                field: "token".into(),
                ..VaultEntry::default()
            };
            check_entry(&entry).is_ok()
        };
        assert!(is_valid("ci/github"));
        for path in ["", "../other", "ci/./github", "ci/../../other"] {
            assert!(!is_valid(path), "{path}");
        }
    }
}
