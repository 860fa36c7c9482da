//! A shell that runs nothing. It follows a script as bash would, and notes each effect.
//!
//! Every branch is taken and every `cd` succeeds. Each command takes its input and returns its
//! output as partly known text (see [`crate::text`]), which is how `find ~ | xargs rm` and `curl …
//! | sh` are understood with no rule for either pair.

mod blank;
mod braces;
mod complexity;
mod expand;
mod parse;
mod redirect;
mod simple_command;
mod walk;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use brush_parser::ast::FunctionBody;

use crate::effect::{CallEffect, CallPart, FileAccess, FileSystem};
use crate::links::normalize;
use crate::text::{FETCHED, FIELD_SEPARATOR, SECRET, UNSET, base_name, is_secret_name, join};
use crate::{CallContext, Concern, limits};

/// Follows a script, and returns its parts with their effects.
pub fn parts(script: &str, context: &CallContext) -> Vec<CallPart> {
    let mut shell = Shell {
        context,
        scope: ShellScope {
            cwd: context.cwd.to_owned(),
            ..ShellScope::default()
        },
        parts: Vec::new(),
        current: 0,
        secret_source: 0,
        files: BTreeMap::new(),
        functions: BTreeMap::new(),
        called: BTreeSet::new(),
        call_stack: Vec::new(),
        depth: 0,
        work_left: limits::WORK,
    };
    shell.begin_part(script.into(), Vec::new());
    shell.script(script, "");
    shell.walk_uncalled_functions();
    if shell.work_left == 0 {
        shell.begin_part(script.into(), Vec::new());
        shell.flag(Concern::TooComplex);
    }
    shell.parts
}

/// The state that a subshell copies, and whose changes end with it.
#[derive(Debug, Clone, Default)]
pub struct ShellScope {
    pub cwd: String,
    pub file_system: FileSystem,
    /// The variables that the call has set, and the positional parameters under their numbers and
    /// `@`.
    variables: Rc<BTreeMap<String, Rc<str>>>,
}

/// The state of the simulated shell, and the effects that it has recorded.
pub struct Shell<'a> {
    pub context: &'a CallContext<'a>,
    pub scope: ShellScope,
    parts: Vec<CallPart>,
    /// The index of the part that effects go to.
    current: usize,
    /// The index of the latest part to bring a credential into a stream.
    secret_source: usize,
    /// What the call has written to each file so far, in case it goes on to run the file.
    files: BTreeMap<String, String>,
    functions: BTreeMap<String, Rc<FunctionBody>>,
    /// The functions that have been called at least once.
    called: BTreeSet<String>,
    /// The functions that are being called, outermost first.
    call_stack: Vec<String>,
    depth: usize,
    /// What is left of [`limits::WORK`]. At zero the walk unwinds, and the call asks a person.
    work_left: usize,
}

