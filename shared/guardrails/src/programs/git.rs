//! Git, whose subcommands need their options and operands weighed together.

use super::args::Args;
use super::{Invocation, Output, network, wrappers};
use crate::Concern;
use crate::effect::Access;
use crate::shell::Shell;
use crate::text::{ENTRY, OPAQUE, base_name, extension, listed, listed_glob};

pub fn run(shell: &mut Shell, call: Invocation) -> Output {
    let global = call.leading("-C -c --git-dir --work-tree --namespace");
    if let ["remote", "add" | "set-url", name, url] = global.operands[..] {
        shell.set(&remote_variable(name), url);
    }
    shell.subshell(|shell| {
        for directory in global.values("-C --work-tree") {
            shell.change_directory(directory);
        }
        subcommand(
            shell,
            Invocation {
                name: global.operand(0),
                words: global.rest_from(1),
                ..call
            },
        )
    })
}

fn subcommand(shell: &mut Shell, call: Invocation) -> Output {
    let args = call.args(match call.name {
        "checkout" | "switch" => "-b -B -c -C --orphan --conflict",
        "restore" => "-s --source",
        "clean" | "grep" => "-e --exclude",
        "push" => "-o --push-option --repo",
        "config" => "-f --file --type",
        "clone" => "-b -c -o --branch --depth --filter --origin --config",
        "rebase" => "-x --exec",
        "log" | "diff" | "show" => "-S -G --grep",
        _ => "",
    });
    if call.rehearses() || (listed("clean push rm prune", call.name) && args.has("-n")) {
        return None;
    }
    let forced = args.has("-f --force");
    let discards = match call.name {
        "reset" => args.has("--hard"),
        "checkout" => forced || checks_out_paths(&args),
        "switch" => forced || args.has("--discard-changes"),
        "restore" => {
            (args.has("-W --worktree") || !args.has("-S --staged")) && !args.has("--ours --theirs")
        }
        "clean" => true,
        "stash" => listed("drop clear", args.operand(0)),
        "branch" => args.has("-D") || (forced && args.has("-d --delete")),
        "worktree" | "submodule" => forced && listed("remove deinit update", args.operand(0)),
        "checkout-index" => forced,
        // A reversed patch that comes through a pipe is kept in no file.
        "apply" => {
            args.has("-R --reverse")
                && args.operands.is_empty()
                && call.input.trim() == OPAQUE
                && !args.has("--check --cached")
        }
        "read-tree" => args.has("--reset") && args.has("-u"),
        _ => false,
    };
    shell.hold_if(discards, Concern::DiscardWork);
    let rewrites = match call.name {
        "filter-branch" | "filter-repo" | "prune" => !args.has("--analyze"),
        "reflog" => listed("expire delete", args.operand(0)),
        "gc" => args
            .value("--prune")
            .is_some_and(|when| listed("now all", when)),
        "update-ref" => args.has("-d"),
        _ => false,
    };
    shell.hold_if(rewrites, Concern::RewriteHistory);

    match call.name {
        "push" => push(shell, &args),
        "config" => config(shell, &args),
        "send-email" => shell.hold(Concern::SendData),
        "credential" => shell.hold_if(args.operand(0) == "fill", Concern::PrintCredentials),
        // Without force, git refuses to remove a file whose content it does not have.
        "rm" if forced && !args.has("--cached") => {
            shell.touch_all(Access::DeleteTree, &args.operands)
        }
        "clone" => shell.touch_all(Access::Write, args.operands.get(1)),
        "show" | "diff" | "blame" | "cat-file" | "grep" | "log"
            if call.name != "log" || args.has("-p") =>
        {
            let named = args
                .operands_from(usize::from(call.name == "grep" && !args.has("-e")))
                .iter();
            let paths = named.filter(|path| !path.starts_with(":!") && !path.starts_with(":("));
            if !args.has("--stat --name-only --name-status --quiet") {
                shell.touch_all(
                    Access::Read,
                    paths.filter_map(|path| path.rsplit(':').next()),
                );
            }
        }
        "submodule" if args.operand(0) == "foreach" => {
            let inner = Args::parse(call.leading("").rest_from(1), "", true);
            wrappers::script(shell, &inner.rest.join(" "), "");
        }
        "bisect" if args.operand(0) == "run" => return Some(shell.run(&call.words[1..], "")),
        "rebase" => args
            .values("-x --exec")
            .iter()
            .for_each(|text| drop(wrappers::script(shell, text, ""))),
        "rev-parse" if args.has("--show-toplevel") => {
            return Some(format!("{}\n", shell.context.workspace));
        }
        "rev-parse" if args.has("--git-dir") => {
            return Some(format!("{}/.git\n", shell.context.workspace));
        }
        "ls-files" if args.operands.is_empty() && !args.has("-d -i --deleted --ignored") => {
            return Some("*\n".to_owned());
        }
        "ls-files" => {
            return Some(
                args.operands
                    .iter()
                    .chain([&ENTRY])
                    .map(|glob| format!("./**/{glob}\n"))
                    .collect(),
            );
        }
        _ => {}
    }
    None
}

