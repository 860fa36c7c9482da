//! The sessions that `paddock login` has saved. Each is sent only to the server that gave it.

use std::io::Write;

use anyhow::Result;

use crate::{data_dir::Part, session::Options};

/// Under this name is kept where the data directory's console was last served.
pub const OWN_CONSOLE: &str = "";

fn file(address: &str) -> String {
    hex::encode(paddock_keys::digest(&[address
        .trim_start_matches("https://")
        .trim_end_matches('/')
        .as_bytes()]))
}

pub fn find(options: &Options, address: &str) -> Option<String> {
    let path = options
        .data_dir()
        .ok()?
        .path()
        .join(Part::Logins.as_ref())
        .join(file(address));
    std::fs::read_to_string(path).ok()
}

pub fn save(options: &Options, address: &str, token: &str) -> Result<()> {
    let directory = options.data_dir()?.part(Part::Logins)?;
    let mut saved = tempfile::NamedTempFile::new_in(&directory)?;
    saved.write_all(token.as_bytes())?;
    Ok(saved.persist(directory.join(file(address))).map(drop)?)
}

pub fn forget(options: &Options, address: &str) -> Result<()> {
    Ok(std::fs::remove_file(
        options.data_dir()?.part(Part::Logins)?.join(file(address)),
    )?)
}
