//! A directory of key files, each holding one random string a line.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, ErrorKind, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use secrecy::{ExposeSecret, SecretString};
use tempfile::NamedTempFile;

use crate::{Error, Keyring, new_token};

const SHORTEST_LINE: usize = 32;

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

    /// Makes the file, with one fresh line, unless it exists. Of several processes that race, one wins.
    pub fn ensure(&self, name: &str) -> Result<(), Error> {
        if self.has(name) {
            return Ok(());
        }
        let line = new_token()?;
        self.write(name, &[line], |file, path| {
            match file.persist_noclobber(path) {
                Err(lost) if lost.error.kind() != ErrorKind::AlreadyExists => Err(lost.error),
                _ => Ok(()),
            }
        })
    }

    pub fn token(&self, name: &str) -> Result<SecretString, Error> {
        self.lines(name)?
            .into_iter()
            .next()
            .ok_or_else(|| Error::Weak(self.path(name)))
    }

    pub fn keyring(&self, name: &str) -> Result<Keyring, Error> {
        Keyring::new(&self.lines(name)?).ok_or_else(|| Error::Weak(self.path(name)))
    }

    /// Puts a fresh key in front of the others.
    pub fn add_key(&self, name: &str) -> Result<(), Error> {
        let lines: Vec<_> = [new_token()?]
            .into_iter()
            .chain(self.lines(name)?)
            .collect();
        self.write(name, &lines, |file, path| {
            Ok(file.persist(path).map(drop)?)
        })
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
            .filter(|l| !l.is_empty())
            .collect();
        if lines.iter().any(|line| line.len() < SHORTEST_LINE) {
            return Err(Error::Weak(path));
        }
        Ok(lines.into_iter().map(SecretString::from).collect())
    }

    /// The file appears whole or not at all, is private from its first byte, and survives a power cut.
    fn write(
        &self,
        name: &str,
        lines: &[SecretString],
        publish: impl FnOnce(NamedTempFile, &Path) -> io::Result<()>,
    ) -> Result<(), Error> {
        let path = self.path(name);
        let write = || {
            DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(&self.0)?;
            let mut file = NamedTempFile::new_in(&self.0)?;
            lines
                .iter()
                .try_for_each(|line| writeln!(file, "{}", line.expose_secret()))?;
            file.as_file().sync_all()?;
            publish(file, &path)?;
            File::open(&self.0)?.sync_all()
        };
        write().map_err(|cause| Error::File {
            verb: "write",
            path: self.path(name),
            cause,
        })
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
