//! Works out how a coding agent's settings change when the hook is added or removed.
//! It writes nothing, and reads only through the function that it is given.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::HookMode;
use crate::CodingAgent;

/// Returns a file's content, or `None` if there is no such file.
pub type ReadFile<'a> = &'a dyn Fn(&Path) -> Result<Option<String>>;

/// One of a coding agent's settings files, as it should be.
pub struct SettingsFile {
    pub path: PathBuf,
    /// `None` means that the file should be removed.
    pub content: Option<String>,
}

/// The command that an installed hook runs.
#[derive(Clone, Copy)]
pub struct HookCommand<'a> {
    /// The path of `paddock`.
    pub program: &'a str,
    pub mode: HookMode,
}

/// A request to a profile to add or remove the hook.
pub(crate) struct HookEdit<'a> {
    /// The agent's settings directory.
    pub directory: &'a Path,
    /// The `NAME` in `paddock hook NAME`.
    pub hook_name: &'a str,
    /// The words of the hook's command. `None` removes the hook.
    pub command: Option<&'a [&'a str]>,
    pub read: ReadFile<'a>,
}

/// The context for an error in a settings file.
pub(crate) fn cannot_edit(path: &Path) -> String {
    format!("cannot edit `{}`, which is left as it is", path.display())
}

impl CodingAgent {
    /// The `NAME` in the installed command `paddock hook NAME`.
    pub fn hook_name(self) -> &'static str {
        self.profile.hooks.name
    }

    /// Returns the files in the settings `directory` with the hook added, or with it removed if
    /// `command` is `None`. All other settings stay as they are.
    pub(crate) fn edit_hook(
        self,
        directory: &Path,
        command: Option<HookCommand<'_>>,
        read: ReadFile<'_>,
    ) -> Result<Vec<SettingsFile>> {
        let words = command.map(|command| {
            let mut words = vec![command.program, "hook", self.hook_name()];
            if command.mode == HookMode::Unattended {
                words.push("--unattended");
            }
            words
        });
        (self.profile.hooks.edit_settings)(&HookEdit {
            directory,
            hook_name: self.hook_name(),
            command: words.as_deref(),
            read,
        })
    }
}

/// Returns the files on this host that must change to give `agents` the hook, or to remove it if
/// `command` is `None`. Every file is read first, so an error leaves all agents unchanged.
pub fn plan_changes(
    agents: &[CodingAgent],
    command: Option<HookCommand<'_>>,
    read: ReadFile<'_>,
) -> Result<Vec<SettingsFile>> {
    let mut changes = Vec::new();
    for agent in agents {
        let files = match agent.edit_hook(&agent.settings()?, command, read) {
            Ok(files) => files,
            Err(error) if agents.len() == 1 => return Err(error),
            Err(error) => bail!(
                "{error:#}; nothing was changed, so to leave {agent} out, name the other agents"
            ),
        };
        for file in files {
            let current = read(&file.path)?.unwrap_or_default();
            if current != file.content.as_deref().unwrap_or_default() {
                changes.push(file);
            }
        }
    }
    Ok(changes)
}
