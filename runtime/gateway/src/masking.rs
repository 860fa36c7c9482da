//! Keeps the secrets that were issued to a run out of what it writes through the API.

use bytes::{BufMut, Bytes};
use http_body_util::{BodyExt, Full};
use paddock_api::{Error, HttpResponse, Method, Result, reflect, secrets::FetchSecretResponse};
use paddock_text::Secrets;
use prost::Message;
use tonic::body::Body;

const FETCH_SECRET: &str = "/paddock.secrets.v1.SecretService/FetchSecret";
/// A gRPC message follows one byte of flags and four of length.
const FRAME_HEADER: usize = 5;

/// The request with every issued value masked in every string.
pub fn request(method: &Method, frame: Bytes, secrets: &Secrets) -> Result<Bytes> {
    if secrets.is_empty() {
        return Ok(frame);
    }
    let mut message = reflect::decode(
        reflect::method(method)?.input(),
        frame.get(FRAME_HEADER..).unwrap_or_default(),
    )?;
    reflect::edit_strings(&mut message, &mut |text| {
        *text = String::from_utf8_lossy(&secrets.mask(text.as_bytes())).into_owned()
    });
    let mut masked = vec![0];
    masked.put_u32(message.encoded_len().try_into().map_err(Error::internal)?);
    message.encode(&mut masked).map_err(Error::internal)?;
    Ok(masked.into())
}

/// Notes a fetched value before the run has it, so that no output can get ahead of the mask.
pub async fn learn(
    method: &Method,
    response: HttpResponse,
    secrets: &Secrets,
) -> Result<HttpResponse> {
    if method.path != FETCH_SECRET {
        return Ok(response);
    }
    let (head, body) = response.into_parts();
    let body = body.collect().await?;
    let trailers = body.trailers().cloned();
    let frame = body.to_bytes();
    let fetched = FetchSecretResponse::decode(frame.get(FRAME_HEADER..).unwrap_or_default())
        .map_err(Error::internal)?;
    secrets.add(&fetched.value);
    Ok(HttpResponse::from_parts(
        head,
        Body::new(Full::new(frame).with_trailers(std::future::ready(trailers.map(Ok)))),
    ))
}
