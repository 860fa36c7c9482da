//! What a tool call would do, and whether a person must agree to it.
//!
//! Guardrails catch accidents. They are not a security boundary: a script or a compiled program can
//! do anything unseen. A needless prompt counts as a bug, so an unknown program is allowed.
//!
//! ```text
//! shell text --parse--> simple commands --programs--> effects --+
//!                                                               +--judge--> Verdict
//! read, write or delete of a path -------------------> effect --+
//! ```
//!
//! The crate is pure, except for [`RealLinks`], which a caller has to ask for.

mod concern;
mod effect;
mod glob;
mod judge;
pub mod limits;
mod links;
mod pattern;
mod programs;
mod rule;
mod shell;
mod text;
mod verdict;
pub mod whatif;

use effect::{CallPart, FileAccess};

pub use concern::Concern;
pub use links::{LinkMap, Links, RealLinks};
pub use rule::{GuardrailRule, RuleError};
pub use verdict::{Decision, Finding, Verdict};

/// A tool call, before it runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ToolCall<'a> {
    /// Text for a POSIX shell or bash.
    Shell(&'a str),
    /// The path of a file to read.
    Read(&'a str),
    /// The path of a file to create or change.
    Write(&'a str),
    /// The path of a file, or of a directory with all it holds, to delete.
    Delete(&'a str),
}

/// Where a call would run. The three paths are absolute.
#[derive(Clone, Copy)]
pub struct CallContext<'a> {
    pub cwd: &'a str,
    /// The directory that the agent was given to work in.
    pub workspace: &'a str,
    pub home: &'a str,
    /// The file system is private and disposable, so only effects that leave it need a person.
    pub sandboxed: bool,
    /// The file system's symbolic links. Without them, paths are judged as they are written.
    pub links: Option<&'a dyn Links>,
}

/// Judges a call by the built-in rules and the operator's. The strictest part decides.
pub fn check(call: ToolCall, context: &CallContext, rules: &[GuardrailRule]) -> Verdict {
    let parts = match call {
        ToolCall::Shell(script) => shell::parts(script, context),
        ToolCall::Read(path) => vec![CallPart::file(FileAccess::Read, path, context)],
        ToolCall::Write(path) => vec![CallPart::file(FileAccess::Write, path, context)],
        ToolCall::Delete(path) => vec![CallPart::file(FileAccess::DeleteTree, path, context)],
    };
    judge::verdict(&parts, context, rules)
}
