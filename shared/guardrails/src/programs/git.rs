//! Git, whose subcommands are judged by their options and operands together.

use super::args::ParsedArgs;
use super::{Invocation, KnownOutput, network, wrappers};
use crate::Concern;
use crate::effect::FileAccess;
use crate::shell::Shell;
use crate::text::{OPAQUE, SOME_ENTRY, after_last, base_name, extension, in_glob_list, in_list};

pub fn run(shell: &mut Shell, call: Invocation) -> KnownOutput {
    let global = call.leading_args("-C -c --git-dir --work-tree --namespace");
    if let ["remote", "add" | "set-url", name, url] = global.operands[..] {
        shell.set(&remote_variable(name), url);
    }
    shell.subshell(|shell| {
        for directory in global.values("-C --work-tree") {
            shell.change_directory(directory);
        }
        let subcommand = Invocation {
            name: global.operand(0),
            words: global.rest_from(1),
            input: call.input,
        };
        run_subcommand(shell, subcommand)
    })
}

/// Follows a subcommand, whose name is the `name` of the invocation.
fn run_subcommand(shell: &mut Shell, call: Invocation) -> KnownOutput {
    let args = call.args(valued_options(call.name));
    if call.is_dry_run() || (in_list("clean push rm prune", call.name) && args.has("-n")) {
        return None;
    }
    shell.flag_if(discards_work(call, &args), Concern::DiscardWork);
    shell.flag_if(rewrites_history(call.name, &args), Concern::RewriteHistory);

    match call.name {
        "push" => push(shell, &args),
        "config" => config(shell, &args),
        "send-email" => shell.flag(Concern::SendData),
        "credential" => shell.flag_if(args.operand(0) == "fill", Concern::PrintCredentials),
        // Without force, git refuses to remove a file whose content it does not have.
        "rm" if args.has("-f --force") && !args.has("--cached") => {
            shell.access_all(FileAccess::DeleteTree, &args.operands);
        }
        "clone" => shell.access_all(FileAccess::Write, args.operands.get(1)),
        "show" | "diff" | "blame" | "cat-file" | "grep" => show_files(shell, call.name, &args),
        "log" if args.has("-p") => show_files(shell, call.name, &args),
        "submodule" if args.operand(0) == "foreach" => {
            let inner = ParsedArgs::parse_leading(call.leading_args("").rest_from(1), "");
            wrappers::run_script(shell, &inner.rest.join(" "), "");
        }
        "rebase" => {
            for script in args.values("-x --exec") {
                wrappers::run_script(shell, script, "");
            }
        }
        "bisect" if args.operand(0) == "run" => return Some(shell.run(&call.words[1..], "")),
        "rev-parse" => return rev_parse(shell.context.workspace, &args),
        "ls-files" => return Some(ls_files(&args)),
        _ => {}
    }
    None
}

/// The options of a subcommand that take a value.
fn valued_options(subcommand: &str) -> &'static str {
    match subcommand {
        "checkout" | "switch" => "-b -B -c -C --orphan --conflict",
        "restore" => "-s --source",
        "clean" | "grep" => "-e --exclude",
        "push" => "-o --push-option --repo",
        "config" => "-f --file --type",
        "clone" => "-b -c -o --branch --depth --filter --origin --config",
        "rebase" => "-x --exec",
        "log" | "diff" | "show" => "-S -G --grep",
        _ => "",
    }
}

fn discards_work(call: Invocation, args: &ParsedArgs) -> bool {
    let forced = args.has("-f --force");
    match call.name {
        "reset" => args.has("--hard"),
        "checkout" => forced || checks_out_paths(args),
        "switch" => forced || args.has("--discard-changes"),
        "restore" => {
            let changes_worktree = args.has("-W --worktree") || !args.has("-S --staged");
            changes_worktree && !args.has("--ours --theirs")
        }
        "clean" => true,
        "stash" => in_list("drop clear", args.operand(0)),
        "branch" => args.has("-D") || (forced && args.has("-d --delete")),
        "worktree" | "submodule" => forced && in_list("remove deinit update", args.operand(0)),
        "checkout-index" => forced,
        "apply" => {
            // A reversed patch that comes through a pipe is kept in no file.
            let is_piped = args.operands.is_empty() && call.input.trim() == OPAQUE;
            is_piped && args.has("-R --reverse") && !args.has("--check --cached")
        }
        "read-tree" => args.has("--reset") && args.has("-u"),
        _ => false,
    }
}

fn rewrites_history(subcommand: &str, args: &ParsedArgs) -> bool {
    match subcommand {
        "filter-branch" | "filter-repo" | "prune" => !args.has("--analyze"),
        "reflog" => in_list("expire delete", args.operand(0)),
        "gc" => matches!(args.value("--prune"), Some("now" | "all")),
        "update-ref" => args.has("-d"),
        _ => false,
    }
}

