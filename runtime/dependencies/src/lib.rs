//! Shows a reviewer what a change to a lockfile brings in.
//!
//! ```text
//! host     which of the changed files are lockfiles, by their names alone `lockfile`
//! sandbox  the packages of each, before and after                         `changes`
//! sandbox  both releases of each package, by name and version             `registry`
//! sandbox  their files, unpacked in memory                                `archive`
//! sandbox  their install scripts, and their diff                          `scripts`, `diff`
//! sandbox  an index of it all, in a report on standard output             `index`, `inside`
//! host     that report, as files for the agent                            `report`
//! ```
//!
//! A lockfile and a package are both an outsider's text, so the host parses neither.
//! `paddock_launch` starts the sandbox.

mod archive;
mod changes;
mod diff;
mod index;
pub mod inside;
mod inspect;
mod limits;
mod lockfile;
mod package;
mod registry;
mod report;
mod scripts;

pub use limits::MAX_TIME;
pub use lockfile::changed_registries;
pub use package::Registry;
pub use report::{Counts, Report};
