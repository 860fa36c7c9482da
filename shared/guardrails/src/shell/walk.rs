//! The walk over the syntax tree. Each method takes a command's input and returns its output.

use std::rc::Rc;

use brush_parser::ast::{
    AndOr, ArithmeticForClauseCommand, CaseClauseCommand, Command, CompoundCommand, CompoundList,
    CompoundListItem, ExtendedTestExpr, ForClauseCommand, FunctionBody, IfClauseCommand, Pipeline,
    RedirectList, WhileOrUntilClauseCommand,
};

use super::redirect::CommandIo;
use super::{Shell, parse};
use crate::Concern;
use crate::effect::CallEffect;
use crate::text::{OPAQUE, SECRET, UNSET};

impl Shell<'_> {
    /// Parses a script and follows it.
    pub fn script(&mut self, text: &str, input: &str) -> String {
        if !self.charge(text.len()) {
            return String::new();
        }
        self.nested(|shell| {
            let mut output = String::new();
            match parse::script(text) {
                Ok(program) => {
                    for list in &program.complete_commands {
                        output += &shell.walk_list(list, input);
                    }
                }
                Err(concern) => {
                    // The part has no words, so no operator's rule can allow it.
                    shell.begin_part(text.into(), Vec::new());
                    shell.flag(concern);
                }
            }
            output
        })
    }

    pub(super) fn walk_list(&mut self, list: &CompoundList, input: &str) -> String {
        let mut output = String::new();
        for CompoundListItem(pipelines, _) in &list.0 {
            output += &self.walk_pipeline(&pipelines.first, input);
            for AndOr::And(next) | AndOr::Or(next) in &pipelines.additional {
                output += &self.walk_pipeline(next, input);
            }
        }
        output
    }

    fn walk_pipeline(&mut self, pipeline: &Pipeline, input: &str) -> String {
        let output = if let [only] = &pipeline.seq[..] {
            self.walk_command(only, input)
        } else {
            let mut piped = input.to_owned();
            for stage in &pipeline.seq {
                piped = self.subshell(|shell| shell.walk_command(stage, &piped));
            }
            piped
        };
        // Only the outermost script prints to the agent. A credential piped to a login is not
        // shown.
        if self.depth == 1 && output.contains(SECRET) {
            let source = &mut self.parts[self.secret_source];
            source
                .effects
                .push(CallEffect::Other(Concern::PrintCredentials));
        }
        if !self.charge(output.len()) {
            return String::new();
        }
        output
    }

    fn walk_command(&mut self, command: &Command, input: &str) -> String {
        self.nested(|shell| match command {
            Command::Simple(simple) => shell.walk_simple_command(simple, input),
            Command::Compound(compound, redirects) => {
                shell.walk_redirected(compound, redirects.as_ref(), input)
            }
            Command::ExtendedTest(test, redirects) => {
                let io = shell.apply_redirects(redirects.as_ref(), input);
                shell.walk_test(&test.expr);
                shell.route_output(String::new(), &io)
            }
            Command::Function(function) => {
                shell.charge(function.to_string().len());
                let name = function.fname.value.clone();
                shell.functions.insert(name, Rc::new(function.body.clone()));
                String::new()
            }
        })
    }

    fn walk_redirected(
        &mut self,
        compound: &CompoundCommand,
        redirects: Option<&RedirectList>,
        input: &str,
    ) -> String {
        let io = self.apply_redirects(redirects, input);
        let output = self.walk_compound(compound, &io.input);
        self.route_output(output, &io)
    }

    /// Applies the redirections of a compound command or a test, as a part of their own.
    fn apply_redirects(&mut self, redirects: Option<&RedirectList>, input: &str) -> CommandIo {
        let mut io = CommandIo::new(input);
        self.charge(input.len());
        if let Some(redirects) = redirects {
            self.begin_source_part(&redirects.to_string());
            for redirect in &redirects.0 {
                self.redirect(redirect, &mut io);
            }
        }
        io
    }

    /// Begins a part for a stretch of source text, in which no program runs yet.
    pub(super) fn begin_source_part(&mut self, source: &str) {
        self.charge(source.len());
        self.begin_part(source.trim().into(), Vec::new());
    }

    fn walk_compound(&mut self, compound: &CompoundCommand, input: &str) -> String {
        match compound {
            CompoundCommand::BraceGroup(group) => self.walk_list(&group.list, input),
            CompoundCommand::Subshell(inner) => {
                self.subshell(|shell| shell.walk_list(&inner.list, input))
            }
            CompoundCommand::Coprocess(coprocess) => {
                self.subshell(|shell| shell.walk_command(&coprocess.body, OPAQUE))
            }
            CompoundCommand::Arithmetic(arithmetic) => {
                self.expand_text(&arithmetic.expr.value);
                String::new()
            }
            CompoundCommand::ArithmeticForClause(clause) => self.walk_arithmetic_for(clause, input),
            CompoundCommand::ForClause(clause) => self.walk_for(clause, input),
            CompoundCommand::WhileClause(clause) | CompoundCommand::UntilClause(clause) => {
                let WhileOrUntilClauseCommand(condition, body, ..) = clause;
                self.walk_list(condition, input) + &self.walk_list(&body.list, input)
            }
            CompoundCommand::IfClause(clause) => self.walk_if(clause, input),
            CompoundCommand::CaseClause(clause) => self.walk_case(clause, input),
        }
    }

    fn walk_arithmetic_for(&mut self, clause: &ArithmeticForClauseCommand, input: &str) -> String {
        let expressions = [&clause.initializer, &clause.condition, &clause.updater];
        for expression in expressions.into_iter().flatten() {
            let expanded = self.expand_text(&expression.value);
            if let Some((name, _)) = expanded.split_once('=') {
                self.set(name.trim(), "0");
            }
        }
        self.walk_list(&clause.body.list, input)
    }

    fn walk_for(&mut self, clause: &ForClauseCommand, input: &str) -> String {
        let mut values = Vec::new();
        if let Some(words) = &clause.values {
            for word in words {
                values.extend(self.expand_argument(&word.value));
            }
        } else {
            values = self.expand_argument("\"$@\"");
        }
        // One number is as good as another, and nested loops over numbers would use up the work.
        values.dedup_by(|a, b| a.parse::<f64>().is_ok() && b.parse::<f64>().is_ok());
        if values.is_empty() {
            values.push(OPAQUE.to_owned());
        }
        let body = &clause.body.list;
        let mut output = String::new();
        for value in &values {
            if self.charge(body.0.len()) {
                self.set(&clause.variable_name, value);
                output += &self.walk_list(body, input);
            }
        }
        output
    }

    fn walk_if(&mut self, clause: &IfClauseCommand, input: &str) -> String {
        let mut output = self.walk_list(&clause.condition, input);
        output += &self.walk_list(&clause.then, input);
        for branch in clause.elses.iter().flatten() {
            if let Some(condition) = &branch.condition {
                output += &self.walk_list(condition, input);
            }
            output += &self.walk_list(&branch.body, input);
        }
        output
    }

    fn walk_case(&mut self, clause: &CaseClauseCommand, input: &str) -> String {
        for case in &clause.cases {
            for pattern in &case.patterns {
                self.expand_value(&pattern.value);
            }
        }
        self.expand_value(&clause.value.value);
        let mut output = String::new();
        for case in &clause.cases {
            if let Some(body) = &case.cmd {
                output += &self.walk_list(body, input);
            }
        }
        output
    }

    /// Follows the substitutions in a `[[ ]]` test, which has no other effect.
    fn walk_test(&mut self, test: &ExtendedTestExpr) {
        let mut pending = vec![test];
        while let Some(test) = pending.pop() {
            match test {
                ExtendedTestExpr::And(left, right) | ExtendedTestExpr::Or(left, right) => {
                    pending.push(left);
                    pending.push(right);
                }
                ExtendedTestExpr::Not(inner) | ExtendedTestExpr::Parenthesized(inner) => {
                    pending.push(inner);
                }
                ExtendedTestExpr::UnaryTest(_, word) => {
                    self.expand_value(&word.value);
                }
                ExtendedTestExpr::BinaryTest(_, left, right) => {
                    self.expand_value(&left.value);
                    self.expand_value(&right.value);
                }
            }
        }
    }

    pub(super) fn call_function(
        &mut self,
        name: &str,
        arguments: &[String],
        input: &str,
    ) -> String {
        let Some(function) = self.functions.get(name).cloned() else {
            return String::new();
        };
        if self.call_stack.iter().any(|caller| caller == name) {
            // The body is already being judged. The only new risk is a function that is piped into
            // itself, which is a fork bomb.
            let is_fork_bomb = !input.is_empty() && arguments.is_empty();
            self.flag_if(is_fork_bomb, Concern::ChangeSystem);
            return OPAQUE.to_owned();
        }
        self.called.insert(name.to_owned());
        self.call_stack.push(name.to_owned());
        let outer_arguments = self.arguments();
        self.set_arguments(arguments);
        let FunctionBody(body, redirects) = &*function;
        let output = self.nested(|shell| shell.walk_redirected(body, redirects.as_ref(), input));
        self.set_arguments(&outer_arguments);
        self.call_stack.pop();
        output
    }

    /// Judges the functions that the script defines and never calls. An agent's shell may outlive
    /// the call, and a later call would show only the function's name.
    pub(super) fn walk_uncalled_functions(&mut self) {
        let names: Vec<_> = self.functions.keys().cloned().collect();
        for name in names {
            if self.work_left > 0 && !self.called.contains(&name) {
                self.call_function(&name, &[UNSET.to_owned(), UNSET.to_owned()], "");
            }
        }
    }
}
