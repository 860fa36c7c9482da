//! Checks the headers that an operator has the gateway add to requests.

use std::collections::HashSet;

use http::{HeaderName, HeaderValue};

use crate::{Error, Result, field, secrets::Header};

const MAX_HEADERS: usize = 32;
const MAX_NAME: usize = 128;
const MAX_VALUE: usize = 8 << 10;
/// These say where a request goes and how it is framed, which only the gateway decides.
const RESERVED: [&str; 11] = [
    "host",
    "connection",
    "keep-alive",
    "upgrade",
    "te",
    "trailer",
    "transfer-encoding",
    "content-length",
    "content-encoding",
    "accept-encoding",
    "range",
];

impl Header {
    /// Checks the list of headers in the field `name`. No error repeats a header's value.
    pub fn check_all(name: &str, headers: &[Self]) -> Result<()> {
        field::count(name, headers.len(), MAX_HEADERS)?;
        let mut seen = HashSet::new();
        for header in headers {
            let (header_name, _) = header.parse().map_err(|error| error.about(name))?;
            if !seen.insert(header_name) {
                let problem = format!("has `{}` twice", header.name);
                return Err(Error::invalid(name, problem));
            }
        }
        Ok(())
    }

    pub fn parse(&self) -> Result<(HeaderName, HeaderValue)> {
        field::line("name", &self.name, MAX_NAME)?;
        let Ok(name) = HeaderName::try_from(&self.name) else {
            return Err(Error::invalid(
                &self.name,
                "is not a valid name for a header",
            ));
        };
        if RESERVED.contains(&name.as_str()) {
            return Err(Error::invalid(name.as_str(), "is set only by the gateway"));
        }
        field::line(name.as_str(), &self.value, MAX_VALUE)?;
        match HeaderValue::try_from(&self.value) {
            Ok(value) => Ok((name, value)),
            Err(_) => Err(Error::invalid(
                name.as_str(),
                "holds characters that no header can",
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(headers: &[[&str; 2]]) -> Result<()> {
        let headers = headers.iter().map(|[name, value]| Header {
            name: (*name).into(),
            value: (*value).into(),
        });
        Header::check_all("headers", &Vec::from_iter(headers))
    }

    #[test]
    fn a_header_cannot_redirect_or_reframe_a_request() {
        assert!(check(&[["OpenAI-Project", "p"], ["x-team", "a b"]]).is_ok());
        for header in [["Host", "h"], ["a b", "c"], ["a", "b\r\nc: d"], ["a", ""]] {
            assert!(check(&[header]).is_err(), "{header:?}");
        }
        assert!(check(&[["a", "1"], ["A", "2"]]).is_err());
    }
}
