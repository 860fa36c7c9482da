//! What Paddock knows about each coding agent: where it is installed, how to start it unattended, the names of its
//! tools, and the language of its hooks.

mod find;
pub mod hook;
mod install;
mod recipe;
mod tools;

pub use find::Installed;
pub use install::File;
use paddock_api::secrets::ModelApi;
pub use recipe::{Recipe, Setup};
use strum::{Display, EnumString, VariantArray};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantArray)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Client {
    Codex,
    #[strum(to_string = "claude", serialize = "claude-code")]
    Claude,
    #[strum(to_string = "gemini", serialize = "gemini-cli")]
    Gemini,
    Pi,
}

impl Client {
    /// The APIs that it speaks, with the one that it prefers first.
    pub fn apis(self) -> &'static [ModelApi] {
        match self {
            Self::Codex => &[ModelApi::Openai],
            Self::Claude => &[ModelApi::Anthropic],
            Self::Gemini => &[ModelApi::Gemini],
            Self::Pi => &[ModelApi::Anthropic, ModelApi::Openai, ModelApi::Gemini],
        }
    }

    pub fn package(self) -> &'static str {
        match self {
            Self::Codex => "@openai/codex",
            Self::Claude => "@anthropic-ai/claude-code",
            Self::Gemini => "@google/gemini-cli",
            Self::Pi => "@earendil-works/pi-coding-agent",
        }
    }

    /// Where it keeps its settings, below the home directory.
    fn folder(self) -> &'static str {
        match self {
            Self::Codex => ".codex",
            Self::Claude => ".claude",
            Self::Gemini => ".gemini",
            Self::Pi => ".pi/agent",
        }
    }
}
