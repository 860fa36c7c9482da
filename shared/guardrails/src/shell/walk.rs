//! The walk over the syntax tree. Each method takes a command's input and returns its output.

use std::rc::Rc;

use brush_parser::ast::{
    AndOr, Assignment, AssignmentName, AssignmentValue, Command, CommandPrefixOrSuffixItem as Item,
    CompoundCommand, CompoundList, ExtendedTestExpr, IoRedirect, Pipeline, RedirectList,
    SimpleCommand,
};

use super::redirect::Streams;
use super::{Shell, parse};
use crate::Concern;
use crate::effect::Effect;
use crate::text::{FIELD, OPAQUE, SECRET, UNSET, listed};

impl Shell<'_> {
    pub fn script(&mut self, text: &str, input: &str) -> String {
        if !self.spend(text.len()) {
            return String::new();
        }
        self.nested(|shell| match parse::script(text) {
            Ok(program) => program
                .complete_commands
                .iter()
                .map(|list| shell.list(list, input))
                .collect(),
            Err(concern) => {
                // A part with no words, which no operator's rule can allow.
                shell.begin(text.into(), Vec::new());
                shell.hold(concern);
                String::new()
            }
        })
    }

    pub(super) fn list(&mut self, list: &CompoundList, input: &str) -> String {
        let mut output = String::new();
        for item in &list.0 {
            output += &self.pipeline(&item.0.first, input);
            for AndOr::And(next) | AndOr::Or(next) in &item.0.additional {
                output += &self.pipeline(next, input);
            }
        }
        output
    }

    fn pipeline(&mut self, pipeline: &Pipeline, input: &str) -> String {
        let output = match &pipeline.seq[..] {
            [only] => self.command(only, input),
            stages => stages.iter().fold(input.to_owned(), |input, stage| {
                self.subshell(|shell| shell.command(stage, &input))
            }),
        };
        // Only the outermost script prints to the agent. A credential piped to a login is not shown.
        if self.depth == 1 && output.contains(SECRET) {
            self.parts[self.secret_source]
                .effects
                .push(Effect::Other(Concern::PrintCredentials));
        }
        if self.spend(output.len()) {
            output
        } else {
            String::new()
        }
    }

    fn command(&mut self, command: &Command, input: &str) -> String {
        self.nested(|shell| match command {
            Command::Simple(simple) => shell.simple(simple, input),
            Command::Compound(compound, redirects) => {
                shell.redirected(redirects, input, |shell, input| {
                    shell.compound(compound, input)
                })
            }
            Command::ExtendedTest(test, redirects) => {
                shell.redirected(redirects, input, |shell, _| shell.test(&test.expr))
            }
            Command::Function(function) => {
                shell.spend(function.to_string().len());
                shell
                    .functions
                    .insert(function.fname.value.clone(), Rc::new(function.body.clone()));
                String::new()
            }
        })
    }

    fn redirected(
        &mut self,
        redirects: &Option<RedirectList>,
        input: &str,
        body: impl FnOnce(&mut Self, &str) -> String,
    ) -> String {
        let mut streams = Streams::new(input);
        self.spend(input.len());
        if let Some(redirects) = redirects {
            self.describe(redirects.to_string());
            for redirect in &redirects.0 {
                self.redirect(redirect, &mut streams);
            }
        }
        let output = body(self, &streams.input);
        self.deliver(output, &streams)
    }

    fn describe(&mut self, text: String) {
        self.spend(text.len());
        self.begin(text.trim().into(), Vec::new());
    }

    fn compound(&mut self, compound: &CompoundCommand, input: &str) -> String {
        match compound {
            CompoundCommand::BraceGroup(group) => self.list(&group.list, input),
            CompoundCommand::Subshell(inner) => {
                self.subshell(|shell| shell.list(&inner.list, input))
            }
            CompoundCommand::Coprocess(coprocess) => {
                self.subshell(|shell| shell.command(&coprocess.body, OPAQUE))
            }
            CompoundCommand::Arithmetic(arithmetic) => {
                self.here_document(&arithmetic.expr.value);
                String::new()
            }
            CompoundCommand::ArithmeticForClause(clause) => {
                for expression in [&clause.initializer, &clause.condition, &clause.updater]
                    .into_iter()
                    .flatten()
                {
                    if let Some((name, _)) = self.here_document(&expression.value).split_once('=') {
                        self.set(name.trim(), "0");
                    }
                }
                self.list(&clause.body.list, input)
            }
            CompoundCommand::ForClause(clause) => {
                let mut values: Vec<_> = match &clause.values {
                    Some(words) => words
                        .iter()
                        .flat_map(|word| self.fields(&word.value))
                        .collect(),
                    None => self.fields("\"$@\""),
                };
                // One number is as good as another, and nested sweeps over numbers would use up the work.
                values.dedup_by(|a, b| a.parse::<f64>().is_ok() && b.parse::<f64>().is_ok());
                if values.is_empty() {
                    values.push(OPAQUE.to_owned());
                }
                let mut output = String::new();
                for value in &values {
                    if self.spend(clause.body.list.0.len()) {
                        self.set(&clause.variable_name, value);
                        output += &self.list(&clause.body.list, input);
                    }
                }
                output
            }
            CompoundCommand::WhileClause(clause) | CompoundCommand::UntilClause(clause) => {
                self.list(&clause.0, input) + &self.list(&clause.1.list, input)
            }
            CompoundCommand::IfClause(clause) => {
                let elses = clause
                    .elses
                    .iter()
                    .flatten()
                    .flat_map(|other| other.condition.iter().chain([&other.body]));
                [&clause.condition, &clause.then]
                    .into_iter()
                    .chain(elses)
                    .map(|list| self.list(list, input))
                    .collect()
            }
            CompoundCommand::CaseClause(clause) => {
                for word in clause
                    .cases
                    .iter()
                    .flat_map(|case| &case.patterns)
                    .chain([&clause.value])
                {
                    self.value(&word.value);
                }
                clause
                    .cases
                    .iter()
                    .flat_map(|case| &case.cmd)
                    .map(|list| self.list(list, input))
                    .collect()
            }
        }
    }

    /// A test has no effect but that of the substitutions in it.
    fn test(&mut self, test: &ExtendedTestExpr) -> String {
        let mut pending = vec![test];
        while let Some(test) = pending.pop() {
            match test {
                ExtendedTestExpr::And(left, right) | ExtendedTestExpr::Or(left, right) => {
                    pending.extend([&**left, &**right])
                }
                ExtendedTestExpr::Not(inner) | ExtendedTestExpr::Parenthesized(inner) => {
                    pending.push(inner)
                }
                ExtendedTestExpr::UnaryTest(_, word) => drop(self.value(&word.value)),
                ExtendedTestExpr::BinaryTest(_, left, right) => {
                    drop([self.value(&left.value), self.value(&right.value)])
                }
            }
        }
        String::new()
    }

    fn simple(&mut self, command: &SimpleCommand, input: &str) -> String {
        let name = command.word_or_name.clone().map(Item::Word);
        let prefix = command.prefix.iter().flat_map(|prefix| &prefix.0);
        let items: Vec<_> = prefix
            .chain(&name)
            .chain(command.suffix.iter().flat_map(|suffix| &suffix.0))
            .collect();
        self.describe(source(&items));
        self.spend(input.len());
        let mut streams = Streams::new(input);
        let mut words = Vec::new();
        let mut assignments = Vec::new();
        for item in items {
            let declares = words.first().is_none_or(|first: &String| {
                listed("export local declare readonly typeset", first)
            });
            match item {
                Item::IoRedirect(redirect) => self.redirect(redirect, &mut streams),
                Item::ProcessSubstitution(kind, inner) => {
                    words.push(self.process_substitution(kind, inner))
                }
                Item::AssignmentWord(assignment, _) if declares => {
                    let (name, value) = self.assignment(assignment);
                    if words.is_empty() && command.word_or_name.is_some() {
                        assignments.push((name, value));
                    } else {
                        self.set(&name, &value);
                        words.extend(command.word_or_name.is_some().then_some(name));
                    }
                }
                Item::AssignmentWord(_, word) | Item::Word(word) => {
                    words.extend(self.fields(&word.value))
                }
            }
        }
        let run = |shell: &mut Self| {
            for (name, value) in &assignments {
                shell.set(name, value);
            }
            match words.split_first() {
                Some((name, arguments)) if shell.functions.contains_key(name) => {
                    shell.call(name, arguments, &streams.input)
                }
                Some(_) => shell.run(&words, &streams.input),
                // `$(< file)` is the file's content.
                None => streams.input.clone(),
            }
        };
        let output = if assignments.is_empty() {
            run(self)
        } else {
            self.subshell(run)
        };
        self.deliver(output, &streams)
    }

    fn assignment(&mut self, assignment: &Assignment) -> (String, String) {
        let (AssignmentName::VariableName(name) | AssignmentName::ArrayElementName(name, _)) =
            &assignment.name;
        let (separator, value) = match &assignment.value {
            AssignmentValue::Scalar(word) => ("", self.value(&word.value)),
            AssignmentValue::Array(elements) => {
                let fields: Vec<_> = elements
                    .iter()
                    .flat_map(|(_, word)| self.fields(&word.value))
                    .collect();
                (FIELD, fields.join(FIELD))
            }
        };
        (
            name.clone(),
            if assignment.append {
                self.variable(name) + separator + &value
            } else {
                value
            },
        )
    }

    fn call(&mut self, name: &str, arguments: &[String], input: &str) -> String {
        let Some(body) = self.functions.get(name).cloned() else {
            return String::new();
        };
        if self.calling.iter().any(|caller| caller == name) {
            // The body is being judged already. What is new is a function piped into itself: a fork bomb.
            self.hold_if(
                !input.is_empty() && arguments.is_empty(),
                Concern::ChangeSystem,
            );
            return OPAQUE.to_owned();
        }
        self.called.insert(name.to_owned());
        self.calling.push(name.to_owned());
        let outer: Vec<_> = self.variable("@").split(FIELD).map(str::to_owned).collect();
        self.set_arguments(arguments);
        let output = self.nested(|shell| {
            shell.redirected(&body.1, input, |shell, input| {
                shell.compound(&body.0, input)
            })
        });
        self.set_arguments(&outer);
        self.calling.pop();
        output
    }

    /// An agent's shell may outlive the call, and a later call would show only the function's name.
    pub(super) fn uncalled_functions(&mut self) {
        for name in self.functions.keys().cloned().collect::<Vec<_>>() {
            if self.work > 0 && !self.called.contains(&name) {
                self.call(&name, &[UNSET.to_owned(), UNSET.to_owned()], "");
            }
        }
    }
}

/// A simple command as it was written, with here-documents below it.
fn source(items: &[&Item]) -> String {
    let mut bodies = String::new();
    let mut words = Vec::new();
    for item in items {
        words.push(
            if let Item::IoRedirect(IoRedirect::HereDocument(_, here)) = item {
                bodies += &here.doc.value;
                format!("<<{}", here.here_end)
            } else {
                item.to_string()
            },
        );
    }
    words.join(" ") + "\n" + &bodies
}
