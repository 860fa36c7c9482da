//! Adds a brokered secret and the route's fixed headers to a request. No I/O.

use std::time::SystemTime;

use aws_credential_types::Credentials;
use aws_sigv4::{
    http_request::{SignableBody, SignableRequest, SigningSettings, sign},
    sign::v4,
};
use http::{HeaderMap, HeaderName, HeaderValue, header::AUTHORIZATION};
use paddock_api::{
    Error, Result,
    secrets::{BrokerSecretResponse, Header, ModelApi, Route},
};
use paddock_text::SecretValues;
use paddock_trust::Reason;
use reqwest::Request;
use secrecy::zeroize::Zeroizing;
use serde::Deserialize;

/// A list of betas, to which a fixed header adds. Any other replaces what the client sent.
const BETA_HEADER: &str = "anthropic-beta";
/// How every JSON Web Token begins. An Azure API key never does.
const JWT_START: &[u8] = b"eyJ";

/// A brokered secret, which the gateway adds to a request and the agent never sees.
#[derive(Default)]
pub struct Credential {
    value: Zeroizing<Vec<u8>>,
    /// The headers that are stored with the value, and are as secret.
    headers: Vec<Header>,
}

/// AWS keys, in the form in which a `credential_process` prints them.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct AwsKeys {
    access_key_id: String,
    secret_access_key: String,
    session_token: Option<String>,
}

impl From<BrokerSecretResponse> for Credential {
    fn from(response: BrokerSecretResponse) -> Self {
        Self {
            value: response.value.into(),
            headers: response.headers,
        }
    }
}

impl Credential {
    /// Returns what to mask in a response, since a host can echo what it was sent.
    pub fn to_mask(&self) -> SecretValues {
        let secrets = SecretValues::default();
        match self.aws_keys() {
            Some(keys) => {
                secrets.add(keys.secret_access_key.as_bytes());
                secrets.add(keys.session_token.unwrap_or_default().as_bytes());
            }
            None => secrets.add_credential(&self.value),
        }
        for header in &self.headers {
            secrets.add_credential(header.value.as_bytes());
        }
        secrets
    }

    /// Completes a `request` on `route`. Nothing in it may change afterwards, as it may be signed.
    pub fn add_to(&self, request: &mut Request, route: &Route) -> Result<()> {
        let headers = request.headers_mut();
        for header in route.headers.iter().chain(&self.headers) {
            set_fixed_header(headers, header)?;
        }
        match self.aws_keys() {
            Some(keys) => add_signature(request, route, keys),
            None => self.add_as_header(headers, route),
        }
    }

    fn aws_keys(&self) -> Option<AwsKeys> {
        serde_json::from_slice(&self.value).ok()
    }

    /// Puts the value in the route's header for it.
    fn add_as_header(&self, headers: &mut HeaderMap, route: &Route) -> Result<()> {
        let secret = self.value.trim_ascii();
        let api = route.model_api();
        if api.is_some_and(ModelApi::is_cloud) && secret.starts_with(b"{") {
            return Err(unusable(
                "is JSON, but no AWS keys; store a token, or get one from a command",
            ));
        }
        let has_own_scheme = secret.contains(&b' ');
        // Azure takes an Entra ID token in another header than an API key.
        let is_token = secret.starts_with(JWT_START) || has_own_scheme;
        let name = if api == Some(ModelApi::Azure) && is_token && route.header.is_empty() {
            AUTHORIZATION
        } else {
            HeaderName::try_from(route.credential_header()).map_err(Error::internal)?
        };

        let scheme: &[u8] = if name == AUTHORIZATION && !has_own_scheme {
            b"Bearer "
        } else {
            b""
        };
        headers.insert(name, sensitive_value(&[scheme, secret].concat())?);
        Ok(())
    }
}

fn set_fixed_header(headers: &mut HeaderMap, header: &Header) -> Result<()> {
    let (name, value) = header.parse()?;
    let mut values = Vec::new();
    if name == BETA_HEADER {
        values.extend(headers.get_all(&name).iter().map(HeaderValue::as_bytes));
    }
    values.push(value.as_bytes());
    let joined = sensitive_value(&values.join(&b','))?;
    headers.insert(name, joined);
    Ok(())
}

