//! `paddock guardrail`.

use std::path::PathBuf;

use anyhow::Result;
use paddock_guardrails::{Call, Context, RealLinks, Rule, whatif};
use paddock_text::inert_line;
use serde_json::json;

use super::{apply::read_file, batch};
use crate::{failure::REFUSED, print::line};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Say whether a shell command or a file access would need a person. It runs nothing, and needs no server
    #[command(group = clap::ArgGroup::new("what").required(true))]
    Check {
        /// A shell command, as if run here. Exits with 3 unless it is allowed
        #[arg(group = "what")]
        command: Option<String>,
        /// JSON lines of tool calls, or `-` for standard input
        #[arg(long, value_name = "FILE", group = "what")]
        batch: Option<PathBuf>,
        /// Also apply the guardrails of this `paddock apply` file
        #[arg(long, value_name = "FILE")]
        rules: Option<PathBuf>,
    },
}

impl Command {
    pub fn execute(self, as_json: bool) -> Result<i32> {
        let Self::Check {
            command,
            batch,
            rules,
        } = self;
        let rules: Vec<Rule> = rules.map_or(Ok(Vec::new()), |path| {
            read_file(&path)?
                .guardrails()
                .map_err(super::apply::in_file(&path))
        })?;
        if let Some(path) = batch {
            return batch::answer(&path, |question: whatif::Question| question.answer(&rules));
        }
        let cwd = std::env::current_dir()?;
        let home = std::env::home_dir().unwrap_or_else(|| "/".into());
        let cwd = cwd.to_string_lossy();
        let home = home.to_string_lossy();
        let context = Context {
            cwd: &cwd,
            workspace: &cwd,
            home: &home,
            sandboxed: false,
            links: Some(&RealLinks),
        };
        let verdict =
            paddock_guardrails::check(Call::Shell(&command.unwrap_or_default()), &context, &rules);
        let decision = format!("{:?}", verdict.decision).to_lowercase();
        match (&verdict.finding, as_json) {
            (None, true) => line(json!({"decision": decision})),
            (None, false) => line(decision),
            (Some(found), true) => line(
                json!({"decision": decision, "rule": found.rule, "reason": found.reason, "part": found.part}),
            ),
            (Some(found), false) => line(format_args!(
                "{decision} ({}): {}\n  {}",
                found.rule,
                found.reason,
                inert_line(&found.part)
            )),
        }?;
        Ok(if verdict.finding.is_some() {
            REFUSED
        } else {
            0
        })
    }
}
