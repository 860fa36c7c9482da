//! `paddock guardrail`: checks commands against the guardrails, without a server.

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::Result;
use paddock_guardrails::{CallContext, GuardrailRule, RealLinks, ToolCall, whatif};
use paddock_text::inert_line;
use serde_json::json;

use super::{apply, json_lines};
use crate::{failure::REFUSED, options::Options, print::line};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Say whether the guardrails would allow a shell command or a file access, ask a person, or
    /// deny it. This runs nothing and needs no server
    Check(CheckArgs),
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true))]
pub struct CheckArgs {
    /// A shell command, which is checked as if it ran in the current directory. Exits with 3 unless
    /// it is allowed
    #[arg(group = "what")]
    command: Option<String>,
    /// A file with one tool call on each line, as JSON. `-` reads standard input
    #[arg(long, value_name = "FILE", group = "what")]
    batch: Option<PathBuf>,
    /// Also use the guardrails that this `paddock apply` file declares
    #[arg(long, value_name = "FILE")]
    rules: Option<PathBuf>,
}

impl Command {
    /// Returns the exit code.
    pub fn execute(self, options: &Options) -> Result<i32> {
        let Self::Check(args) = self;
        let rules = match &args.rules {
            Some(path) => read_rules(path)?,
            None => Vec::new(),
        };
        if let Some(path) = &args.batch {
            let answer = |question: whatif::Question| question.answer(&rules);
            return json_lines::answer_each(path, answer);
        }
        check_command(&args.command.unwrap_or_default(), &rules, options)
    }
}

fn read_rules(path: &Path) -> Result<Vec<GuardrailRule>> {
    apply::read_file(path)?
        .guardrails()
        .map_err(|error| apply::with_file_name(path, error.into()))
}

fn check_command(command: &str, rules: &[GuardrailRule], options: &Options) -> Result<i32> {
    let cwd = env::current_dir()?;
    let home = env::home_dir().unwrap_or_else(|| "/".into());
    let context = CallContext {
        cwd: &cwd.to_string_lossy(),
        workspace: &cwd.to_string_lossy(),
        home: &home.to_string_lossy(),
        sandboxed: false,
        links: Some(&RealLinks),
    };
    let verdict = paddock_guardrails::check(ToolCall::Shell(command), &context, rules);
    let decision = format!("{:?}", verdict.decision).to_lowercase();

    let Some(finding) = verdict.finding else {
        if options.json {
            line(json!({"decision": decision}))?;
        } else {
            line(decision)?;
        }
        return Ok(0);
    };
    if options.json {
        line(json!({
            "decision": decision,
            "rule": finding.rule,
            "reason": finding.reason,
            "part": finding.part,
        }))?;
    } else {
        line(format_args!(
            "{decision} ({}): {}\n  {}",
            finding.rule,
            finding.reason,
            inert_line(&finding.part)
        ))?;
    }
    Ok(REFUSED)
}
