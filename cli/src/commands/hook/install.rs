//! `paddock hook install` and `uninstall`.

use std::{fs, path::Path};

use anyhow::{Context, Result, anyhow, ensure};
use paddock_agents::{Client, File};
use strum::VariantArray;

use crate::{files, input, print::line};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Add the hook to agents' settings for your user. It needs no server
    Install(Args),
    /// Take it out again
    Uninstall(Args),
}

#[derive(clap::Args)]
pub struct Args {
    /// claude-code, codex, gemini or pi [default: each that is installed]
    #[arg(value_parser = input::named::<Client>)]
    agents: Vec<Client>,
    /// Show the files as they would be, and change nothing
    #[arg(long)]
    dry_run: bool,
}

fn read(path: &Path) -> Result<Option<String>> {
    path.exists().then(|| input::text(path)).transpose()
}

/// Settings are often links into a repository of dotfiles, and stay so.
fn write(path: &Path, content: &str) -> Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    files::write(
        &path.canonicalize().unwrap_or(path.to_owned()),
        content.as_bytes(),
    )
}

impl Command {
    pub fn execute(self, as_json: bool) -> Result<()> {
        let (Self::Install(Args { agents, dry_run }) | Self::Uninstall(Args { agents, dry_run })) =
            &self;
        let is_here = |client: &Client| {
            client.find(None).is_ok() || client.settings().is_ok_and(|folder| folder.is_dir())
        };
        let agents = if agents.is_empty() {
            Client::VARIANTS.iter().copied().filter(is_here).collect()
        } else {
            agents.clone()
        };
        ensure!(
            !agents.is_empty(),
            "found no agent; name one of claude-code, codex, gemini and pi"
        );
        let program = std::env::current_exe()?;
        let program = program
            .to_str()
            .context("the path of this program is not UTF-8")?;
        let hook = matches!(self, Self::Install(_)).then_some((program, &[][..]));

        // Every file is read before any is written.
        let mut changes = Vec::new();
        for client in &agents {
            let files =
                client.with_hook(&client.settings()?, hook, read).map_err(|error| match agents.len() {
                    1 => error,
                    _ => anyhow!(
                        "{error:#}; nothing was changed, so to leave {client} out, name the other agents"
                    ),
                });
            for file in files? {
                let is_changed = read(&file.path)?.unwrap_or_default()
                    != file.content.as_deref().unwrap_or_default();
                changes.extend(is_changed.then_some(file));
            }
        }
        for File { path, content } in changes.iter().filter(|_| !dry_run) {
            let written = content.as_ref().map_or_else(
                || Ok(fs::remove_file(path)?),
                |content| write(path, content),
            );
            written.with_context(|| format!("cannot write `{}`", path.display()))?;
        }
        if as_json {
            return line(
                serde_json::json!({"changed": changes.iter().map(|file| &file.path).collect::<Vec<_>>()}),
            );
        }
        if changes.is_empty() {
            return line("nothing to change");
        }
        changes
            .iter()
            .try_for_each(|File { path, content }| match (dry_run, content) {
                (true, content) => line(format_args!(
                    "── {} ──\n{}",
                    path.display(),
                    content.as_deref().unwrap_or("(removed)")
                )),
                (false, Some(_)) => line(format_args!("wrote {}", path.display())),
                (false, None) => line(format_args!("removed {}", path.display())),
            })
    }
}
