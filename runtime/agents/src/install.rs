//! Puts Paddock's hook into an agent's settings, or takes it out, and leaves the rest as it is. No I/O of its own.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use toml_edit::{DocumentMut, Item, Table, TableLike};

use crate::{Client, hook::sha256};

/// Longer than a card stays open.
const TIMEOUT_SECONDS: u64 = 1_000;
const PI_EXTENSION: &str = include_str!("../../../adapters/pi/paddock.ts");
const PI_COMMAND: &str = r#"["paddock", "hook", "pi"]"#;

pub struct File {
    pub path: PathBuf,
    /// `None` removes it.
    pub content: Option<String>,
}

/// Each event, and Codex's name for it.
fn events(client: Client) -> &'static [(&'static str, &'static str)] {
    const START: (&str, &str) = ("SessionStart", "session_start");
    const TOOLS: [(&str, &str); 2] = [
        ("PreToolUse", "pre_tool_use"),
        ("PostToolUse", "post_tool_use"),
    ];
    match client {
        Client::Gemini => &[START, ("BeforeTool", ""), ("AfterTool", "")],
        Client::Claude => &[START, TOOLS[0], TOOLS[1], ("PostToolUseFailure", "")],
        _ => &[START, TOOLS[0], TOOLS[1]],
    }
}

impl Client {
    /// The files in `folder` as they should be. `hook` is the program and the options to run, or `None` to take it
    /// out. `read` gives what a file holds now.
    pub fn with_hook(
        self,
        folder: &Path,
        hook: Option<(&str, &[&str])>,
        read: impl Fn(&Path) -> Result<Option<String>>,
    ) -> Result<Vec<File>> {
        let name = if self == Self::Claude {
            "claude-code".into()
        } else {
            self.to_string()
        };
        let words = hook.map(|(program, options)| [&[program, "hook", &name], options].concat());
        if self == Self::Pi {
            let content =
                words.map(|words| PI_EXTENSION.replace(PI_COMMAND, &json!(words).to_string()));
            return Ok(vec![File {
                path: folder.join("extensions/paddock.ts"),
                content,
            }]);
        }
        let handler = words.map(shlex::try_join).transpose()?.map(|command| match self {
            Self::Gemini => json!({"type": "command", "command": command, "timeout": TIMEOUT_SECONDS * 1_000}),
            _ => json!({"type": "command", "command": command, "timeout": TIMEOUT_SECONDS, "onFailure": "block"}),
        });

        let path = folder.join(if self == Self::Codex {
            "hooks.json"
        } else {
            "settings.json"
        });
        let unusable =
            |path: &Path| format!("cannot edit `{}`, which is left as it is", path.display());
        let text = read(&path)?
            .filter(|text| !text.trim().is_empty())
            .unwrap_or("{}".into());
        if handler.is_none() && !text.contains("paddock") {
            return Ok(Vec::new());
        }
        let parsed = serde_json::from_str(&text).context("it is not plain JSON, without comments");
        let mut settings: Value = parsed.with_context(|| unusable(&path))?;
        let off = [("/disableAllHooks", true), ("/hooksConfig/enabled", false)];
        if let Some((key, _)) = off
            .iter()
            .find(|(key, off)| settings.pointer(key) == Some(&json!(off)))
            .filter(|_| handler.is_some())
        {
            bail!(
                "`{}` in `{}` switches all hooks off; take it out first",
                key[1..].replace('/', "."),
                path.display()
            );
        }
        let mut trusted = Vec::new();
        for (event, codex_name) in events(self) {
            let place = put(&mut settings, event, &name, handler.as_ref())
                .with_context(|| unusable(&path))?;
            trusted.push((
                format!("{}:{codex_name}:{place}:0", path.display()),
                *codex_name,
            ));
        }
        let mut files = vec![File {
            path,
            content: Some(format!("{settings:#}\n")),
        }];
        if self == Self::Codex {
            let path = folder.join("config.toml");
            let content = trust(&read(&path)?.unwrap_or_default(), &trusted, handler)
                .with_context(|| unusable(&path))?;
            files.push(File {
                path,
                content: Some(content),
            });
        }
        Ok(files)
    }
}

/// Gives the place of Paddock's group. No other group moves, since Codex trusts each by its place.
fn put(settings: &mut Value, event: &str, name: &str, handler: Option<&Value>) -> Result<usize> {
    let hooks = settings
        .as_object_mut()
        .context("it is not an object")?
        .entry("hooks")
        .or_insert(json!({}));
    let hooks = hooks.as_object_mut().context("`hooks` is not an object")?;
    let groups = hooks
        .entry(event)
        .or_insert(json!([]))
        .as_array_mut()
        .context("an event's hooks are not a list")?;
    let is_ours = |group: &Value| {
        let words = group["hooks"][0]["command"]
            .as_str()
            .and_then(shlex::split)
            .unwrap_or_default();
        group["hooks"][1].is_null()
            && matches!(&words[..], [program, verb, client, ..] if program.ends_with("paddock") && verb == "hook" && client == name)
    };
    let found = groups.iter().position(is_ours);
    let empty = json!({"hooks": []});
    let place = found
        .or(groups.iter().position(|group| *group == empty))
        .unwrap_or(groups.len());
    groups.resize(groups.len().max(place + 1), empty.clone());
    groups[place] = json!({"hooks": Vec::from_iter(handler)});
    while groups.pop_if(|group| *group == empty).is_some() {}
    if groups.is_empty() {
        hooks.shift_remove(event);
    }
    Ok(place)
}

/// Codex skips a hook in silence unless its settings hold a digest of it.
fn trust(config: &str, hooks: &[(String, &str)], handler: Option<Value>) -> Result<String> {
    fn below<'a>(table: &'a mut dyn TableLike, key: &str) -> Result<&'a mut dyn TableLike> {
        let mut new = Table::new();
        new.set_implicit(true);
        table
            .entry(key)
            .or_insert(Item::Table(new))
            .as_table_like_mut()
            .context("`hooks` is not a table")
    }
    // The parser's own error would quote the file, which may hold a key.
    let mut config: DocumentMut = config
        .parse()
        .map_err(|error: toml_edit::TomlError| anyhow::anyhow!("{}", error.message()))?;
    let Some(mut handler) = handler else {
        let state = below(below(config.as_table_mut(), "hooks")?, "state")?;
        hooks.iter().for_each(|(key, _)| drop(state.remove(key)));
        return Ok(config.to_string());
    };
    let is_on = config
        .get("features")
        .and_then(|features| features.get("hooks")?.as_bool());
    ensure!(
        is_on != Some(false),
        "`features.hooks` switches all hooks off; take it out first"
    );
    handler["async"] = false.into();
    for (key, event) in hooks {
        let mut identity = json!({"event_name": event, "hooks": [handler]});
        identity.sort_all_objects();
        let entry = below(below(below(config.as_table_mut(), "hooks")?, "state")?, key)?;
        entry.insert(
            "trusted_hash",
            toml_edit::value(format!("sha256:{}", sha256(&identity.to_string()))),
        );
    }
    Ok(config.to_string())
}
