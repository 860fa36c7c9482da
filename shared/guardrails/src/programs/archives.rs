//! Programs that pack, unpack and compress files.

use super::args::{ParsedArgs, split_leading};
use super::{Invocation, KnownOutput};
use crate::effect::FileAccess;
use crate::pattern::is_option;
use crate::shell::Shell;

pub fn tar(shell: &mut Shell, call: Invocation) -> KnownOutput {
    let mut words = call.words.to_vec();
    if let Some(first) = words.first_mut()
        && !is_option(first)
    {
        *first = old_style_to_options(first);
    }
    let args = ParsedArgs::parse(
        &words,
        "-f -C -T -X --file --directory --exclude --files-from",
    );
    let directory = args.value("-C --directory").unwrap_or(".");
    if args.has("-c -r -u --create --append --update") {
        shell.access_all(FileAccess::Write, args.value("-f --file"));
        shell.subshell(|shell| {
            shell.change_directory(directory);
            shell.access_all(FileAccess::Read, &args.operands);
            if args.has("--remove-files") {
                shell.access_all(FileAccess::Move, &args.operands);
            }
        });
    } else if args.has("-x --extract") && !args.has("-O --to-stdout") {
        shell.access(FileAccess::Write, directory);
    }
    None
}

/// Turns `cfz` into `-czf`. In the old style the letters come in any order, and the archive follows
/// them.
fn old_style_to_options(letters: &str) -> String {
    if letters.contains('f') {
        format!("-{}f", letters.replace('f', ""))
    } else {
        format!("-{letters}")
    }
}

/// Handles `zip`, `unzip`, `7z` and the compressors.
pub fn compress(shell: &mut Shell, call: Invocation) -> KnownOutput {
    // The files after `-x` are left out.
    let (words, _) = split_leading(call.words, |word| word != "-x");
    let valued = match call.name {
        "unzip" => "-d -P",
        _ => "-P -o",
    };
    let args = ParsedArgs::parse(words, valued);
    match call.name {
        "unzip" if args.has("-l -p -t -v -Z -c") => {}
        "unzip" => shell.access(FileAccess::Write, args.value("-d").unwrap_or(".")),
        "zip" => pack(shell, &args.operands),
        "7z" if args.operand(0) == "a" => pack(shell, args.operands_from(1)),
        "7z" => shell.access_all(FileAccess::Write, args.value("-o")),
        _ if args.has("-c -l -t --stdout") => shell.access_all(FileAccess::Read, &args.operands),
        _ => shell.access_all(FileAccess::Write, &args.operands),
    }
    None
}

fn pack(shell: &mut Shell, operands: &[&str]) {
    if let [archive, files @ ..] = operands {
        shell.access(FileAccess::Write, archive);
        shell.access_all(FileAccess::Read, files);
    }
}
