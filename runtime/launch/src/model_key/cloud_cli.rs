//! Gets a short-lived credential from the `aws`, `gcloud` or `az` of whoever launches a run.

use std::{fmt, path::Path, time::Duration};

use anyhow::{Context, Result, anyhow};
use paddock_agents::Installed;
use paddock_credentials::{CommandError, Credential, CredentialCommand};
use paddock_text::inert_line;

/// How long a credential lasts if its tool does not say. `gcloud` never says, and on Google's own
/// machines it may print a token that has only minutes left.
const ASSUMED_LIFETIME: Duration = Duration::from_secs(4 * 60);
const MAX_COMPLAINT_CHARACTERS: usize = 400;

/// The command with which a cloud's tool prints a credential.
#[derive(Clone, Copy)]
pub struct CloudCli {
    pub program: &'static str,
    pub arguments: &'static [&'static str],
    /// The variables that make the tool unnecessary.
    pub alternative: &'static str,
}

impl CloudCli {
    /// Finds the tool on `PATH`. Nothing inside `checkout` counts, because the tool runs outside
    /// the sandbox.
    pub fn find(self, checkout: Option<&Path>) -> Result<FoundCli> {
        let installed = Installed::on_path(self.program, checkout).with_context(|| {
            format!(
                "cannot find `{}` to get a credential from; install it, or set {}",
                self.program, self.alternative
            )
        })?;
        let command = CredentialCommand {
            program: installed.program,
            arguments: self.arguments.iter().map(ToString::to_string).collect(),
            search_path: Some(installed.search_path),
            lifetime: ASSUMED_LIFETIME,
        };
        Ok(FoundCli { cli: self, command })
    }
}

impl fmt::Display for CloudCli {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.program, self.arguments.join(" "))
    }
}

/// A cloud's tool as this host has it.
pub struct FoundCli {
    cli: CloudCli,
    command: CredentialCommand,
}

impl FoundCli {
    /// Runs the tool. An error quotes its complaint, which usually says how to log in.
    pub async fn credential(&self) -> Result<Credential> {
        let printed = self.command.run().await;
        printed.map_err(|error| anyhow!("`{}` {}", self.cli, describe(&error)))
    }
}

fn describe(error: &CommandError) -> String {
    match error {
        CommandError::Failed { complaint, .. } if !complaint.is_empty() => {
            let words: Vec<_> = complaint.split_whitespace().collect();
            let line = words.join(" ");
            let start: String = line.chars().take(MAX_COMPLAINT_CHARACTERS).collect();
            format!("{error}: {}", inert_line(&start))
        }
        _ => error.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cli(program: &'static str) -> CloudCli {
        CloudCli {
            program,
            arguments: &["-c", "printf 'log\\n  in' >&2; exit 2"],
            alternative: "TOKEN",
        }
    }

    #[test]
    fn a_missing_tool_is_reported_with_the_alternative() {
        let error = cli("no-such-tool").find(None).err().unwrap();
        assert!(error.to_string().ends_with("or set TOKEN"));
    }

    #[tokio::test]
    async fn a_failure_quotes_the_tools_complaint_on_one_line() {
        let found = cli("sh").find(None).unwrap();
        let error = found.credential().await.err().unwrap().to_string();
        assert!(error.ends_with("exit status: 2: log in"), "{error}");
    }
}
