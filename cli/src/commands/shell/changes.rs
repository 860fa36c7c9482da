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
    let mut lines = description.lines();
    for line in lines.by_ref().take(MAX_LINES_LISTED) {
        let text = match line.splitn(3, '\t').collect::<Vec<_>>()[..] {
            ["-", "-", path] => format!("{:>13}  {path}", "binary"),
            [added, removed, path] => format!("{:>13}  {path}", format!("+{added} -{removed}")),
            _ => line.to_owned(),
        };
        note(inert_line(&text));
    }
    let unlisted = lines.count();
    if unlisted > 0 {
        note(format_args!("and {unlisted} more lines; see the diff"));
    }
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
