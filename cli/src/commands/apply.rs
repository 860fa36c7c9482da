//! `paddock apply`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use paddock_config::{Change, Fault, Faults, File, Plan, Verb};
use paddock_text::inert_line;
use serde_json::json;

use super::with_session;
use crate::{
    input,
    print::{line, note},
    session::Options,
};

#[derive(clap::Args)]
pub struct Args {
    /// YAML or JSON, or `-` for standard input
    #[arg(long, short, required_unless_present = "schema")]
    file: Option<PathBuf>,
    /// Show who would gain or lose what, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Remove what the file leaves out: its agents', projects' and environments' bindings, and, if it lists tools or guardrails, the others
    #[arg(long)]
    prune: bool,
    /// Print the file format's JSON Schema, for editors
    #[arg(long, conflicts_with = "file")]
    schema: bool,
}

/// Names the file, if `error` is about its content.
pub fn in_file<E: Into<anyhow::Error>>(path: &Path) -> impl Fn(E) -> anyhow::Error {
    move |error| {
        let error = error.into();
        let is_content = error.is::<Fault>() || error.is::<Faults>();
        if is_content {
            error.context(format!("nothing was changed: `{}`", path.display()))
        } else {
            error
        }
    }
}

pub fn read_file(path: &Path) -> Result<File> {
    File::join(paddock_config::read(&input::text(path)?).map_err(in_file(path))?)
        .map_err(in_file(path))
}

pub async fn execute(args: Args, options: &Options) -> Result<()> {
    let Some(path) = &args.file else {
        return line(format_args!("{:#}", paddock_config::schema()));
    };
    let file = read_file(path)?;
    with_session(options, async |session| {
        let plan = Plan::new(&session.api, &file, args.prune)
            .await
            .map_err(in_file(path))?;
        if !args.dry_run {
            plan.apply(&session.api).await.map_err(|error| {
                error.next("the file may be applied in part, and running this again is safe")
            })?;
        }
        if options.json {
            return line(
                json!({"dry_run": args.dry_run, "changes": plan.changes, "notes": plan.notes}),
            );
        }
        let changed: Vec<_> = plan
            .changes
            .iter()
            .filter(|change| change.verb != Verb::Unchanged)
            .collect();
        changed.iter().try_for_each(|change| show(change))?;
        plan.notes
            .iter()
            .for_each(|text| note(format_args!("note: {}", inert_line(text))));
        let count = changed.len();
        let same = plan.changes.len() - changed.len();
        line(format_args!(
            "{count} {}, {same} unchanged",
            if args.dry_run {
                "would change (dry run)"
            } else {
                "changed"
            }
        ))
    })
    .await
}

fn show(
    Change {
        verb,
        kind,
        name,
        gains,
        loses,
        fields,
    }: &Change,
) -> Result<()> {
    let fields = if fields.is_empty() {
        String::new()
    } else {
        format!(" ({})", fields.join(", "))
    };
    line(format_args!("{verb} {kind} {name}{fields}"))?;
    let rights = loses
        .iter()
        .map(|right| ("- loses", right))
        .chain(gains.iter().map(|right| ("+ gains", right)));
    rights
        .into_iter()
        .try_for_each(|(sign, right)| line(format_args!("  {sign} {}", inert_line(right))))
}
