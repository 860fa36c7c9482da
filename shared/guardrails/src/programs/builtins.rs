//! Commands that change the shell's own state, or whose output is known.

use super::args::split_leading;
use super::{Invocation, KnownOutput};
use crate::links::normalize;
use crate::shell::Shell;
use crate::text::{
    FIELD_SEPARATOR, OPAQUE, SECRET, SOME_ENTRY, base_name, in_list, is_unknown, join, unescape,
};

/// The variable that holds the directory stack. No script can assign a name with a space in it.
const DIRECTORY_STACK: &str = "directory stack";

/// How many operands of `printenv` are looked up.
const MAX_PRINTED_VARIABLES: usize = 64;

/// Handles `cd`, `pushd` and `popd`.
pub fn cd(shell: &mut Shell, call: Invocation) -> KnownOutput {
    let stack = shell.variable(DIRECTORY_STACK);
    let target = if call.name == "popd" {
        let (top, rest) = stack
            .split_once(FIELD_SEPARATOR)
            .unwrap_or((&stack, &stack));
        shell.set(DIRECTORY_STACK, rest);
        top.to_owned()
    } else {
        match call.args("").operand(0) {
            "" => shell.variable("HOME"),
            "-" => shell.variable("OLDPWD"),
            path => path.to_owned(),
        }
    };
    if call.name == "pushd" {
        let pushed = format!("{}{FIELD_SEPARATOR}{stack}", shell.scope.cwd);
        shell.set(DIRECTORY_STACK, &pushed);
    }
    shell.change_directory(&target);
    Some(String::new())
}

fn is_echo_option(word: &str) -> bool {
    in_list("-n -e -E -ne -en --", word)
}

pub fn echo(_: &mut Shell, call: Invocation) -> KnownOutput {
    let (options, words) = split_leading(call.words, is_echo_option);
    let text = words.join(" ") + "\n";
    if options.iter().any(|option| option.contains('e')) {
        return Some(unescape(&text));
    }
    Some(text)
}

pub fn printf(shell: &mut Shell, call: Invocation) -> KnownOutput {
    let (_, words) = split_leading(call.words, is_echo_option);
    let (format, values) = words.split_first()?;
    let format = unescape(format);
    let mut values = values.iter().peekable();
    let mut text = String::new();
    // The format is used again until the values run out.
    while shell.charge(format.len()) {
        let mut pieces = format.split('%');
        text += pieces.next().unwrap_or_default();
        for piece in pieces {
            if let Some(value) = values.next() {
                text += value;
            }
            // A conversion such as `%-5s` ends at its first letter.
            if let Some((_, literal)) = piece.split_once(|c: char| c.is_ascii_alphabetic()) {
                text += literal;
            }
        }
        if values.peek().is_none() || !format.contains('%') {
            break;
        }
    }
    Some(text)
}

/// Handles `read` and `mapfile`. A loop's body is walked once, so each variable stands for all
/// lines at once.
pub fn read(shell: &mut Shell, call: Invocation) -> KnownOutput {
    let lines = if call.input.is_empty() {
        OPAQUE.to_owned()
    } else {
        call.input.trim().replace('\n', FIELD_SEPARATOR)
    };
    let valued = match call.name {
        "read" => "-d -n -N -p -t -u",
        _ => "-d -n",
    };
    for name in call.args(valued).operands {
        shell.set(name, &lines);
    }
    Some(String::new())
}

pub fn shift(shell: &mut Shell, _: Invocation) -> KnownOutput {
    let arguments = shell.arguments();
    shell.set_arguments(arguments.get(1..).unwrap_or_default());
    Some(String::new())
}

/// Handles the commands that set or print variables. A list of all variables holds credentials.
pub fn variables(shell: &mut Shell, call: Invocation) -> KnownOutput {
    let args = call.args("-o");
    if call.name == "set" && args.separator == Some(0) {
        shell.set_arguments(call.leading_args("-o").rest);
        return Some(String::new());
    }
    let lists_all = args.operands.is_empty() && (call.words.is_empty() || args.has("-p -0"));
    if lists_all {
        return Some(SECRET.to_owned());
    }
    let mut text = String::new();
    if call.name == "printenv" {
        for name in args.operands.iter().take(MAX_PRINTED_VARIABLES) {
            text += &shell.variable(name);
            text.push('\n');
        }
    }
    Some(text)
}

/// Handles the commands that have no effect, and print one predictable line or nothing.
pub fn predictable(shell: &mut Shell, call: Invocation) -> KnownOutput {
    let args = call.args("-p --tmpdir --suffix");
    let path = args.operand(0);
    let line = match call.name {
        "pwd" => shell.scope.cwd.clone(),
        "whoami" => shell.variable("USER"),
        "mktemp" if path.contains('/') => path.to_owned(),
        "mktemp" => {
            let directory = args.value("-p --tmpdir").unwrap_or("/tmp");
            format!("{directory}/tmp.{SOME_ENTRY}")
        }
        "realpath" | "readlink" => join(&shell.scope.cwd, path),
        "dirname" | "basename" if path.ends_with(is_unknown) => return None,
        "dirname" => dirname(path),
        "basename" => base_name(path).to_owned(),
        "seq" | "date" => "1".to_owned(),
        _ => return Some(String::new()),
    };
    Some(line + "\n")
}

fn dirname(path: &str) -> String {
    if path.starts_with('/') {
        return normalize(&format!("{path}/.."));
    }
    match path.trim_end_matches('/').rsplit_once('/') {
        Some((parent, _)) => parent.to_owned(),
        None => ".".to_owned(),
    }
}