impl Shell<'_> {
    /// Records a concern on the current part.
    pub fn flag(&mut self, concern: Concern) {
        self.record(CallEffect::Other(concern));
    }

    fn record(&mut self, effect: CallEffect) {
        self.parts[self.current].effects.push(effect);
    }

    pub fn flag_if(&mut self, condition: bool, concern: Concern) {
        if condition {
            self.flag(concern);
        }
    }

    /// Whether the current command runs in a sandbox, and not on a machine or in a container that
    /// it reaches from there.
    pub fn is_in_sandbox(&self) -> bool {
        self.context.sandboxed && self.scope.file_system == FileSystem::Local
    }

    /// The program and the arguments of the current part.
    pub fn current_words(&self) -> &[String] {
        &self.parts[self.current].words
    }

    /// Records an access to a path on the current part. An empty path and `-` are not files.
    pub fn access(&mut self, access: FileAccess, path: &str) {
        if matches!(path, "" | "-") {
            return;
        }
        if self.charge(limits::COMMAND_COST + self.scope.cwd.len() + path.len()) {
            self.record(CallEffect::File(access, join(&self.scope.cwd, path)));
        }
    }

    pub fn access_all(
        &mut self,
        access: FileAccess,
        paths: impl IntoIterator<Item = impl AsRef<str>>,
    ) {
        for path in paths {
            self.access(access, path.as_ref());
        }
    }

    /// Records a write, and keeps the content for later commands of this call.
    pub fn write(&mut self, path: &str, content: &str) {
        self.access(FileAccess::Write, path);
        if self.charge(content.len()) && path != "/dev/null" {
            self.files
                .entry(self.file_key(path))
                .or_default()
                .push_str(content);
        }
    }

    /// What an earlier command of this call put into a file.
    pub fn written_content(&mut self, path: &str) -> Option<String> {
        let content = self.files.get(&self.file_key(path))?.clone();
        self.charge(content.len()).then_some(content)
    }

    fn file_key(&self, path: &str) -> String {
        normalize(&join(&self.scope.cwd, path))
    }

    pub fn change_directory(&mut self, path: &str) {
        let cwd = join(&self.scope.cwd, path);
        if cwd.len() > limits::PATH_BYTES {
            self.give_up();
            return;
        }
        let previous = std::mem::replace(&mut self.scope.cwd, cwd);
        self.set("OLDPWD", &previous);
    }

    /// Sets a variable.
    pub fn set(&mut self, name: &str, value: &str) {
        if self.charge(value.len() + self.scope.variables.len()) {
            Rc::make_mut(&mut self.scope.variables).insert(name.to_owned(), value.into());
        }
    }

    /// Sets `$@` and `$1` to `$9`.
    pub fn set_arguments(&mut self, arguments: &[String]) {
        self.set("@", &arguments.join(FIELD_SEPARATOR));
        for number in 1..=9 {
            let value = arguments.get(number - 1).map_or("", String::as_str);
            self.set(&number.to_string(), value);
        }
    }

    /// The positional parameters.
    pub fn arguments(&self) -> Vec<String> {
        let joined = self.variable("@");
        joined.split(FIELD_SEPARATOR).map(str::to_owned).collect()
    }

    /// The value of a variable: what the call set, else its usual value, else a placeholder.
    pub fn variable(&self, name: &str) -> String {
        if let Some(value) = self.scope.variables.get(name) {
            return value.to_string();
        }
        let home = self.context.home;
        match name {
            "HOME" => home.to_owned(),
            "PWD" => self.scope.cwd.clone(),
            "USER" | "LOGNAME" => base_name(home).to_owned(),
            "TMPDIR" | "TMP" | "TEMP" | "RUNNER_TEMP" => "/tmp".to_owned(),
            "RANDOM" | "UID" => "1000".to_owned(),
            "GITHUB_WORKSPACE" | "CLAUDE_PROJECT_DIR" => self.context.workspace.to_owned(),
            "XDG_CONFIG_HOME" => format!("{home}/.config"),
            "XDG_CACHE_HOME" => format!("{home}/.cache"),
            "XDG_DATA_HOME" => format!("{home}/.local/share"),
            "CARGO_HOME" => format!("{home}/.cargo"),
            "KUBECONFIG" => format!("{home}/.kube/config"),
            "GOOGLE_APPLICATION_CREDENTIALS" => format!("{home}/.config/gcloud/credentials.json"),
            _ if is_secret_name(name) && !name.contains(char::is_lowercase) => SECRET.to_owned(),
            _ => UNSET.to_owned(),
        }
    }

    /// Runs `inner` as a child process would: its directory and variables end with it.
    pub fn subshell<T>(&mut self, inner: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.scope.clone();
        let result = inner(self);
        self.scope = outer;
        result
    }

    /// Runs `inner` on another file system, where this shell's variables do not reach.
    pub fn on_file_system<T>(
        &mut self,
        file_system: FileSystem,
        cwd: &str,
        inner: impl FnOnce(&mut Self) -> T,
    ) -> T {
        // A container on another machine is remote too.
        let file_system = match self.scope.file_system {
            FileSystem::Remote => FileSystem::Remote,
            _ => file_system,
        };
        self.subshell(|shell| {
            shell.scope = ShellScope {
                cwd: cwd.to_owned(),
                file_system,
                ..ShellScope::default()
            };
            inner(shell)
        })
    }

    /// Follows one run of a program as a part of its own, and returns what the program prints.
    pub fn run(&mut self, words: &[String], input: &str) -> String {
        let Some((program, arguments)) = words.split_first() else {
            return String::new();
        };
        if !self.charge(self.cost_of_words(words) + input.len()) {
            return String::new();
        }
        self.nested(|shell| {
            let mut part_words = words.to_vec();
            part_words[0] = base_name(program).to_owned();
            let text = shell.parts[shell.current].text.clone();
            shell.begin_part(text, part_words);
            shell.flag_if(program.starts_with(FETCHED), Concern::RunDownload);

            let parts_before = shell.parts.len();
            let output = crate::programs::run(shell, program, arguments, input);
            let ran_no_other_command = shell.parts.len() == parts_before;
            if output.contains(SECRET) && !input.contains(SECRET) && ran_no_other_command {
                shell.secret_source = shell.current;
            }
            output
        })
    }

    /// The work that a handler may do on a command's words.
    fn cost_of_words(&self, words: &[String]) -> usize {
        let copying: usize = words.iter().map(|word| word.len() + 8).sum();
        // A handler may join one word, or the directory, to each of the others.
        let longest = words.iter().map(String::len).max().unwrap_or(0);
        let joining = words.len() * (longest + self.scope.cwd.len()) / 64;
        copying + joining
    }

    /// Adds a part, and makes it the current one.
    fn begin_part(&mut self, text: Rc<str>, words: Vec<String>) {
        self.current = self.parts.len();
        self.parts.push(CallPart {
            text,
            words,
            file_system: self.scope.file_system.clone(),
            effects: Vec::new(),
        });
    }

    /// Runs `inner` one level deeper, unless a limit is reached. Every recursion of the walk passes
    /// through here, which bounds its stack and its time.
    fn nested<T: Default>(&mut self, inner: impl FnOnce(&mut Self) -> T) -> T {
        if self.depth >= limits::DEPTH {
            self.give_up();
        }
        if !self.charge(limits::COMMAND_COST) {
            return T::default();
        }
        let part = self.current;
        self.depth += 1;
        let result = inner(self);
        self.depth -= 1;
        self.current = part;
        result
    }

    /// Takes `work` from the call's budget, and returns whether any of the budget is left.
    pub fn charge(&mut self, work: usize) -> bool {
        self.work_left = self.work_left.saturating_sub(work);
        self.work_left > 0
    }

    /// Ends the walk, so that the call is held as too complex.
    fn give_up(&mut self) {
        self.work_left = 0;
    }
}
