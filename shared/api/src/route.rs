//! Which HTTP requests a route covers. Brokered bindings and a run's egress both use these.

use crate::{
    Error, Result, field,
    model_api::bedrock_region,
    secrets::{Header, ModelApi, Route},
};

const MAX_PATH: usize = 1_024;
const MAX_HOST: usize = 260;
const MAX_ITEMS: usize = 64;
const MAX_WORD: usize = 64;

/// The names of the public registries that an `egress` list can hold.
pub const EGRESS_PROFILES: [&str; 5] = ["crates", "go", "maven", "npm", "pypi"];

const PROFILES: [(&str, &[&str]); EGRESS_PROFILES.len()] = [
    ("crates", &["index.crates.io", "static.crates.io/crates"]),
    (
        "go",
        &[
            "proxy.golang.org",
            "sum.golang.org",
            // The proxy redirects to this bucket for large modules.
            "storage.googleapis.com/proxy-golang-org-prod",
        ],
    ),
    (
        "maven",
        &["repo.maven.apache.org/maven2", "repo1.maven.org/maven2"],
    ),
    ("npm", &["registry.npmjs.org", "registry.yarnpkg.com"]),
    (
        "pypi",
        &[
            "pypi.org/simple",
            "pypi.org/pypi",
            "files.pythonhosted.org/packages",
        ],
    ),
];

impl Route {
    /// Makes a route for `url` and every path below it. The default scheme is `https`.
    pub fn below(url: &str, methods: &[&str]) -> Result<Self> {
        let (scheme, rest) = url
            .trim()
            .split_once("://")
            .unwrap_or(("https", url.trim()));
        let plaintext = scheme.eq_ignore_ascii_case("http");
        if !plaintext && !scheme.eq_ignore_ascii_case("https") {
            return Err(Error::invalid(
                "url",
                "must begin with `https://` or `http://`",
            ));
        }
        let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
        let route = Self {
            host: host.to_ascii_lowercase(),
            methods: field::strings(methods),
            paths: vec![format!("/{}", path.trim_end_matches('/'))],
            plaintext,
            ..Self::default()
        };
        route.check()?;
        Ok(route)
    }

