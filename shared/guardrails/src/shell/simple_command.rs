//! Follows one simple command: its assignments, its redirections and the program that it runs.

use brush_parser::ast::{
    Assignment, AssignmentName, AssignmentValue, CommandPrefixOrSuffixItem as Item, IoRedirect,
    SimpleCommand,
};

use super::Shell;
use super::redirect::CommandIo;
use crate::text::{FIELD_SEPARATOR, in_list};

/// A simple command after expansion.
struct ExpandedCommand {
    /// The program and its arguments.
    words: Vec<String>,
    /// The variables that are set for this command only, as in `A=1 make`.
    environment: Vec<ShellVariable>,
    io: CommandIo,
}

struct ShellVariable {
    name: String,
    value: String,
}

impl Shell<'_> {
    pub(super) fn walk_simple_command(&mut self, command: &SimpleCommand, input: &str) -> String {
        let command = self.expand_command(command, input);
        let output = if command.environment.is_empty() {
            self.run_expanded(&command)
        } else {
            self.subshell(|shell| shell.run_expanded(&command))
        };
        self.route_output(output, &command.io)
    }

    fn expand_command(&mut self, command: &SimpleCommand, input: &str) -> ExpandedCommand {
        let program = command.word_or_name.clone().map(Item::Word);
        let mut items = Vec::new();
        if let Some(prefix) = &command.prefix {
            items.extend(&prefix.0);
        }
        items.extend(&program);
        if let Some(suffix) = &command.suffix {
            items.extend(&suffix.0);
        }
        self.begin_source_part(&source_text(&items));
        self.charge(input.len());

        let mut io = CommandIo::new(input);
        let mut words = Vec::new();
        let mut environment = Vec::new();
        for item in items {
            match item {
                Item::IoRedirect(redirect) => self.redirect(redirect, &mut io),
                Item::ProcessSubstitution(kind, inner) => {
                    words.push(self.process_substitution(kind, inner));
                }
                Item::AssignmentWord(assignment, _) if takes_assignments(&words) => {
                    let variable = self.expand_assignment(assignment);
                    if program.is_none() {
                        self.set(&variable.name, &variable.value);
                    } else if words.is_empty() {
                        environment.push(variable);
                    } else {
                        // This is an operand of `export` or its like.
                        self.set(&variable.name, &variable.value);
                        words.push(variable.name);
                    }
                }
                Item::AssignmentWord(_, word) | Item::Word(word) => {
                    words.extend(self.expand_argument(&word.value));
                }
            }
        }
        ExpandedCommand {
            words,
            environment,
            io,
        }
    }

    fn expand_assignment(&mut self, assignment: &Assignment) -> ShellVariable {
        let (AssignmentName::VariableName(name) | AssignmentName::ArrayElementName(name, _)) =
            &assignment.name;
        let mut value = match &assignment.value {
            AssignmentValue::Scalar(word) => self.expand_value(&word.value),
            AssignmentValue::Array(elements) => {
                let mut fields = Vec::new();
                for (_, word) in elements {
                    fields.extend(self.expand_argument(&word.value));
                }
                fields.join(FIELD_SEPARATOR)
            }
        };
        if assignment.append {
            let separator = match assignment.value {
                AssignmentValue::Scalar(_) => "",
                AssignmentValue::Array(_) => FIELD_SEPARATOR,
            };
            value = self.variable(name) + separator + &value;
        }
        ShellVariable {
            name: name.clone(),
            value,
        }
    }

    fn run_expanded(&mut self, command: &ExpandedCommand) -> String {
        for variable in &command.environment {
            self.set(&variable.name, &variable.value);
        }
        let input = &command.io.input;
        let Some((name, arguments)) = command.words.split_first() else {
            // `$(< file)` is the file's content.
            return input.clone();
        };
        if self.functions.contains_key(name) {
            self.call_function(name, arguments, input)
        } else {
            self.run(&command.words, input)
        }
    }
}

/// Whether `name=value` after these words sets a variable, and is not an ordinary argument.
fn takes_assignments(words: &[String]) -> bool {
    words
        .first()
        .is_none_or(|program| in_list("export local declare readonly typeset", program))
}

/// A simple command as it was written, with its here-documents below it.
fn source_text(items: &[&Item]) -> String {
    let mut words = Vec::new();
    let mut here_documents = String::new();
    for item in items {
        if let Item::IoRedirect(IoRedirect::HereDocument(_, here)) = item {
            words.push(format!("<<{}", here.here_end));
            here_documents += &here.doc.value;
        } else {
            words.push(item.to_string());
        }
    }
    words.join(" ") + "\n" + &here_documents
}
