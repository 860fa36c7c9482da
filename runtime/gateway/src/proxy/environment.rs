//! The environment variables that lead the programs in a sandbox to the proxy.

use std::collections::BTreeMap;

use paddock_api::secrets::{ModelApi, Route};

use super::Proxy;
use crate::model::segment_after;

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
/// These reach a server inside the sandbox. Many print `0.0.0.0` as their address.
pub(super) const OWN_ADDRESSES: &str = "127.0.0.1,localhost,::1,0.0.0.0";
const CERTIFICATE_VARIABLES: [&str; 8] = [
    "SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    // A `cafile` in any npmrc would otherwise replace the certificates above.
    "npm_config_cafile",
    "CARGO_HTTP_CAINFO",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
    "GIT_SSL_CAINFO",
];
/// AWS's SDKs refuse to start without a region. The gateway signs for the route's own in any case.
const FALLBACK_AWS_REGION: &str = "us-east-1";
/// OpenAI's SDKs refuse to start for Azure without a dated version. This one has Responses too.
const FALLBACK_AZURE_VERSION: &str = "2025-04-01-preview";

/// The name and value of each of some environment variables.
type Variables = Vec<(&'static str, String)>;

impl Proxy {
    /// Returns the base URL of each model API that the run has, for the proxy at `address`.
    pub fn models(&self, address: &str) -> BTreeMap<ModelApi, String> {
        let mut urls = BTreeMap::new();
        for (api, route) in self.model_routes() {
            urls.insert(api, format!("http://{address}/{}", base_url(route, api)));
        }
        urls
    }

    fn model_routes(&self) -> BTreeMap<ModelApi, &Route> {
        let mut routes = BTreeMap::new();
        for allowed in &self.routes {
            if let Some(api) = allowed.model_api() {
                // Of two bindings for one API, the first is the more specific.
                routes.entry(api).or_insert(&allowed.route);
            }
        }
        routes
    }

    /// Returns the variables that lead clients to the proxy at `address`.
    ///
    /// `certificate_path` is where the sandbox has [`Proxy::certificate`].
    pub fn variables(&self, address: &str, certificate_path: &str) -> Variables {
        let mut variables = model_variables(&self.model_routes(), address);
        for name in PROXY_VARIABLES {
            variables.push((name, format!("http://{address}")));
        }
        for name in NO_PROXY_VARIABLES {
            variables.push((name, OWN_ADDRESSES.to_owned()));
        }
        for name in CERTIFICATE_VARIABLES {
            variables.push((name, certificate_path.to_owned()));
        }
        // npm's audit is an upload, which would be refused.
        variables.push(("npm_config_audit", "false".to_owned()));
        variables
    }
}

/// Returns the variables with which each API's clients call the proxy at `address`, and look for
/// no credential of their own.
fn model_variables(routes: &BTreeMap<ModelApi, &Route>, address: &str) -> Variables {
    let mut variables = Vec::new();
    for (&api, &route) in routes {
        let url = format!("http://{address}/{}", base_url(route, api));
        match api {
            ModelApi::Bedrock => variables.extend(bedrock_variables(route, &url)),
            ModelApi::Vertex => variables.extend(vertex_variables(route, &url)),
            ModelApi::Azure => variables.extend(azure_variables(route, address)),
            _ => {}
        }
        // Given an API key, AWS's SDKs refuse an address that has no TLS.
        if api != ModelApi::Bedrock {
            variables.push((api.variables().key, PLACEHOLDER.to_owned()));
        }
        variables.push((api.variables().base_url, url));
    }
    // Google's SDK serves both APIs. If the run has both, the program chooses.
    if routes.contains_key(&ModelApi::Vertex) && !routes.contains_key(&ModelApi::Gemini) {
        variables.push(("GOOGLE_GENAI_USE_VERTEXAI", "true".to_owned()));
    }
    variables
}

fn bedrock_variables(route: &Route, url: &str) -> Variables {
    let region = route.aws_region().unwrap_or(FALLBACK_AWS_REGION);
    vec![
        ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", url.into()),
        ("AWS_REGION", region.into()),
        ("AWS_DEFAULT_REGION", region.into()),
        // The client signs with these, and the gateway drops that signature.
        ("AWS_ACCESS_KEY_ID", PLACEHOLDER.into()),
        ("AWS_SECRET_ACCESS_KEY", PLACEHOLDER.into()),
        ("AWS_EC2_METADATA_DISABLED", "true".into()),
        ("CLAUDE_CODE_SKIP_BEDROCK_AUTH", "1".into()),
        // Otherwise pi opens the connection with HTTP/2.
        ("AWS_BEDROCK_FORCE_HTTP1", "1".into()),
    ]
}

/// These leave out `GOOGLE_CLOUD_PROJECT` and `GOOGLE_CLOUD_LOCATION`. With either, Google's SDK
/// would ignore the placeholder and look for a login. The gateway adds both to its paths instead.
fn vertex_variables(route: &Route, url: &str) -> Variables {
    let mut variables = vec![
        ("GOOGLE_CLOUD_API_KEY", PLACEHOLDER.into()),
        ("ANTHROPIC_VERTEX_BASE_URL", format!("{url}/v1")),
        ("CLAUDE_CODE_SKIP_VERTEX_AUTH", "1".into()),
        // These keep Google's libraries for Node.js and Python from probing for a metadata server.
        ("METADATA_SERVER_DETECTION", "none".into()),
        ("NO_GCE_CHECK", "true".into()),
    ];
    let path = first_path(route);
    if let Some(project) = segment_after(path, "projects") {
        variables.push(("ANTHROPIC_VERTEX_PROJECT_ID", project.into()));
    }
    if let Some(location) = segment_after(path, "locations") {
        variables.push(("CLOUD_ML_REGION", location.into()));
    }
    variables
}

fn azure_variables(route: &Route, address: &str) -> Variables {
    let endpoint = format!("http://{address}/{}{}", route.host, azure_prefix(route));
    let dated_version = dated_version(route).unwrap_or(FALLBACK_AZURE_VERSION);
    let mut variables = vec![
        ("AZURE_OPENAI_ENDPOINT", endpoint),
        ("OPENAI_API_VERSION", dated_version.into()),
    ];
    if !route.api_version.is_empty() {
        variables.push(("AZURE_OPENAI_API_VERSION", route.api_version.clone()));
    }
    variables
}

/// Returns the host and path that the API's SDK adds its own paths to.
fn base_url(route: &Route, api: ModelApi) -> String {
    let path = first_path(route);
    let base_path = match api {
        ModelApi::Anthropic => without_suffix(path, &["/v1/messages", "/v1"]),
        ModelApi::Gemini => without_suffix(path, &["/v1beta/models", "/v1beta", "/v1"]),
        ModelApi::Bedrock => before_segment(path, "/model"),
        ModelApi::Vertex => without_suffix(before_segment(path, "/projects"), &["/v1beta1", "/v1"]),
        ModelApi::Azure => &azure_base_path(route),
        _ => without_suffix(path, &["/chat/completions", "/responses"]),
    };

    // A route to the whole of the provider's own host gets the path that its SDK uses by default.
    if let Some(home) = api.home()
        && base_path.is_empty()
        && home.starts_with(&format!("{}/", route.host))
    {
        return home.to_owned();
    }
    format!("{}{base_path}", route.host)
}

/// Azure serves its dated versions below `/openai`, and its current one below `/openai/v1`.
fn azure_base_path(route: &Route) -> String {
    let prefix = azure_prefix(route);
    let is_for_current = segment_after(first_path(route), "openai") == Some("v1");
    if dated_version(route).is_some() && !is_for_current {
        return format!("{prefix}/openai");
    }
    format!("{prefix}/openai/v1")
}

/// The path of a proxy in front of Azure. For Azure's own host, it is empty.
fn azure_prefix(route: &Route) -> &str {
    before_segment(first_path(route), "/openai")
}

/// The route's `api-version`, unless that is a name such as `v1` or `preview`.
fn dated_version(route: &Route) -> Option<&str> {
    let version = route.api_version.as_str();
    let is_dated = version.starts_with(|first: char| first.is_ascii_digit());
    is_dated.then_some(version)
}

fn first_path(route: &Route) -> &str {
    let path = route.paths.first();
    path.map_or("", |path| path.trim_end_matches('/'))
}

fn without_suffix<'a>(path: &'a str, suffixes: &[&str]) -> &'a str {
    let shortened = suffixes.iter().find_map(|suffix| path.strip_suffix(suffix));
    shortened.unwrap_or(path)
}

