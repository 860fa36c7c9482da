//! `paddock inside`: the parts of a set-up that run in its sandbox.

use std::{ffi::OsString, path::PathBuf, time::Duration};

use anyhow::Result;
use paddock_dependencies::Registry;
use paddock_setup::inside;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Run a set-up script, and write what it made to standard output
    Setup {
        /// The script
        script: String,
    },
    /// Compare the packages that changed lockfiles name, and write a report to standard output
    Dependencies {
        /// How long it may download and compare
        seconds: u64,
        /// The registries that it may download from
        registries: Vec<Registry>,
    },
    /// Start services, and then run a command
    Services {
        /// The file that describes the services
        plan: PathBuf,
        /// The program and its arguments
        #[arg(last = true)]
        command: Vec<OsString>,
    },
    /// Run a service's command, which can write only in one directory
    Confined {
        /// That directory
        home: PathBuf,
        /// The program and its arguments
        #[arg(last = true)]
        command: Vec<OsString>,
    },
}

impl Command {
    pub async fn execute(self) -> Result<i32> {
        match self {
            Self::Setup { script } => inside::set_up(&script),
            Self::Dependencies {
                seconds,
                registries,
            } => {
                let time = Duration::from_secs(seconds);
                paddock_dependencies::inside::compare(&registries, time).await?;
                Ok(0)
            }
            Self::Services { plan, command } => inside::start_services(&plan, &command),
            Self::Confined { home, command } => inside::confine(&home, &command),
        }
    }
}
