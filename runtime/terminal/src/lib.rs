//! Connects a person's terminal to a sandbox's, and passes on only what draws.
//!
//! ```text
//! host's terminal <- Screen <- parser <- mask <- sandbox's pty
//!                      |  answers to queries       ^
//!                      +---------------------------+
//! host's keyboard -> escape key -------------------+
//! ```
//!
//! No byte of the sandbox's is copied to the host's terminal. Each sequence is parsed, and one that
//! is on the list in `sequence` is written out afresh. `screen` keeps a model of what has been
//! drawn, from which it answers queries, and draws it all again after Paddock has asked a question.
//!
//! The host's side is standard input and standard error.

mod escape_key;
mod host;
mod keyboard;
mod modes;
mod probe;
mod relay;
mod screen;
mod sequence;

pub use crate::{
    escape_key::HOW_TO_QUIT,
    host::{size, variables},
    keyboard::Keyboard,
    relay::{Connection, SharedTerminal},
};
