//! Programs that list files, and those that run a command on each.
//!
//! What a search finds is written as a glob: `root/*` for everything, `root/**/name` for a search
//! by name, and one unnamed entry of the root when some other test narrows it.

use super::args::{ParsedArgs, split_leading};
use super::{Invocation, KnownOutput};
use crate::effect::FileAccess;
use crate::pattern::is_option;
use crate::shell::Shell;
use crate::text::{OPAQUE, SOME_ENTRY, base_name, in_glob_list, in_list};

/// The tests of `find` that select files by something other than their name.
const NARROWING_TESTS: &str =
    "-?time -?min -newer* -size -empty -user -group -perm -*regex -*lname -xtype -inum -samefile";

/// Which files a search selects.
#[derive(Default)]
struct FileSearch<'a> {
    roots: Vec<&'a str>,
    /// Globs, of which a file's name must match one.
    names: Vec<&'a str>,
    /// Whether some other test selects only part of the files.
    narrowed: bool,
}

impl FileSearch<'_> {
    /// Globs that stand for what the search finds.
    fn results(&self, shell: &mut Shell) -> Vec<String> {
        let roots = if self.roots.is_empty() {
            &["."]
        } else {
            &self.roots[..]
        };
        let mut found = Vec::new();
        for root in roots {
            if self.names.is_empty() {
                let entry = if self.narrowed { SOME_ENTRY } else { "*" };
                found.push(format!("{root}/{entry}"));
            }
            for name in &self.names {
                if !shell.charge(root.len() + name.len()) {
                    break;
                }
                found.push(format!("{root}/**/{name}"));
            }
        }
        found
    }
}

/// What the arguments of `find` ask for.
#[derive(Default)]
struct FindCommand<'a> {
    search: FileSearch<'a>,
    deletes: bool,
    /// The commands of `-exec` and its like.
    commands: Vec<Vec<String>>,
    /// The files of `-fprint` and its like.
    output_files: Vec<&'a String>,
}

fn parse_find(words: &[String]) -> FindCommand<'_> {
    let (_, words) = split_leading(words, |word| in_list("-H -L -P -E", word));
    let (roots, expression) = split_leading(words, |word| {
        !is_option(word)
            && !in_list(
                "( \
        !",
                word,
            )
    });
    let mut find = FindCommand::default();
    find.search.roots = roots.iter().map(String::as_str).collect();

    let mut negated = false;
    let mut words = expression.iter().peekable();
    while let Some(word) = words.next() {
        match word.as_str() {
            "-name" | "-iname" | "-path" | "-ipath" | "-wholename" => {
                if let Some(glob) = words.next()
                    && !negated
                {
                    let name = glob.trim_start_matches("./").trim_start_matches("*/");
                    find.search.names.push(name);
                }
            }
            // What was named so far is skipped, unless an action follows at once.
            "-prune" if words.peek().is_some_and(|next| in_list("-o -or", next)) => {
                find.search.names.clear();
            }
            "-delete" => find.deletes = true,
            "-exec" | "-execdir" | "-ok" | "-okdir" => {
                let command = words.by_ref().take_while(|word| !in_list("; +", word));
                find.commands.push(command.cloned().collect());
            }
            "-fprint" | "-fprintf" | "-fls" => find.output_files.extend(words.next()),
            // The `l` is that of `-type l`.
            test => find.search.narrowed |= in_glob_list(NARROWING_TESTS, test) || test == "l",
        }
        negated = in_list("! -not", word) || (negated && word == "(");
    }
    find
}

pub fn find(shell: &mut Shell, call: Invocation) -> KnownOutput {
    let find = parse_find(call.words);
    shell.access_all(FileAccess::Write, &find.output_files);
    let found = find.search.results(shell);
    if find.deletes {
        shell.access_all(FileAccess::Delete, &found);
    }
    if find.commands.is_empty() {
        return Some(found.join("\n") + "\n");
    }
    let mut output = String::new();
    for command in &find.commands {
        output += &run_for_each(shell, command, "{}", &found);
    }
    Some(output)
}

