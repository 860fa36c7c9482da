//! The environment variables that lead the programs in a sandbox to the proxy.

use std::collections::BTreeMap;

use paddock_api::secrets::{ModelApi, Route};

use super::Proxy;

/// What an agent is given in place of an API key. No credential that a client sends is passed on.
pub const PLACEHOLDER: &str = "paddock-brokered";

const PROXY_VARIABLES: [&str; 5] = [
    "PADDOCK_GATEWAY",
    "HTTPS_PROXY",
    "https_proxy",
    "HTTP_PROXY",
    "http_proxy",
];
const NO_PROXY_VARIABLES: [&str; 2] = ["NO_PROXY", "no_proxy"];
const CERTIFICATE_VARIABLES: [&str; 7] = [
    "SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "CARGO_HTTP_CAINFO",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
    "GIT_SSL_CAINFO",
];

impl Proxy {
    /// Returns the base URL of each model API that the run has, for the proxy at `address`.
    pub fn models(&self, address: &str) -> BTreeMap<ModelApi, String> {
        let mut urls = BTreeMap::new();
        for allowed in &self.routes {
            if let Some(api) = allowed.model_api() {
                // Of two bindings for one API, the first is the more specific.
                urls.entry(api).or_insert_with(|| {
                    format!("http://{address}/{}", base_url(&allowed.route, api))
                });
            }
        }
        urls
    }

    /// Returns the variables that lead clients to the proxy at `address`.
    ///
    /// `certificate_path` is where the sandbox has [`Proxy::certificate`].
    pub fn variables(&self, address: &str, certificate_path: &str) -> Vec<(&'static str, String)> {
        let mut variables = Vec::new();
        for (api, base_url) in self.models(address) {
            let (key_variable, url_variable) = api.variables();
            variables.push((key_variable, PLACEHOLDER.to_owned()));
            variables.push((url_variable, base_url));
        }
        for name in PROXY_VARIABLES {
            variables.push((name, format!("http://{address}")));
        }
        for name in NO_PROXY_VARIABLES {
            variables.push((name, "127.0.0.1,localhost,::1".to_owned()));
        }
        for name in CERTIFICATE_VARIABLES {
            variables.push((name, certificate_path.to_owned()));
        }
        // npm's audit is an upload, which would be refused.
        variables.push(("npm_config_audit", "false".to_owned()));
        variables
    }
}

/// Returns the host and path that the API's SDK adds its own paths to.
fn base_url(route: &Route, api: ModelApi) -> String {
    let path = route
        .paths
        .first()
        .map_or("", |path| path.trim_end_matches('/'));
    let added_by_sdk: &[&str] = match api {
        ModelApi::Anthropic => &["/v1/messages", "/v1"],
        ModelApi::Gemini => &["/v1beta/models", "/v1beta", "/v1"],
        _ => &["/chat/completions", "/responses"],
    };
    let base_path = added_by_sdk
        .iter()
        .find_map(|suffix| path.strip_suffix(suffix))
        .unwrap_or(path);

    // A route to the whole of the provider's own host gets the path that its SDK uses by default.
    if base_path.is_empty() && api.home().starts_with(&format!("{}/", route.host)) {
        return api.home().to_owned();
    }
    format!("{}{base_path}", route.host)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn base_of(url: &str, api: ModelApi) -> String {
        base_url(&Route::below(url, &["POST"]).unwrap(), api)
    }

    #[test]
    fn a_base_url_leaves_out_what_the_sdk_adds() {
        let anthropic = base_of("llm.example/team/v1/messages", ModelApi::Anthropic);
        assert_eq!(anthropic, "llm.example/team");
        let openai = base_of("llm.example/v1/responses", ModelApi::Openai);
        assert_eq!(openai, "llm.example/v1");
    }

    #[test]
    fn a_providers_bare_host_gets_its_default_path() {
        let base = base_of("api.openai.com", ModelApi::Openai);
        assert_eq!(base, "api.openai.com/v1");
    }
}
