//! A shell that runs nothing. It follows a script as bash would, and notes each effect.
//!
//! Every branch is taken and every `cd` succeeds. Each command takes its input and returns its output as
//! partly known text (see [`crate::text`]), which is how `find ~ | xargs rm` and `curl … | sh` are
//! understood with no rule for either pair.

mod braces;
mod expand;
mod outline;
mod parse;
mod redirect;
mod walk;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use brush_parser::ast::FunctionBody;

use crate::effect::{Access, Effect, Part, Site};
use crate::text::{FETCHED, FIELD, SECRET, UNSET, base_name, join, names_secret};
use crate::{Concern, Context, LinkMap, Links, limits};

pub fn parts(script: &str, context: &Context) -> Vec<Part> {
    let mut shell = Shell {
        context,
        scope: Scope {
            cwd: context.cwd.to_owned(),
            ..Scope::default()
        },
        parts: Vec::new(),
        current: 0,
        secret_source: 0,
        files: BTreeMap::new(),
        functions: BTreeMap::new(),
        called: BTreeSet::new(),
        calling: Vec::new(),
        depth: 0,
        work: limits::WORK,
    };
    shell.begin(script.into(), Vec::new());
    shell.script(script, "");
    shell.uncalled_functions();
    if shell.work == 0 {
        shell.begin(script.into(), Vec::new());
        shell.hold(Concern::TooComplex);
    }
    shell.parts
}

/// What a subshell copies.
#[derive(Debug, Clone, Default)]
pub struct Scope {
    pub cwd: String,
    pub site: Site,
    /// Positional parameters are here too, under their numbers and `@`.
    variables: Rc<BTreeMap<String, Rc<str>>>,
}

pub struct Shell<'a> {
    pub context: &'a Context<'a>,
    pub scope: Scope,
    parts: Vec<Part>,
    /// The part that effects go to.
    current: usize,
    /// The latest part to bring a credential into a stream.
    secret_source: usize,
    /// What the call has written so far, in case it goes on to run it.
    files: BTreeMap<String, String>,
    functions: BTreeMap<String, Rc<FunctionBody>>,
    called: BTreeSet<String>,
    calling: Vec<String>,
    depth: usize,
    /// What is left of [`limits::WORK`]. At zero the walk unwinds and the call asks.
    work: usize,
}

impl Shell<'_> {
    pub fn hold(&mut self, concern: Concern) {
        self.parts[self.current]
            .effects
            .push(Effect::Other(concern));
    }

    pub fn hold_if(&mut self, condition: bool, concern: Concern) {
        if condition {
            self.hold(concern);
        }
    }

    pub fn touch(&mut self, access: Access, path: &str) {
        if !matches!(path, "" | "-") && self.spend(limits::STEP + self.scope.cwd.len() + path.len())
        {
            let path = join(&self.scope.cwd, path);
            self.parts[self.current]
                .effects
                .push(Effect::File(access, path));
        }
    }

    pub fn touch_all(&mut self, access: Access, paths: impl IntoIterator<Item = impl AsRef<str>>) {
        for path in paths {
            self.touch(access, path.as_ref());
        }
    }

    pub fn write(&mut self, path: &str, content: &str) {
        self.touch(Access::Write, path);
        if self.spend(content.len()) && path != "/dev/null" {
            self.files
                .entry(self.file_key(path))
                .or_default()
                .push_str(content);
        }
    }

    /// What an earlier command of this call put into a file.
    pub fn written(&mut self, path: &str) -> Option<String> {
        let content = self.files.get(&self.file_key(path))?.clone();
        self.spend(content.len()).then_some(content)
    }

    fn file_key(&self, path: &str) -> String {
        LinkMap::default().resolve(&join(&self.scope.cwd, path))
    }

    pub fn change_directory(&mut self, path: &str) {
        let cwd = join(&self.scope.cwd, path);
        if cwd.len() > limits::PATH_BYTES {
            self.work = 0;
        } else {
            let previous = std::mem::replace(&mut self.scope.cwd, cwd);
            self.set("OLDPWD", &previous);
        }
    }

    pub fn set(&mut self, name: &str, value: &str) {
        if self.spend(value.len() + self.scope.variables.len()) {
            Rc::make_mut(&mut self.scope.variables).insert(name.to_owned(), value.into());
        }
    }

    pub fn set_arguments(&mut self, arguments: &[String]) {
        self.set("@", &arguments.join(FIELD));
        for index in 0..9 {
            self.set(
                &(index + 1).to_string(),
                arguments.get(index).map_or("", String::as_str),
            );
        }
    }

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
            _ if names_secret(name) && !name.contains(char::is_lowercase) => SECRET.to_owned(),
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
    pub fn at<T>(&mut self, site: Site, cwd: &str, inner: impl FnOnce(&mut Self) -> T) -> T {
        self.subshell(|shell| {
            let site = if shell.scope.site == Site::Remote {
                Site::Remote
            } else {
                site
            };
            shell.scope = Scope {
                cwd: cwd.to_owned(),
                site,
                ..Scope::default()
            };
            inner(shell)
        })
    }

    /// Follows a program's run, as a part of its own.
    pub fn run(&mut self, words: &[String], input: &str) -> String {
        let Some((program, arguments)) = words.split_first() else {
            return String::new();
        };
        // A handler may join one word, or the directory, to each of the others.
        let joins = words.len()
            * (words.iter().map(String::len).max().unwrap_or(0) + self.scope.cwd.len())
            / 64;
        if !self.spend(words.iter().map(|word| word.len() + 8).sum::<usize>() + joins + input.len())
        {
            return String::new();
        }
        self.nested(|shell| {
            let named =
                std::iter::once(base_name(program).to_owned()).chain(arguments.iter().cloned());
            shell.begin(shell.parts[shell.current].text.clone(), named.collect());
            shell.hold_if(program.starts_with(FETCHED), Concern::RunDownload);
            let parts_before = shell.parts.len();
            let output = crate::programs::run(shell, program, arguments, input);
            if output.contains(SECRET)
                && !input.contains(SECRET)
                && shell.parts.len() == parts_before
            {
                shell.secret_source = shell.current;
            }
            output
        })
    }

    fn begin(&mut self, text: Rc<str>, words: Vec<String>) {
        self.current = self.parts.len();
        self.parts.push(Part {
            text,
            words,
            site: self.scope.site.clone(),
            effects: Vec::new(),
        });
    }

    /// Every recursion of the walk passes through here, which bounds its stack and its time.
    fn nested<T: Default>(&mut self, inner: impl FnOnce(&mut Self) -> T) -> T {
        if self.depth >= limits::DEPTH {
            self.work = 0;
        }
        if !self.spend(limits::STEP) {
            return T::default();
        }
        let part = self.current;
        self.depth += 1;
        let result = inner(self);
        self.depth -= 1;
        self.current = part;
        result
    }

    pub fn spend(&mut self, work: usize) -> bool {
        self.work = self.work.saturating_sub(work);
        self.work > 0
    }
}
