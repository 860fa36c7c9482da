//! The responses that the gateway makes itself.

use std::io;

use bytes::Bytes;
use http::{HeaderValue, StatusCode, header::CONTENT_TYPE};
use http_body_util::{BodyExt, Full, combinators::UnsyncBoxBody};
use paddock_api::Error;
use serde_json::json;

pub type Response = http::Response<UnsyncBoxBody<Bytes, io::Error>>;

/// Builds a response whose whole body is known.
pub fn with_body(status: StatusCode, body: String) -> Response {
    let body = Full::from(body).map_err(|never| match never {});
    let mut response = Response::new(body.boxed_unsync());
    *response.status_mut() = status;
    response
}

/// Builds a refusal, in the JSON form that all three model APIs use for their own errors.
pub fn refusal(status: StatusCode, error: &Error) -> Response {
    let reason: &'static str = error.reason.into();
    let error_type = match status {
        StatusCode::PAYMENT_REQUIRED => "billing_error",
        _ => reason,
    };
    let body = json!({
        "type": "error",
        "error": {
            "type": error_type,
            "code": status.as_u16(),
            "message": format!("paddock: {error}"),
        },
    });
    let mut response = with_body(status, body.to_string());
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    headers.insert("paddock-reason", HeaderValue::from_static(reason));
    response
}
