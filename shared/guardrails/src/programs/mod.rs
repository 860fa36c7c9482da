//! What programs do with their arguments. A program that is named nowhere here has no known effect.
//!
//! Programs whose subcommand says it all are rows of the [`catalog`]. The rest have a handler, which
//! notes effects on the shell and returns what the program prints.

mod args;
mod builtins;
mod catalog;
mod code;
mod containers;
mod database;
mod files;
mod find;
mod git;
mod network;
mod readers;
mod scan;
mod wrappers;

use crate::shell::Shell;
use crate::text::{OPAQUE, base_name, listed_glob};
use args::Args;

pub use network::is_local_host;

/// One run of a program.
#[derive(Clone, Copy)]
pub struct Invocation<'a> {
    /// The base name, without a package's version.
    pub name: &'a str,
    pub words: &'a [String],
    pub input: &'a str,
}

impl<'a> Invocation<'a> {
    /// See [`Args::parse`].
    fn args(&self, valued: &str) -> Args<'a> {
        Args::parse(self.words, valued, false)
    }

    /// Options up to the first operand only, for a program that passes the rest on.
    fn leading(&self, valued: &str) -> Args<'a> {
        Args::parse(self.words, valued, true)
    }

    /// Whether the program is asked only to say what it would do.
    fn rehearses(&self) -> bool {
        self.words.iter().any(|word| {
            listed_glob(
                "--help --dry-run --dryrun --dry-run=client --dry-run=server --dry-run=true --what-if",
                word,
            )
        })
    }
}

/// `None` stands for output about which nothing is known.
type Output = Option<String>;
type Handler = fn(&mut Shell, Invocation) -> Output;

const HANDLERS: &[(&str, Handler)] = &[
    ("cd pushd popd", builtins::cd),
    ("echo printf", builtins::echo),
    ("read mapfile readarray", builtins::read),
    (
        "set shift export declare typeset printenv",
        builtins::variables,
    ),
    (
        "pwd mktemp dirname basename realpath readlink whoami seq date true false : [ test sleep",
        builtins::constant,
    ),
    ("sh bash zsh dash ksh ash fish", wrappers::shell),
    ("eval trap source . alias", wrappers::evaluate),
    ("su runuser script nix-shell", wrappers::with_script_option),
    ("xargs parallel", find::xargs),
    ("find", find::find),
    ("fd fdfind", find::fd),
    ("ls", find::ls),
    (
        "rm unlink rmdir shred srm trash trash-put rimraf del-cli",
        files::remove,
    ),
    ("cp mv ln install", files::copy),
    ("tee touch truncate sponge mkdir", files::write),
    ("chmod chown chgrp setfacl chattr", files::permissions),
    ("dd", files::dd),
    ("apply_patch", files::apply_patch),
    ("tmux", wrappers::tmux),
    ("tar bsdtar", files::tar),
    ("zip unzip 7z gzip gunzip bzip2 xz zstd", files::archive),
    ("grep egrep fgrep zgrep rg ag ack", readers::grep),
    ("sed gsed awk gawk mawk jq yq", readers::transform),
    ("git", git::run),
    ("curl", network::curl),
    ("wget", network::wget),
    ("http https xh", network::httpie),
    ("ssh", network::ssh),
    ("scp rsync", network::copy),
    ("nc ncat netcat socat telnet sftp ftp lftp", network::socket),
    ("aws gsutil gcloud rclone s3cmd azcopy mc", network::storage),
    ("gh glab", network::forge),
    (
        "docker podman nerdctl docker-compose podman-compose",
        containers::docker,
    ),
    ("kubectl oc k", containers::kubectl),
    (database::SQL_CLIENTS, database::sql_client),
    ("mongo mongosh", database::mongo),
    (
        "python python? python?.* pypy* node nodejs ruby perl php deno bun tsx ts-node",
        code::interpreter,
    ),
];

pub fn run(shell: &mut Shell, program: &str, words: &[String], input: &str) -> String {
    let name = base_name(program);
    let name = name.split_once('@').map_or(name, |(name, _version)| name);
    let call = Invocation { name, words, input };
    if program.contains('/')
        && let Some(script) = shell.written(program)
    {
        return wrappers::executable(shell, &script, call);
    }
    if words.first().is_some_and(|first| first == "--help") {
        return OPAQUE.to_owned();
    }
    let output = wrappers::unwrap(shell, call).or_else(|| {
        catalog::consult(shell, call);
        let handler = HANDLERS.iter().find(|(names, _)| listed_glob(names, name));
        handler.map_or(readers::other as Handler, |(_, handler)| *handler)(shell, call)
    });
    output.unwrap_or_else(|| readers::derived(input))
}