/// `git checkout x` switches to a branch or overwrites a file, and only the name can tell which.
fn checks_out_paths(args: &Args) -> bool {
    // Picking a side is how a conflict is resolved, and both sides are committed.
    if args.has("-b -B --orphan --ours --theirs -t --track --detach") {
        return false;
    }
    let looks_like_path = |name: &str| {
        let extension = extension(name);
        let file_type = extension.starts_with(|c: char| c.is_ascii_alphabetic())
            && extension.chars().all(char::is_alphanumeric);
        (file_type
            && extension != "x"
            && !name.contains(".0")
            && !listed_glob("v?.* rc* beta* alpha*", name))
            || listed_glob(
                ".* /* */ Makefile Dockerfile src src/* tests tests/* lib/*",
                name,
            )
            || base_name(name).contains('*')
            || name.contains(ENTRY)
    };
    args.has("-p --patch --pathspec-from-file")
        || args.operands.len() > args.separator.unwrap_or(1)
        || (args.separator.is_none() && looks_like_path(args.operand(0)))
}

fn push(shell: &mut Shell, args: &Args) {
    let overwrites = args.has("-f --force --force-with-lease --mirror -d --delete --prune")
        || args
            .operands
            .iter()
            .any(|refspec| refspec.starts_with(['+', ':']));
    shell.hold_if(overwrites, Concern::ForcePush);
    // A remote that was there before this call is the project's own. An address is anywhere.
    let addresses = [
        args.operand(0),
        &shell.variable(&remote_variable(args.operand(0))),
    ];
    shell.hold_if(
        addresses
            .iter()
            .any(|address| address.contains(':') && !network::is_local_host(address)),
        Concern::SendData,
    );
}

/// Where a remote's new address is kept, under a name that no script can assign.
fn remote_variable(name: &str) -> String {
    format!("remote {name}")
}

fn config(shell: &mut Shell, args: &Args) {
    let operands = args.operands_from(usize::from(listed("set get list", args.operand(0))));
    if args.has("--get --get-all --get-regexp")
        || (operands.len() < 2 && !args.has("--unset --unset-all --remove-section"))
    {
        return;
    }
    let key = operands
        .first()
        .map(|key| key.to_ascii_lowercase())
        .unwrap_or_default();
    if args.has("--global") {
        shell.touch(Access::Write, &format!("{}/.gitconfig", shell.context.home));
    } else if args.has("--system") {
        shell.touch(Access::Write, "/etc/gitconfig");
    } else if let Some(file) = args.value("-f --file") {
        shell.touch(Access::Write, file);
    } else if listed_glob(
        "core.hookspath core.sshcommand core.fsmonitor credential.* url.*",
        &key,
    ) {
        shell.touch(Access::Write, ".git/config");
    }
}
