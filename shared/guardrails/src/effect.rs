//! What a call would do, independent of how it is written.

use std::rc::Rc;

use crate::text::{expand_home, join};
use crate::{CallContext, Concern};

/// What a command does to a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileAccess {
    Read,
    Write,
    /// Makes a directory, or a file from a template. Nothing of value is lost or added.
    Create,
    /// Takes a file or a directory away from here, and keeps it elsewhere.
    Move,
    Delete,
    DeleteTree,
    Permissions {
        recursive: bool,
        mode: PermissionMode,
    },
}

/// Whom a change of permissions leaves with access.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PermissionMode {
    /// Only the owner keeps access.
    Private,
    Ordinary,
    /// Anyone may write, or the file runs with its owner's rights.
    Open,
}

/// One thing that a part of a call would do.
#[derive(Debug)]
pub enum CallEffect {
    /// An access to a path, which is absolute or starts with an unknown value. The path may hold
    /// globs and `..`.
    File(FileAccess, String),
    /// An effect that raises a concern whatever paths are involved.
    Other(Concern),
}

/// Whose file system a command sees.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum FileSystem {
    #[default]
    Local,
    /// A running container. Its working directory counts as a workspace.
    Container,
    /// A new container. Only what is in its mounts outlives it.
    Disposable(Rc<[ContainerMount]>),
    /// Another machine, which has no workspace.
    Remote,
}

/// A local path that a container sees under a path of its own.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ContainerMount {
    pub container_path: String,
    pub local_path: String,
}

/// One program's run, or the redirections of one command: the unit that an operator's rule matches.
#[derive(Debug, Default)]
pub struct CallPart {
    /// The part as it was written, which a card shows.
    pub text: Rc<str>,
    /// The program's base name and its expanded arguments. Empty when no program is involved.
    pub words: Vec<String>,
    pub file_system: FileSystem,
    pub effects: Vec<CallEffect>,
}

impl CallPart {
    /// The only part of a call that reads, writes or deletes a path without a shell.
    pub fn file(access: FileAccess, path: &str, context: &CallContext) -> Self {
        let absolute = join(context.cwd, &expand_home(path, context.home));
        Self {
            text: path.into(),
            effects: vec![CallEffect::File(access, absolute)],
            ..Self::default()
        }
    }
}
