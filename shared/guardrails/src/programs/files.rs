//! Programs that delete, copy and write files, or change their permissions.

use super::{Invocation, KnownOutput};
use crate::effect::{FileAccess, PermissionMode};
use crate::judge::is_template;
use crate::shell::Shell;
use crate::text::{base_name, expand_home, in_list};

pub fn remove(shell: &mut Shell, call: Invocation) -> KnownOutput {
    let args = call.args(if call.name == "shred" { "-n -s" } else { "" });
    let tree =
        args.has("-r -R --recursive") || in_list("trash trash-put rimraf del-cli", call.name);
    // `rmdir` takes only empty directories, so a glob is as harmless as in a move.
    let access = match call.name {
        "rmdir" => FileAccess::Move,
        _ if tree => FileAccess::DeleteTree,
        _ => FileAccess::Delete,
    };
    shell.access_all(access, &args.operands);
    None
}

/// Handles `cp`, `mv`, `ln` and `install`.
pub fn copy(shell: &mut Shell, call: Invocation) -> KnownOutput {
    let args = call.args("-t -S -m -o -g --target-directory --suffix --mode --owner --group");
    if call.name == "install" && args.has("-d --directory") {
        shell.access_all(FileAccess::Create, &args.operands);
        return None;
    }
    let (destination, sources) = match (args.value("-t --target-directory"), &args.operands[..]) {
        (Some(directory), sources) => (directory, sources),
        (None, only @ [_]) => (".", only),
        (None, [sources @ .., last]) => (*last, sources),
        (None, []) => return None,
    };
    match call.name {
        "mv" => shell.access_all(FileAccess::Move, sources),
        "ln" => {}
        _ => shell.access_all(FileAccess::Read, sources),
    }
    copy_to(shell, sources, destination);
    None
}

/// Writes the sources to a destination that may be a file or a directory.
pub fn copy_to(shell: &mut Shell, sources: &[&str], destination: &str) {
    let is_directory = sources.len() > 1 || destination.ends_with(['/', '.']);
    for source in sources {
        let path = if is_directory {
            format!("{destination}/{}", base_name(source).replace("..", "."))
        } else {
            destination.to_owned()
        };
        // `cp .env.example .env` is the first step of many a project's set-up.
        if is_template(source) && base_name(&path).starts_with(".env") {
            create(shell, &path);
        } else {
            let content = shell.written_content(source).unwrap_or_default();
            shell.write(&path, &content);
        }
    }
}

/// Makes a file with nothing secret in it, so only its directory matters and not its name.
fn create(shell: &mut Shell, path: &str) {
    shell.access(FileAccess::Create, path);
    let directory = match path.rsplit_once('/') {
        Some((parent, _)) => format!("{parent}/."),
        None => ".".to_owned(),
    };
    shell.access(FileAccess::Write, &directory);
}

/// Handles the programs that create or overwrite each of their operands.
pub fn write(shell: &mut Shell, call: Invocation) -> KnownOutput {
    let args = call.args("-s -r -d -t -m --size --reference --date --mode");
    for path in args.operands {
        match call.name {
            "mkdir" => shell.access(FileAccess::Create, path),
            "touch" => create(shell, path),
            _ => shell.write(path, call.input),
        }
    }
    let output = if call.name == "tee" { call.input } else { "" };
    Some(output.to_owned())
}

/// Handles `chmod`, `chown` and their like.
pub fn permissions(shell: &mut Shell, call: Invocation) -> KnownOutput {
    let valued = match call.name {
        "setfacl" => "-m -x -M -X --modify --remove",
        _ => "",
    };
    let args = call.args(valued);
    // In `chmod -x file` and `chattr -i file`, the mode looks like an option.
    let mode_is_option = call.name == "setfacl" || args.has("--reference -x -w -r -i");
    let mode = match call.name {
        "chmod" if !mode_is_option => classify_mode(args.operand(0)),
        _ => PermissionMode::Ordinary,
    };
    let has_recursive_option = args.has("-R --recursive");
    let first_path = if mode_is_option { 0 } else { 1 };
    for path in args.operands_from(first_path) {
        // `find . -exec chmod …` reaches as far as `-R` does.
        let recursive = has_recursive_option || path.ends_with("/*");
        shell.access(FileAccess::Permissions { recursive, mode }, path);
    }
    None
}

/// Classifies a mode of `chmod`, such as `600` or `go-w,u+x`.
fn classify_mode(text: &str) -> PermissionMode {
    if let Ok(bits) = u32::from_str_radix(text, 8) {
        return classify_octal_mode(bits);
    }
    let mut grants_anything = false;
    for clause in text.split(',') {
        let Some((who, what)) = clause.split_once(['+', '=']) else {
            continue;
        };
        let lets_anyone_write = who.contains(['o', 'a']) && what.contains('w');
        let sets_user_id = who != "g" && what.contains('s');
        if lets_anyone_write || sets_user_id {
            return PermissionMode::Open;
        }
        grants_anything = true;
    }
    if !grants_anything && text.starts_with(['g', 'o']) {
        PermissionMode::Private
    } else {
        PermissionMode::Ordinary
    }
}

fn classify_octal_mode(bits: u32) -> PermissionMode {
    const SET_USER_ID: u32 = 0o4000;
    const OWNER_READ: u32 = 0o400;
    const GROUP_AND_OTHERS: u32 = 0o077;
    const OTHERS_WRITE: u32 = 0o002;

    if bits & (SET_USER_ID | OTHERS_WRITE) != 0 {
        PermissionMode::Open
    } else if bits & GROUP_AND_OTHERS == 0 && bits & OWNER_READ != 0 {
        PermissionMode::Private
    } else {
        PermissionMode::Ordinary
    }
}

pub fn dd(shell: &mut Shell, call: Invocation) -> KnownOutput {
    for (name, path) in call.words.iter().filter_map(|word| word.split_once('=')) {
        let path = expand_home(path, shell.context.home);
        match name {
            "if" => shell.access(FileAccess::Read, &path),
            "of" => shell.access(FileAccess::Write, &path),
            _ => {}
        }
    }
    None
}

/// Handles Codex's editing tool, which it also calls through the shell.
pub fn apply_patch(shell: &mut Shell, call: Invocation) -> KnownOutput {
    let patch = call.words.first().map_or(call.input, String::as_str);
    for line in patch.lines() {
        if let Some(header) = line.strip_prefix("*** ")
            && let Some((action, path)) = header.split_once(": ")
        {
            let access = match action {
                "Delete File" => FileAccess::Delete,
                _ => FileAccess::Write,
            };
            shell.access(access, path.trim());
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn modes_are_classified_by_who_keeps_access() {
        for (text, mode) in [
            ("600", PermissionMode::Private),
            ("go-rwx", PermissionMode::Private),
            ("755", PermissionMode::Ordinary),
            ("g+s", PermissionMode::Ordinary),
            ("4755", PermissionMode::Open),
            ("u+x,o+w", PermissionMode::Open),
        ] {
            assert_eq!(classify_mode(text), mode, "{text}");
        }
    }
}
