//! Programs that copy files between this machine and another machine or an object store.

use super::{Invocation, KnownOutput, files};
use crate::Concern;
use crate::effect::FileAccess;
use crate::shell::Shell;
use crate::text::{SECRET, in_list};

#[derive(Clone, Copy, PartialEq)]
enum TransferKind {
    Copy,
    /// Also deletes from the destination what the source lacks.
    Mirror,
}

/// Handles `scp` and `rsync`.
pub fn remote_copy(shell: &mut Shell, call: Invocation) -> KnownOutput {
    let is_rsync = call.name == "rsync";
    let valued = if is_rsync {
        "-e -f --rsh --exclude --include --filter --exclude-from --files-from --port --chmod \
         --bwlimit"
    } else {
        "-P -i -o -F -J -l -c -S"
    };
    let args = call.args(valued);
    if call.is_dry_run() || (is_rsync && args.has("-n --list-only")) {
        return None;
    }
    // Without a slash after the source, rsync mirrors into a directory of that name, and leaves the
    // rest.
    let copies_contents = args.operand(0).ends_with(['/', '.']);
    let deletes = call.words.iter().any(|word| word.starts_with("--del"));
    let kind = if copies_contents && deletes {
        TransferKind::Mirror
    } else {
        TransferKind::Copy
    };
    follow_transfer(shell, &args.operands, kind);
    if args.has("--remove-source-files")
        && let [sources @ .., _destination] = &args.operands[..]
    {
        shell.access_all(FileAccess::Move, sources.iter().rev());
    }
    None
}

/// Handles the clients of object stores. Their other subcommands are in the catalog.
pub fn object_store(shell: &mut Shell, call: Invocation) -> KnownOutput {
    let args = call.args(
        "-h -o -x --profile --region --endpoint-url --exclude --include --acl --storage-class \
         --content-type --cache-control --sse --project --config --transfers --output",
    );
    if args.operand(1) == "get-login-password" {
        return Some(SECRET.to_owned());
    }
    let verb_at = if in_list("s3 storage", args.operand(0)) {
        1
    } else {
        0
    };
    let verb = args.operand(verb_at);
    if call.is_dry_run() || !in_list("cp mv sync rsync copy copyto move put get mirror", verb) {
        return None;
    }
    let moves_remote = in_list("mv move", verb) && is_remote(args.operand(verb_at + 1));
    shell.flag_if(moves_remote, Concern::DeleteResources);
    let kind = if args.has("--delete -d") {
        TransferKind::Mirror
    } else {
        TransferKind::Copy
    };
    follow_transfer(shell, args.operands_from(verb_at + 1), kind);
    None
}

/// Records a transfer from all but the last operand to the last one. Either side may be remote.
fn follow_transfer(shell: &mut Shell, operands: &[&str], kind: TransferKind) {
    let [sources @ .., destination] = operands else {
        return;
    };
    let local_sources = sources.iter().filter(|source| !is_remote(source));
    shell.access_all(FileAccess::Read, local_sources);
    if is_remote(destination) {
        shell.flag_if(!sources.is_empty(), Concern::SendData);
        return;
    }
    if kind == TransferKind::Mirror {
        shell.access(FileAccess::DeleteTree, &format!("{destination}/*"));
    }
    files::copy_to(shell, sources, destination);
}

/// Whether an operand is `host:path` or a bucket's URL.
fn is_remote(operand: &str) -> bool {
    operand
        .split_once(':')
        .is_some_and(|(host, _)| !host.contains('/'))
}
