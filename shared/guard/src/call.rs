//! A call as it arrives: credentials that nobody has verified yet.

use std::time::Instant;

use paddock_api::{CALLER_HEADER, CallInfo, Channel, Error, Method, Result, SERVICE_HEADER};
use paddock_trust::Reason;
use secrecy::SecretString;

#[derive(Clone, Debug, Default)]
pub struct Credentials {
    pub caller: Option<SecretString>,
    /// That of the service that passed the call on.
    pub service: Option<SecretString>,
}

pub struct Call {
    pub(crate) credentials: Credentials,
    pub(crate) arrival: Arrival,
}

#[derive(Clone)]
pub(crate) struct Arrival {
    pub info: CallInfo,
    pub time: Instant,
}

impl Call {
    pub fn split<T>(request: tonic::Request<T>) -> Result<(Self, T)> {
        let (metadata, mut extensions, body) = request.into_parts();
        let info = extensions
            .remove()
            .ok_or_else(|| Error::plain(Reason::MethodNotDeclared))?;
        // A header that is repeated or is not text yields a token that matches nothing.
        let header = |name| match metadata.get_all(name).iter().collect::<Vec<_>>()[..] {
            [] => None,
            [value] => Some(
                value
                    .to_str()
                    .ok()
                    .filter(|text| !text.is_empty())
                    .unwrap_or(MALFORMED),
            ),
            _ => Some(MALFORMED),
        };
        let credentials = Credentials {
            caller: header(CALLER_HEADER).map(bearer).map(Into::into),
            service: header(SERVICE_HEADER).map(Into::into),
        };
        Ok((
            Self {
                credentials,
                arrival: Arrival {
                    info,
                    time: Instant::now(),
                },
            },
            body,
        ))
    }

    /// Work that a service starts by itself. It is checked and recorded like a call to the method at `path`.
    pub fn background(path: &str, service_token: &SecretString) -> Result<Self> {
        let method = Method::find(path).ok_or_else(|| Error::plain(Reason::MethodNotDeclared))?;
        let credentials = Credentials {
            caller: Some(service_token.clone()),
            service: Some(service_token.clone()),
        };
        Ok(Self {
            credentials,
            arrival: Arrival {
                info: CallInfo::new(method, None),
                time: Instant::now(),
            },
        })
    }

    pub fn token(&self) -> Option<&SecretString> {
        self.credentials.caller.as_ref()
    }

    /// `channel` with this call's caller, so that a call made through it has no more rights than the caller.
    pub fn forward(&self, channel: &Channel) -> Channel {
        channel.as_caller(
            &self
                .credentials
                .caller
                .clone()
                .unwrap_or_else(|| MALFORMED.into()),
        )
    }
}

const MALFORMED: &str = "malformed";

fn bearer(header: &str) -> &str {
    match header.split_once(' ') {
        Some((scheme, token))
            if scheme.eq_ignore_ascii_case("bearer") && !token.trim().is_empty() =>
        {
            token.trim()
        }
        _ => MALFORMED,
    }
}
