//! `paddock`: the client, the services, the runner and the sandbox's stages, in one binary.

mod commands;
mod data_dir;
mod failure;
mod files;
mod help;
mod host;
mod input;
mod logins;
mod member;
mod names;
mod print;
mod progress;
mod session;

use clap::Parser;

use crate::{commands::Command, session::Options};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Contains AI agents while they read input that nobody trusts.
#[derive(Parser)]
#[command(
    name = "paddock",
    version,
    max_term_width = 110,
    disable_help_subcommand = true
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: Options,
}

fn main() {
    paddock_sandbox::enter();
    // The examples are added only when there is help or a mistake to show.
    let Cli { command, options } = Cli::try_parse().unwrap_or_else(|_| help::exit());
    std::process::exit(command.execute(&options));
}
