//! The data directory, where embedded services and the CLI keep their files.
//!
//! Whoever can read it can act as the operator, so everything in it is private to its owner.

use std::{
    env,
    fs::{self, DirBuilder, Permissions},
    os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use paddock_api::policy::Guardrail;
use paddock_server::failure;
use paddock_store::Location;

const OWNER_ONLY: u32 = 0o700;
const GROUP_AND_OTHERS: u32 = 0o077;

/// A subdirectory of the data directory.
#[derive(Clone, Copy, strum::AsRefStr, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Part {
    /// What repositories' set-ups have made.
    Cache,
    /// The services' SQLite files.
    Db,
    /// Tokens and encryption keys.
    Keys,
    /// The session that `paddock login` got from each server.
    Logins,
    /// Each run's patch.
    Patches,
    /// The conversations that `paddock shell` can resume.
    Sessions,
    /// The files that running sandboxes are reading.
    Staging,
    /// A file for each digest of agent settings and instructions that a person has agreed to load.
    Trusted,
}

/// The absolute path of a data directory, which may not exist yet.
#[derive(Clone)]
pub struct DataDir(PathBuf);

impl DataDir {
    /// Uses `given`, or else the default place. Nothing is created until [`Self::part`] is called.
    pub fn locate(given: Option<&Path>) -> Result<Self> {
        let path = match given {
            Some(path) => path.to_owned(),
            None => data_home()
                .context("there is no home directory; set PADDOCK_DATA_DIR")?
                .join("paddock"),
        };
        Ok(Self(std::path::absolute(path)?))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Fails if the directory has no databases.
    ///
    /// A command such as `audit verify` needs this: given a mistyped path, it would otherwise
    /// create an empty database and report that all is well.
    pub fn must_exist(&self) -> Result<()> {
        ensure!(
            self.has_databases(),
            "`{}` has no Paddock data",
            self.0.display()
        );
        Ok(())
    }

    /// Returns the path of a subdirectory, after creating it and making it private.
    pub fn part(&self, part: Part) -> Result<PathBuf> {
        let path = self.0.join(part.as_ref());
        self.create_private(&path)
            .map_err(|cause| self.unusable(&cause))?;
        Ok(path)
    }

    /// Reads the operator's guardrails without starting the services, which a hook has no time for.
    /// There are none if the directory has no databases.
    pub async fn operators_guardrails(&self) -> Result<Vec<Guardrail>> {
        if !self.has_databases() {
            return Ok(Vec::new());
        }
        let location = Location::Sqlite(self.0.join(Part::Db.as_ref()));
        paddock_policy::operators_guardrails(&location)
            .await
            .map_err(|cause| self.unusable(&cause))
    }

    /// Wraps `cause` in an error that names the directory and says how to choose another.
    pub fn unusable(&self, cause: &anyhow::Error) -> anyhow::Error {
        let path = self.0.display();
        let cause = failure::sentence(cause);
        anyhow!(
            "cannot use the data directory `{path}`: {cause}; \
             fix that, or set PADDOCK_DATA_DIR to another"
        )
    }

    fn has_databases(&self) -> bool {
        self.0.join(Part::Db.as_ref()).is_dir()
    }

    fn create_private(&self, subdirectory: &Path) -> Result<()> {
        DirBuilder::new()
            .recursive(true)
            .mode(OWNER_ONLY)
            .create(subdirectory)?;
        make_private(subdirectory)?;

        // If the directory also holds the user's own files, its mode is the user's choice.
        let holds_only_parts = fs::read_dir(&self.0)?
            .flatten()
            .all(|entry| entry.file_name().to_string_lossy().parse::<Part>().is_ok());
        if holds_only_parts && is_owned_by_us(&fs::metadata(&self.0)?) {
            make_private(&self.0)?;
        }
        Ok(())
    }
}

/// The user's base directory for data, by the XDG rules, which ignore a relative path.
fn data_home() -> Option<PathBuf> {
    match env::var_os("XDG_DATA_HOME").map(PathBuf::from) {
        Some(path) if path.is_absolute() => Some(path),
        _ => Some(env::home_dir()?.join(".local/share")),
    }
}

fn is_owned_by_us(metadata: &fs::Metadata) -> bool {
    metadata.uid() == rustix::process::geteuid().as_raw()
}

fn make_private(path: &Path) -> Result<()> {
    let metadata = fs::metadata(path)?;
    ensure!(
        is_owned_by_us(&metadata),
        "`{}` belongs to another user",
        path.display()
    );
    if metadata.mode() & GROUP_AND_OTHERS != 0 {
        fs::set_permissions(path, Permissions::from_mode(metadata.mode() & OWNER_ONLY))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn world_readable_directory() -> tempfile::TempDir {
        let directory = tempfile::tempdir().unwrap();
        fs::set_permissions(directory.path(), Permissions::from_mode(0o755)).unwrap();
        directory
    }

    fn mode(path: &Path) -> u32 {
        fs::metadata(path).unwrap().mode() & 0o777
    }

    #[test]
    fn a_directory_that_holds_only_our_files_is_made_private() {
        let directory = world_readable_directory();
        let data_dir = DataDir::locate(Some(directory.path())).unwrap();
        let keys = data_dir.part(Part::Keys).unwrap();
        assert_eq!(mode(&keys), 0o700);
        assert_eq!(mode(directory.path()), 0o700);
    }

    #[test]
    fn a_directory_that_holds_other_files_keeps_its_mode() {
        let directory = world_readable_directory();
        fs::write(directory.path().join("notes.txt"), "").unwrap();
        let data_dir = DataDir::locate(Some(directory.path())).unwrap();
        let keys = data_dir.part(Part::Keys).unwrap();
        assert_eq!(mode(&keys), 0o700);
        assert_eq!(mode(directory.path()), 0o755);
    }

    #[test]
    fn a_directory_exists_once_it_has_databases() {
        let directory = tempfile::tempdir().unwrap();
        let data_dir = DataDir::locate(Some(directory.path())).unwrap();
        data_dir.part(Part::Keys).unwrap();
        assert!(data_dir.must_exist().is_err());
        data_dir.part(Part::Db).unwrap();
        assert!(data_dir.must_exist().is_ok());
    }
}
