//! What Paddock knows about each coding agent.
//!
//! Everything that is particular to one agent is in its profile, which is one file in `profiles`.
//! The other modules hold the logic that all agents share, and never name one of them:
//!
//! | Module | Job |
//! |---|---|
//! | `profile` | The parts that every profile must supply. |
//! | `find` | Finds an agent's program, settings and login on this host. |
//! | `recipe` | Builds the arguments, variables and files that start it in a sandbox. |
//! | `tools` | Says what a call of one of its own tools does. |
//! | `transcript` | Takes its record of a conversation out of a sandbox, and checks it. |
//! | [`hook`] | Installs Paddock's hook, reads its events, and decides and writes its answers. |

mod find;
pub mod hook;
mod profile;
mod profiles;
mod recipe;
mod tools;
mod transcript;

use std::{fmt, str::FromStr, sync::LazyLock};

use paddock_api::secrets::ModelApi;
use paddock_workspace::LoadGuard;
use strum::VariantArray;

use crate::profile::Profile;
pub use crate::{
    find::Installed,
    profile::{CloudSdk, CloudSwitch, Clouds},
    recipe::{CodingAgentSetup, Interactive, Recipe},
    transcript::Transcript,
};

/// A coding agent that has a profile.
#[derive(Clone, Copy)]
pub struct CodingAgent {
    profile: &'static Profile,
}

impl CodingAgent {
    /// Every coding agent, in the order in which help and `paddock doctor` list them.
    pub const ALL: &[Self] = profiles::ALL;

    const fn new(profile: &'static Profile) -> Self {
        Self { profile }
    }

    /// The name of its program, which is also its name in the API.
    pub fn name(self) -> &'static str {
        self.profile.name
    }

    /// The model APIs that it can use, with the one that it prefers first.
    pub fn apis(self) -> &'static [ModelApi] {
        self.profile.apis
    }

    /// How its users configure it for the clouds among its APIs.
    pub fn clouds(self) -> &'static Clouds {
        &self.profile.clouds
    }

    /// The file in which a project gives it instructions, such as `AGENTS.md`.
    pub fn instructions_file(self) -> &'static str {
        self.profile.instructions_file
    }
}

impl VariantArray for CodingAgent {
    const VARIANTS: &'static [Self] = Self::ALL;
}

impl PartialEq for CodingAgent {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl Eq for CodingAgent {}

impl fmt::Display for CodingAgent {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl fmt::Debug for CodingAgent {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl FromStr for CodingAgent {
    type Err = strum::ParseError;

    /// Accepts an agent's name or one of its aliases, in any letter case.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        for agent in Self::ALL {
            let mut names = agent.profile.aliases.iter().chain([&agent.profile.name]);
            if names.any(|name| name.eq_ignore_ascii_case(text)) {
                return Ok(*agent);
            }
        }
        Err(strum::ParseError::VariantNotFound)
    }
}

/// The load guard that every run gets. It covers the files of all profiles, whichever agent runs,
/// because a run's command can start any of them.
pub fn load_guard() -> &'static LoadGuard {
    static GUARD: LazyLock<LoadGuard> = LazyLock::new(|| {
        let mut files = Vec::new();
        for agent in CodingAgent::ALL {
            files.extend_from_slice(agent.profile.guarded_files);
        }
        LoadGuard::new(&files)
    });
    &GUARD
}

/// Joins names for a sentence. With the conjunction "or", three names give "a, b or c".
pub fn join_names(names: &[&str], conjunction: &str) -> String {
    match names {
        [] => String::new(),
        [only] => (*only).to_owned(),
        [others @ .., last] => format!("{} {conjunction} {last}", others.join(", ")),
    }
}
