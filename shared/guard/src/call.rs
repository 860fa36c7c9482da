//! A call as it arrives, with credentials that nobody has verified yet.

use std::time::Instant;

use paddock_api::{CALLER_HEADER, CallInfo, Channel, Error, Method, Result, SERVICE_HEADER};
use paddock_trust::Reason;
use secrecy::SecretString;
use tonic::metadata::MetadataMap;

/// Stands in for a credential that cannot be read. It matches no key or token.
const MALFORMED: &str = "malformed";

#[derive(Clone, Debug, Default)]
pub struct Credentials {
    pub caller: Option<SecretString>,
    /// The credential of the service that passed the call on.
    pub service: Option<SecretString>,
}

/// All of a gRPC request but its body.
pub struct Call {
    pub(crate) credentials: Credentials,
    pub(crate) arrival: Arrival,
}

/// Which method was called, and when.
#[derive(Clone)]
pub(crate) struct Arrival {
    pub info: CallInfo,
    pub time: Instant,
}

impl Arrival {
    /// The action that the method's rule names in its proto file.
    pub fn declared_action(&self) -> &'static str {
        self.info.method.action
    }
}

impl Call {
    fn new(credentials: Credentials, info: CallInfo) -> Self {
        let time = Instant::now();
        Self {
            credentials,
            arrival: Arrival { info, time },
        }
    }

    /// Splits a request into the call, which the guard checks, and its body.
    pub fn split<T>(request: tonic::Request<T>) -> Result<(Self, T)> {
        let (metadata, mut extensions, body) = request.into_parts();
        let Some(info) = extensions.remove() else {
            return Err(Error::plain(Reason::MethodNotDeclared));
        };
        let caller = header(&metadata, CALLER_HEADER).map(bearer_token);
        let credentials = Credentials {
            caller: caller.map(SecretString::from),
            service: header(&metadata, SERVICE_HEADER).map(SecretString::from),
        };
        Ok((Self::new(credentials, info), body))
    }

    /// Makes a call for work that a service starts by itself. It is checked and recorded like a
    /// call to the method at `path`.
    pub fn background(path: &str, service_token: &SecretString) -> Result<Self> {
        let method = Method::find(path).ok_or_else(|| Error::plain(Reason::MethodNotDeclared))?;
        let credentials = Credentials {
            caller: Some(service_token.clone()),
            service: Some(service_token.clone()),
        };
        Ok(Self::new(credentials, CallInfo::new(method, None)))
    }

    /// The caller's credential.
    pub fn token(&self) -> Option<&SecretString> {
        self.credentials.caller.as_ref()
    }

    /// Returns `channel` with this call's caller, so that a call made through it has no more rights
    /// than the caller has.
    pub fn forward(&self, channel: &Channel) -> Channel {
        match self.token() {
            Some(token) => channel.as_caller(token),
            None => channel.as_caller(&MALFORMED.into()),
        }
    }
}

/// The value of a header. One that is repeated, empty or not text reads as [`MALFORMED`].
fn header<'a>(metadata: &'a MetadataMap, name: &str) -> Option<&'a str> {
    let mut values = metadata.get_all(name).iter();
    let first = values.next()?;
    let is_repeated = values.next().is_some();
    match first.to_str() {
        Ok(text) if !text.is_empty() && !is_repeated => Some(text),
        _ => Some(MALFORMED),
    }
}

fn bearer_token(header: &str) -> &str {
    let Some((scheme, token)) = header.split_once(' ') else {
        return MALFORMED;
    };
    let token = token.trim();
    if scheme.eq_ignore_ascii_case("bearer") && !token.is_empty() {
        token
    } else {
        MALFORMED
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_one_well_formed_bearer_header_gives_a_token() {
        assert_eq!(bearer_token("Bearer abc"), "abc");
        assert_eq!(bearer_token("bearer  abc "), "abc");
        for bad in ["abc", "Basic abc", "Bearer ", ""] {
            assert_eq!(bearer_token(bad), MALFORMED, "{bad}");
        }

        let mut metadata = MetadataMap::new();
        assert_eq!(header(&metadata, "name"), None);
        metadata.append("name", "first".parse().unwrap());
        assert_eq!(header(&metadata, "name"), Some("first"));
        metadata.append("name", "second".parse().unwrap());
        assert_eq!(header(&metadata, "name"), Some(MALFORMED));
    }
}
