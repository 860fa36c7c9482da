//! The profiles, one file for each coding agent.

mod claude;
mod codex;
mod gemini;
mod pi;

#[cfg(test)]
mod laws;

use crate::CodingAgent;

/// The one list of coding agents.
pub const ALL: &[CodingAgent] = &[
    CodingAgent::new(&codex::PROFILE),
    CodingAgent::new(&claude::PROFILE),
    CodingAgent::new(&gemini::PROFILE),
    CodingAgent::new(&pi::PROFILE),
];
