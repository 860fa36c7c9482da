//! Generates the manual's reference pages from the definitions of the commands, and checks that
//! every example parses.

use std::collections::BTreeMap;

use clap::{Arg, Command, Parser};

use crate::Cli;

#[path = "../../../tests/rig/generated.rs"]
mod generated;

/// A command that can be run, as opposed to one that only groups others.
struct Runnable<'a> {
    /// How it is called, such as `paddock issue get`.
    path: String,
    command: &'a Command,
}

fn runnable_commands<'a>(command: &'a Command, path: &str) -> Vec<Runnable<'a>> {
    let mut found = Vec::new();
    if !command.is_subcommand_required_set() {
        let path = path.to_owned();
        found.push(Runnable { path, command });
    }
    for subcommand in command.get_subcommands() {
        if !subcommand.is_hide_set() {
            let path = format!("{path} {}", subcommand.get_name());
            found.extend(runnable_commands(subcommand, &path));
        }
    }
    found
}

/// How an argument is written, such as `--agent NAME`.
fn usage(arg: &Arg) -> String {
    let mut words = Vec::new();
    if let Some(long) = arg.get_long() {
        words.push(format!("--{long}"));
    }
    if let Some(names) = arg.get_value_names()
        && arg.get_action().takes_values()
    {
        words.push(names.join(" "));
    }
    table_cell(&words.join(" "))
}

/// An argument's help, with its possible values and its default.
fn meaning(arg: &Arg) -> String {
    let help = arg.get_long_help().or(arg.get_help());
    let mut text = help.map(ToString::to_string).unwrap_or_default();
    if arg.get_action().takes_values() {
        let choices: Vec<String> = arg
            .get_possible_values()
            .iter()
            .map(|value| format!("`{}`", value.get_name()))
            .collect();
        if !choices.is_empty() && !arg.is_hide_possible_values_set() {
            text += &format!(" [one of {}]", choices.join(", "));
        }
        if let Some(default) = arg.get_default_values().first()
            && !default.is_empty()
        {
            text += &format!(" [default: {}]", default.display());
        }
    }
    table_cell(text.trim())
}

fn table_cell(text: &str) -> String {
    text.replace('|', "\\|").replace('\n', " ")
}

fn argument_table<'a>(args: impl Iterator<Item = &'a Arg>) -> String {
    let mut rows = String::new();
    for arg in args {
        let is_built_in = matches!(arg.get_long(), Some("help" | "version"));
        if !arg.is_hide_set() && !is_built_in {
            rows += &format!("| `{}` | {} |\n", usage(arg), meaning(arg));
        }
    }
    if rows.is_empty() {
        return rows;
    }
    format!("\n| Argument | Meaning |\n|---|---|\n{rows}")
}

fn command_section(Runnable { path, command }: &Runnable<'_>) -> String {
    let after_help = command.get_after_help().map(ToString::to_string);
    let after_help = after_help.unwrap_or_default();
    let Some((notes, examples)) = after_help.split_once("Examples:") else {
        panic!("`{path}` has no example");
    };

    let mut section = format!("\n## {path}\n\n{}.\n", command.get_about().unwrap());
    if !notes.trim().is_empty() {
        // In Markdown, four spaces make a block of code.
        section += &format!("\n{}\n", notes.trim().replace("\n  ", "\n    "));
    }
    section += &format!("\n```sh{}\n```\n", examples.replace("\n  ", "\n"));
    section += &argument_table(command.get_arguments().filter(|arg| !arg.is_global_set()));
    section
}

/// Returns the environment variable that sets `arg`, unless it is one of the ids that a run is
/// given, which are not settings.
fn setting_variable(arg: &Arg) -> Option<String> {
    let variable = arg.get_env()?.display().to_string();
    if variable.ends_with("_ID") && !variable.contains("OIDC") {
        return None;
    }
    Some(variable)
}

#[test]
fn every_command_is_in_the_manual_with_an_example() {
    let root = super::command_with_examples();
    let mut page = "## Options of every command\n".to_owned();
    page += &argument_table(root.get_arguments());
    for runnable in runnable_commands(&root, "paddock") {
        page += &command_section(&runnable);
    }
    generated::assert_rest_current("docs/reference/cli.md", &page);
}

#[test]
fn every_setting_is_in_the_manual() {
    let root = super::command_with_examples();
    let mut rows = BTreeMap::new();
    for runnable in runnable_commands(&root, "paddock") {
        for arg in runnable.command.get_arguments() {
            let Some(variable) = setting_variable(arg) else {
                continue;
            };
            assert_ne!(meaning(arg), "", "{variable} is not explained");
            let row = format!("| `{variable}` | `{}` | {} |\n", usage(arg), meaning(arg));
            rows.entry(variable).or_insert(row);
        }
    }
    let mut page = "| Variable | Option | Meaning |\n|---|---|---|\n".to_owned();
    page.extend(rows.into_values());
    generated::assert_rest_current("docs/reference/settings.md", &page);
}

#[test]
fn every_example_is_a_command() {
    const REDIRECTIONS: [&str; 3] = ["<", ">", ">>"];
    for example in super::examples() {
        assert!(example.starts_with("paddock "), "{example}");
        let words = shlex::split(example).unwrap().into_iter();
        let arguments = words.take_while(|word| !REDIRECTIONS.contains(&word.as_str()));
        if let Err(error) = Cli::try_parse_from(arguments) {
            panic!("{example}: {error}");
        }
    }
}
