//! Spots a command that is meant for `paddock shell`.

use std::{
    ffi::OsString,
    fs::File,
    io::stdin,
    os::{fd::AsFd, unix::fs::FileTypeExt},
    path::Path,
};

use anyhow::{Result, bail};
use paddock_agents::CodingAgent;

const SHELLS: [&str; 6] = ["sh", "bash", "dash", "fish", "ksh", "zsh"];

/// Fails for a shell or a coding agent that has no arguments and no input. It would end at once.
pub fn check(command: &[OsString]) -> Result<()> {
    let [program] = command else {
        return Ok(());
    };
    if has_input() {
        return Ok(());
    }
    let program = program.to_string_lossy();
    let name = Path::new(&*program).file_name().unwrap_or_default();
    let options = if SHELLS.iter().any(|shell| name == *shell) {
        format!("-- {program}")
    } else if CodingAgent::ALL.iter().any(|agent| agent.name() == program) {
        format!("--agent {program}")
    } else {
        return Ok(());
    };
    bail!("`{program}` needs a terminal, and `paddock run` has none; use `paddock shell {options}`")
}

/// Whether standard input is something other than a terminal or `/dev/null`.
fn has_input() -> bool {
    let input = stdin().as_fd().try_clone_to_owned().map(File::from);
    let metadata = input.and_then(|input| input.metadata());
    metadata.is_ok_and(|metadata| !metadata.file_type().is_char_device())
}
