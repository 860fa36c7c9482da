//! Calls any method by its name, with protobuf's JSON on both sides.

use bytes::{Buf, BufMut, Bytes};
use http_body_util::{BodyExt, Full};
use paddock_api::{Channel, Error, METHODS, Method, ServiceName, reflect};
use paddock_trust::Reason;
use prost::Message;
use prost_reflect::{DynamicMessage, SerializeOptions};
use prost_types::method_options::IdempotencyLevel;
use serde_json::Value;
use tonic::{Status, body::Body};

/// The length of a gRPC message's prefix: one byte for compression, and four for its length.
const PREFIX_LEN: usize = 5;

/// A channel to the services, with one caller's credentials.
#[derive(Clone)]
pub struct Client(pub Channel);

/// Reads a JSON string.
pub trait Text {
    fn text(&self) -> String;

    /// An enum's value in lowercase and without its prefix, such as `deny` for `DECISION_DENY`.
    #[track_caller]
    fn word(&self, prefix: &str) -> String {
        self.text().trim_start_matches(prefix).to_lowercase()
    }
}

impl Text for Value {
    #[track_caller]
    fn text(&self) -> String {
        self.as_str()
            .unwrap_or_else(|| panic!("{self} is not text"))
            .to_owned()
    }
}

impl Client {
    /// A method's own name, with its service's in front if all four have one of that name.
    pub fn name(method: &Method) -> String {
        let (service, name) = method.names();
        if service.ends_with("AuditService") {
            format!("{}.{name}", ServiceName::of_path(method.path).unwrap())
        } else {
            name.into()
        }
    }

    /// The method that [`Client::name`] calls `name`.
    pub fn method(name: &str) -> &'static Method {
        METHODS
            .iter()
            .find(|method| name.ends_with(method.names().1) && Self::name(method) == name)
            .unwrap_or_else(|| panic!("no method {name}"))
    }

    /// Whether the method declares that it has no side effects.
    pub fn only_reads(name: &str) -> bool {
        let method = reflect::method(Self::method(name)).unwrap();
        let options = method.method_descriptor_proto().options.as_ref();
        options
            .is_some_and(|options| options.idempotency_level() == IdempotencyLevel::NoSideEffects)
    }

    /// Builds a request for the method `name` from its JSON.
    pub fn request(name: &str, body: Value) -> DynamicMessage {
        let input = reflect::method(Self::method(name)).unwrap().input();
        DynamicMessage::deserialize(input, &body)
            .unwrap_or_else(|error| panic!("{name}: {error} in {body}"))
    }

    pub fn as_caller(&self, token: &str) -> Self {
        Self(self.0.as_caller(&token.into()))
    }

    /// The same caller, with its calls passed on by the service whose token this is.
    pub fn via(&self, token: &str) -> Self {
        Self(self.0.via(&token.into()))
    }

    /// Sends one message to `path` and returns the first reply. A stream is read no further.
    pub async fn raw(
        &self,
        path: &str,
        headers: &[(&str, &str)],
        message: &[u8],
    ) -> Result<Bytes, Error> {
        let mut frame = vec![0];
        frame.put_u32(message.len().try_into().unwrap());
        frame.extend(message);
        let mut request = http::Request::post(path)
            .header("content-type", "application/grpc")
            .header("te", "trailers");
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        let request = request.body(Body::new(Full::from(frame))).unwrap();
        let (head, mut body) = self.0.send(request).await.into_parts();

        let mut received = Vec::new();
        let mut status = Status::from_header_map(&head.headers);
        loop {
            match status {
                // A stream that ended with no message.
                Some(status) if status.code() == tonic::Code::Ok => return Ok(Bytes::new()),
                Some(status) => return Err(status.into()),
                None => {}
            }
            if let Some(message) = first_message(&received) {
                return Ok(Bytes::copy_from_slice(message));
            }
            let Some(frame) = body.frame().await else {
                return Err(Error::plain(Reason::Unavailable));
            };
            match frame?.into_data() {
                Ok(data) => received.extend(data),
                Err(frame) => status = frame.trailers_ref().and_then(Status::from_header_map),
            }
        }
    }

    pub async fn send(&self, name: &str, request: &DynamicMessage) -> Result<Value, Error> {
        let method = Self::method(name);
        let reply = self.raw(method.path, &[], &request.encode_to_vec()).await?;
        Ok(Self::json(name, &reply))
    }

    /// Decodes a response of the method `name` as JSON.
    pub fn json(name: &str, reply: &[u8]) -> Value {
        let output = reflect::method(Self::method(name)).unwrap().output();
        let reply = reflect::decode(output, reply).unwrap();
        let options = SerializeOptions::new()
            .use_proto_field_name(true)
            .skip_default_fields(false)
            .stringify_64_bit_integers(false);
        reply
            .serialize_with_options(serde_json::value::Serializer, &options)
            .unwrap()
    }

    pub async fn call(&self, name: &str, body: Value) -> Result<Value, Error> {
        self.send(name, &Self::request(name, body)).await
    }

    /// Makes a call that must succeed.
    pub async fn ok(&self, name: &str, body: Value) -> Value {
        self.call(name, body.clone())
            .await
            .unwrap_or_else(|error| panic!("{name} {body}: {error}"))
    }

    /// Makes a call that must fail, and returns the reason.
    pub async fn fails(&self, name: &str, body: Value) -> Reason {
        match self.call(name, body.clone()).await {
            Ok(reply) => panic!("{name} {body} gave {reply}"),
            Err(error) => error.reason,
        }
    }

    /// Every item of a list. The pages are small, so that paging is tested too.
    pub async fn list(&self, name: &str, mut body: Value) -> Result<Vec<Value>, Error> {
        let mut items = Vec::new();
        body["page_size"] = 7.into();
        loop {
            let page = self.call(name, body.clone()).await?;
            let mut fields = page.as_object().unwrap().values();
            items.extend_from_slice(fields.find_map(Value::as_array).unwrap());
            body["page_token"] = page["next_page_token"].clone();
            if body["page_token"] == "" {
                return Ok(items);
            }
        }
    }
}

/// The first gRPC message in `received`, once all of it has arrived.
fn first_message(received: &[u8]) -> Option<&[u8]> {
    let (prefix, rest) = received.split_at_checked(PREFIX_LEN)?;
    let length = (&prefix[1..]).get_u32();
    rest.get(..length as usize)
}
