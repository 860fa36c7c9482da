//! What the command line says of itself.

#[cfg(test)]
mod reference;

use anyhow::Result;
use clap::{Command, CommandFactory, error::ErrorKind};

use crate::{Cli, print};

/// A command's help shows the lines that begin with its name.
const EXAMPLES: &str = include_str!("examples.txt");
const MOST_SHOWN: usize = 5;

/// Each example, from the word `paddock` on, beside the whole of it.
fn examples() -> impl Iterator<Item = (&'static str, &'static str)> {
    EXAMPLES
        .lines()
        .filter_map(|line| Some((&line[line.find("paddock ")?..], line)))
}

fn with_examples(command: Command, path: &str) -> Command {
    let is_own = |call: &str| {
        call.strip_prefix(path)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with(' '))
    };
    let own = examples().filter(|(call, _)| is_own(call)).take(MOST_SHOWN);
    let own: String = own.map(|(_, line)| format!("\n  {line}")).collect();
    let notes = command
        .get_after_help()
        .map(|notes| format!("{notes}\n\n"))
        .unwrap_or_default();
    let command = command.mut_subcommands(|sub| {
        let path = format!("{path} {}", sub.get_name());
        with_examples(sub, &path)
    });
    if own.is_empty() {
        command
    } else {
        command.after_help(format!("{notes}Examples:{own}"))
    }
}

fn command() -> Command {
    let mut command = Cli::command();
    command.build();
    with_examples(command, "paddock")
}

/// Shows the help that was asked for, or what is wrong with the arguments.
pub fn exit() -> ! {
    let mut command = command();
    let parsed = command.try_get_matches_from_mut(std::env::args_os());
    parsed
        .err()
        .unwrap_or_else(|| {
            command.error(ErrorKind::InvalidValue, "the arguments do not fit together")
        })
        .exit()
}

pub fn completions(shell: clap_complete::Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "paddock", &mut script);
    print::line(String::from_utf8(script)?.trim_end())
}
