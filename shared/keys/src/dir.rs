//! A directory of key files, each holding one random string a line.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, ErrorKind, Write},
    os::unix::fs::DirBuilderExt,
    path::PathBuf,
};

use secrecy::{ExposeSecret, SecretString};
use tempfile::NamedTempFile;

use crate::{Error, Keyring, new_token};

/// The fewest characters that a key may have.
const SHORTEST_LINE: usize = 32;

/// What a write does if the file already exists.
#[derive(Clone, Copy)]
enum IfExists {
    Keep,
    Replace,
}

/// A directory of key files. Each method takes the name of one file in it.
#[derive(Clone, Debug)]
pub struct KeyDir(PathBuf);

impl KeyDir {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub fn has(&self, name: &str) -> bool {
        self.path(name).exists()
    }

    /// Makes the file, with one fresh line, unless it exists. Of several processes that race, one
    /// wins.
    pub fn ensure(&self, name: &str) -> Result<(), Error> {
        if self.has(name) {
            return Ok(());
        }
        self.write(name, &[new_token()?], IfExists::Keep)
    }

    /// Reads the file's first line as a token.
    pub fn token(&self, name: &str) -> Result<SecretString, Error> {
        let first = self.lines(name)?.into_iter().next();
        first.ok_or_else(|| Error::Weak(self.path(name)))
    }

    /// Reads the file's lines as keys, newest first.
    pub fn keyring(&self, name: &str) -> Result<Keyring, Error> {
        Keyring::new(&self.lines(name)?).ok_or_else(|| Error::Weak(self.path(name)))
    }

    /// Puts a fresh key in front of the others.
    pub fn add_key(&self, name: &str) -> Result<(), Error> {
        let mut lines = vec![new_token()?];
        lines.extend(self.lines(name)?);
        self.write(name, &lines, IfExists::Replace)
    }

    fn lines(&self, name: &str) -> Result<Vec<SecretString>, Error> {
        let path = self.path(name);
        let text = fs::read_to_string(&path).map_err(|cause| Error::File {
            verb: "read",
            path: path.clone(),
            cause,
        })?;
        let lines: Vec<_> = text
            .trim_start_matches('\u{feff}')
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty())
            .collect();
        if lines.iter().any(|line| line.len() < SHORTEST_LINE) {
            return Err(Error::Weak(path));
        }
        Ok(lines.into_iter().map(SecretString::from).collect())
    }

    fn write(&self, name: &str, lines: &[SecretString], if_exists: IfExists) -> Result<(), Error> {
        self.write_atomically(name, lines, if_exists)
            .map_err(|cause| Error::File {
                verb: "write",
                path: self.path(name),
                cause,
            })
    }

    /// Writes a file so that it appears whole or not at all, is private from its first byte, and
    /// survives a power cut.
    fn write_atomically(
        &self,
        name: &str,
        lines: &[SecretString],
        if_exists: IfExists,
    ) -> io::Result<()> {
        let directory = &self.0;
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(directory)?;
        let mut file = NamedTempFile::new_in(directory)?;
        for line in lines {
            writeln!(file, "{}", line.expose_secret())?;
        }
        file.as_file().sync_all()?;

        let path = self.path(name);
        match if_exists {
            IfExists::Replace => {
                file.persist(path)?;
            }
            IfExists::Keep => {
                if let Err(failure) = file.persist_noclobber(path)
                    && failure.error.kind() != ErrorKind::AlreadyExists
                {
                    return Err(failure.error);
                }
            }
        }
        File::open(directory)?.sync_all()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_file_reads_the_same_however_it_was_saved() {
        let temp = tempfile::tempdir().unwrap();
        let keys = KeyDir::new(temp.path());
        let line = "k".repeat(32);
        for saved in [
            line.clone(),
            format!("\u{feff}{line}\r\n"),
            format!("\n  {line} \n\n"),
        ] {
            fs::write(keys.path("a"), saved).unwrap();
            assert_eq!(keys.token("a").unwrap().expose_secret(), line);
        }
        for weak in ["", "\n", "hunter2"] {
            fs::write(keys.path("a"), weak).unwrap();
            assert!(matches!(keys.token("a"), Err(Error::Weak(_))), "{weak:?}");
        }
    }

    #[test]
    fn an_added_key_seals_and_the_old_one_still_opens() {
        let temp = tempfile::tempdir().unwrap();
        let keys = KeyDir::new(temp.path().join("new"));
        keys.ensure("master").unwrap();
        let old = keys.keyring("master").unwrap();
        let sealed = old.newest().seal(b"value", &[b"here"]).unwrap();
        keys.ensure("master").unwrap();
        keys.add_key("master").unwrap();
        let both = keys.keyring("master").unwrap();
        assert_ne!(both.newest().id(), old.newest().id());
        let key = both.find(old.newest().id()).unwrap();
        assert_eq!(
            key.open(&sealed, &[b"here"]).unwrap().expose_secret(),
            b"value"
        );
        assert!(key.open(&sealed, &[b"elsewhere"]).is_err());
        assert!(both.newest().open(&sealed, &[b"here"]).is_err());
    }
}