/// Records the reads of a subcommand that prints the content of files.
fn show_files(shell: &mut Shell, subcommand: &str, args: &ParsedArgs) {
    if args.has("--stat --name-only --name-status --quiet") {
        return;
    }
    let starts_with_pattern = subcommand == "grep" && !args.has("-e");
    let first_path = if starts_with_pattern { 1 } else { 0 };
    for operand in args.operands_from(first_path) {
        let is_magic_pathspec = operand.starts_with(":!") || operand.starts_with(":(");
        if !is_magic_pathspec {
            // The operand may be `revision:path`.
            shell.access(FileAccess::Read, after_last(operand, ':'));
        }
    }
}

fn rev_parse(workspace: &str, args: &ParsedArgs) -> KnownOutput {
    if args.has("--show-toplevel") {
        Some(format!("{workspace}\n"))
    } else if args.has("--git-dir") {
        Some(format!("{workspace}/.git\n"))
    } else {
        None
    }
}

fn ls_files(args: &ParsedArgs) -> String {
    if args.operands.is_empty() && !args.has("-d -i --deleted --ignored") {
        return "*\n".to_owned();
    }
    let globs = args.operands.iter().chain([&SOME_ENTRY]);
    globs.map(|glob| format!("./**/{glob}\n")).collect()
}

/// Whether `git checkout` overwrites files. `git checkout x` may also switch to a branch, and only
/// the name can tell which.
fn checks_out_paths(args: &ParsedArgs) -> bool {
    // Picking a side is how a conflict is resolved, and both sides are committed.
    if args.has("-b -B --orphan --ours --theirs -t --track --detach") {
        return false;
    }
    if args.has("-p --patch --pathspec-from-file") {
        return true;
    }
    match args.separator {
        Some(revisions) => args.operands.len() > revisions,
        None => args.operands.len() > 1 || looks_like_path(args.operand(0)),
    }
}

fn looks_like_path(name: &str) -> bool {
    const USUAL_PATHS: &str = ".* /* */ Makefile Dockerfile src src/* tests tests/* lib/*";
    let extension = extension(name);
    let has_file_extension = extension.starts_with(|c: char| c.is_ascii_alphabetic())
        && extension.chars().all(char::is_alphanumeric);
    let looks_like_version =
        extension == "x" || name.contains(".0") || in_glob_list("v?.* rc* beta* alpha*", name);
    (has_file_extension && !looks_like_version)
        || in_glob_list(USUAL_PATHS, name)
        || base_name(name).contains('*')
        || name.contains(SOME_ENTRY)
}

fn push(shell: &mut Shell, args: &ParsedArgs) {
    let forced = args.has("-f --force --force-with-lease --mirror -d --delete --prune");
    let refspec_overwrites = args
        .operands
        .iter()
        .any(|refspec| refspec.starts_with(['+', ':']));
    shell.flag_if(forced || refspec_overwrites, Concern::ForcePush);

    // A remote that was there before this call is the project's own. An address could be anybody's.
    let remote = args.operand(0);
    let new_address = shell.variable(&remote_variable(remote));
    let sends_elsewhere = is_remote_address(remote) || is_remote_address(&new_address);
    shell.flag_if(sends_elsewhere, Concern::SendData);
}

fn is_remote_address(text: &str) -> bool {
    text.contains(':') && !network::is_local_host(text)
}

/// The variable that holds a remote's new address. No script can assign a name with a space in it.
fn remote_variable(name: &str) -> String {
    format!("remote {name}")
}

fn config(shell: &mut Shell, args: &ParsedArgs) {
    /// Settings that make git run a program, or send credentials elsewhere.
    const SENSITIVE_KEYS: &str = "core.hookspath core.sshcommand core.fsmonitor credential.* url.*";

    let key_at = if in_list("set get list", args.operand(0)) {
        1
    } else {
        0
    };
    let has_value = args.operands.len() > key_at + 1;
    let changes = has_value || args.has("--unset --unset-all --remove-section");
    if !changes || args.has("--get --get-all --get-regexp") {
        return;
    }
    let key = args.operand(key_at).to_ascii_lowercase();
    if args.has("--global") {
        shell.access(
            FileAccess::Write,
            &format!("{}/.gitconfig", shell.context.home),
        );
    } else if args.has("--system") {
        shell.access(FileAccess::Write, "/etc/gitconfig");
    } else if let Some(file) = args.value("-f --file") {
        shell.access(FileAccess::Write, file);
    } else if in_glob_list(SENSITIVE_KEYS, &key) {
        shell.access(FileAccess::Write, ".git/config");
    }
}
