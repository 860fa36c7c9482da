//! Finds effects in the code that an interpreter is given.
//!
//! Only the obvious ones are found: a well-known function that is called on a literal.

use std::collections::BTreeMap;

use super::lexer::{self, CodeToken, Language};
use super::network::HttpRequest;
use super::own_database::flag_unless_own;
use super::{database, network};
use crate::effect::FileAccess;
use crate::shell::Shell;
use crate::text::{FETCHED, after_last, expand_home, in_glob_list, in_list, is_secret_name};
use crate::{Concern, limits};

/// Functions whose first argument is a path, and methods of a path.
const FILE_FUNCTIONS: &[(&str, FileAccess)] = &[
    (
        "*rmtree *.rmSync rmSync *.rm *rmdirSync *rm_rf *.rm_r *.removeSync remove_tree rimraf*",
        FileAccess::DeleteTree,
    ),
    (
        "os.remove *unlink *unlinkSync File.delete *.rm_f Deno.remove",
        FileAccess::Delete,
    ),
    (
        "*writeFile *writeFileSync *appendFile *appendFileSync File.write file_put_contents \
         *.write_text *.write_bytes",
        FileAccess::Write,
    ),
    (
        "*readFile *readFileSync File.read File.readlines file_get_contents *.read_text \
         *.read_bytes dotenv_values",
        FileAccess::Read,
    ),
];
/// Functions that run a command.
const SHELL_FUNCTIONS: &str =
    "system os.system os.popen subprocess.* *execSync child_process.exec .exec shell_exec";
/// Functions that hand on the path they are given, or join several.
const PATH_FUNCTIONS: &str =
    "*Path *expanduser *expandvars *expand_path *path.join *.resolve *.abspath File.join str r";
const HOME_FUNCTIONS: &str = "*Path.home *homedir Dir.home process.env.HOME";
/// How many tokens of a call or an assignment are looked at.
const ARGUMENT_TOKENS: usize = 40;

/// Records the effects of a program's source code.
pub fn follow(shell: &mut Shell, source: &str, language: Language) {
    shell.flag_if(
        source.trim_start().starts_with(FETCHED),
        Concern::RunDownload,
    );
    let tokens = lexer::tokens(source, language);
    let mut evaluator = CodeEvaluator {
        variables: BTreeMap::new(),
        latest_path: None,
        home: shell.context.home,
    };
    shell.subshell(|shell| {
        for (at, token) in tokens.iter().enumerate() {
            let CodeToken::Name(name) = *token else {
                continue;
            };
            if !shell.charge(1) {
                break;
            }
            let end = tokens.len().min(at + ARGUMENT_TOKENS);
            evaluator.visit_name(shell, name, &tokens[at..end]);
        }
    });
}

/// Whether an expression is the whole environment, or a variable of it that holds a credential.
fn is_secret(expression: &[CodeToken]) -> bool {
    match expression {
        [
            CodeToken::Name("os.environ" | "process.env"),
            CodeToken::Symbol(')'),
            ..,
        ] => true,
        [
            CodeToken::Name("os.environ" | "os.environ.get" | "os.getenv" | "ENV"),
            _,
            CodeToken::Literal(name),
            _,
            CodeToken::Symbol(')'),
            ..,
        ] => is_secret_name(name),
        [CodeToken::Name(name), CodeToken::Symbol(')'), ..] => name
            .strip_prefix("process.env.")
            .is_some_and(is_secret_name),
        _ => false,
    }
}

/// Records the effects of one function call. `subject` is the path that a method is called on, or
/// else the first argument.
fn follow_call(shell: &mut Shell, name: &str, subject: Option<String>, arguments: &[CodeToken]) {
    let method = after_last(name, '.');
    let runs_command = in_glob_list(SHELL_FUNCTIONS, name);
    if database::is_bulk_delete(method) {
        flag_unless_own(shell, Concern::DeleteData);
    }
    if runs_command && arguments.first() == Some(&CodeToken::Symbol('[')) {
        shell.run(&literals_before(arguments, ']'), "");
    }
    let Some(subject) = subject else {
        return;
    };
    if let Some(access) = file_access(name, arguments) {
        shell.access(access, &subject);
    } else if runs_command {
        shell.script(&subject, "");
    } else if name == "os.chdir" {
        shell.change_directory(&subject);
    } else if in_list("execute executescript query", method) {
        database::follow_sql(shell, &subject);
    } else if in_glob_list("requests.* httpx.* axios.*", name)
        && in_list("post put patch delete", method)
    {
        let request = HttpRequest {
            urls: &[&subject],
            method: Some(method),
            has_body: true,
        };
        network::follow_request(shell, request);
    }
}

