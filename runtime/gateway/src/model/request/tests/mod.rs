//! What the tests of [`prepare`] share.

mod bounds;
mod features;
mod rewriting;

use serde_json::json;

use super::{Format::*, *};

const URL: &str = "https://outside.example/x";

/// One run's gateway, as far as [`prepare`] needs it.
struct Gateway {
    host: &'static str,
    allowed_features: Vec<String>,
    counted: CountedPrompts,
    wrap_up: WrapUp,
}

/// A request after [`prepare`].
struct Sent {
    body: Value,
    objections: Vec<Objection>,
    bound: CostBound,
}

impl Default for Gateway {
    fn default() -> Self {
        Self {
            host: "llm.example",
            allowed_features: Vec::new(),
            counted: CountedPrompts::default(),
            wrap_up: WrapUp::new(None),
        }
    }
}

impl Gateway {
    /// Prepares `request`, with the model `m` unless it names another.
    fn prepare(&self, endpoint: &Endpoint, mut request: Value) -> Result<PreparedRequest> {
        if endpoint.model.is_none() && request.get("model").is_none() {
            request["model"] = "m".into();
        }
        let context = RequestContext {
            endpoint,
            host: self.host,
            path: "/v1/projects/ours/locations/global",
            headers: "",
            allowed_features: &self.allowed_features,
            prices: &Prices::new(&[]),
            counted: &self.counted,
            wrap_up: &self.wrap_up,
        };
        prepare(&context, request.to_string().as_bytes())
    }

    fn send(&self, format: Format, request: Value) -> Result<Sent> {
        let prepared = self.prepare(&endpoint(format, Operation::Generate), request)?;
        Ok(Sent {
            body: serde_json::from_slice(&prepared.body).unwrap(),
            objections: prepared.objections,
            bound: prepared.bound.unwrap(),
        })
    }
}

fn endpoint(format: Format, operation: Operation) -> Endpoint {
    Endpoint {
        format,
        operation,
        model: matches!(format, Gemini | Converse).then(|| "m".into()),
    }
}

fn send(format: Format, request: Value) -> Sent {
    Gateway::default().send(format, request).unwrap()
}

/// A conversation in which the user has said only `part`.
fn saying(part: Value) -> Value {
    json!([{"role": "user", "content": [part]}])
}
