//! Edits the JSON format in which several coding agents list their hooks:
//!
//! ```json
//! {"hooks": {"EVENT": [GROUP, {"hooks": [HANDLER]}]}}
//! ```

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{HookEdit, SettingsFile, cannot_edit};

/// How long an agent waits for the hook. It is longer than a card stays open.
pub const HOOK_TIMEOUT_SECONDS: u64 = 1_000;

/// The settings of this format that switch all hooks off, each with the value that does so.
const OFF_SWITCHES: [(&str, bool); 2] =
    [("/disableAllHooks", true), ("/hooksConfig/enabled", false)];

/// How one coding agent uses the format.
pub struct JsonHooks {
    /// The file's name in the settings directory.
    pub file: &'static str,
    /// The events on which to run the hook.
    pub events: &'static [&'static str],
    /// Builds the handler that runs a shell command.
    pub handler: fn(&str) -> Value,
}

/// The result of an edit.
pub struct EditedHooks {
    pub file: SettingsFile,
    /// The handler that was added. `None` if the hook was removed.
    pub handler: Option<Value>,
    /// For each event, the index of Paddock's group.
    pub positions: Vec<usize>,
}

/// A handler with its timeout in seconds, whose failure blocks the tool call.
pub fn blocking_handler(command: &str) -> Value {
    json!({
        "type": "command",
        "command": command,
        "timeout": HOOK_TIMEOUT_SECONDS,
        "onFailure": "block",
    })
}

impl JsonHooks {
    /// Carries out the edit for an agent whose hooks need no other file.
    pub fn edited_files(&self, edit: &HookEdit<'_>) -> Result<Vec<SettingsFile>> {
        match self.edit(edit)? {
            Some(edited) => Ok(vec![edited.file]),
            None => Ok(Vec::new()),
        }
    }

    /// Carries out the edit. Returns `None` if the hook is to be removed and is not there.
    pub fn edit(&self, edit: &HookEdit<'_>) -> Result<Option<EditedHooks>> {
        let handler = match edit.command {
            Some(words) => Some((self.handler)(&shlex::try_join(words.iter().copied())?)),
            None => None,
        };
        let path = edit.directory.join(self.file);
        let text = (edit.read)(&path)?.filter(|text| !text.trim().is_empty());
        let text = text.as_deref().unwrap_or("{}");
        if handler.is_none() && !text.contains("paddock") {
            return Ok(None);
        }
        let mut settings: Value = serde_json::from_str(text)
            .context("it is not plain JSON, without comments")
            .with_context(|| cannot_edit(&path))?;
        if handler.is_some() {
            check_hooks_are_enabled(&settings, &path)?;
        }

        let mut positions = Vec::new();
        for event in self.events {
            let position = set_handler(&mut settings, event, edit.hook_name, handler.as_ref());
            positions.push(position.with_context(|| cannot_edit(&path))?);
        }
        let content = Some(format!("{settings:#}\n"));
        Ok(Some(EditedHooks {
            file: SettingsFile { path, content },
            handler,
            positions,
        }))
    }
}

fn check_hooks_are_enabled(settings: &Value, path: &Path) -> Result<()> {
    for (pointer, off) in OFF_SWITCHES {
        ensure!(
            settings.pointer(pointer) != Some(&Value::Bool(off)),
            "`{}` in `{}` switches all hooks off; take it out first",
            pointer[1..].replace('/', "."),
            path.display()
        );
    }
    Ok(())
}

/// Sets or removes Paddock's group for one event, and returns its index.
///
/// No other group moves, because an agent may trust each by its index. So a removed group leaves
/// an empty one behind, unless it was the last, and a new group fills such a gap.
fn set_handler(
    settings: &mut Value,
    event: &str,
    hook_name: &str,
    handler: Option<&Value>,
) -> Result<usize> {
    let settings = settings.as_object_mut().context("it is not an object")?;
    let events = settings.entry("hooks").or_insert(json!({}));
    let events = events.as_object_mut().context("`hooks` is not an object")?;
    let groups = events.entry(event).or_insert(json!([]));
    let groups = groups
        .as_array_mut()
        .context("an event's hooks are not a list")?;

    let empty = json!({"hooks": []});
    let ours = groups.iter().position(|group| is_ours(group, hook_name));
    let gap = groups.iter().position(|group| *group == empty);
    let position = ours.or(gap).unwrap_or(groups.len());
    let group = json!({"hooks": Vec::from_iter(handler)});
    match groups.get_mut(position) {
        Some(old) => *old = group,
        None => groups.push(group),
    }

    while groups.last() == Some(&empty) {
        groups.pop();
    }
    if groups.is_empty() {
        events.shift_remove(event);
    }
    Ok(position)
}

/// Whether the group's only handler runs `paddock hook NAME`.
fn is_ours(group: &Value, hook_name: &str) -> bool {
    let command = group["hooks"][0]["command"].as_str().unwrap_or_default();
    let words = shlex::split(command).unwrap_or_default();
    let [program, verb, name, ..] = &words[..] else {
        return false;
    };
    let is_only_handler = group["hooks"][1].is_null();
    is_only_handler && program.ends_with("paddock") && verb == "hook" && name == hook_name
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_groups_keep_their_positions() {
        let handler = blocking_handler("/bin/paddock hook x");
        let theirs = json!({"hooks": [{"command": "lint"}]});
        let original = json!({"hooks": {"E": [{"hooks": [handler]}, theirs]}});
        let mut settings = original.clone();

        assert_eq!(set_handler(&mut settings, "E", "x", None).unwrap(), 0);
        assert_eq!(settings, json!({"hooks": {"E": [{"hooks": []}, theirs]}}));
        set_handler(&mut settings, "E", "x", Some(&handler)).unwrap();
        assert_eq!(settings, original);
    }
}
