//! `paddock apply`: makes the configuration match a file.

use std::path::{Path, PathBuf};

use anyhow::Result;
use paddock_config::{Change, File, FileError, FileErrors, Plan, Undeclared, Verb};
use paddock_text::inert_line;
use serde_json::json;

use super::with_session;
use crate::{
    input,
    options::Options,
    print::{line, note},
    session::Session,
};

#[derive(clap::Args)]
pub struct Args {
    /// The configuration file, in YAML or JSON. `-` reads standard input
    #[arg(long, short, required_unless_present = "schema")]
    file: Option<PathBuf>,
    /// Show who would gain or lose which rights, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Remove the bindings of the file's agents, projects and environments that the file does not
    /// declare. If the file has a list of tools, guardrails, prices or model features, also remove
    /// those that are not in it
    #[arg(long)]
    prune: bool,
    /// Print the JSON Schema of the file format, for editors
    #[arg(long, conflicts_with = "file")]
    schema: bool,
}

pub async fn execute(args: Args, options: &Options) -> Result<()> {
    let Some(path) = &args.file else {
        return line(format_args!("{:#}", paddock_config::schema()));
    };
    let file = read_file(path)?;
    with_session(options, async |session| {
        apply(&args, path, &file, session).await
    })
    .await
}

pub fn read_file(path: &Path) -> Result<File> {
    File::parse(&input::text(path)?).map_err(|error| with_file_name(path, error.into()))
}

/// Adds the file's name to `error`, if the error is about the file's content.
pub fn with_file_name(path: &Path, error: anyhow::Error) -> anyhow::Error {
    if error.is::<FileError>() || error.is::<FileErrors>() {
        return error.context(format!("nothing was changed: `{}`", path.display()));
    }
    error
}

async fn apply(args: &Args, path: &Path, file: &File, session: &Session) -> Result<()> {
    let undeclared = if args.prune {
        Undeclared::Remove
    } else {
        Undeclared::Keep
    };
    let plan = Plan::prepare(&session.api, file, undeclared)
        .await
        .map_err(|error| with_file_name(path, error))?;
    if !args.dry_run {
        plan.apply(&session.api).await.map_err(|error| {
            error.next("the file may be applied in part, and running this again is safe")
        })?;
    }
    if session.print.json {
        let result = json!({"dry_run": args.dry_run, "changes": plan.changes, "notes": plan.notes});
        return line(result);
    }
    print_plan(&plan, args)
}

fn print_plan(plan: &Plan, args: &Args) -> Result<()> {
    let mut changed = 0;
    for change in &plan.changes {
        if change.verb != Verb::Unchanged {
            print_change(change)?;
            changed += 1;
        }
    }
    for text in &plan.notes {
        note(format_args!("note: {}", inert_line(text)));
    }
    let unchanged = plan.changes.len() - changed;
    let outcome = if args.dry_run {
        "would change (dry run)"
    } else {
        "changed"
    };
    line(format_args!("{changed} {outcome}, {unchanged} unchanged"))
}

fn print_change(change: &Change) -> Result<()> {
    let mut heading = format!("{} {} {}", change.verb, change.kind, change.name);
    if !change.fields.is_empty() {
        heading += &format!(" ({})", change.fields.join(", "));
    }
    line(heading)?;
    for right in &change.loses {
        line(format_args!("  - loses {}", inert_line(right)))?;
    }
    for right in &change.gains {
        line(format_args!("  + gains {}", inert_line(right)))?;
    }
    Ok(())
}
