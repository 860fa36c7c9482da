//! Shows help with examples, and prints shell completions.

#[cfg(test)]
mod reference;

use anyhow::Result;
use clap::{Command, CommandFactory, error::ErrorKind};

use crate::{Cli, print};

/// One example on each line. A command's help shows the first few that start with that command.
const EXAMPLES: &str = include_str!("examples.txt");
const MAX_EXAMPLES_SHOWN: usize = 5;

/// Shows the help that was asked for, or what is wrong with the arguments, and exits.
pub fn exit() -> ! {
    let mut command = command_with_examples();
    let error = match command.try_get_matches_from_mut(std::env::args_os()) {
        Err(error) => error,
        Ok(_) => command.error(ErrorKind::InvalidValue, "the arguments do not fit together"),
    };
    error.exit()
}

pub fn completions(shell: clap_complete::Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "paddock", &mut script);
    print::line(String::from_utf8(script)?.trim_end())
}

fn examples() -> impl Iterator<Item = &'static str> {
    EXAMPLES.lines().filter(|line| !line.is_empty())
}

fn command_with_examples() -> Command {
    let mut command = Cli::command();
    command.build();
    add_examples(command, "paddock")
}

/// Adds examples to the help of `command` and its subcommands. `path` is how it is called, such as
/// `paddock issue`.
fn add_examples(command: Command, path: &str) -> Command {
    let command = command.mut_subcommands(|subcommand| {
        let path = format!("{path} {}", subcommand.get_name());
        add_examples(subcommand, &path)
    });

    let prefix = format!("{path} ");
    let shown: Vec<&str> = examples()
        .filter(|example| *example == path || example.starts_with(&prefix))
        .take(MAX_EXAMPLES_SHOWN)
        .collect();
    if shown.is_empty() {
        return command;
    }
    let mut text = match command.get_after_help() {
        Some(notes) => format!("{notes}\n\n"),
        None => String::new(),
    };
    text += "Examples:\n  ";
    text += &shown.join("\n  ");
    command.after_help(text)
}
