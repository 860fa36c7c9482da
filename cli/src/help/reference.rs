//! Writes the reference pages from the commands' own definitions, and checks every example against them.

use std::{collections::BTreeMap, fmt::Write};

use clap::{Arg, Command, Parser};

use crate::Cli;

#[path = "../../../tests/rig/generated.rs"]
mod generated;

fn leaves(command: &Command, path: String) -> Vec<(String, &Command)> {
    let below = command.get_subcommands().filter(|sub| !sub.is_hide_set());
    let below = below.flat_map(|sub| leaves(sub, format!("{path} {}", sub.get_name())));
    let runs = !command.is_subcommand_required_set();
    runs.then(|| (path.clone(), command))
        .into_iter()
        .chain(below)
        .collect()
}

fn name(arg: &Arg) -> String {
    let value = arg
        .get_value_names()
        .filter(|_| arg.get_action().takes_values())
        .map(|names| names.join(" "));
    let words: Vec<_> = arg
        .get_long()
        .map(|long| format!("--{long}"))
        .into_iter()
        .chain(value)
        .collect();
    words.join(" ").replace('|', "\\|")
}

fn meaning(arg: &Arg) -> String {
    let mut text = arg
        .get_long_help()
        .or(arg.get_help())
        .map(ToString::to_string)
        .unwrap_or_default();
    if arg.get_action().takes_values() {
        let choices: Vec<_> = arg
            .get_possible_values()
            .iter()
            .map(|value| format!("`{}`", value.get_name()))
            .collect();
        if !choices.is_empty() && !arg.is_hide_possible_values_set() {
            write!(text, " [one of {}]", choices.join(", ")).unwrap();
        }
        if let Some(default) = arg
            .get_default_values()
            .first()
            .filter(|value| !value.is_empty())
        {
            write!(text, " [default: {}]", default.display()).unwrap();
        }
    }
    text.trim().replace('|', "\\|").replace('\n', " ")
}

fn table<'a>(args: impl Iterator<Item = &'a Arg>) -> String {
    let shown = args
        .filter(|arg| !arg.is_hide_set() && !matches!(arg.get_long(), Some("help" | "version")));
    let rows: String = shown
        .map(|arg| format!("| `{}` | {} |\n", name(arg), meaning(arg)))
        .collect();
    if rows.is_empty() {
        rows
    } else {
        format!("\n| Argument | Meaning |\n|---|---|\n{rows}")
    }
}

#[test]
fn every_command_is_in_the_manual_with_an_example() {
    let root = super::command();
    let mut page = format!(
        "## Options of every command\n{}",
        table(root.get_arguments())
    );
    for (path, command) in leaves(&root, "paddock".into()) {
        let notes = command
            .get_after_help()
            .map(ToString::to_string)
            .unwrap_or_default();
        let (notes, examples) = notes
            .split_once("Examples:")
            .unwrap_or_else(|| panic!("`{path}` has no example"));
        let about = command.get_about().unwrap();
        let args = table(command.get_arguments().filter(|arg| !arg.is_global_set()));
        let notes = notes.trim().replace("\n  ", "\n    ");
        let notes = if notes.is_empty() {
            notes
        } else {
            format!("\n{notes}\n")
        };
        write!(
            page,
            "\n## {path}\n\n{about}.\n{notes}\n```sh{}\n```\n{args}",
            examples.replace("\n  ", "\n")
        )
        .unwrap();
    }
    generated::assert_rest_current("docs/reference/cli.md", &page);
}

#[test]
fn every_setting_is_in_the_manual() {
    let root = super::command();
    let mut rows = BTreeMap::new();
    for arg in leaves(&root, String::new())
        .into_iter()
        .flat_map(|(_, command)| command.get_arguments())
    {
        // A run's own ids are no settings.
        if let Some(variable) = arg
            .get_env()
            .map(|variable| variable.display().to_string())
            .filter(|name| !name.ends_with("_ID") || name.contains("OIDC"))
        {
            assert_ne!(meaning(arg), "", "{variable} is not explained");
            rows.entry(variable.clone()).or_insert(format!(
                "| `{variable}` | `{}` | {} |\n",
                name(arg),
                meaning(arg)
            ));
        }
    }
    let rows: String = rows.into_values().collect();
    generated::assert_rest_current(
        "docs/reference/settings.md",
        &format!("| Variable | Option | Meaning |\n|---|---|---|\n{rows}"),
    );
}

#[test]
fn every_example_is_a_command() {
    for (call, line) in super::examples() {
        let words = shlex::split(call)
            .unwrap()
            .into_iter()
            .take_while(|word| !["<", ">", ">>"].contains(&word.as_str()));
        assert_eq!(
            Cli::try_parse_from(words)
                .err()
                .map(|error| error.to_string()),
            None,
            "{line}"
        );
    }
}
