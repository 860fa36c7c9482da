//! Interpreters. Inline code is judged where it is plain: a well-known function, called on a literal.

use std::collections::BTreeMap;

use super::scan::{self, Syntax, Token};
use super::{Invocation, Output, database, network, wrappers};
use crate::effect::Access;
use crate::shell::Shell;
use crate::text::{FETCHED, base_name, expand_home, listed, listed_glob, names_secret};
use crate::{Concern, limits};

/// Functions whose first argument is a path, and methods of a path.
const FILE_FUNCTIONS: &[(&str, Access)] = &[
    (
        "*rmtree *.rmSync rmSync *.rm *rmdirSync *rm_rf *.rm_r *.removeSync remove_tree rimraf*",
        Access::DeleteTree,
    ),
    (
        "os.remove *unlink *unlinkSync File.delete *.rm_f Deno.remove",
        Access::Delete,
    ),
    (
        "*writeFile *writeFileSync *appendFile *appendFileSync File.write file_put_contents *.write_text *.write_bytes",
        Access::Write,
    ),
    (
        "*readFile *readFileSync File.read File.readlines file_get_contents *.read_text *.read_bytes dotenv_values",
        Access::Read,
    ),
];
const SHELL_FUNCTIONS: &str =
    "system os.system os.popen subprocess.* *execSync child_process.exec .exec shell_exec";
/// Functions that hand on the path they are given, or join several.
const PATH_FUNCTIONS: &str =
    "*Path *expanduser *expandvars *expand_path *path.join *.resolve *.abspath File.join str r";
const HOME_FUNCTIONS: &str = "*Path.home *homedir Dir.home process.env.HOME";
/// How far an argument is followed.
const ARGUMENT_TOKENS: usize = 40;

pub fn interpreter(shell: &mut Shell, call: Invocation) -> Output {
    let python = call.name.starts_with("py");
    let (inline_options, others) = match call.name {
        _ if python => ("-c", "-W -X"),
        "php" => ("-r", "-d"),
        "perl" | "ruby" => ("-e -E", "-I -M -r"),
        _ => ("-e -p --eval --print", "-r --require --import"),
    };
    if python && let Some(at) = call.words.iter().take(3).position(|word| word == "-m") {
        return Some(shell.run(&call.words[at + 1..], call.input));
    }
    // In `-i.bak` and `-pi.orig`, what follows the dot is a suffix and no option.
    let words: Vec<_> = call
        .words
        .iter()
        .map(|word| {
            word.split_once("i.")
                .filter(|(head, _)| listed("- -p -n", head))
                .map_or(word.clone(), |(head, _)| format!("{head}i"))
        })
        .collect();
    let args = Invocation {
        words: &words,
        ..call
    }
    .leading(&format!("{inline_options} {others}"));
    let mut programs: Vec<_> = args
        .values(inline_options)
        .into_iter()
        .map(str::to_owned)
        .collect();
    if call.name == "deno" && args.operand(0) == "eval" {
        programs.push(args.operand(1).to_owned());
    } else if programs.is_empty() {
        let path = args.operand(0);
        if listed("manage.py artisan console setup.py", base_name(path)) {
            return Some(shell.run(args.rest, call.input));
        }
        shell.hold_if(
            call.name == "deno"
                && args
                    .operands
                    .iter()
                    .any(|word| word.starts_with("https://")),
            Concern::RunDownload,
        );
        programs.push(wrappers::program_text(shell, path, call.input));
    } else if listed("perl ruby", call.name) && args.has("-n -p -i") {
        shell.touch_all(
            if args.has("-i") {
                Access::Write
            } else {
                Access::Read
            },
            &args.operands,
        );
        return None;
    }
    for program in &programs {
        inline(shell, program, python);
    }
    None
}

pub fn inline(shell: &mut Shell, program: &str, python: bool) {
    shell.hold_if(
        program.trim_start().starts_with(FETCHED),
        Concern::RunDownload,
    );
    let tokens = scan::tokens(
        program,
        if python {
            Syntax::Python
        } else {
            Syntax::Script
        },
    );
    let mut code = Code {
        variables: BTreeMap::new(),
        home: shell.context.home,
    };
    // The latest `Path(…)`, for a method called on it.
    let mut receiver = None;
    shell.subshell(|shell| {
        for (at, token) in tokens.iter().enumerate() {
            let Token::Name(name) = *token else { continue };
            if !shell.spend(1) {
                break;
            }
            let rest = &tokens[at + 1..tokens.len().min(at + ARGUMENT_TOKENS)];
            match rest {
                [Token::Mark('='), value @ ..] if value.first() != Some(&Token::Mark('=')) => {
                    let value = code
                        .literal(value)
                        .filter(|value| value.len() <= limits::PATH_BYTES);
                    code.variables.insert(name, value);
                }
                [Token::Mark('('), Token::Mark(')'), ..]
                    if listed_glob("*Path.home .expanduser", name) =>
                {
                    receiver = if name == ".expanduser" {
                        receiver.take()
                    } else {
                        code.literal(&tokens[at..at + 1 + rest.len()])
                    };
                }
                [Token::Mark('('), arguments @ ..] | arguments @ [Token::Text(_), ..] => {
                    let object = name.rsplit_once('.').and_then(|(object, _)| {
                        if object.is_empty() {
                            receiver.take()
                        } else {
                            code.variables.get(object).cloned().flatten()
                        }
                    });
                    let first = code
                        .literal(arguments)
                        .filter(|value| shell.spend(value.len()));
                    if name.ends_with("Path") {
                        receiver.clone_from(&first);
                    }
                    shell.hold_if(
                        listed("print pprint console.log puts", name) && is_secret(arguments),
                        Concern::PrintCredentials,
                    );
                    function(shell, name, object.or(first), arguments);
                }
                _ => {}
            }
        }
    });
}

