//! Finds an agent on this host, with its settings and its login.

use std::{
    env,
    ffi::OsString,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use crate::Client;

/// Where installers put programs, below the home directory.
const BINS: &str = ".local/bin .npm-global/bin .npm-packages/bin .claude/local .bun/bin .yarn/bin .local/share/pnpm bin";
/// Where version managers keep each Node.js, and the way from one of those to its programs.
const VERSIONS: [(&str, &str); 5] = [
    (".nvm/versions/node", "bin"),
    (".config/nvm/versions/node", "bin"),
    (".local/share/fnm/node-versions", "installation/bin"),
    (".local/share/mise/installs/node", "bin"),
    (".asdf/installs/nodejs", "bin"),
];

pub struct Installed {
    pub program: PathBuf,
    /// Finds the Node.js that it was installed with before any other.
    pub search_path: OsString,
}

fn newest_first(versions: &Path) -> Vec<PathBuf> {
    let mut found: Vec<_> = versions
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .collect();
    found.sort_by_cached_key(|path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        std::cmp::Reverse(
            name.trim_start_matches('v')
                .split('.')
                .flat_map(str::parse)
                .collect::<Vec<u64>>(),
        )
    });
    found
}

impl Client {
    /// Nothing inside `checkout` counts, or a pull request could supply its own reviewer.
    pub fn find(self, checkout: Option<&Path>) -> Result<Installed> {
        let home = env::home_dir().unwrap_or_default();
        let on_path: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
        let nvm = env::var_os("NVM_DIR").map(|nvm| (Path::new(&nvm).join("versions/node"), "bin"));
        let managers = nvm
            .into_iter()
            .chain(VERSIONS.map(|(versions, bin)| (home.join(versions), bin)));
        let versions = managers.flat_map(|(versions, bin)| {
            newest_first(&versions)
                .into_iter()
                .map(move |one| one.join(bin))
        });
        let checkout = checkout.filter(|checkout| !home.starts_with(checkout));
        let is_safe = |directory: &PathBuf| {
            directory.is_absolute()
                && directory
                    .canonicalize()
                    .is_ok_and(|real| checkout.is_none_or(|checkout| !real.starts_with(checkout)))
        };
        let directories: Vec<_> = on_path
            .into_iter()
            .chain(BINS.split(' ').map(|bin| home.join(bin)))
            .chain(versions)
            .filter(is_safe)
            .collect();

        let name = self.to_string();
        let directory = directories
            .iter()
            .find(|directory| directory.join(&name).is_file());
        let directory = directory.with_context(|| {
            format!(
                "cannot find `{name}`; install it with `npm install --global {}`",
                self.package()
            )
        })?;
        let own_node = Some(directory).filter(|directory| directory.join("node").is_file());
        Ok(Installed {
            program: native(directory.join(name)),
            search_path: env::join_paths(own_node.into_iter().chain(&directories))?,
        })
    }

    /// The directory of its user's settings.
    pub fn settings(self) -> Result<PathBuf> {
        let given = |name| {
            env::var_os(name)
                .filter(|value| !value.is_empty())
                .map(PathBuf::from)
        };
        let moved = match self {
            Self::Codex => given("CODEX_HOME"),
            Self::Claude => given("CLAUDE_CONFIG_DIR"),
            Self::Gemini => given("GEMINI_CLI_HOME").map(|home| home.join(self.folder())),
            Self::Pi => given("PI_CODING_AGENT_DIR"),
        };
        let folder = moved
            .or_else(|| Some(env::home_dir()?.join(self.folder())))
            .context("there is no home directory")?;
        Ok(folder
            .canonicalize()
            .or_else(|_| std::path::absolute(folder))?)
    }

    /// Whether it has stored a login of its own. The file is never opened.
    pub fn has_login(self) -> bool {
        let name = match self {
            Self::Codex | Self::Pi => "auth.json",
            Self::Claude => ".credentials.json",
            Self::Gemini => "oauth_creds.json",
        };
        self.settings()
            .is_ok_and(|settings| settings.join(name).exists())
    }
}

/// Installed without its scripts, Claude Code's package has a stub where its program should be.
fn native(program: PathBuf) -> PathBuf {
    let real = program.canonicalize().unwrap_or_default();
    let is_stub =
        real.ends_with("bin/claude.exe") && real.metadata().is_ok_and(|file| file.len() < 1 << 20);
    let processor = if env::consts::ARCH == "aarch64" {
        "arm64"
    } else {
        "x64"
    };
    let package = format!("node_modules/@anthropic-ai/claude-code-linux-{processor}/claude");
    real.ancestors()
        .filter(|_| is_stub)
        .map(|above| above.join(&package))
        .find(|file| file.is_file())
        .unwrap_or(program)
}
