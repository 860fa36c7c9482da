//! The session tokens that `paddock login` has saved, one file for each server.
//!
//! A token is looked up by its server's address, so it is only ever sent to the server that issued
//! it. The same directory records where the data directory's own console was last served.

use std::{fs, io::Write};

use anyhow::Result;
use paddock_host::data_dir::Part;
use tempfile::NamedTempFile;

use crate::options::Options;

/// The address under which the console's URL is saved. No server has an empty address.
const OWN_CONSOLE: &str = "";

pub fn find(options: &Options, address: &str) -> Option<String> {
    // Unlike `DataDir::part`, this does not create the directory.
    let directory = options.data_dir().ok()?.path().join(Part::Logins.as_ref());
    fs::read_to_string(directory.join(file_name(address))).ok()
}

pub fn save(options: &Options, address: &str, token: &str) -> Result<()> {
    let directory = options.data_dir()?.part(Part::Logins)?;
    let mut file = NamedTempFile::new_in(&directory)?;
    file.write_all(token.as_bytes())?;
    file.persist(directory.join(file_name(address)))?;
    Ok(())
}

pub fn remove(options: &Options, address: &str) -> Result<()> {
    let directory = options.data_dir()?.part(Part::Logins)?;
    fs::remove_file(directory.join(file_name(address)))?;
    Ok(())
}

/// Where this data directory's console was last served.
pub fn last_console_url(options: &Options) -> Option<String> {
    find(options, OWN_CONSOLE)
}

/// Records where the console is served, so that later commands can link to it.
pub fn save_console_url(options: &Options, url: &str) -> Result<()> {
    save(options, OWN_CONSOLE, url)
}

fn file_name(address: &str) -> String {
    let address = address.trim_start_matches("https://").trim_end_matches('/');
    hex::encode(paddock_keys::digest(&[address.as_bytes()]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_shared_only_by_spellings_of_the_same_address() {
        let saved = file_name("example.com:7410");
        assert_eq!(file_name("https://example.com:7410/"), saved);
        assert_ne!(file_name("http://example.com:7410"), saved);
        assert_ne!(file_name("example.com:7411"), saved);
    }
}
