//! A proposed step in its one canonical form, and the digests that stand for it.

use std::collections::BTreeMap;

use paddock_api::{
    Error, Result, field, json,
    runs::{self as pb, Executor, Usage},
};
use paddock_keys::digest;
use paddock_trust::{RunId, StepId};
use serde_json::{Map, Value, value::RawValue};

const MAX_ARGUMENTS: usize = 1 << 20;
const MAX_INTENT: usize = 2 << 10;
const MAX_WORD: usize = 256;
const MAX_PATH: usize = 4_096;
/// A float holds this many digits exactly.
const EXACT_DIGITS: usize = 15;
const SANDBOX_WORKSPACE: &str = "/workspace";
const SANDBOX_HOME: &str = "/home/agent";

pub struct Proposal {
    /// The step as its caller gave it, but for its place.
    pub asked: pb::Proposal,
    /// The arguments with sorted keys and no spacing.
    pub canonical: String,
    /// Where it is carried out, with the sandbox's paths as defaults.
    pub place: pb::Place,
}

impl Proposal {
    pub fn parse(mut asked: pb::Proposal) -> Result<Self> {
        field::line("tool", &asked.tool, MAX_WORD)?;
        field::text("intent", &asked.intent, MAX_INTENT)?;
        field::text("key", &asked.key, MAX_WORD)?;
        field::text("skill", &asked.skill, MAX_WORD)?;
        field::text("schema_digest", &asked.schema_digest, MAX_WORD)?;
        if asked.repeat && !asked.key.is_empty() {
            return Err(Error::invalid(
                "repeat",
                "is for a step without a `key`; give a new key instead",
            ));
        }
        let canonical = parse_arguments(&asked.arguments)?;
        let place = parse_place(asked.place.take().unwrap_or_default())?;
        Ok(Self {
            asked,
            canonical,
            place,
        })
    }

    /// One argument. It is null if the step does not give it.
    pub fn argument(&self, name: &str) -> Value {
        let all: BTreeMap<String, &RawValue> =
            serde_json::from_str(&self.canonical).unwrap_or_default();
        match all.get(name) {
            Some(value) => serde_json::from_str(value.get()).unwrap_or_default(),
            None => Value::Null,
        }
    }

    /// The digest of the tool and its arguments.
    pub fn action(&self) -> [u8; 32] {
        digest(&[self.asked.tool.as_bytes(), self.canonical.as_bytes()])
    }

    /// The digest of the caller's key, or with none, of the action.
    pub fn key(&self) -> [u8; 32] {
        match field::given(&self.asked.key) {
            Some(key) => digest(&[key.as_bytes()]),
            None => self.action(),
        }
    }

    /// The digest of exactly what a person is asked: this action, here, in this run, by whom, and
    /// after which earlier step.
    pub fn approval(&self, run: RunId, executor: Executor, after: Option<StepId>) -> [u8; 32] {
        digest(&[
            &self.action(),
            run.to_string().as_bytes(),
            field::or_empty(after).as_bytes(),
            self.place.cwd.as_bytes(),
            self.place.workspace.as_bytes(),
            self.place.home.as_bytes(),
            executor.as_str_name().as_bytes(),
            &[self.asked.on_host.into()],
        ])
    }

    /// The most that it can cost.
    pub fn reservation(&self, tool_cost: u64) -> Usage {
        Usage {
            steps: 1,
            tool_cost,
            time_millis: 0,
            ..self.asked.most.unwrap_or_default()
        }
    }
}

/// Checks the arguments, and returns their canonical form.
fn parse_arguments(arguments: &str) -> Result<String> {
    let text = field::text("arguments", arguments, MAX_ARGUMENTS)?.trim();
    let text = field::given(text).unwrap_or("{}");
    json::check_values("arguments", text.as_bytes())?;
    // This checks the depth. The tree is not kept, since it can be many times the size of its text.
    serde_json::from_str::<Map<String, Value>>(text).map_err(not_an_object)?;
    canonical(text).map_err(not_an_object)
}

fn not_an_object(_: serde_json::Error) -> Error {
    Error::invalid("arguments", "must be a JSON object, at most 128 deep")
}

fn parse_place(given: pb::Place) -> Result<pb::Place> {
    let workspace = absolute_path("place.workspace", &given.workspace, SANDBOX_WORKSPACE)?;
    Ok(pb::Place {
        cwd: absolute_path("place.cwd", &given.cwd, &workspace)?,
        home: absolute_path("place.home", &given.home, SANDBOX_HOME)?,
        workspace,
    })
}

fn absolute_path(name: &str, given: &str, default: &str) -> Result<String> {
    let path = field::text(name, field::given(given).unwrap_or(default), MAX_PATH)?;
    if !path.starts_with('/') {
        return Err(Error::invalid(name, "must be an absolute path"));
    }
    Ok(path.to_owned())
}

fn canonical(json: &str) -> serde_json::Result<String> {
    match json.as_bytes().first() {
        Some(b'{') => {
            let mut entries = Vec::new();
            for (key, value) in serde_json::from_str::<BTreeMap<String, &RawValue>>(json)? {
                entries.push(format!("{}:{}", Value::from(key), canonical(value.get())?));
            }
            Ok(format!("{{{}}}", entries.join(",")))
        }
        Some(b'[') => {
            let mut items = Vec::new();
            for item in serde_json::from_str::<Vec<&RawValue>>(json)? {
                items.push(canonical(item.get())?);
            }
            Ok(format!("[{}]", items.join(",")))
        }
        Some(b'"') => Ok(Value::from(serde_json::from_str::<String>(json)?).to_string()),
        _ => Ok(canonical_scalar(json)),
    }
}

/// A long number stays as it is written, or two that differ beyond a float's precision would count
/// as one.
fn canonical_scalar(json: &str) -> String {
    if let Ok(number) = json.parse::<f64>() {
        let shortest = number.to_string();
        if shortest.len().max(json.len()) <= EXACT_DIGITS {
            return shortest;
        }
    }
    json.to_owned()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn parse(arguments: &str) -> Result<Proposal> {
        Proposal::parse(pb::Proposal {
            tool: "t".into(),
            arguments: arguments.into(),
            ..Default::default()
        })
    }

    fn action(arguments: &str) -> [u8; 32] {
        parse(arguments).unwrap().action()
    }

    #[test]
    fn spelling_does_not_make_another_action_and_a_value_does() {
        assert_eq!(
            action(r#"{"a": [1.0, {"y": "\u0041", "x": 1e2}], "b": null}"#),
            action(r#"{"b":null,"a":[1,{"x":100,"y":"A"}]}"#)
        );
        assert_eq!(action(""), action(" { } "));
        let different = [
            r#"{"a":100000000000000000000001}"#,
            r#"{"a":100000000000000000000002}"#,
            r#"{"a":"1"}"#,
            r#"{"a":1}"#,
            r#"{"a":[1]}"#,
        ];
        assert_eq!(BTreeSet::from(different.map(action)).len(), different.len());
    }

    #[test]
    fn arguments_that_are_no_object_or_too_deep_are_refused() {
        let too_deep = format!("{{\"a\":{}1{}}}", "[".repeat(50_000), "]".repeat(50_000));
        for arguments in ["[]", "{", &too_deep] {
            assert!(parse(arguments).is_err());
        }
    }
}
