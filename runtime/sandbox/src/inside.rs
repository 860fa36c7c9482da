//! Fixed paths, as the command sees them.

/// The working directory. Writable.
pub const WORKSPACE: &str = "/workspace";
/// The home directory. Writable, and empty at the start.
pub const HOME: &str = "/home/agent";
/// Everything that Paddock itself supplies.
pub const RUN_DIR: &str = "/run/paddock";
/// The unix socket whose other end is [`StartedSandbox::api`](crate::StartedSandbox::api).
pub const API_SOCKET: &str = "/run/paddock/api.sock";
/// The loopback address whose other end is [`StartedSandbox::proxy`](crate::StartedSandbox::proxy).
pub const PROXY: &str = "127.0.0.1:19723";
/// The first directory on `PATH`.
pub const BIN_DIR: &str = "/run/paddock/bin";
/// Paddock's own executable.
pub const PADDOCK: &str = "/run/paddock/bin/paddock";
/// The content of [`SandboxSpec::input`](crate::SandboxSpec::input). Read-only.
pub const INPUT_DIR: &str = "/run/paddock/input";
/// Writable by the set-up and closing scripts, and read-only to everything that runs between them.
pub const STATE_DIR: &str = "/run/paddock/state";
/// Where a container has Paddock's own programs, which work in any image.
pub const TOOLS: &str = "/opt/paddock";