/// The part of `path` before its last `segment`, which starts with a slash, or else all of it.
fn before_segment<'a>(path: &'a str, segment: &str) -> &'a str {
    if let Some(before) = path.strip_suffix(segment) {
        return before;
    }
    let parts = path.rsplit_once(&format!("{segment}/"));
    parts.map_or(path, |(before, _)| before)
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

    fn variables_of(route: &Route) -> BTreeMap<&'static str, String> {
        let routes = BTreeMap::from([(route.model_api().unwrap(), route)]);
        model_variables(&routes, "proxy").into_iter().collect()
    }

    #[test]
    fn a_clouds_base_url_keeps_only_a_proxys_path() {
        let bedrock = base_of("llm.example/aws/model/m", ModelApi::Bedrock);
        assert_eq!(bedrock, "llm.example/aws");
        let vertex = base_of("llm.example/gcp/v1/projects/p", ModelApi::Vertex);
        assert_eq!(vertex, "llm.example/gcp");
        let azure = base_of("llm.example/team/openai/deployments/d", ModelApi::Azure);
        assert_eq!(azure, "llm.example/team/openai/v1");
    }

    #[test]
    fn aws_clients_get_the_routes_region_and_no_metadata_server() {
        let route = Route::below("bedrock-runtime.eu-west-3.amazonaws.com", &["POST"]).unwrap();
        let variables = variables_of(&route);
        assert_eq!(variables["AWS_DEFAULT_REGION"], "eu-west-3");
        assert_eq!(variables["AWS_EC2_METADATA_DISABLED"], "true");
        assert_eq!(variables["AWS_SECRET_ACCESS_KEY"], PLACEHOLDER);
    }

    #[test]
    fn only_anthropics_clients_are_told_the_vertex_project() {
        let url = "aiplatform.googleapis.com/v1/projects/p/locations/global";
        let variables = variables_of(&Route::below(url, &["POST"]).unwrap());
        let base_url = &variables["ANTHROPIC_VERTEX_BASE_URL"];
        assert_eq!(base_url, "http://proxy/aiplatform.googleapis.com/v1");
        assert_eq!(variables["ANTHROPIC_VERTEX_PROJECT_ID"], "p");
        assert_eq!(variables["CLOUD_ML_REGION"], "global");
        assert_eq!(variables["GOOGLE_GENAI_USE_VERTEXAI"], "true");
        assert!(!variables.contains_key("GOOGLE_CLOUD_PROJECT"));
    }

    #[test]
    fn a_dated_version_selects_azures_older_paths() {
        let mut route = Route::below("acme.openai.azure.com/openai", &["POST"]).unwrap();
        assert!(variables_of(&route)["AZURE_OPENAI_BASE_URL"].ends_with("/openai/v1"));

        route.api_version = "2024-10-21".into();
        let variables = variables_of(&route);
        let endpoint = &variables["AZURE_OPENAI_ENDPOINT"];
        assert_eq!(endpoint, "http://proxy/acme.openai.azure.com");
        assert!(variables["AZURE_OPENAI_BASE_URL"].ends_with("/openai"));
        assert_eq!(variables["OPENAI_API_VERSION"], "2024-10-21");
    }

    #[test]
    fn a_providers_bare_host_gets_its_default_path() {
        let base = base_of("api.openai.com", ModelApi::Openai);
        assert_eq!(base, "api.openai.com/v1");
    }
}
