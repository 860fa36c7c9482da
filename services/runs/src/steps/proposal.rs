//! A proposed step in its one canonical form, and the digests that stand for it. No I/O.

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
    pub asked: pb::Proposal,
    /// The arguments with sorted keys and no spacing.
    pub canonical: String,
    pub place: pb::Place,
}

impl Proposal {
    pub fn read(mut asked: pb::Proposal) -> Result<Self> {
        field::line("tool", &asked.tool, MAX_WORD)?;
        field::text("intent", &asked.intent, MAX_INTENT)?;
        for (name, word) in [
            ("key", &asked.key),
            ("skill", &asked.skill),
            ("schema_digest", &asked.schema_digest),
        ] {
            field::text(name, word, MAX_WORD)?;
        }
        if asked.repeat && !asked.key.is_empty() {
            return Err(Error::invalid(
                "repeat",
                "is for a step without a `key`; give a new key instead",
            ));
        }

        let text = field::given(field::text("arguments", &asked.arguments, MAX_ARGUMENTS)?.trim())
            .unwrap_or("{}");
        let not_an_object =
            |_| Error::invalid("arguments", "must be a JSON object, at most 128 deep");
        json::check_values("arguments", text.as_bytes())?;
        // This checks the depth. The tree is not kept, since it can be many times the size of its text.
        serde_json::from_str::<Map<String, Value>>(text).map_err(not_an_object)?;
        let canonical = canonical(text).map_err(not_an_object)?;

        let pb::Place {
            cwd,
            workspace,
            home,
        } = asked.place.take().unwrap_or_default();
        let path = |name, given: &str, default: &str| match field::text(
            name,
            field::given(given).unwrap_or(default),
            MAX_PATH,
        )? {
            path if path.starts_with('/') => Ok(path.to_owned()),
            _ => Err(Error::invalid(name, "must be an absolute path")),
        };
        let workspace = path("place.workspace", &workspace, SANDBOX_WORKSPACE)?;
        let place = pb::Place {
            cwd: path("place.cwd", &cwd, &workspace)?,
            home: path("place.home", &home, SANDBOX_HOME)?,
            workspace,
        };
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
        all.get(name)
            .and_then(|value| serde_json::from_str(value.get()).ok())
            .unwrap_or_default()
    }

    /// Stands for the tool and its arguments.
    pub fn action(&self) -> [u8; 32] {
        digest(&[self.asked.tool.as_bytes(), self.canonical.as_bytes()])
    }

    /// The caller's key, else the action.
    pub fn key(&self) -> [u8; 32] {
        field::given(&self.asked.key).map_or_else(|| self.action(), |key| digest(&[key.as_bytes()]))
    }

    /// Stands for exactly what a person is asked: this action, here, in this run, by whom, and after which earlier
    /// time.
    pub fn approval(&self, run: RunId, executor: Executor, after: Option<StepId>) -> [u8; 32] {
        let run = run.to_string();
        let after = field::or_empty(after);
        let pb::Place {
            cwd,
            workspace,
            home,
        } = &self.place;
        digest(&[
            &self.action(),
            run.as_bytes(),
            after.as_bytes(),
            cwd.as_bytes(),
            workspace.as_bytes(),
            home.as_bytes(),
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

/// A long number stays as it is written, or two that differ beyond a float's precision would count as one.
fn canonical(json: &str) -> serde_json::Result<String> {
    Ok(match json.as_bytes().first() {
        Some(b'{') => {
            let entry = |(key, value): (String, &RawValue)| {
                Ok(format!("{}:{}", Value::from(key), canonical(value.get())?))
            };
            let entries = serde_json::from_str::<BTreeMap<String, &RawValue>>(json)?
                .into_iter()
                .map(entry);
            format!(
                "{{{}}}",
                entries.collect::<serde_json::Result<Vec<_>>>()?.join(",")
            )
        }
        Some(b'[') => {
            let items = serde_json::from_str::<Vec<&RawValue>>(json)?
                .into_iter()
                .map(|item| canonical(item.get()));
            format!(
                "[{}]",
                items.collect::<serde_json::Result<Vec<_>>>()?.join(",")
            )
        }
        Some(b'"') => Value::from(serde_json::from_str::<String>(json)?).to_string(),
        _ => {
            let short = json.parse::<f64>().ok().map(|number| number.to_string());
            short
                .filter(|short| short.len().max(json.len()) <= EXACT_DIGITS)
                .unwrap_or_else(|| json.to_owned())
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn action(arguments: &str) -> [u8; 32] {
        Proposal::read(pb::Proposal {
            tool: "t".into(),
            arguments: arguments.into(),
            ..Default::default()
        })
        .unwrap()
        .action()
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
        assert_eq!(
            different
                .map(action)
                .iter()
                .collect::<std::collections::BTreeSet<_>>()
                .len(),
            different.len()
        );
    }

    #[test]
    fn arguments_that_are_no_object_or_too_deep_are_refused() {
        for arguments in [
            "[]",
            "{",
            &format!("{{\"a\":{}1{}}}", "[".repeat(50_000), "]".repeat(50_000)),
        ] {
            assert!(
                Proposal::read(pb::Proposal {
                    tool: "t".into(),
                    arguments: arguments.into(),
                    ..Default::default()
                })
                .is_err()
            );
        }
    }
}
