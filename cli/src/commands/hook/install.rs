//! `paddock hook install` and `paddock hook uninstall`.

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use paddock_agents::{
    CodingAgent,
    hook::{self, HookCommand, HookMode, SettingsFile},
};
use serde_json::json;

use super::hook_names;
use crate::{files, input, options::Options, print::line};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Add the hook to agents' settings for your user. It needs no server
    Install(Args),
    /// Remove the hook from agents' settings
    Uninstall(Args),
}

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_parser = input::named::<CodingAgent>)]
    #[arg(help = format!("{} [default: each that is installed]", hook_names("or")))]
    agents: Vec<CodingAgent>,
    /// Show the files as they would be, and change nothing
    #[arg(long)]
    dry_run: bool,
}

impl Command {
    pub fn execute(self, options: &Options) -> Result<()> {
        let (Self::Install(args) | Self::Uninstall(args)) = &self;
        let agents = args.chosen_agents()?;
        let program = std::env::current_exe()?;
        let program = program
            .to_str()
            .context("the path of this program is not UTF-8")?;
        let command = match self {
            Self::Install(_) => Some(HookCommand {
                program,
                mode: HookMode::Attended,
            }),
            Self::Uninstall(_) => None,
        };

        let changes = hook::plan_changes(&agents, command, &read)?;
        if !args.dry_run {
            for file in &changes {
                apply(file).with_context(|| format!("cannot write `{}`", file.path.display()))?;
            }
        }
        if options.json {
            let paths: Vec<_> = changes.iter().map(|file| &file.path).collect();
            return line(json!({"changed": paths}));
        }
        args.print(&changes)
    }
}

impl Args {
    fn chosen_agents(&self) -> Result<Vec<CodingAgent>> {
        if !self.agents.is_empty() {
            return Ok(self.agents.clone());
        }
        let mut agents = CodingAgent::ALL.to_vec();
        agents.retain(|agent| agent.is_present());
        ensure!(
            !agents.is_empty(),
            "found no agent; name one of {}",
            hook_names("and")
        );
        Ok(agents)
    }

    fn print(&self, changes: &[SettingsFile]) -> Result<()> {
        if changes.is_empty() {
            return line("nothing to change");
        }
        for file in changes {
            let path = file.path.display();
            if self.dry_run {
                let content = file.content.as_deref().unwrap_or("(removed)");
                line(format_args!("── {path} ──\n{content}"))?;
            } else if file.content.is_some() {
                line(format_args!("wrote {path}"))?;
            } else {
                line(format_args!("removed {path}"))?;
            }
        }
        Ok(())
    }
}

fn read(path: &Path) -> Result<Option<String>> {
    if !path.exists() {
        return Ok(None);
    }
    Ok(Some(input::text(path)?))
}

fn apply(SettingsFile { path, content }: &SettingsFile) -> Result<()> {
    let Some(content) = content else {
        return Ok(fs::remove_file(path)?);
    };
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    // Settings are often links into a repository of dotfiles, and must stay links.
    let target = path.canonicalize().unwrap_or_else(|_| path.clone());
    files::write(&target, content.as_bytes())
}
