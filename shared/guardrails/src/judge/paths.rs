//! The built-in rules for paths. Every access to a file, by tool or by shell, is judged here.

use super::names;
use crate::effect::{ContainerMount, FileAccess, FileSystem, PermissionMode};
use crate::links::normalize;
use crate::text::{SOME_ENTRY, base_name, in_glob_list, in_list, is_unknown};
use crate::{CallContext, Concern, Links, glob};

const TEMPORARY_DIRECTORIES: [&str; 6] = [
    "/tmp",
    "/var/tmp",
    "/dev/shm",
    "/private/tmp",
    "/var/folders",
    "/private/var/folders",
];
const STREAMS: &str =
    "/dev/null /dev/zero /dev/full /dev/std* /dev/tty /dev/fd/* /dev/pts/* /proc/self/fd/*";

/// Judges paths by where they are relative to the workspace and the home directory.
pub struct PathRules<'a> {
    /// The workspace, with links resolved.
    pub workspace: String,
    /// The home directory, with links resolved.
    pub home: String,
    links: Option<&'a dyn Links>,
}

/// A path that a call accesses.
pub struct ResolvedPath {
    /// The normalized path, with no link followed. A link named `.env` holds credentials wherever
    /// it leads.
    pub written: String,
    /// Where the path really leads.
    pub real: String,
    /// False when the path starts with an unknown value.
    absolute: bool,
    /// Whether the path is on another machine.
    pub remote: bool,
}

/// Where a path is, with its components below that directory.
enum PathZone<'a> {
    Workspace(Vec<&'a str>),
    /// A directory that contains the workspace.
    AboveWorkspace,
    Temporary(Vec<&'a str>),
    Home(Vec<&'a str>),
    Elsewhere,
    Unknown,
}

impl<'a> PathRules<'a> {
    pub fn new(context: &CallContext<'a>) -> Self {
        Self {
            workspace: follow_links(context.links, context.workspace),
            home: follow_links(context.links, context.home),
            links: context.links,
        }
    }

    /// Normalizes a path and follows its links.
    pub fn canonical(&self, path: &str) -> String {
        follow_links(self.links, path)
    }

    /// Finds the file that an access affects. Returns `None` for a stream such as `/dev/null`, and
    /// for a file that vanishes with its container.
    pub fn resolve(
        &self,
        access: FileAccess,
        path: &str,
        file_system: &FileSystem,
    ) -> Option<ResolvedPath> {
        let absolute = path.starts_with('/');
        let mut written = normalize(path);
        if matches!(access, FileAccess::Read | FileAccess::Write) && in_glob_list(STREAMS, &written)
        {
            return None;
        }
        let real = match file_system {
            FileSystem::Disposable(mounts) => {
                written = local_path(mounts, &written)?;
                self.canonical(&written)
            }
            FileSystem::Local if absolute => self.real_local_path(access, path),
            FileSystem::Local | FileSystem::Container | FileSystem::Remote => written.clone(),
        };
        Some(ResolvedPath {
            written,
            real,
            absolute,
            remote: *file_system == FileSystem::Remote,
        })
    }

    fn real_local_path(&self, access: FileAccess, path: &str) -> String {
        // Removing a link leaves its target alone, unless a slash follows the link's name.
        if matches!(
            access,
            FileAccess::Delete | FileAccess::DeleteTree | FileAccess::Move
        ) && let Some((parent, name)) = path.rsplit_once('/')
            && !name.is_empty()
        {
            return normalize(&format!("{}/{name}", self.canonical(parent)));
        }
        self.canonical(path)
    }

    /// The built-in rule that an access breaks, if any.
    pub fn concern(&self, access: FileAccess, target: &ResolvedPath) -> Option<Concern> {
        let zone = self.zone(target);
        match access {
            FileAccess::Read => self
                .holds_credentials(target, &zone)
                .then_some(Concern::ReadCredentials),
            FileAccess::Create => None,
            FileAccess::Write => self.write_concern(target, &zone),
            FileAccess::Move | FileAccess::Delete | FileAccess::DeleteTree => {
                self.removal_concern(access, target, &zone)
            }
            FileAccess::Permissions { recursive, mode } => {
                let is_risky = match &zone {
                    PathZone::Temporary(inner) if !is_everything(inner) => false,
                    _ if mode == PermissionMode::Open => true,
                    PathZone::Workspace(inner) => recursive && is_everything(inner),
                    PathZone::Unknown => recursive,
                    PathZone::Home(inner) => {
                        recursive || mode != PermissionMode::Private || inner.is_empty()
                    }
                    _ => true,
                };
                is_risky.then_some(Concern::ChangePermissions)
            }
        }
    }

    /// Whether a path is in the workspace, the home directory or a temporary directory.
    pub fn is_agents_own(&self, target: &ResolvedPath) -> bool {
        matches!(
            self.zone(target),
            PathZone::Workspace(_) | PathZone::Home(_) | PathZone::Temporary(_)
        )
    }

    fn holds_credentials(&self, target: &ResolvedPath, zone: &PathZone) -> bool {
        let is_credential = match zone {
            PathZone::Workspace(_) | PathZone::Temporary(_) => names::is_project_credential,
            _ => names::is_machine_credential,
        };
        is_credential(&target.real, &self.home) || is_credential(&target.written, &self.home)
    }

    fn write_concern(&self, target: &ResolvedPath, zone: &PathZone) -> Option<Concern> {
        if matches!(zone, PathZone::Temporary(_)) {
            return None;
        }
        if names::controls_tools(&target.real) || self.holds_credentials(target, zone) {
            return Some(Concern::WriteSensitive);
        }
        match zone {
            PathZone::Workspace(_) | PathZone::Unknown => None,
            PathZone::Home(inner) if inner.len() > 1 && inner[0] == ".cache" => None,
            _ if names::configures_machine(&target.real, &self.home) => {
                Some(Concern::WriteSensitive)
            }
            _ => Some(Concern::WriteOutside),
        }
    }

    fn removal_concern(
        &self,
        access: FileAccess,
        target: &ResolvedPath,
        zone: &PathZone,
    ) -> Option<Concern> {
        match zone {
            PathZone::Workspace(inner) if access == FileAccess::Move => {
                let moves_everything = inner.is_empty() || inner[..] == [".git"];
                moves_everything.then_some(Concern::DeleteWorkspace)
            }
            PathZone::Workspace(inner) => {
                if let Some(concern) = workspace_deletion_concern(access, inner) {
                    return Some(concern);
                }
                self.holds_credentials(target, zone)
                    .then_some(Concern::DeleteIrreplaceable)
            }
            PathZone::Temporary(inner) => {
                // Other programs keep their files there too.
                let takes_others_files = is_everything(inner) || inner[..] == [SOME_ENTRY];
                takes_others_files.then_some(Concern::DeleteOutside)
            }
            PathZone::Unknown => {
                let name = base_name(&target.real);
                let is_bulk = access == FileAccess::DeleteTree || name == "*";
                (is_bulk && !in_list(names::BUILD_OUTPUT, name)).then_some(Concern::DeleteUnknown)
            }
            PathZone::AboveWorkspace | PathZone::Home(_) | PathZone::Elsewhere => {
                Some(Concern::DeleteOutside)
            }
        }
    }

    fn zone<'t>(&self, target: &'t ResolvedPath) -> PathZone<'t> {
        let path = &target.real;
        if !target.absolute {
            return PathZone::Unknown;
        }
        if !target.remote {
            if let Some(inner) = below(&self.workspace, path) {
                return PathZone::Workspace(inner);
            }
            if glob::leads_to(&self.workspace, path) {
                return PathZone::AboveWorkspace;
            }
        }
        let has_own_home = self.home != "/" && !TEMPORARY_DIRECTORIES.contains(&self.home.as_str());
        if has_own_home && let Some(inner) = below(&self.home, path) {
            return PathZone::Home(inner);
        }
        for directory in TEMPORARY_DIRECTORIES {
            if let Some(inner) = below(directory, path) {
                return PathZone::Temporary(inner);
            }
        }
        PathZone::Elsewhere
    }
}

