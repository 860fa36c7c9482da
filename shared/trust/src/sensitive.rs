//! Recognises inline environment values that look like credentials.

use std::sync::LazyLock;

use regex_lite::Regex;

/// Matched against the name in lower case.
const NAME: &str = r"(?x)
    auth(?:$|[^o]|o$|o[^r]|ori[sz])
  | bearer | secret | passwd | password | credential | jwt | cookie | connectionstring
  | api[_-]?key | access[_-]?token | private[_-]?key
  | (?:^|_)(?:token|key|pat|pass|dsn)(?:$|_)
";

const URL_WITH_PASSWORD: &str = r"://[^/\s:@]*:[^/\s@]+@";

const KEY: &str = r"(?x)
    -----BEGIN\ [A-Z0-9\ ]*PRIVATE\ KEY
  | AGE-SECRET-KEY-1
  | \b(?:
        (?:gh[pousr]|github_pat|npm|hf|pdk|gsk|dop_v1|shpat|whsec)_[A-Za-z0-9_-]{20,}
      | (?:sk|glpat|xox[abeprs]|xapp|xai)-[A-Za-z0-9_-]{16,}
      | [rs]k_(?:live|test)_[A-Za-z0-9]{16,}
      | (?:hv[sb]|ya29)\.[A-Za-z0-9_-]{20,}
      | (?:AKIA|ASIA)[A-Z0-9]{16}
      | AIza[A-Za-z0-9_-]{30,}
      | pypi-AgE[A-Za-z0-9_-]{20,}
      | SG\.[A-Za-z0-9_-]{16,}\.
      | eyJ[A-Za-z0-9_-]{8,}\.eyJ[A-Za-z0-9_-]{4,}\.                 # a JWT
    )
";

struct Patterns {
    name: Regex,
    url_with_password: Regex,
    key: Regex,
}

static PATTERNS: LazyLock<Result<Patterns, regex_lite::Error>> = LazyLock::new(|| {
    Ok(Patterns {
        name: Regex::new(NAME)?,
        url_with_password: Regex::new(URL_WITH_PASSWORD)?,
        key: Regex::new(KEY)?,
    })
});

pub fn is_sensitive(name: &str, value: &str) -> bool {
    let Ok(patterns) = &*PATTERNS else {
        return true;
    };
    patterns.name.is_match(&name.to_lowercase())
        || patterns.url_with_password.is_match(value)
        || patterns.key.is_match(value)
}

/// Whether `value` holds a private key, or a token with a well-known prefix.
pub(crate) fn holds_key(value: &str) -> bool {
    let Ok(patterns) = &*PATTERNS else {
        return true;
    };
    patterns.key.is_match(value)
}

#[cfg(test)]
mod tests {
    use super::is_sensitive;

    #[test]
    fn names_are_judged_by_their_words() {
        let sensitive = [
            "AUTH",
            "OAUTH_ID",
            "Authorization",
            "AUTHORISED",
            "AUTHOR_AUTH",
            "x-api-key",
            "KEY",
            "_pat",
        ];
        let harmless = [
            "AUTHOR",
            "AUTHORITY",
            "CO_AUTHORS",
            "MONKEY",
            "PATTERN",
            "BYPASS",
            "TOKENS",
            "a-key",
        ];
        assert_eq!(sensitive.map(|name| is_sensitive(name, "")), [true; 8]);
        assert_eq!(harmless.map(|name| is_sensitive(name, "")), [false; 8]);
    }

    #[test]
    fn values_are_judged_by_their_shape() {
        for prefix in [
            "ghp_",
            "github_pat_",
            "sk-ant-",
            "sk-",
            "xoxb-",
            "glpat-",
            "AIza",
            "Bearer hf_",
            "AKIA",
        ] {
            assert!(
                is_sensitive("A", &format!("{prefix}{}", "A1".repeat(18))),
                "{prefix}"
            );
        }
        for value in [
            "redis://:hunter2@cache",
            "-----BEGIN OPENSSH PRIVATE KEY-----",
            "-----BEGIN PRIVATE KEY-----",
        ] {
            assert!(is_sensitive("A", value), "{value}");
        }
        for value in [
            "https://h:8080/a@b",
            "ssh://git@h/r",
            "task-runner-for-everything",
            "-----BEGIN CERTIFICATE",
        ] {
            assert!(!is_sensitive("A", value), "{value}");
        }
    }
}