    /// The read-only routes of a profile, a host or a URL.
    pub fn for_egress(entry: &str) -> Result<Vec<Self>> {
        let read_only = |url: &&str| Self::below(url, &["GET", "HEAD"]);
        match PROFILES
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(entry.trim()))
        {
            Some((_, urls)) => urls.iter().map(read_only).collect(),
            None if entry.contains(['.', ':']) => read_only(&entry).map(|route| vec![route]),
            None => {
                let names = EGRESS_PROFILES.join("`, `");
                let rule = format!("must be `{names}`, or a host or URL");
                Err(Error::invalid("egress", rule))
            }
        }
    }

    /// Validates a route that somebody wants to store.
    pub fn check(&self) -> Result<()> {
        check_host(&self.host)?;
        check_items("route.methods", &self.methods)?;
        check_items("route.paths", &self.paths)?;
        for method in &self.methods {
            if !method.chars().all(|c| c.is_ascii_uppercase()) {
                let rule = "must be upper-case HTTP methods";
                return Err(Error::invalid("route.methods", rule));
            }
        }
        for path in &self.paths {
            if !is_plain_path(path) || path.contains('*') {
                let rule = "must begin with `/`, and hold no `..`, query or wildcard";
                return Err(Error::invalid("route.paths", rule));
            }
        }
        if !self.header.is_empty() && http::HeaderName::try_from(&self.header).is_err() {
            let rule = "must be the name of a header";
            return Err(Error::invalid("route.header", rule));
        }
        field::choice::<ModelApi>("route.api", self.api)?;
        Header::check_all("route.headers", &self.headers)?;
        let carrier = self.credential_header();
        let mut fixed = self.headers.iter();
        if fixed.any(|header| header.name.eq_ignore_ascii_case(carrier)) {
            let problem = format!("has `{carrier}`, which carries the secret");
            return Err(Error::invalid("route.headers", problem));
        }
        self.check_cloud_settings()
    }

    /// The header that carries the secret: the route's own, or else the one that its API expects.
    pub fn credential_header(&self) -> &str {
        field::given(&self.header).unwrap_or(match self.model_api() {
            Some(ModelApi::Anthropic) => "x-api-key",
            Some(ModelApi::Gemini) => "x-goog-api-key",
            Some(ModelApi::Azure) => "api-key",
            _ => "authorization",
        })
    }

    fn check_cloud_settings(&self) -> Result<()> {
        let api = self.model_api();
        if !self.region.is_empty() && api != Some(ModelApi::Bedrock) {
            return Err(Error::invalid("route.region", "is only for Bedrock"));
        }
        if !self.api_version.is_empty() && api != Some(ModelApi::Azure) {
            return Err(Error::invalid(
                "route.api_version",
                "is only for Azure OpenAI",
            ));
        }
        for (name, value) in [
            ("route.region", &self.region),
            ("route.api_version", &self.api_version),
        ] {
            if !value.is_empty() && !is_plain_word(value) {
                return Err(Error::invalid(
                    name,
                    "must be at most 64 letters, digits and `-`",
                ));
            }
        }
        Ok(())
    }

    /// The AWS region that requests are signed for: the route's own, or the one in its host's name.
    pub fn aws_region(&self) -> Option<&str> {
        field::given(&self.region).or_else(|| bedrock_region(self.host_name()))
    }

    /// The model API that the route leads to, if any. A provider's own host counts even when the
    /// route does not say so, so that calls to it are always metered.
    pub fn model_api(&self) -> Option<ModelApi> {
        if self.api() != ModelApi::Unspecified {
            return Some(self.api());
        }
        ModelApi::of_host(self.host_name())
    }

    /// The host without its port.
    pub fn host_name(&self) -> &str {
        self.host
            .split(':')
            .next()
            .unwrap_or_default()
            .trim_end_matches('.')
    }

    pub fn is_for_host(&self, host: &str) -> bool {
        let usual_port = if self.plaintext { ":80" } else { ":443" };
        let [own, other] =
            [&self.host, host].map(|host| host.strip_suffix(usual_port).unwrap_or(host));
        own.eq_ignore_ascii_case(other)
    }

    /// Whether the gateway screens and sends a request in the same way on both routes.
    pub fn is_sent_like(&self, other: &Self) -> bool {
        self.model_api() == other.model_api()
            && self.plaintext == other.plaintext
            && self.header.eq_ignore_ascii_case(&other.header)
            && self.headers == other.headers
            && self.region == other.region
            && self.api_version == other.api_version
    }

    pub fn scheme(&self) -> &'static str {
        if self.plaintext { "http" } else { "https" }
    }

    pub fn covers(&self, host: &str, method: &str, path: &str) -> bool {
        // npm escapes the slash in a scoped name. Whether or not a server decodes that, the path
        // must stay below the prefix.
        let with_slashes = path.replace("%2f", "/").replace("%2F", "/");
        let is_below = |prefix: &String| match prefix.trim_end_matches('/') {
            // No spelling of a path leads out of the whole host.
            "" => path.starts_with('/'),
            prefix => {
                // A prefix that is a scope ends at that escaped slash.
                let is_scope = prefix
                    .rsplit('/')
                    .next()
                    .is_some_and(|last| last.starts_with('@'));
                let path = if is_scope { &with_slashes } else { path };
                is_plain_path(&with_slashes)
                    && path
                        .strip_prefix(prefix)
                        .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
            }
        };
        self.is_for_host(host)
            && self.methods.iter().any(|own| own == method)
            && self.paths.iter().any(is_below)
    }
}

fn check_host(host: &str) -> Result<()> {
    field::line("route.host", host, MAX_HOST)?;
    let port = host.split_once(':').map(|(_, port)| port);
    let has_valid_port = port.is_none_or(|port| port.parse::<u16>().is_ok());
    let is_plain = |c: char| c.is_ascii_alphanumeric() || ".-_:".contains(c);
    if !has_valid_port || !host.chars().all(is_plain) {
        let rule = "must be a host name and an optional port, with no scheme or wildcard";
        return Err(Error::invalid("route.host", rule));
    }
    Ok(())
}

fn check_items(name: &str, items: &[String]) -> Result<()> {
    field::required(name, items.first())?;
    field::count(name, items.len(), MAX_ITEMS)?;
    for item in items {
        field::line(name, item, MAX_PATH)?;
    }
    Ok(())
}

/// Whether any entry of an `egress` list covers a download of `url`, which has a scheme and no
/// query.
pub fn lists_download(egress: &[String], url: &str) -> bool {
    let Some((scheme, rest)) = url.split_once("://") else {
        return false;
    };
    let Some(path_start) = rest.find('/') else {
        return false;
    };
    let (host, path) = rest.split_at(path_start);
    let mut routes = egress
        .iter()
        .flat_map(|entry| Route::for_egress(entry))
        .flatten();
    routes.any(|route| route.scheme() == scheme && route.covers(host, "GET", path))
}

