//! Word expansion: quotes, `~`, variables, substitutions, braces and splitting. Globs stay as they are.

use brush_parser::ParserOptions;
use brush_parser::word::{
    self, Parameter, ParameterExpr, SpecialParameter, TildeExpr, WordPiece, WordPieceWithSource,
};

use super::outline::outline;
use super::{Shell, braces};
use crate::Concern;
use crate::text::{ENTRY, FIELD, OPAQUE, SECRET, UNSET, base_name, expand_home, unescape};

/// Where a word stands.
#[derive(Clone, Copy, PartialEq)]
enum Quoting {
    /// Among a command's arguments, where it is split and its braces are expanded.
    Argument,
    /// In an assignment or inside double quotes.
    Value,
    HereDocument,
}

impl Shell<'_> {
    /// The arguments that a word becomes.
    pub(super) fn fields(&mut self, word: &str) -> Vec<String> {
        let text = self.expand(word, Quoting::Argument);
        let Some(words) = braces::expand(&text, |work| self.spend(work)) else {
            self.work = 0;
            return Vec::new();
        };
        if text.is_empty() && word.contains(['"', '\'']) && !word.contains('@') {
            return vec![String::new()];
        }
        // In `{a,~/b}` the tilde starts a word only once the braces are gone.
        let home = |field| {
            if words.len() > 1 {
                expand_home(field, self.context.home)
            } else {
                field.to_owned()
            }
        };
        words
            .iter()
            .flat_map(|word| word.split(FIELD))
            .filter(|field| !field.is_empty())
            .map(home)
            .collect()
    }

    pub(super) fn value(&mut self, word: &str) -> String {
        self.expand(word, Quoting::Value)
    }

    pub(super) fn here_document(&mut self, body: &str) -> String {
        self.expand(body, Quoting::HereDocument)
    }

    fn expand(&mut self, word: &str, quoting: Quoting) -> String {
        if !self.spend(word.len() + 1) {
            return String::new();
        }
        if !word.contains(['$', '`', '\\', '\'', '"', '~', '{']) {
            return word.to_owned();
        }
        let here = quoting == Quoting::HereDocument;
        let parse = if here {
            word::parse_heredoc
        } else {
            word::parse
        };
        match outline(word, here)
            .and_then(|outline| parse(&outline, &ParserOptions::default()).ok())
        {
            Some(pieces) => self.pieces(word, &pieces, quoting),
            None => {
                self.hold(Concern::Unparsed);
                OPAQUE.to_owned()
            }
        }
    }

    fn pieces(&mut self, word: &str, pieces: &[WordPieceWithSource], quoting: Quoting) -> String {
        let splits = quoting == Quoting::Argument;
        let split = |value: String| {
            if splits {
                value.replace([' ', '\t', '\n'], FIELD)
            } else {
                value
            }
        };
        let mut text = String::new();
        for piece in pieces {
            let source = word
                .get(piece.start_index..piece.end_index)
                .unwrap_or_default();
            let value = match &piece.piece {
                WordPiece::Text(_) if splits => braces::mark(source),
                WordPiece::Text(_) => source.to_owned(),
                WordPiece::SingleQuotedText(_) => inside(source, 1, 1).to_owned(),
                WordPiece::AnsiCQuotedText(_) => unescape(inside(source, 2, 1)),
                WordPiece::EscapeSequence(_) => inside(source, 1, 0).to_owned(),
                WordPiece::DoubleQuotedSequence(inner)
                | WordPiece::GettextDoubleQuotedSequence(inner) => {
                    self.pieces(word, inner, Quoting::Value)
                }
                WordPiece::TildeExpansion(tilde) => self.tilde(tilde),
                WordPiece::ParameterExpansion(expression) => {
                    split(self.parameter(expression, source))
                }
                WordPiece::CommandSubstitution(_)
                | WordPiece::BackquotedCommandSubstitution(_)
                | WordPiece::ArithmeticExpression(_) => split(self.substitution(source)),
            };
            if !self.spend(value.len()) {
                break;
            }
            text.push_str(&value);
        }
        text
    }

    fn tilde(&self, tilde: &TildeExpr) -> String {
        match tilde {
            TildeExpr::Home => self.variable("HOME"),
            TildeExpr::UserHome(user) if user == base_name(self.context.home) => {
                self.context.home.to_owned()
            }
            TildeExpr::UserHome(user) if user == "root" => "/root".to_owned(),
            TildeExpr::UserHome(user) => format!("/home/{user}"),
            TildeExpr::WorkingDir => self.variable("PWD"),
            _ => self.variable("OLDPWD"),
        }
    }

    fn substitution(&mut self, source: &str) -> String {
        if source.starts_with("$((") && source.ends_with("))") {
            self.nested(|shell| shell.here_document(inside(source, 3, 2)));
            return "0".to_owned();
        }
        let script = if source.starts_with('`') {
            inside(source, 1, 1).replace("\\`", "`")
        } else {
            inside(source, 2, 1).to_owned()
        };
        self.subshell(|shell| shell.script(&script, ""))
            .trim_end_matches('\n')
            .to_owned()
    }

    fn parameter(&mut self, expression: &ParameterExpr, source: &str) -> String {
        if let Some((_, subscript)) = source.split_once('[').filter(|(name, _)| {
            name.chars()
                .skip(2)
                .all(|c| c.is_alphanumeric() || c == '_')
        }) {
            self.nested(|shell| shell.here_document(subscript));
        }
        // The parser saw the outline, so an operand is taken from the end of the source by its length.
        let mut operand = |outlined: &Option<String>| {
            let start = source
                .len()
                .saturating_sub(outlined.as_ref().map_or(0, String::len) + 1);
            self.nested(|shell| shell.value(inside(source, start, 1)))
        };
        match expression {
            ParameterExpr::Parameter {
                parameter,
                indirect: false,
            }
            | ParameterExpr::IndicateErrorIfNullOrUnset { parameter, .. } => self.lookup(parameter),
            ParameterExpr::UseDefaultValues {
                parameter,
                default_value,
                ..
            }
            | ParameterExpr::AssignDefaultValues {
                parameter,
                default_value,
                ..
            } => {
                let default = operand(default_value);
                Some(self.lookup(parameter))
                    .filter(|value| !value.is_empty() && value != UNSET)
                    .unwrap_or(default)
            }
            ParameterExpr::UseAlternativeValue {
                alternative_value, ..
            } => operand(alternative_value),
            ParameterExpr::RemoveSmallestSuffixPattern {
                parameter, pattern, ..
            }
            | ParameterExpr::RemoveLargestSuffixPattern {
                parameter, pattern, ..
            } => {
                let suffix = operand(pattern);
                let value = self.lookup(parameter);
                let start = suffix.strip_suffix('*').and_then(|head| value.rfind(head));
                start
                    .map_or_else(
                        || value.strip_suffix(&suffix).unwrap_or(&value),
                        |start| &value[..start],
                    )
                    .to_owned()
            }
            ParameterExpr::ParameterLength { .. } => "0".to_owned(),
            ParameterExpr::RemoveLargestPrefixPattern { .. } if source.ends_with("##*/}") => {
                ENTRY.to_owned()
            }
            _ => {
                self.nested(|shell| shell.here_document(inside(source, 2, 1)));
                OPAQUE.to_owned()
            }
        }
    }

    fn lookup(&self, parameter: &Parameter) -> String {
        match parameter {
            Parameter::Named(name) | Parameter::NamedWithAllIndices { name, .. } => {
                self.variable(name)
            }
            // Any element may be meant, so all are judged.
            Parameter::NamedWithIndex { name, .. } => self.variable(name).replace(SECRET, UNSET),
            Parameter::Positional(index) => self.variable(&index.to_string()),
            Parameter::Special(SpecialParameter::AllPositionalParameters { .. }) => {
                self.variable("@")
            }
            Parameter::Special(SpecialParameter::ShellName) => self.variable("0"),
            Parameter::Special(_) => "0".to_owned(),
        }
    }
}

/// The text without so many bytes at its start and its end.
fn inside(text: &str, start: usize, end: usize) -> &str {
    text.get(start..text.len().saturating_sub(end))
        .unwrap_or_default()
}
