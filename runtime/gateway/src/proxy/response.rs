//! The responses that the gateway makes itself.

use std::io;

use bytes::Bytes;
use http::{HeaderValue, StatusCode, header::CONTENT_TYPE};
use http_body_util::{BodyExt, Full, combinators::UnsyncBoxBody};
use paddock_api::Error;
use serde_json::{Value, json};

pub type Response = http::Response<UnsyncBoxBody<Bytes, io::Error>>;

/// Builds a response whose whole body is known.
pub fn with_body(status: StatusCode, body: String) -> Response {
    let body = Full::from(body).map_err(|never| match never {});
    let mut response = Response::new(body.boxed_unsync());
    *response.status_mut() = status;
    response
}

/// Builds a refusal, in the JSON form that the model APIs use for their own errors.
pub fn refusal(status: StatusCode, error: &Error) -> Response {
    refusal_with_details(status, error, Value::Null)
}

/// Builds a refusal that has `details` for a client to act on, unless they are null.
pub fn refusal_with_details(status: StatusCode, error: &Error, details: Value) -> Response {
    let reason: &'static str = error.reason.into();
    let error_type = match status {
        StatusCode::PAYMENT_REQUIRED => "billing_error",
        _ => reason,
    };
    let message = format!("paddock: {error}");
    let mut body = json!({
        "type": "error",
        "error": {"type": error_type, "code": status.as_u16(), "message": message},
        // AWS's clients look for it here.
        "message": message,
    });
    if !details.is_null() {
        body["error"]["details"] = details;
    }
    let mut response = with_body(status, body.to_string());
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    headers.insert("paddock-reason", HeaderValue::from_static(reason));
    response
}
