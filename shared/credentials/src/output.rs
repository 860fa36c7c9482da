//! Reads what a credential command has printed. No I/O.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use prost_types::Timestamp;
use secrecy::SecretString;
use serde_json::Value;

/// A credential is replaced this long before it expires, or halfway through a shorter life.
const REFRESH_MARGIN: Duration = Duration::from_secs(5 * 60);
/// It is not sent in its last moments, when it could expire on the way.
const EXPIRY_MARGIN: Duration = Duration::from_secs(30);
/// The command is run again after this long, whatever it says.
const MAX_LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);

/// Where OAuth, the Azure CLI and gcloud put the token.
const TOKEN_KEYS: [&str; 3] = ["access_token", "accessToken", "token"];
/// Where the AWS, Azure and Google CLIs put the time at which it expires.
const EXPIRY_KEYS: [&str; 4] = ["Expiration", "expires_on", "token_expiry", "expires_at"];

/// A credential, and how long it is good for.
#[derive(Clone)]
pub struct Credential {
    /// A token, or the whole JSON object for AWS keys.
    pub value: SecretString,
    /// From then on, it should be replaced.
    pub refresh_at: SystemTime,
    /// From then on, it must not be used.
    pub usable_until: SystemTime,
}

impl Credential {
    /// Reads a plain token or a JSON object. An error says what was printed in place of one.
    pub(crate) fn parse(
        printed: &[u8],
        now: SystemTime,
        default_lifetime: Duration,
    ) -> Result<Self, &'static str> {
        let text = std::str::from_utf8(printed).map_err(|_| "bytes that are not text")?;
        let text = text.trim_start_matches('\u{feff}').trim();
        if text.is_empty() {
            return Err("nothing");
        }
        if !text.starts_with('{') {
            return Ok(Self::lasting(text, now, default_lifetime));
        }

        let object: Value = serde_json::from_str(text).map_err(|_| "JSON that is not valid")?;
        let lifetime = stated_lifetime(&object, now)?.unwrap_or(default_lifetime);
        if object["AccessKeyId"].is_string() {
            return Ok(Self::lasting(&object.to_string(), now, lifetime));
        }
        match TOKEN_KEYS.iter().find_map(|key| object[key].as_str()) {
            Some(token) if !token.is_empty() => Ok(Self::lasting(token, now, lifetime)),
            _ => Err("JSON that has no `access_token`, `accessToken`, `token` or `AccessKeyId`"),
        }
    }

    fn lasting(value: &str, now: SystemTime, lifetime: Duration) -> Self {
        let lifetime = lifetime.min(MAX_LIFETIME);
        let expires = now + lifetime;
        Self {
            value: value.into(),
            refresh_at: expires - REFRESH_MARGIN.min(lifetime / 2),
            usable_until: expires - EXPIRY_MARGIN.min(lifetime / 10),
        }
    }
}

fn stated_lifetime(object: &Value, now: SystemTime) -> Result<Option<Duration>, &'static str> {
    let mut expiries = EXPIRY_KEYS.iter().map(|key| &object[key]);
    let expires = match expiries.find(|expiry| !expiry.is_null()) {
        Some(expiry) => parse_time(expiry),
        None if object["expires_in"].is_null() => return Ok(None),
        None => parse_seconds(&object["expires_in"]).and_then(|life| now.checked_add(life)),
    };
    let expires = expires.ok_or("an expiry that is neither RFC 3339 nor a number of seconds")?;
    match expires.duration_since(now) {
        Ok(lifetime) if !lifetime.is_zero() => Ok(Some(lifetime)),
        _ => Err("a credential that has expired"),
    }
}

fn parse_time(time: &Value) -> Option<SystemTime> {
    if let Some(since_epoch) = parse_seconds(time) {
        return UNIX_EPOCH.checked_add(since_epoch);
    }
    let timestamp: Timestamp = time.as_str()?.parse().ok()?;
    timestamp.try_into().ok()
}

/// Reads a number, which some tools put in a string.
fn parse_seconds(seconds: &Value) -> Option<Duration> {
    let seconds = match seconds {
        Value::String(text) => text.parse().ok()?,
        number => number.as_f64()?,
    };
    Duration::try_from_secs_f64(seconds).ok()
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;

    use super::*;

    /// 2027-01-01T00:00:00Z.
    fn now() -> SystemTime {
        UNIX_EPOCH + Duration::from_secs(1_798_761_600)
    }

    fn parse(printed: &str) -> Result<Credential, &'static str> {
        Credential::parse(printed.as_bytes(), now(), Duration::from_secs(120))
    }

    fn seconds_until(time: SystemTime) -> u64 {
        time.duration_since(now()).unwrap().as_secs()
    }

    #[test]
    fn each_clouds_token_is_replaced_five_minutes_before_it_expires() {
        for printed in [
            r#"{"access_token": "t", "expires_in": 3600}"#,
            r#"{"accessToken": "t", "expiresOn": "2027-01-01 09:00:00", "expires_on": 1798765200}"#,
            r#"{"token": "t", "token_expiry": "2027-01-01T02:00:00+01:00"}"#,
        ] {
            let credential = parse(printed).unwrap();
            assert_eq!(credential.value.expose_secret(), "t");
            assert_eq!(seconds_until(credential.refresh_at), 3_300, "{printed}");
            assert_eq!(seconds_until(credential.usable_until), 3_570);
        }
    }

    #[test]
    fn aws_keys_stay_together() {
        let printed =
            r#"{"AccessKeyId":"a","SecretAccessKey":"s","Expiration":"2027-01-01T00:01:00Z"}"#;
        let credential = parse(printed).unwrap();
        assert_eq!(credential.value.expose_secret(), printed);
        assert_eq!(seconds_until(credential.refresh_at), 30);
    }

    #[test]
    fn a_plain_token_has_the_default_lifetime() {
        let credential = parse("\u{feff}t\r\n").unwrap();
        assert_eq!(credential.value.expose_secret(), "t");
        assert_eq!(seconds_until(credential.refresh_at), 60);
    }

    #[test]
    fn output_that_is_no_usable_credential_is_refused() {
        for printed in [
            " \n",
            "{",
            r#"{"error": "no"}"#,
            r#"{"token": "t", "expires_at": "soon"}"#,
            r#"{"token": "t", "expires_in": 0}"#,
            r#"{"token": "t", "expires_at": "2026-12-31T00:00:00Z"}"#,
        ] {
            assert!(parse(printed).is_err(), "{printed}");
        }
    }
}
