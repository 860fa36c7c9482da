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

#[derive(Clone)]
pub struct Client(pub Channel);

/// Reads a JSON string.
pub trait Text {
    fn text(&self) -> String;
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

    pub fn request(name: &str, body: Value) -> DynamicMessage {
        let input = reflect::method(Self::method(name)).unwrap().input();
        DynamicMessage::deserialize(input, &body)
            .unwrap_or_else(|error| panic!("{name}: {error} in {body}"))
    }

    pub fn as_caller(&self, token: &str) -> Self {
        Self(self.0.as_caller(&token.into()))
    }

    pub fn via(&self, token: &str) -> Self {
        Self(self.0.via(&token.into()))
    }

    /// Sends one message to `path`, and gives the first one back. A stream is not read any further.
    pub async fn raw(
        &self,
        path: &str,
        headers: &[(&str, &str)],
        message: &[u8],
    ) -> Result<Bytes, Error> {
        let mut frame = vec![0];
        frame.put_u32(message.len().try_into().unwrap());
        frame.extend(message);
        let request = http::Request::post(path)
            .header("content-type", "application/grpc")
            .header("te", "trailers");
        let request = headers.iter().fold(request, |request, (name, value)| {
            request.header(*name, *value)
        });
        let (head, mut body) = self
            .0
            .send(request.body(Body::new(Full::from(frame))).unwrap())
            .await
            .into_parts();

        let mut received = Vec::new();
        let mut status = Status::from_header_map(&head.headers);
        while status.is_none()
            && (received.len() < 5 || received.len() < 5 + (&received[1..]).get_u32() as usize)
        {
            match body
                .frame()
                .await
                .ok_or_else(|| Error::plain(Reason::Unavailable))??
                .into_data()
            {
                Ok(data) => received.extend(data),
                Err(frame) => status = frame.trailers_ref().and_then(Status::from_header_map),
            }
        }
        match status {
            // A stream that had nothing to say.
            Some(status) if status.code() == tonic::Code::Ok => Ok(Bytes::new()),
            Some(status) => Err(status.into()),
            None => Ok(
                Bytes::from(received.split_off(5)).split_to((&received[1..]).get_u32() as usize)
            ),
        }
    }

    pub async fn send(&self, name: &str, request: &DynamicMessage) -> Result<Value, Error> {
        let method = Self::method(name);
        let reply = self.raw(method.path, &[], &request.encode_to_vec()).await?;
        Ok(Self::json(name, &reply))
    }

    /// A response of the method `name`.
    pub fn json(name: &str, reply: &[u8]) -> Value {
        let reply =
            reflect::decode(reflect::method(Self::method(name)).unwrap().output(), reply).unwrap();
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

    pub async fn ok(&self, name: &str, body: Value) -> Value {
        self.call(name, body.clone())
            .await
            .unwrap_or_else(|error| panic!("{name} {body}: {error}"))
    }

    pub async fn fails(&self, name: &str, body: Value) -> Reason {
        self.call(name, body.clone())
            .await
            .map(|reply| panic!("{name} {body} gave {reply}"))
            .unwrap_err()
            .reason
    }

    /// Every item of a list, in small pages.
    pub async fn list(&self, name: &str, mut body: Value) -> Result<Vec<Value>, Error> {
        let mut items = Vec::new();
        body["page_size"] = 7.into();
        loop {
            let page = self.call(name, body.clone()).await?;
            items.extend(
                page.as_object()
                    .unwrap()
                    .values()
                    .find_map(Value::as_array)
                    .unwrap()
                    .clone(),
            );
            body["page_token"] = page["next_page_token"].clone();
            if body["page_token"] == "" {
                return Ok(items);
            }
        }
    }
}
