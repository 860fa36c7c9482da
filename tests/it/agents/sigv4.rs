//! Checks a request's AWS signature against botocore, which shares no code with the gateway.

use std::{collections::BTreeMap, path::Path};

use serde_json::json;

use crate::rig::{Output, Paddock, ROOT, Received, provided};

/// Temporary AWS credentials, and the region in which they are used.
pub struct AwsSession {
    pub region: &'static str,
    pub access_key_id: &'static str,
    pub secret_access_key: &'static str,
    pub session_token: &'static str,
}

impl AwsSession {
    /// Asserts that Bedrock would accept the request as this session's, just as it arrived.
    pub fn assert_signed(&self, request: &Received) {
        assert_eq!(request.header("x-amz-security-token"), self.session_token);
        let signed_headers = signed_headers_of(request);
        for name in request.headers.keys() {
            let name = name.as_str();
            let must_be_signed = name == "host" || name.starts_with("x-amz-");
            let is_signed = signed_headers.contains_key(name);
            assert!(is_signed || !must_be_signed, "{name} is not signed");
        }

        let given = json!({
            "method": request.method,
            "path": request.path,
            "signed_headers": signed_headers,
            "body": request.body,
            "region": self.region,
            "access_key_id": self.access_key_id,
            "secret_access_key": self.secret_access_key,
        });
        let host = Paddock::new();
        let mut botocore = host.program(provided("PADDOCK_TEST_PYTHON"));
        botocore
            .arg(Path::new(ROOT).join("tests/agents/sigv4.py"))
            .arg(host.file("request.json", given.to_string()));
        let expected = Output::from(botocore.output().unwrap()).exits(0).stdout;
        assert_eq!(request.header("authorization"), expected.trim_end());
    }
}

/// The headers that the request says its signature covers.
fn signed_headers_of(request: &Received) -> BTreeMap<&str, &str> {
    let authorization = request.header("authorization");
    let mut fields = authorization.split(", ");
    let names = fields.find_map(|field| field.strip_prefix("SignedHeaders="));
    let names = names.unwrap_or_else(|| panic!("{authorization} is not a signature"));
    names
        .split(';')
        .map(|name| (name, request.header(name)))
        .collect()
}