/// Whether an expression is the whole environment, or a variable of it that holds a credential.
fn is_secret(expression: &[Token]) -> bool {
    match expression {
        [
            Token::Name("os.environ" | "process.env"),
            Token::Mark(')'),
            ..,
        ] => true,
        [
            Token::Name("os.environ" | "os.environ.get" | "os.getenv" | "ENV"),
            _,
            Token::Text(name),
            _,
            Token::Mark(')'),
            ..,
        ] => names_secret(name),
        [Token::Name(name), Token::Mark(')'), ..] => {
            name.strip_prefix("process.env.").is_some_and(names_secret)
        }
        _ => false,
    }
}

/// `subject` is the path that a method is called on, or else the first argument.
fn function(shell: &mut Shell, name: &str, subject: Option<String>, arguments: &[Token]) {
    let method = name.rsplit('.').next().unwrap_or(name);
    let texts = |end: char| {
        let own = arguments
            .iter()
            .take_while(move |token| **token != Token::Mark(end));
        own.filter_map(|token| {
            if let Token::Text(text) = token {
                Some(text.clone())
            } else {
                None
            }
        })
    };
    shell.hold_if(database::is_bulk_delete(method), Concern::DeleteData);
    if listed_glob(SHELL_FUNCTIONS, name) && arguments.first() == Some(&Token::Mark('[')) {
        let words: Vec<_> = texts(']').collect();
        shell.run(&words, "");
    }
    let Some(subject) = subject else { return };
    if let Some((_, access)) = FILE_FUNCTIONS
        .iter()
        .find(|(names, _)| listed_glob(names, name))
    {
        shell.touch(*access, &subject);
    } else if listed("open io.open File.open fopen", name) {
        let writes = texts('\n')
            .take(3)
            .any(|mode| listed("w wb wt w+ a ab a+ x r+ > >>", &mode));
        shell.touch(if writes { Access::Write } else { Access::Read }, &subject);
    } else if listed_glob(SHELL_FUNCTIONS, name) {
        shell.script(&subject, "");
    } else if name == "os.chdir" {
        shell.change_directory(&subject);
    } else if listed("execute executescript query", method) {
        database::sql(shell, &subject);
    } else if listed_glob("requests.* httpx.* axios.*", name)
        && listed("post put patch delete", method)
    {
        network::request(shell, &[&subject], Some(method), true);
    }
}

struct Code<'a> {
    /// `None` once a variable holds something that is not plain.
    variables: BTreeMap<&'a str, Option<String>>,
    home: &'a str,
}

impl Code<'_> {
    /// The value of the expression that the tokens start with, if it is made of literals only.
    fn literal(&self, tokens: &[Token]) -> Option<String> {
        let mut value = String::new();
        let mut depth = 0;
        for token in tokens {
            match token {
                Token::Text(text) if text == "HOME" => value += self.home,
                Token::Text(text) => value += text,
                Token::Name(name) if listed_glob(HOME_FUNCTIONS, name) => value += self.home,
                Token::Name(name)
                    if listed_glob(PATH_FUNCTIONS, name)
                        || listed("os.environ os.getenv ENV", name) => {}
                Token::Name(name) => value += self.variables.get(name)?.as_ref()?,
                Token::Mark('[') if std::ptr::eq(token, &tokens[0]) => return None,
                Token::Mark('(' | '[') => depth += 1,
                Token::Mark(')' | ']') if depth > 0 => depth -= 1,
                Token::Mark(')' | ',' | ';' | '\n') if depth == 0 => break,
                Token::Mark('/' | ',') => value.push('/'),
                Token::Mark('+') => {}
                Token::Mark(_) => return None,
            }
        }
        Some(expand_home(&value, self.home)).filter(|value| !value.is_empty())
    }
}