/// Whether every server reads `path` the same way, so that a prefix of it means what it seems to.
pub fn is_plain_path(path: &str) -> bool {
    let lower = path.to_ascii_lowercase();
    path.starts_with('/')
        && !path.contains(|c: char| c.is_control() || "\\?#;".contains(c))
        && !["//", "%2e", "%2f", "%5c", "%25"]
            .iter()
            .any(|trick| lower.contains(trick))
        && !path.split('/').any(|segment| matches!(segment, "." | ".."))
}

/// Whether `text` is a short name that needs no escape in a host name, a path or a query.
pub fn is_plain_word(text: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-';
    (1..=MAX_WORD).contains(&text.len()) && text.bytes().all(is_plain)
}

pub fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host
            .trim_matches(['[', ']'])
            .parse()
            .is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_route_covers_only_its_host_methods_and_paths() {
        let route = Route::below("api.example/v1/messages", &["POST"]).unwrap();
        assert!(route.covers("api.example", "POST", "/v1/messages"));
        assert!(route.covers("API.example:443", "POST", "/v1/messages/count"));
        assert!(route.covers("api.example", "POST", "/v1/messages/@acme%2futil"));
        assert!(!route.covers("api.example.other", "POST", "/v1/messages"));
        assert!(!route.covers("api.example:8443", "POST", "/v1/messages"));
        assert!(!route.covers("api.example", "GET", "/v1/messages"));
        let tricks = [
            "/v1/messages/../files",
            "/v1/messages/%2E%2E/files",
            "/v1/messages/..;/f",
            "/v1/messages/..%2ffiles",
            "/v1/messages/a%2F..%2F..%2Ffiles",
            "/v1/messages/%252e%252e%2ffiles",
            "/v1/messages%2fother",
        ];
        for path in ["/v1/messages2", "/v1", ""].into_iter().chain(tricks) {
            assert!(!route.covers("api.example", "POST", path), "{path}");
        }
    }

    #[test]
    fn profiles_only_read() {
        let covered = |profile, host, method, path| {
            Route::for_egress(profile)
                .unwrap()
                .iter()
                .any(|route| route.covers(host, method, path))
        };
        assert!(covered(
            "NPM",
            "registry.npmjs.org",
            "GET",
            "/@scope%2fname"
        ));
        assert!(!covered("npm", "registry.npmjs.org", "PUT", "/name"));
        assert!(covered("pypi", "pypi.org", "GET", "/simple/six/"));
        assert!(!covered(
            "pypi",
            "pypi.org",
            "GET",
            "/account/verify-email/"
        ));
        for entry in [
            "cargo",
            "*.example.com",
            "ftp://example.com",
            "user:word@example.com",
            "a.example:x",
        ] {
            assert!(Route::for_egress(entry).is_err(), "{entry}");
        }
    }

    #[test]
    fn the_public_names_are_those_of_the_profiles() {
        assert_eq!(PROFILES.map(|(name, _)| name), EGRESS_PROFILES);
    }

    #[test]
    fn go_reaches_only_its_own_bucket_and_maven_only_its_repository() {
        let lists = |profile: &str, url| lists_download(&[profile.to_owned()], url);
        let archive = "https://storage.googleapis.com/proxy-golang-org-prod/1f-a.org:b-v1.0.0.zip";
        assert!(lists("go", archive));
        assert!(lists("go", "https://sum.golang.org/lookup/a.org/b@v1.0.0"));
        assert!(!lists("go", "https://storage.googleapis.com/other/a.zip"));
        assert!(lists("maven", "https://repo1.maven.org/maven2/a/1/a-1.pom"));
        assert!(!lists("maven", "https://repo1.maven.org/other"));
    }

    #[test]
    fn no_spelling_of_a_providers_host_escapes_metering() {
        for host in ["api.openai.com", "API.OpenAI.com:443", "api.openai.com."] {
            assert_eq!(
                Route {
                    host: host.into(),
                    ..Route::default()
                }
                .model_api(),
                Some(ModelApi::Openai)
            );
        }
    }

    #[test]
    fn a_route_to_a_scope_covers_its_packages_as_npm_spells_them() {
        let route = Route::below("npm.example/@acme", &["GET"]).unwrap();
        for path in ["/@acme%2futil", "/@acme/util/-/util-1.0.0.tgz"] {
            assert!(route.covers("npm.example", "GET", path), "{path}");
        }
        for path in ["/@acme2%2futil", "/@acme%2f..%2f@other%2futil"] {
            assert!(!route.covers("npm.example", "GET", path), "{path}");
        }
    }
}
