//! Limits on the work of parsing and following one call. Past any limit, the call asks a person.

/// Bytes of one script.
pub const SCRIPT_BYTES: usize = 256 * 1024;

/// Levels of compound commands, substitutions, wrappers and function calls.
pub const DEPTH: usize = 32;

/// `$(`, `${` and `$[` in one script, here-documents included.
pub const EXPANSIONS: usize = 2000;

/// Words that the braces of one word expand to.
pub const BRACE_WORDS: usize = 1024;

/// Work for one call. A byte parsed or expanded costs one, and a command or an effect
/// [`COMMAND_COST`].
pub const WORK: usize = 2 * 1024 * 1024;

/// What a command or an effect costs of [`WORK`], each time a loop reaches it.
pub const COMMAND_COST: usize = 128;

/// Bytes of one path, as in Linux.
pub const PATH_BYTES: usize = 4096;
