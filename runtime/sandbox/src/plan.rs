//! A [`Spec`](crate::Spec) with every host path resolved: all that init needs to know.
//!
//! Paths travel as `OsString`, because serde refuses a `PathBuf` that is not UTF-8.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

use crate::{Allowed, Limits, Step};

#[derive(Serialize, Deserialize)]
pub(crate) struct Plan {
    pub identity: Identity,
    /// By path inside, parents first.
    pub nodes: Vec<(OsString, Node)>,
    pub command: Vec<OsString>,
    pub env: Vec<(OsString, OsString)>,
    pub step_path: OsString,
    pub setup: Option<Step>,
    pub closing: Option<Step>,
    pub limits: Limits,
    pub allowed: Option<Allowed>,
    pub in_container: bool,
}

/// Whom the command runs as. The ids are the same inside and outside.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub uid: u32,
    pub gid: u32,
    /// Whether root started the sandbox, and gave these ids in place of its own.
    pub demoted: bool,
}

/// One piece of the file tree. Every source is a host path with no link in it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Node {
    /// A directory of the system's or of Paddock's own, where no server listens.
    System(OsString),
    /// Any other directory.
    Directory(OsString),
    File(OsString),
    /// A symbolic link with this content.
    Link(OsString),
    /// Covers what a node above it would show here.
    Hidden,
}
