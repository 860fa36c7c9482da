//! Keeps the secrets that were issued to a run out of what it writes through the API.

use std::future::ready;

use bytes::{BufMut, Bytes};
use http_body_util::{BodyExt, Full};
use paddock_api::{Error, HttpResponse, Method, Result, reflect, secrets::FetchSecretResponse};
use paddock_text::SecretValues;
use prost::Message;
use tonic::body::Body;

const FETCH_SECRET: &str = "/paddock.secrets.v1.SecretService/FetchSecret";
/// A gRPC message follows one byte of flags and four of length.
const FRAME_HEADER: usize = 5;
const NOT_COMPRESSED: u8 = 0;

/// Masks every issued value in every string of a request's gRPC frame.
pub fn mask_request(method: &Method, frame: Bytes, secrets: &SecretValues) -> Result<Bytes> {
    if secrets.is_empty() {
        return Ok(frame);
    }
    let request_type = reflect::method(method)?.input();
    let mut message = reflect::decode(request_type, message_in(&frame))?;
    reflect::edit_strings(&mut message, &mut |text| {
        *text = String::from_utf8_lossy(&secrets.mask(text.as_bytes())).into_owned();
    });

    let mut masked = vec![NOT_COMPRESSED];
    masked.put_u32(message.encoded_len().try_into().map_err(Error::internal)?);
    message.encode(&mut masked).map_err(Error::internal)?;
    Ok(masked.into())
}

/// Adds the value in a `FetchSecret` response to `secrets`, and returns any response unchanged.
///
/// This happens before the run has the value, so none of its output can get ahead of the mask.
pub async fn add_fetched_secret(
    method: &Method,
    response: HttpResponse,
    secrets: &SecretValues,
) -> Result<HttpResponse> {
    if method.path != FETCH_SECRET {
        return Ok(response);
    }
    let (head, body) = response.into_parts();
    let body = body.collect().await?;
    let trailers = body.trailers().cloned();
    let frame = body.to_bytes();
    let fetched = FetchSecretResponse::decode(message_in(&frame)).map_err(Error::internal)?;
    secrets.add(&fetched.value);

    let body = Full::new(frame).with_trailers(ready(trailers.map(Ok)));
    Ok(HttpResponse::from_parts(head, Body::new(body)))
}

fn message_in(frame: &[u8]) -> &[u8] {
    frame.get(FRAME_HEADER..).unwrap_or_default()
}
