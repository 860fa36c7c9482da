//! What programs do with their arguments. A program that is named nowhere here has no known effect.
//!
//! A program whose subcommand alone decides is a row of the [`catalog`]. The others have a handler,
//! which records effects on the shell and returns what the program prints.

mod archives;
mod args;
mod builtins;
mod catalog;
mod containers;
mod database;
mod files;
mod find;
mod git;
mod inline_code;
mod interpreters;
mod lexer;
mod network;
mod own_database;
mod readers;
mod transfer;
mod wrappers;

use crate::shell::Shell;
use crate::text::{OPAQUE, base_name, before_first, in_glob_list};
use args::ParsedArgs;

pub use network::is_local_host;

/// One run of a program.
#[derive(Clone, Copy)]
pub struct Invocation<'a> {
    /// The base name, without a package's version.
    pub name: &'a str,
    /// The arguments, without the program's name.
    pub words: &'a [String],
    /// What the program gets on standard input.
    pub input: &'a str,
}

impl<'a> Invocation<'a> {
    /// See [`ParsedArgs::parse`].
    fn args(&self, valued: &str) -> ParsedArgs<'a> {
        ParsedArgs::parse(self.words, valued)
    }

    /// See [`ParsedArgs::parse_leading`].
    fn leading_args(&self, valued: &str) -> ParsedArgs<'a> {
        ParsedArgs::parse_leading(self.words, valued)
    }

    /// Whether the program is asked only to say what it would do.
    fn is_dry_run(&self) -> bool {
        const OPTIONS: &str =
            "--help --dry-run --dryrun --dry-run=client --dry-run=server --dry-run=true --what-if";
        self.words.iter().any(|word| in_glob_list(OPTIONS, word))
    }
}

/// What a program prints, or `None` if nothing is known about that.
type KnownOutput = Option<String>;
type Handler = fn(&mut Shell, Invocation) -> KnownOutput;

/// Globs for the names of programs, and the handler of those programs.
const HANDLERS: &[(&str, Handler)] = &[
    ("cd pushd popd", builtins::cd),
    ("echo", builtins::echo),
    ("printf", builtins::printf),
    ("shift", builtins::shift),
    ("read mapfile readarray", builtins::read),
    ("set export declare typeset printenv", builtins::variables),
    (
        "pwd mktemp dirname basename realpath readlink whoami seq date true false : [ test sleep",
        builtins::predictable,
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
    ("tar bsdtar", archives::tar),
    ("zip unzip 7z gzip gunzip bzip2 xz zstd", archives::compress),
    ("grep egrep fgrep zgrep rg ag ack", readers::grep),
    ("sed gsed awk gawk mawk jq yq", readers::transform),
    ("git", git::run),
    ("curl", network::curl),
    ("wget", network::wget),
    ("http https xh", network::httpie),
    ("ssh", network::ssh),
    ("scp rsync", transfer::remote_copy),
    ("nc ncat netcat socat telnet sftp ftp lftp", network::socket),
    (
        "aws gsutil gcloud rclone s3cmd azcopy mc",
        transfer::object_store,
    ),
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
        interpreters::run,
    ),
];

/// Records the effects of one run of a program, and returns what the program prints.
pub fn run(shell: &mut Shell, program: &str, words: &[String], input: &str) -> String {
    // `npx` and its like take `name@version`.
    let name = before_first(base_name(program), '@');
    let call = Invocation { name, words, input };
    if program.contains('/')
        && let Some(script) = shell.written_content(program)
    {
        return wrappers::run_executable(shell, &script, call);
    }
    if words.first().is_some_and(|first| first == "--help") {
        return OPAQUE.to_owned();
    }
    if let Some(output) = wrappers::run_inner_command(shell, call) {
        return output;
    }
    catalog::flag_matching_row(shell, call);
    let handler = handler_for(name);
    handler(shell, call).unwrap_or_else(|| readers::unknown_output(input))
}

fn handler_for(name: &str) -> Handler {
    for (names, handler) in HANDLERS {
        if in_glob_list(names, name) {
            return *handler;
        }
    }
    readers::other
}
