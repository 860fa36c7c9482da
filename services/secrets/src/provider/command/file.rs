//! Reads the operator's file of credential commands.

use std::{
    io::ErrorKind,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use paddock_api::field;
use paddock_credentials::{CredentialCommand, DEFAULT_LIFETIME};
use paddock_trust::CompanyId;
use serde::Deserialize;

const MAX_COMMANDS: usize = 100;
const MIN_LIFETIME: Duration = Duration::from_secs(1);
const WRITABLE_BY_OTHERS: u32 = 0o022;

/// A command, and the companies whose secrets may name it.
pub struct ListedCommand {
    pub name: String,
    pub command: CredentialCommand,
    pub companies: Vec<CompanyId>,
}

/// One entry, as it is written.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Declared {
    name: String,
    command: Vec<String>,
    companies: Vec<String>,
    lifetime: Option<String>,
}

/// Reads the file at `path`. If there is none, there are no commands.
pub async fn read(path: &Path) -> Result<Vec<ListedCommand>> {
    let metadata = match tokio::fs::metadata(path).await {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        metadata => metadata?,
    };
    ensure!(
        metadata.permissions().mode() & WRITABLE_BY_OTHERS == 0,
        "other users can change it; run `chmod go-w` on it"
    );
    parse(&tokio::fs::read_to_string(path).await?)
}

/// No error repeats a value from the file, because the admins of every company can read the error.
fn parse(text: &str) -> Result<Vec<ListedCommand>> {
    let text = text.trim_start_matches('\u{feff}');
    let declared: Vec<Declared> = serde_json::from_str(text).map_err(describe)?;
    ensure!(
        declared.len() <= MAX_COMMANDS,
        "it has more than {MAX_COMMANDS} commands"
    );

    let mut listed: Vec<ListedCommand> = Vec::new();
    for (number, one) in (1..).zip(declared) {
        let is_repeated = listed.iter().any(|earlier| earlier.name == one.name);
        ensure!(
            !is_repeated,
            "command {number} has the name of an earlier one"
        );
        listed.push(check(one).with_context(|| format!("command {number}"))?);
    }
    Ok(listed)
}

fn describe(error: serde_json::Error) -> anyhow::Error {
    let message = error.to_string();
    // These name only keys. Other messages may quote a value.
    if error.is_syntax() || message.split(' ').nth(1) == Some("field") {
        return anyhow!(message);
    }
    anyhow!(
        "line {} is not valid; the file is a JSON list of objects, each with `name`, the lists \
         `command` and `companies`, and optionally `lifetime`",
        error.line()
    )
}

fn check(declared: Declared) -> Result<ListedCommand> {
    field::name("name", &declared.name).map_err(|error| anyhow!("{}", error.message))?;
    let mut words = declared.command.into_iter();
    let program = PathBuf::from(words.next().unwrap_or_default());
    ensure!(
        program.is_absolute(),
        "`command` must begin with the absolute path of a program"
    );
    let companies = declared.companies.iter().map(|id| id.parse().ok());
    let Some(companies) = companies.collect() else {
        bail!("`companies` must be ids, as `paddock company list` shows them");
    };
    let lifetime = match declared.lifetime.as_deref().map(humantime::parse_duration) {
        None => DEFAULT_LIFETIME,
        Some(Ok(lifetime)) if lifetime >= MIN_LIFETIME => lifetime,
        Some(_) => bail!("`lifetime` must be a time of at least 1s, such as `10m`"),
    };
    let command = CredentialCommand {
        program,
        arguments: words.collect(),
        search_path: None,
        lifetime,
    };
    Ok(ListedCommand {
        name: declared.name,
        command,
        companies,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn entry(changes: Value) -> Value {
        let mut entry = json!({"name": "aws", "command": ["/bin/aws", "x"], "companies": []});
        for (key, value) in changes.as_object().unwrap() {
            entry[key] = value.clone();
        }
        entry
    }

    #[test]
    fn a_file_from_windows_reads_like_any_other() {
        let text = format!(
            "\u{feff}[\r\n{}\r\n]\r\n",
            entry(json!({"lifetime": "10m"}))
        );
        let command = parse(&text).unwrap().remove(0).command;
        assert_eq!(command.arguments, ["x"]);
        assert_eq!(command.lifetime, Duration::from_secs(600));
    }

    #[test]
    fn a_mistake_is_named_without_its_value() {
        for (changes, cause) in [
            (json!({"command": ["hush"]}), "absolute path"),
            (json!({"command": []}), "absolute path"),
            (json!({"command": "/hush"}), "line 1"),
            (json!({"comand": ["hush"]}), "unknown field `comand`"),
            (json!({"companies": ["hush"]}), "must be ids"),
            (json!({"lifetime": "hush"}), "at least 1s"),
        ] {
            let error = parse(&json!([entry(changes)]).to_string()).err().unwrap();
            let error = format!("{error:#}");
            assert!(error.contains(cause) && !error.contains("hush"), "{error}");
        }
        let twice = json!([entry(json!({})), entry(json!({}))]);
        assert!(parse(&twice.to_string()).is_err());
    }
}