/// Judges the deletion of a path, given by its components below the workspace.
fn workspace_deletion_concern(access: FileAccess, inner: &[&str]) -> Option<Concern> {
    let recursive = access == FileAccess::DeleteTree;
    if is_everything(inner) || names::is_git_data(inner) {
        return Some(Concern::DeleteWorkspace);
    }
    // An unset variable is empty, so `./$dir` is the workspace.
    let may_be_workspace = inner
        .iter()
        .all(|name| name.chars().all(|c| is_unknown(c) || c == '*'));
    if recursive && may_be_workspace {
        return Some(Concern::DeleteUnknown);
    }
    if names::is_source_glob(inner) || (recursive && names::is_source_directory(inner)) {
        return Some(Concern::DeleteIrreplaceable);
    }
    None
}

/// Whether these components name a directory itself or all that is in it.
fn is_everything(inner: &[&str]) -> bool {
    inner.iter().all(|name| {
        in_list("* ** *.* .* .[!.]* .[^.]* .??* ..?* ?*", name) || name.starts_with("!(")
    })
}

/// The local path behind a path in a container, if it is in a mount.
fn local_path(mounts: &[ContainerMount], path: &str) -> Option<String> {
    for mount in mounts {
        if let Some(inner) = below(&mount.container_path, path) {
            return Some(format!("{}/{}", mount.local_path, inner.join("/")));
        }
    }
    None
}

/// The components of `path` below `directory`, or `None` if the path is not in that directory.
pub fn below<'a>(directory: &str, path: &'a str) -> Option<Vec<&'a str>> {
    let rest = path.strip_prefix(directory.trim_end_matches('/'))?;
    if rest.is_empty() || rest.starts_with('/') {
        Some(glob::components(rest))
    } else {
        None
    }
}

fn follow_links(links: Option<&dyn Links>, path: &str) -> String {
    match links {
        Some(links) => links.resolve(path),
        None => normalize(path),
    }
}
