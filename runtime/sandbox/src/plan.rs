//! A [`SandboxSpec`](crate::SandboxSpec) with every host path resolved: all that init needs to
//! know.
//!
//! Paths travel as `OsString`, because serde refuses a `PathBuf` that is not UTF-8.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

use crate::{ResourceLimits, SandboxScript, TerminalSize, TimeLimit};

/// Everything that init needs in order to build the sandbox and run the command.
#[derive(Serialize, Deserialize)]
pub(crate) struct InitPlan {
    pub user: SandboxUser,
    /// What the file tree shows of the host, parents first.
    pub entries: Vec<TreeEntry>,
    /// The real path of [`SandboxSpec::lower_layer`](crate::SandboxSpec).
    pub lower_layer: Option<OsString>,
    pub command: Vec<OsString>,
    pub env: Vec<(OsString, OsString)>,
    /// The `PATH` of the set-up and closing scripts.
    pub script_path: OsString,
    pub setup: Option<SandboxScript>,
    pub closing: Option<SandboxScript>,
    pub export: Option<SandboxScript>,
    pub terminal: Option<TerminalSize>,
    pub limits: ResourceLimits,
    pub time_limit: Option<TimeLimit>,
    pub in_container: bool,
}

/// The user that the command runs as. The ids are the same inside and outside.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct SandboxUser {
    pub uid: u32,
    pub gid: u32,
    /// Whether root started the sandbox, and gave these ids in place of its own.
    pub demoted: bool,
}

/// One path in the sandbox's file tree, and what is there.
#[derive(Serialize, Deserialize)]
pub(crate) struct TreeEntry {
    pub path: OsString,
    pub kind: EntryKind,
}

/// What a [`TreeEntry`] shows. Every source is a host path with no link in it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum EntryKind {
    /// A directory of the system's or of Paddock's own, which holds no socket that a host process
    /// listens on.
    System(OsString),
    /// Any other directory.
    Directory(OsString),
    File(OsString),
    /// A symbolic link with this content.
    Link(OsString),
    /// Covers what an entry above it would show here.
    Hidden,
}
