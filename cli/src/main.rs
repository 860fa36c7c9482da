//! The `paddock` binary: it parses arguments, calls the other crates, and prints the result.
//!
//! One binary is the client, the services, the runner and the first process of each sandbox.

mod commands;
mod deployment;
mod failure;
mod files;
mod help;
mod input;
mod logins;
mod names;
mod options;
mod print;
mod progress;
mod session;

use clap::Parser;

use crate::{commands::Command, options::Options};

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
    // If this process was started to set up a sandbox, this does not return.
    paddock_sandbox::enter();

    let Ok(cli) = Cli::try_parse() else {
        // Adding the examples takes time, so it is done only when there is help or an error to
        // show.
        help::exit();
    };
    std::process::exit(cli.command.execute(&cli.options));
}
