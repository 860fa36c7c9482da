//! Commands that change the shell's own state, or whose output is known.

use super::{Invocation, Output};
use crate::shell::Shell;
use crate::text::{ENTRY, FIELD, OPAQUE, SECRET, base_name, is_unknown, join, listed, unescape};
use crate::{LinkMap, Links};

/// The directory stack, under a name that no script can assign.
const STACK: &str = "directory stack";

pub fn cd(shell: &mut Shell, call: Invocation) -> Output {
    let stack = shell.variable(STACK);
    let target = match (call.name, call.args("").operand(0)) {
        ("popd", _) => {
            let (top, rest) = stack.split_once(FIELD).unwrap_or((&stack, &stack));
            shell.set(STACK, rest);
            top.to_owned()
        }
        (_, "") => shell.variable("HOME"),
        (_, "-") => shell.variable("OLDPWD"),
        (_, path) => path.to_owned(),
    };
    if call.name == "pushd" {
        shell.set(STACK, &format!("{}{FIELD}{stack}", shell.scope.cwd));
    }
    shell.change_directory(&target);
    Some(String::new())
}

pub fn echo(shell: &mut Shell, call: Invocation) -> Output {
    let options = call
        .words
        .iter()
        .take_while(|word| listed("-n -e -E -ne -en --", word))
        .count();
    let (options, words) = call.words.split_at(options);
    if call.name == "echo" {
        let text = words.join(" ") + "\n";
        return Some(if options.iter().any(|option| option.contains('e')) {
            unescape(&text)
        } else {
            text
        });
    }
    let (format, values) = words.split_first()?;
    let format = unescape(format);
    let mut values = values.iter().peekable();
    let mut text = String::new();
    // The format is used again until the values run out.
    while shell.spend(format.len()) {
        let mut pieces = format.split('%');
        text.extend(pieces.next());
        for piece in pieces {
            text.extend(values.next().map(String::as_str));
            text.extend(
                piece
                    .split_once(|c: char| c.is_ascii_alphabetic())
                    .map(|(_, rest)| rest),
            );
        }
        if values.peek().is_none() || !format.contains('%') {
            break;
        }
    }
    Some(text)
}

/// A loop's body is walked once, so the variable stands for all lines at once.
pub fn read(shell: &mut Shell, call: Invocation) -> Output {
    let lines = if call.input.is_empty() {
        OPAQUE.to_owned()
    } else {
        call.input.trim().replace('\n', FIELD)
    };
    for name in call
        .args(if call.name == "read" {
            "-d -n -N -p -t -u"
        } else {
            "-d -n"
        })
        .operands
    {
        shell.set(name, &lines);
    }
    Some(String::new())
}

pub fn variables(shell: &mut Shell, call: Invocation) -> Output {
    let args = call.args("-o");
    let lists_all = args.operands.is_empty() && (call.words.is_empty() || args.has("-p -0"));
    Some(match call.name {
        "shift" => {
            let rest: Vec<_> = shell
                .variable("@")
                .split(FIELD)
                .skip(1)
                .map(str::to_owned)
                .collect();
            shell.set_arguments(&rest);
            String::new()
        }
        "set" if args.separator == Some(0) => {
            shell.set_arguments(call.leading("-o").rest);
            String::new()
        }
        _ if lists_all => SECRET.to_owned(),
        "printenv" => {
            let mut text = String::new();
            for value in args
                .operands
                .iter()
                .map(|name| shell.variable(name))
                .take(64)
            {
                text.extend([&value, "\n"]);
            }
            text
        }
        _ => String::new(),
    })
}

pub fn constant(shell: &mut Shell, call: Invocation) -> Output {
    let args = call.args("-p --tmpdir --suffix");
    let path = args.operand(0);
    let line = match call.name {
        "pwd" => shell.scope.cwd.clone(),
        "whoami" => shell.variable("USER"),
        "mktemp" if path.contains('/') => path.to_owned(),
        "mktemp" => format!(
            "{}/tmp.{ENTRY}",
            args.value("-p --tmpdir").unwrap_or("/tmp")
        ),
        "realpath" | "readlink" => join(&shell.scope.cwd, path),
        "dirname" | "basename" if path.ends_with(is_unknown) => return None,
        "dirname" if path.starts_with('/') => LinkMap::default().resolve(&format!("{path}/..")),
        "dirname" => path
            .trim_end_matches('/')
            .rsplit_once('/')
            .map_or(".", |(parent, _)| parent)
            .to_owned(),
        "basename" => base_name(path).to_owned(),
        "seq" | "date" => "1".to_owned(),
        _ => return Some(String::new()),
    };
    Some(line + "\n")
}