/// Signs a request to Bedrock with AWS's Signature Version 4.
fn add_signature(request: &mut Request, route: &Route, keys: AwsKeys) -> Result<()> {
    if route.model_api() != Some(ModelApi::Bedrock) {
        return Err(unusable(
            "holds AWS keys, which only a route to Bedrock can use",
        ));
    }
    let Some(region) = route.aws_region() else {
        let problem = "must be given, since the name of the host has no AWS region";
        return Err(Error::invalid("route.region", problem));
    };
    let service = if route.host.contains("bedrock-mantle") {
        "bedrock-mantle"
    } else {
        "bedrock"
    };
    let session_token = keys.session_token.filter(|token| !token.is_empty());
    let identity = Credentials::new(
        keys.access_key_id,
        keys.secret_access_key,
        session_token,
        None,
        "paddock",
    )
    .into();
    let parameters = v4::SigningParams::builder()
        .identity(&identity)
        .region(region)
        .name(service)
        .time(SystemTime::now())
        .settings(SigningSettings::default())
        .build()
        .map_err(Error::internal)?;

    // AWS requires that its own headers are signed. Those of the client need not be.
    let signed_headers = request.headers().iter().filter_map(|(name, value)| {
        let is_signed = name == "content-type" || name.as_str().starts_with("x-amz");
        Some((name.as_str(), value.to_str().ok()?)).filter(|_| is_signed)
    });
    let body = request.body().and_then(|body| body.as_bytes());
    let signable = SignableRequest::new(
        request.method().as_str(),
        request.url().as_str(),
        signed_headers,
        SignableBody::Bytes(body.unwrap_or_default()),
    );
    let signed = signable.and_then(|signable| sign(signable, &parameters.into()));
    let (instructions, _signature) = signed
        .map_err(|_| unusable("cannot sign this request"))?
        .into_parts();
    for (name, value) in instructions.headers() {
        let name = HeaderName::try_from(name).map_err(Error::internal)?;
        let value = sensitive_value(value.as_bytes())?;
        request.headers_mut().insert(name, value);
    }
    Ok(())
}

fn sensitive_value(bytes: &[u8]) -> Result<HeaderValue> {
    let Ok(mut value) = HeaderValue::from_bytes(bytes) else {
        return Err(unusable("holds characters that no header can"));
    };
    value.set_sensitive(true);
    Ok(value)
}

fn unusable(problem: &str) -> Error {
    Error::new(Reason::SecretUnreadable, format!("the secret {problem}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const AWS_KEYS: &str =
        r#"{"AccessKeyId": "AKID", "SecretAccessKey": "the-secret", "SessionToken": "the-token"}"#;

    fn credential(value: &str) -> Credential {
        Credential {
            value: value.as_bytes().to_vec().into(),
            headers: Vec::new(),
        }
    }

    fn headers_sent(host: &str, value: &str) -> Result<HeaderMap> {
        let route = Route::below(host, &["POST"]).unwrap();
        let url = format!("https://{host}/").parse().unwrap();
        let mut request = Request::new(http::Method::POST, url);
        credential(value).add_to(&mut request, &route)?;
        Ok(request.headers().clone())
    }

    #[test]
    fn a_secret_goes_in_the_header_and_scheme_that_its_host_expects() {
        let azure = "acme.openai.azure.com";
        for (host, secret, name, expected) in [
            ("a.example", "abc\n", "authorization", "Bearer abc"),
            ("a.example", "Basic abc", "authorization", "Basic abc"),
            (azure, "abc", "api-key", "abc"),
            (azure, "eyJa.b.c", "authorization", "Bearer eyJa.b.c"),
        ] {
            assert_eq!(headers_sent(host, secret).unwrap()[name], expected);
        }
    }

    #[test]
    fn aws_keys_only_ever_sign_and_are_masked_one_by_one() {
        let sent = headers_sent("bedrock-runtime.eu-west-3.amazonaws.com", AWS_KEYS).unwrap();
        let authorization = sent[AUTHORIZATION].to_str().unwrap();
        assert!(authorization.contains("/eu-west-3/bedrock/aws4_request"));
        let elsewhere = headers_sent("a.example", AWS_KEYS).unwrap_err();
        assert_eq!(elsewhere.reason, Reason::SecretUnreadable);

        let secrets = credential(AWS_KEYS).to_mask();
        assert_eq!(*secrets.mask(b"the-token, the-secret"), *b"***, ***");
    }

    #[test]
    fn a_key_file_is_never_sent_as_a_token() {
        let key_file = r#"{"type": "service_account", "private_key": "k"}"#;
        assert!(headers_sent("aiplatform.googleapis.com", key_file).is_err());
    }
}
