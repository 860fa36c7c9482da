//! The one path rule. Every route to a file, by tool or by shell, ends here.

use super::names;
use crate::effect::{Access, Mode, Site};
use crate::text::{ENTRY, base_name, is_unknown, listed, listed_glob};
use crate::{Concern, Context, LinkMap, Links, glob};

const TEMPORARY: [&str; 6] = [
    "/tmp",
    "/var/tmp",
    "/dev/shm",
    "/private/tmp",
    "/var/folders",
    "/private/var/folders",
];
const STREAMS: &str =
    "/dev/null /dev/zero /dev/full /dev/std* /dev/tty /dev/fd/* /dev/pts/* /proc/self/fd/*";

/// The workspace and the home directory, with links resolved.
pub struct Layout<'a> {
    pub workspace: String,
    pub home: String,
    context: &'a Context<'a>,
}

pub struct Target {
    /// Normalized, but with no link followed. A link named `.env` holds credentials wherever it leads.
    pub written: String,
    pub real: String,
    /// False when the path starts with an unknown value.
    rooted: bool,
    pub remote: bool,
}

/// Where a path lies, with its components below that place.
enum Zone<'a> {
    Workspace(Vec<&'a str>),
    /// The workspace is somewhere below.
    Above,
    Temporary(Vec<&'a str>),
    Home(Vec<&'a str>),
    Elsewhere,
    Unknown,
}

impl<'a> Layout<'a> {
    pub fn new(context: &'a Context<'a>) -> Self {
        let workspace = resolve(context.links, context.workspace);
        let home = resolve(context.links, context.home);
        Self {
            workspace,
            home,
            context,
        }
    }

    pub fn canonical(&self, path: &str) -> String {
        resolve(self.context.links, path)
    }

    /// `None` for a stream, and for a file that vanishes with its container.
    pub fn locate(&self, access: Access, path: &str, site: &Site) -> Option<Target> {
        let rooted = path.starts_with('/');
        let mut written = resolve(None, path);
        if matches!(access, Access::Read | Access::Write) && listed_glob(STREAMS, &written) {
            return None;
        }
        let real = match (site, path.rsplit_once('/')) {
            (Site::Disposable(mounts), _) => {
                written = mounts.iter().find_map(|(inner, local)| {
                    Some(format!("{local}/{}", below(inner, &written)?.join("/")))
                })?;
                self.canonical(&written)
            }
            (Site::Container | Site::Remote, _) => written.clone(),
            _ if !rooted => written.clone(),
            // Removing a link leaves its target alone, unless a slash follows the link's name.
            (_, Some((parent, name)))
                if matches!(access, Access::Delete | Access::DeleteTree | Access::Move)
                    && !name.is_empty() =>
            {
                resolve(None, &format!("{}/{name}", self.canonical(parent)))
            }
            _ => self.canonical(path),
        };
        Some(Target {
            written,
            real,
            rooted,
            remote: *site == Site::Remote,
        })
    }

    pub fn concern(&self, access: Access, target: &Target) -> Option<Concern> {
        let zone = self.zone(target);
        let credentials = || {
            let in_project = matches!(zone, Zone::Workspace(_) | Zone::Temporary(_));
            [&target.real, &target.written]
                .into_iter()
                .any(|path| names::holds_credentials(path, &self.home, in_project))
        };
        match access {
            Access::Read => credentials().then_some(Concern::ReadCredentials),
            Access::Create => None,
            Access::Write => match &zone {
                Zone::Temporary(_) => None,
                _ if names::controls_tools(&target.real) || credentials() => {
                    Some(Concern::WriteSensitive)
                }
                Zone::Workspace(_) | Zone::Unknown => None,
                Zone::Home(inner) if inner.len() > 1 && inner[0] == ".cache" => None,
                _ if names::configures_machine(&target.real, &self.home) => {
                    Some(Concern::WriteSensitive)
                }
                _ => Some(Concern::WriteOutside),
            },
            Access::Move | Access::Delete | Access::DeleteTree => removal(access, &zone, target)
                .or_else(|| {
                    let lost = access != Access::Move
                        && matches!(zone, Zone::Workspace(_))
                        && credentials();
                    lost.then_some(Concern::DeleteIrreplaceable)
                }),
            Access::Permissions { recursive, mode } => match &zone {
                Zone::Temporary(inner) if !is_everything(inner) => false,
                _ if mode == Mode::Open => true,
                Zone::Workspace(inner) => recursive && is_everything(inner),
                Zone::Unknown => recursive,
                Zone::Home(inner) => recursive || mode != Mode::Private || inner.is_empty(),
                _ => true,
            }
            .then_some(Concern::ChangePermissions),
        }
    }

    fn zone<'t>(&self, target: &'t Target) -> Zone<'t> {
        let path = &target.real;
        if !target.rooted {
            return Zone::Unknown;
        }
        if !target.remote {
            if let Some(inner) = below(&self.workspace, path) {
                return Zone::Workspace(inner);
            }
            if glob::leads_to(&self.workspace, path) {
                return Zone::Above;
            }
        }
        match (
            below(&self.home, path),
            TEMPORARY.iter().find_map(|root| below(root, path)),
        ) {
            (Some(inner), _) if !TEMPORARY.contains(&self.home.as_str()) && self.home != "/" => {
                Zone::Home(inner)
            }
            (_, Some(inner)) => Zone::Temporary(inner),
            _ => Zone::Elsewhere,
        }
    }
}

fn removal(access: Access, zone: &Zone, target: &Target) -> Option<Concern> {
    let tree = access == Access::DeleteTree;
    let name = base_name(&target.real);
    match zone {
        Zone::Above => Some(Concern::DeleteOutside),
        Zone::Workspace(inner) if access == Access::Move => {
            (inner.is_empty() || inner[..] == [".git"]).then_some(Concern::DeleteWorkspace)
        }
        Zone::Workspace(inner) if is_everything(inner) || names::is_history(inner) => {
            Some(Concern::DeleteWorkspace)
        }
        // An unset variable is empty, so `./$dir` is the workspace.
        Zone::Workspace(inner)
            if tree
                && inner
                    .iter()
                    .all(|name| name.chars().all(|c| is_unknown(c) || c == '*')) =>
        {
            Some(Concern::DeleteUnknown)
        }
        Zone::Workspace(inner) => {
            names::is_source(inner, tree).then_some(Concern::DeleteIrreplaceable)
        }
        // Other programs keep their files there too.
        Zone::Temporary(inner) => {
            (is_everything(inner) || inner[..] == [ENTRY]).then_some(Concern::DeleteOutside)
        }
        Zone::Unknown => ((tree || name == "*") && !listed(names::BUILD_OUTPUT, name))
            .then_some(Concern::DeleteUnknown),
        Zone::Home(_) | Zone::Elsewhere => Some(Concern::DeleteOutside),
    }
}

/// Whether these components name a directory itself or all that is in it.
fn is_everything(inner: &[&str]) -> bool {
    inner.iter().all(|name| {
        listed("* ** *.* .* .[!.]* .[^.]* .??* ..?* ?*", name) || name.starts_with("!(")
    })
}

pub fn below<'a>(directory: &str, path: &'a str) -> Option<Vec<&'a str>> {
    let rest = path.strip_prefix(directory.trim_end_matches('/'))?;
    (rest.is_empty() || rest.starts_with('/')).then(|| glob::components(rest))
}

fn resolve(links: Option<&dyn Links>, path: &str) -> String {
    links.map_or_else(
        || LinkMap::default().resolve(path),
        |links| links.resolve(path),
    )
}
