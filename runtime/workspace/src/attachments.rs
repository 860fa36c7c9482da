//! What a repository's set-up adds to a staged workspace.

use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;

use crate::{Workspace, layout};

impl Workspace {
    /// Adds a file for the runner that the workspace is sent to. `name` is trusted.
    pub fn attach(&self, name: &str, mut content: impl Read) -> io::Result<()> {
        io::copy(&mut content, &mut self.create_input(name)?)?;
        Ok(())
    }

    /// Takes out a file that was attached, so that the sandbox does not get it.
    pub fn detach(&self, name: &str) -> io::Result<Option<File>> {
        let path = self.staging.path(&format!("input/{name}"));
        if !path.is_file() {
            return Ok(None);
        }
        let file = File::open(&path)?;
        fs::remove_file(path)?;
        Ok(Some(file))
    }

    /// Creates the tar archive that the sandbox unpacks at its root, before it checks the commit
    /// out.
    pub fn create_snapshot_archive(&self) -> io::Result<File> {
        self.create_input("snapshot.tar")
    }

    /// Has git ignore these paths of the workspace, so that the patch has only what the agent writes
    /// there. None may hold a line break.
    pub fn exclude_snapshot_paths(&self, paths: &[Vec<u8>]) -> io::Result<()> {
        let lines: Vec<_> = paths.iter().map(|path| layout::ignore_line(path)).collect();
        self.attach("snapshot-excludes", &lines.concat()[..])?;
        // With `./`, none can be taken for an option.
        let records = paths.iter().map(|path| [b"./", &path[..], b"\0"].concat());
        self.attach("snapshot-paths", &Vec::from_iter(records).concat()[..])
    }

    fn create_input(&self, name: &str) -> io::Result<File> {
        let file = File::create(self.staging.path(&format!("input/{name}")))?;
        file.set_permissions(Permissions::from_mode(0o644))?;
        Ok(file)
    }
}