/// What a function does to the file that it is called on, if it is a known file function.
fn file_access(name: &str, arguments: &[CodeToken]) -> Option<FileAccess> {
    for (names, access) in FILE_FUNCTIONS {
        if in_glob_list(names, name) {
            return Some(*access);
        }
    }
    if !in_list("open io.open File.open fopen", name) {
        return None;
    }
    let has_write_mode = literals_before(arguments, '\n')
        .iter()
        .take(3)
        .any(|mode| in_list("w wb wt w+ a ab a+ x r+ > >>", mode));
    Some(if has_write_mode {
        FileAccess::Write
    } else {
        FileAccess::Read
    })
}

/// The string literals that come before the symbol `end`.
fn literals_before(tokens: &[CodeToken], end: char) -> Vec<String> {
    let mut literals = Vec::new();
    for token in tokens {
        match token {
            CodeToken::Symbol(symbol) if *symbol == end => break,
            CodeToken::Literal(text) => literals.push(text.clone()),
            _ => {}
        }
    }
    literals
}

/// Works out the values of expressions that are made of literals.
struct CodeEvaluator<'a> {
    /// A variable's value is `None` once it holds something that is not known.
    variables: BTreeMap<&'a str, Option<String>>,
    /// The value of the latest `Path(…)`, for a method that is called on it.
    latest_path: Option<String>,
    home: &'a str,
}

impl<'a> CodeEvaluator<'a> {
    /// Handles an assignment to `name` or a call of it. `expression` starts with the name.
    fn visit_name(&mut self, shell: &mut Shell, name: &'a str, expression: &[CodeToken]) {
        use CodeToken::{Literal, Symbol};

        match &expression[1..] {
            // This is a comparison.
            [Symbol('='), Symbol('='), ..] => {}
            [Symbol('='), value @ ..] => {
                let value = self.evaluate(value);
                let value = value.filter(|value| value.len() <= limits::PATH_BYTES);
                self.variables.insert(name, value);
            }
            // The latest path has had its `~` expanded already.
            [Symbol('('), Symbol(')'), ..] if name == ".expanduser" => {}
            [Symbol('('), Symbol(')'), ..] if name.ends_with("Path.home") => {
                self.latest_path = self.evaluate(expression);
            }
            // Ruby and Perl need no parentheses.
            [Symbol('('), arguments @ ..] | arguments @ [Literal(_), ..] => {
                self.visit_call(shell, name, arguments);
            }
            _ => {}
        }
    }

    fn visit_call(&mut self, shell: &mut Shell, name: &str, arguments: &[CodeToken]) {
        let receiver = match name.rsplit_once('.') {
            Some(("", _)) => self.latest_path.take(),
            Some((variable, _)) => self.variable(variable).map(str::to_owned),
            None => None,
        };
        let mut first_argument = self.evaluate(arguments);
        if let Some(value) = &first_argument
            && !shell.charge(value.len())
        {
            first_argument = None;
        }
        if name.ends_with("Path") {
            self.latest_path.clone_from(&first_argument);
        }
        let prints = in_list("print pprint console.log puts", name);
        shell.flag_if(prints && is_secret(arguments), Concern::PrintCredentials);
        follow_call(shell, name, receiver.or(first_argument), arguments);
    }

    fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name)?.as_deref()
    }

    /// The value of the expression that the tokens start with, if it is made of literals only.
    fn evaluate(&self, tokens: &[CodeToken]) -> Option<String> {
        use CodeToken::{Literal, Name, Symbol};

        let is_list = tokens.first() == Some(&Symbol('['));
        if is_list {
            return None;
        }
        let mut value = String::new();
        let mut depth = 0;
        for token in tokens {
            match token {
                Literal(text) if text == "HOME" => value += self.home,
                Literal(text) => value += text,
                Name(name) if in_glob_list(HOME_FUNCTIONS, name) => value += self.home,
                Name(name) if in_glob_list(PATH_FUNCTIONS, name) => {}
                Name("os.environ" | "os.getenv" | "ENV") => {}
                Name(name) => value += self.variable(name)?,
                Symbol('(' | '[') => depth += 1,
                Symbol(')' | ']') if depth > 0 => depth -= 1,
                Symbol(')' | ',' | ';' | '\n') if depth == 0 => break,
                Symbol('/' | ',') => value.push('/'),
                Symbol('+') => {}
                Symbol(_) => return None,
            }
        }
        let value = expand_home(&value, self.home);
        if value.is_empty() { None } else { Some(value) }
    }
}
