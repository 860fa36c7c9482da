//! What a call would do, apart from how it is spelt.

use std::rc::Rc;

use crate::text::{expand_home, join};
use crate::{Concern, Context};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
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
        mode: Mode,
    },
}

/// Which way a change of permissions goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// Only the owner keeps access.
    Private,
    Ordinary,
    /// Anyone may write, or the file runs with its owner's rights.
    Open,
}

#[derive(Debug)]
pub enum Effect {
    /// The path is absolute or starts with an unknown value. It may hold globs and `..`.
    File(Access, String),
    Other(Concern),
}

/// Whose file system a command sees.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Site {
    #[default]
    Local,
    /// A running container. Its working directory counts as a workspace.
    Container,
    /// A new container. Only its mounts, as (inner path, local path), outlive it.
    Disposable(Rc<[(String, String)]>),
    /// Another machine, which has no workspace.
    Remote,
}

/// One program's run, or the redirections of one command: the unit that an operator's rule matches.
#[derive(Debug, Default)]
pub struct Part {
    /// As written, for the card.
    pub text: Rc<str>,
    /// The program's base name and its expanded arguments. Empty when no program is involved.
    pub words: Vec<String>,
    pub site: Site,
    pub effects: Vec<Effect>,
}

impl Part {
    pub fn file(access: Access, path: &str, context: &Context) -> Self {
        let absolute = join(context.cwd, &expand_home(path, context.home));
        Self {
            text: path.into(),
            effects: vec![Effect::File(access, absolute)],
            ..Self::default()
        }
    }
}
