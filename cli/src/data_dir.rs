//! The embedded data directory. Whoever can read it is the operator, so everything in it is private.

use std::{
    env,
    fs::{self, DirBuilder, Permissions},
    os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};

const PRIVATE: u32 = 0o700;

#[derive(Clone, Copy, strum::AsRefStr, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Part {
    Db,
    Keys,
    /// The session that `paddock login` got from each server.
    Logins,
    /// Each run's patch.
    Patches,
    /// What live sandboxes are reading.
    Staging,
    /// A file for each digest of agent settings and instructions that a person has agreed to load.
    Trusted,
}

#[derive(Clone)]
pub struct DataDir(PathBuf);

impl DataDir {
    /// Nothing is created until a part is asked for.
    pub fn locate(given: Option<&Path>) -> Result<Self> {
        let absolute = |name| {
            env::var_os(name)
                .map(PathBuf::from)
                .filter(|path| path.is_absolute())
        };
        let usual = absolute("XDG_DATA_HOME")
            .or_else(|| Some(env::home_dir()?.join(".local/share")))
            .map(|dir| dir.join("paddock"));
        let path = given
            .map(Path::to_owned)
            .or(usual)
            .context("there is no home directory; set PADDOCK_DATA_DIR")?;
        Ok(Self(std::path::absolute(path)?))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// For a command to which a new, empty directory would give a reassuring answer.
    pub fn must_exist(&self) -> Result<()> {
        ensure!(
            self.0.join(Part::Db.as_ref()).is_dir(),
            "`{}` has no Paddock data",
            self.0.display()
        );
        Ok(())
    }

    pub fn part(&self, part: Part) -> Result<PathBuf> {
        let path = self.0.join(part.as_ref());
        let make = || {
            DirBuilder::new()
                .recursive(true)
                .mode(PRIVATE)
                .create(&path)?;
            make_private(&path)?;
            // A directory that holds other things is not ours to close.
            let mut names = fs::read_dir(&self.0)?
                .flatten()
                .map(|entry| entry.file_name());
            if is_ours(&fs::metadata(&self.0)?)
                && names.all(|name| name.to_string_lossy().parse::<Part>().is_ok())
            {
                make_private(&self.0)?;
            }
            Ok(path)
        };
        make().map_err(|cause| self.unusable(&cause))
    }

    pub fn unusable(&self, cause: &anyhow::Error) -> anyhow::Error {
        let path = self.0.display();
        let cause = crate::failure::sentence(cause);
        anyhow!(
            "cannot use the data directory `{path}`: {cause}; fix that, or set PADDOCK_DATA_DIR to another"
        )
    }
}

fn is_ours(metadata: &fs::Metadata) -> bool {
    metadata.uid() == rustix::process::geteuid().as_raw()
}

fn make_private(path: &Path) -> Result<()> {
    let metadata = fs::metadata(path)?;
    ensure!(
        is_ours(&metadata),
        "`{}` belongs to another user",
        path.display()
    );
    if metadata.mode() & 0o077 != 0 {
        fs::set_permissions(path, Permissions::from_mode(metadata.mode() & PRIVATE))?;
    }
    Ok(())
}
