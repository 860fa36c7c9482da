//! Programs that delete, copy, write and pack files, or change their permissions.

use super::{Invocation, Output};
use crate::effect::{Access, Mode};
use crate::judge::is_template;
use crate::pattern::is_option;
use crate::shell::Shell;
use crate::text::{base_name, expand_home, listed};

pub fn remove(shell: &mut Shell, call: Invocation) -> Output {
    let args = call.args(if call.name == "shred" { "-n -s" } else { "" });
    let tree = args.has("-r -R --recursive") || listed("trash trash-put rimraf del-cli", call.name);
    // `rmdir` takes only empty directories, so a glob is as harmless as in a move.
    let access = match call.name {
        "rmdir" => Access::Move,
        _ if tree => Access::DeleteTree,
        _ => Access::Delete,
    };
    shell.touch_all(access, &args.operands);
    None
}

pub fn copy(shell: &mut Shell, call: Invocation) -> Output {
    let args = call.args("-t -S -m -o -g --target-directory --suffix --mode --owner --group");
    if call.name == "install" && args.has("-d --directory") {
        shell.touch_all(Access::Create, &args.operands);
        return None;
    }
    let (destination, sources) = match (args.value("-t --target-directory"), &args.operands[..]) {
        (Some(directory), sources) => (directory, sources),
        (None, only @ [_]) => (".", only),
        (None, [sources @ .., last]) => (*last, sources),
        (None, []) => return None,
    };
    match call.name {
        "mv" => shell.touch_all(Access::Move, sources),
        "ln" => {}
        _ => shell.touch_all(Access::Read, sources),
    }
    place(shell, sources, destination);
    None
}

/// Writes the sources to a destination that may be a file or a directory.
pub fn place(shell: &mut Shell, sources: &[&str], destination: &str) {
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
            let content = shell.written(source).unwrap_or_default();
            shell.write(&path, &content);
        }
    }
}

/// Makes a file with nothing secret in it, so only its directory matters and not its name.
fn create(shell: &mut Shell, path: &str) {
    shell.touch(Access::Create, path);
    shell.touch(
        Access::Write,
        &format!("{}.", &path[..path.rfind('/').map_or(0, |slash| slash + 1)]),
    );
}

pub fn write(shell: &mut Shell, call: Invocation) -> Output {
    for path in call
        .args("-s -r -d -t -m --size --reference --date --mode")
        .operands
    {
        match call.name {
            "mkdir" => shell.touch(Access::Create, path),
            "touch" => create(shell, path),
            _ => shell.write(path, call.input),
        }
    }
    Some(if call.name == "tee" {
        call.input.to_owned()
    } else {
        String::new()
    })
}

pub fn permissions(shell: &mut Shell, call: Invocation) -> Output {
    let args = call.args(if call.name == "setfacl" {
        "-m -x -M -X --modify --remove"
    } else {
        ""
    });
    // In `chmod -x file` and `chattr -i file`, the mode looks like an option.
    let mode_is_option = call.name == "setfacl" || args.has("--reference -x -w -r -i");
    let mode = match call.name {
        "chmod" if !mode_is_option => mode(args.operand(0)),
        _ => Mode::Ordinary,
    };
    let recursive = args.has("-R --recursive");
    for path in args.operands_from(usize::from(!mode_is_option)) {
        // `find . -exec chmod …` reaches as far as `-R` does.
        shell.touch(
            Access::Permissions {
                recursive: recursive || path.ends_with("/*"),
                mode,
            },
            path,
        );
    }
    None
}

fn mode(text: &str) -> Mode {
    if let Ok(bits) = u32::from_str_radix(text, 8) {
        return match bits {
            _ if bits & 0o4002 != 0 => Mode::Open,
            _ if bits & 0o077 == 0 && bits & 0o400 != 0 => Mode::Private,
            _ => Mode::Ordinary,
        };
    }
    let mut grants = text
        .split(',')
        .filter_map(|clause| clause.split_once(['+', '=']))
        .peekable();
    if grants.peek().is_none() && text.starts_with(['g', 'o']) {
        Mode::Private
    } else if grants.any(|(who, what)| {
        (who.contains(['o', 'a']) && what.contains('w')) || (who != "g" && what.contains('s'))
    }) {
        Mode::Open
    } else {
        Mode::Ordinary
    }
}

pub fn dd(shell: &mut Shell, call: Invocation) -> Output {
    for (name, path) in call.words.iter().filter_map(|word| word.split_once('=')) {
        let path = expand_home(path, shell.context.home);
        match name {
            "if" => shell.touch(Access::Read, &path),
            "of" => shell.touch(Access::Write, &path),
            _ => {}
        }
    }
    None
}

pub fn tar(shell: &mut Shell, call: Invocation) -> Output {
    let mut words = call.words.to_vec();
    if let Some(bundle) = words.first_mut().filter(|first| !is_option(first)) {
        // In the old style the letters come in any order, and the archive follows them.
        *bundle = format!(
            "-{}{}",
            bundle.replace('f', ""),
            if bundle.contains('f') { "f" } else { "" }
        );
    }
    let args = Invocation {
        words: &words,
        ..call
    }
    .args("-f -C -T -X --file --directory --exclude --files-from");
    let directory = args.value("-C --directory").unwrap_or(".");
    if args.has("-c -r -u --create --append --update") {
        shell.touch_all(Access::Write, args.value("-f --file"));
        shell.subshell(|shell| {
            shell.change_directory(directory);
            shell.touch_all(Access::Read, &args.operands);
            if args.has("--remove-files") {
                shell.touch_all(Access::Move, &args.operands);
            }
        });
    } else if args.has("-x --extract") && !args.has("-O --to-stdout") {
        shell.touch(Access::Write, directory);
    }
    None
}

pub fn archive(shell: &mut Shell, call: Invocation) -> Output {
    let excluded = call
        .words
        .iter()
        .position(|word| word == "-x")
        .unwrap_or(call.words.len());
    let args = Invocation {
        words: &call.words[..excluded],
        ..call
    }
    .args(if call.name == "unzip" {
        "-d -P"
    } else {
        "-P -o"
    });
    match call.name {
        "unzip" if args.has("-l -p -t -v -Z -c") => {}
        "unzip" => shell.touch(Access::Write, args.value("-d").unwrap_or(".")),
        "7z" if args.operand(0) != "a" => shell.touch_all(Access::Write, args.value("-o")),
        "zip" | "7z" => {
            let archive = usize::from(call.name == "7z");
            shell.touch(Access::Write, args.operand(archive));
            shell.touch_all(Access::Read, args.operands_from(archive + 1));
        }
        _ if args.has("-c -l -t --stdout") => shell.touch_all(Access::Read, &args.operands),
        _ => shell.touch_all(Access::Write, &args.operands),
    }
    None
}

/// Codex's editing tool, which it also calls through the shell.
pub fn apply_patch(shell: &mut Shell, call: Invocation) -> Output {
    let patch = call.words.first().map_or(call.input, String::as_str);
    for (header, path) in patch
        .lines()
        .filter_map(|line| line.strip_prefix("*** ")?.split_once(": "))
    {
        shell.touch(
            if header == "Delete File" {
                Access::Delete
            } else {
                Access::Write
            },
            path.trim(),
        );
    }
    None
}
