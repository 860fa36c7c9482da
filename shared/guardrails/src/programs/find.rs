//! Programs that list files, and those that run a command on each.
//!
//! What a search finds is written as a glob: `root/*` for everything, `root/**/name` for a search by
//! name, and one unnamed entry of the root when some other test narrows it.

use super::{Invocation, Output};
use crate::effect::Access;
use crate::pattern::is_option;
use crate::shell::Shell;
use crate::text::{ENTRY, OPAQUE, base_name, listed, listed_glob};

const NARROWING: &str =
    "-?time -?min -newer* -size -empty -user -group -perm -*regex -*lname -xtype -inum -samefile";

pub fn find(shell: &mut Shell, call: Invocation) -> Output {
    let words = &call.words[call
        .words
        .iter()
        .take_while(|word| listed("-H -L -P -E", word))
        .count()..];
    let (roots, expression) = words.split_at(
        words
            .iter()
            .take_while(|word| !is_option(word) && !listed("( !", word))
            .count(),
    );
    let mut names = Vec::new();
    let mut commands = Vec::new();
    let mut narrowed = false;
    let mut deletes = false;
    let mut negated = false;
    let mut words = expression.iter();
    while let Some(word) = words.next() {
        match word.as_str() {
            "-name" | "-iname" | "-path" | "-ipath" | "-wholename" => {
                let name = words
                    .next()
                    .filter(|_| !negated)
                    .map(|glob| glob.trim_start_matches("./").trim_start_matches("*/"));
                names.extend(name);
            }
            // What was named so far is skipped, unless an action follows at once.
            "-prune"
                if words
                    .as_slice()
                    .first()
                    .is_some_and(|next| listed("-o -or", next)) =>
            {
                names.clear()
            }
            "-delete" => deletes = true,
            "-exec" | "-execdir" | "-ok" | "-okdir" => {
                commands.push(
                    words
                        .by_ref()
                        .take_while(|word| !listed("; +", word))
                        .cloned()
                        .collect::<Vec<_>>(),
                );
            }
            "-fprint" | "-fprintf" | "-fls" => shell.touch_all(Access::Write, words.next()),
            test => narrowed |= listed_glob(NARROWING, test) || test == "l",
        }
        negated = listed("! -not", word) || (negated && word == "(");
    }
    let roots: Vec<_> = roots.iter().map(String::as_str).collect();
    let found = matches(shell, &roots, &names, narrowed);
    if deletes {
        shell.touch_all(Access::Delete, &found);
    }
    let output: String = commands
        .iter()
        .map(|command| for_each(shell, command, "{}", &found))
        .collect();
    Some(if commands.is_empty() {
        found.join("\n") + "\n"
    } else {
        output
    })
}

pub fn fd(shell: &mut Shell, call: Invocation) -> Output {
    let at = call
        .words
        .iter()
        .position(|word| listed("-x -X --exec --exec-batch", word))
        .unwrap_or(call.words.len());
    let args = Invocation {
        words: &call.words[..at],
        ..call
    }
    .args("-e -t -d -E --extension --type --max-depth --exclude");
    let by_extension: Vec<_> = args
        .values("-e --extension")
        .iter()
        .map(|extension| format!("*.{extension}"))
        .collect();
    let names: Vec<_> = by_extension.iter().map(String::as_str).collect();
    let found = matches(
        shell,
        args.operands_from(1),
        &names,
        !matches!(args.operand(0), "" | "."),
    );
    Some(match call.words.get(at + 1..) {
        Some(command) => for_each(shell, &with_placeholder(command, "{}"), "{}", &found),
        None => found.join("\n") + "\n",
    })
}

pub fn ls(_: &mut Shell, call: Invocation) -> Output {
    let args = call.args("-I --ignore");
    let listed = |path: &&str| match *path {
        path if args.has("-d") || base_name(path).contains('*') => format!("{path}\n"),
        path => format!("{path}/*\n"),
    };
    Some(if args.operands.is_empty() {
        "*\n".to_owned()
    } else {
        args.operands.iter().map(listed).collect()
    })
}

pub fn xargs(shell: &mut Shell, call: Invocation) -> Output {
    let args = call.leading(
        "-I -n -P -L -s -d -E -a -j -J --max-args --max-procs --delimiter --arg-file --jobs",
    );
    shell.touch_all(Access::Read, args.values("-a --arg-file"));
    let mut groups = args.rest.split(|word| word == ":::");
    let command = groups.next().filter(|command| !command.is_empty());
    let mut items: Vec<_> = groups.flatten().cloned().collect();
    if items.is_empty() {
        let input = if call.input.trim().is_empty() {
            OPAQUE
        } else {
            call.input
        };
        items = input.split_whitespace().map(str::to_owned).collect();
    }
    let Some(command) = command else {
        return Some(items.join(" "));
    };
    let placeholder = args.value("-I -J --replace").unwrap_or("{}");
    Some(if call.name == "parallel" {
        let text = with_placeholder(command, placeholder).join(" ");
        for_each(
            shell,
            &["sh".to_owned(), "-c".to_owned(), text],
            placeholder,
            &items,
        )
    } else if args.has("-I -J -i --replace") {
        for_each(shell, command, placeholder, &items)
    } else {
        shell.subshell(|shell| shell.run(&[command, &items].concat(), ""))
    })
}

fn matches(shell: &mut Shell, roots: &[&str], names: &[&str], narrowed: bool) -> Vec<String> {
    let mut found = Vec::new();
    for root in if roots.is_empty() { &["."] } else { roots } {
        if names.is_empty() {
            found.push(format!("{root}/{}", if narrowed { ENTRY } else { "*" }));
        }
        let affordable = names
            .iter()
            .take_while(|name| shell.spend(root.len() + name.len()));
        found.extend(affordable.map(|name| format!("{root}/**/{name}")));
    }
    found
}

fn with_placeholder(command: &[String], placeholder: &str) -> Vec<String> {
    let missing = !command.iter().any(|word| word.contains(placeholder));
    command
        .iter()
        .cloned()
        .chain(missing.then(|| placeholder.to_owned()))
        .collect()
}

fn for_each(shell: &mut Shell, command: &[String], placeholder: &str, items: &[String]) -> String {
    let size: usize = command.iter().map(String::len).sum();
    let uses: usize = command
        .iter()
        .map(|word| word.matches(placeholder).count())
        .sum();
    let mut output = String::new();
    for item in items {
        if shell.spend(size + uses * item.len()) {
            let words: Vec<_> = command
                .iter()
                .map(|word| word.replace(placeholder, item))
                .collect();
            output += &shell.subshell(|shell| shell.run(&words, ""));
        }
    }
    output
}
