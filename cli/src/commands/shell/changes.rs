//! Shows what a session has changed, and offers to apply that to the working tree.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use paddock_text::{inert, inert_line};
use paddock_workspace::PatchTarget;
use tokio_util::sync::CancellationToken;

use crate::{
    commands::run::terminal::{ConfirmationCode, Terminal},
    print::note,
};

const MAX_LINES_LISTED: usize = 200;

/// The patch stays in its file, whatever the answer is. Once `interrupted`, the answer is no.
pub async fn offer(
    patch_file: &Path,
    repository: &Path,
    terminal: &mut Terminal,
    interrupted: &CancellationToken,
) -> Result<()> {
    let file_name = patch_file.display();
    let patch = fs::read(patch_file).with_context(|| format!("cannot read `{file_name}`"))?;
    let target = PatchTarget::at(repository);
    print_list(&target.describe(&patch).await?);
    if let Some(write) = target.find_unsafe_write(&patch).await? {
        let cause = inert_line(&write.to_string()).into_owned();
        note(format_args!(
            "\nNothing was applied, because {cause}. Read `{file_name}` before you apply it."
        ));
        return Ok(());
    }

    let asking = wants_to_apply(&patch, terminal);
    let answer = interrupted.run_until_cancelled(asking).await;
    if !answer.transpose()?.unwrap_or(false) {
        note("Nothing was applied.");
        return Ok(());
    }
    let applied = target.apply(&patch).await;
    applied.with_context(|| format!("cannot apply the patch, which is still in `{file_name}`"))?;
    note("Applied to the working tree.");
    Ok(())
}

fn print_list(description: &str) {
    note("");
    let mut unlisted = 0;
    for (position, line) in description.lines().enumerate() {
        if position >= MAX_LINES_LISTED && !makes_link_or_program(line) {
            unlisted += 1;
            continue;
        }
        let text = match line.splitn(3, '\t').collect::<Vec<_>>()[..] {
            ["-", "-", path] => format!("{:>13}  {path}", "binary"),
            [added, removed, path] => format!("{:>13}  {path}", format!("+{added} -{removed}")),
            _ => line.to_owned(),
        };
        note(inert_line(&text));
    }
    if unlisted > 0 {
        note(format_args!("and {unlisted} more lines; see the diff"));
    }
}

/// Such a line is always listed, so that no number of other changes can hide it.
fn makes_link_or_program(line: &str) -> bool {
    let beginnings = [" create mode 120000", " create mode 100755", " mode change"];
    beginnings.iter().any(|start| line.starts_with(start))
}

async fn wants_to_apply(patch: &[u8], terminal: &mut Terminal) -> Result<bool> {
    loop {
        let code = ConfirmationCode::new()?;
        let question = format!(
            "\nType {code} to apply these changes, d for the diff, or Enter to leave them:"
        );
        match terminal.ask(&question).await.as_deref() {
            None | Some("" | "n" | "no") => return Ok(false),
            Some("d") => note(inert(&String::from_utf8_lossy(patch))),
            Some(answer) if code.strip_from(answer) == Some("") => return Ok(true),
            Some(_) => {}
        }
    }
}