pub fn fd(shell: &mut Shell, call: Invocation) -> KnownOutput {
    let (words, exec) = split_leading(call.words, |word| {
        !in_list(
            "-x -X --exec \
        --exec-batch",
            word,
        )
    });
    let args = ParsedArgs::parse(
        words,
        "-e -t -d -E --extension --type --max-depth --exclude",
    );
    let extensions = args.values("-e --extension");
    let globs: Vec<_> = extensions
        .iter()
        .map(|extension| format!("*.{extension}"))
        .collect();
    let search = FileSearch {
        roots: args.operands_from(1).to_vec(),
        names: globs.iter().map(String::as_str).collect(),
        narrowed: !matches!(args.operand(0), "" | "."),
    };
    let found = search.results(shell);
    let [_option, command @ ..] = exec else {
        return Some(found.join("\n") + "\n");
    };
    Some(run_for_each(
        shell,
        &with_placeholder(command, "{}"),
        "{}",
        &found,
    ))
}

pub fn ls(_: &mut Shell, call: Invocation) -> KnownOutput {
    let args = call.args("-I --ignore");
    if args.operands.is_empty() {
        return Some("*\n".to_owned());
    }
    let mut listing = String::new();
    for path in &args.operands {
        listing += path;
        let lists_contents = !args.has("-d") && !base_name(path).contains('*');
        if lists_contents {
            listing += "/*";
        }
        listing.push('\n');
    }
    Some(listing)
}

/// Handles `xargs` and GNU `parallel`.
pub fn xargs(shell: &mut Shell, call: Invocation) -> KnownOutput {
    let args = call.leading_args(
        "-I -n -P -L -s -d -E -a -j -J --max-args --max-procs --delimiter --arg-file --jobs",
    );
    shell.access_all(FileAccess::Read, args.values("-a --arg-file"));

    // `parallel` takes its items after `:::`, if they are not on standard input.
    let (command, listed) = split_leading(args.rest, |word| word != ":::");
    let mut items = listed.to_vec();
    items.retain(|word| word != ":::");
    if items.is_empty() {
        items = call.input.split_whitespace().map(str::to_owned).collect();
    }
    if items.is_empty() {
        items.push(OPAQUE.to_owned());
    }
    if command.is_empty() {
        return Some(items.join(" "));
    }

    let placeholder = args.value("-I -J --replace").unwrap_or("{}");
    let output = if call.name == "parallel" {
        let script = with_placeholder(command, placeholder).join(" ");
        let command = ["sh".to_owned(), "-c".to_owned(), script];
        run_for_each(shell, &command, placeholder, &items)
    } else if args.has("-I -J -i --replace") {
        run_for_each(shell, command, placeholder, &items)
    } else {
        shell.subshell(|shell| shell.run(&[command, &items].concat(), ""))
    };
    Some(output)
}

/// The command, with the placeholder added as its last argument unless it is there already.
fn with_placeholder(command: &[String], placeholder: &str) -> Vec<String> {
    let mut words = command.to_vec();
    if !words.iter().any(|word| word.contains(placeholder)) {
        words.push(placeholder.to_owned());
    }
    words
}

/// Runs a command once for each item, with the item in place of the placeholder.
fn run_for_each(
    shell: &mut Shell,
    command: &[String],
    placeholder: &str,
    items: &[String],
) -> String {
    let size: usize = command.iter().map(String::len).sum();
    let uses: usize = command
        .iter()
        .map(|word| word.matches(placeholder).count())
        .sum();
    let mut output = String::new();
    for item in items {
        if shell.charge(size + uses * item.len()) {
            let words: Vec<_> = command
                .iter()
                .map(|word| word.replace(placeholder, item))
                .collect();
            output += &shell.subshell(|shell| shell.run(&words, ""));
        }
    }
    output
}
