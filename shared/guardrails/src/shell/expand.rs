//! Word expansion: quotes, `~`, variables, substitutions, braces and splitting. Globs stay as they
//! are.

use brush_parser::ParserOptions;
use brush_parser::word::{
    self, Parameter, ParameterExpr, SpecialParameter, TildeExpr, WordPiece, WordPieceWithSource,
};

use super::blank::blank_nested;
use super::{Shell, braces};
use crate::Concern;
use crate::text::{
    FIELD_SEPARATOR, OPAQUE, SECRET, SOME_ENTRY, UNSET, base_name, expand_home, unescape,
};

/// Where a word is in a command, which decides how it is expanded.
#[derive(Clone, Copy, PartialEq)]
pub enum Quoting {
    /// Among a command's arguments, where it is split and its braces are expanded.
    Argument,
    /// In an assignment or inside double quotes.
    Value,
    HereDocument,
}

impl Shell<'_> {
    /// Expands a word into the arguments that it becomes.
    pub(super) fn expand_argument(&mut self, word: &str) -> Vec<String> {
        let text = self.expand(word, Quoting::Argument);
        let Some(words) = braces::expand(&text, |work| self.charge(work)) else {
            self.give_up();
            return Vec::new();
        };
        // `""` is one empty argument, but an empty `"$@"` is none.
        if text.is_empty() && word.contains(['"', '\'']) && !word.contains('@') {
            return vec![String::new()];
        }
        let had_braces = words.len() > 1;
        let mut arguments = Vec::new();
        for field in words.iter().flat_map(|word| word.split(FIELD_SEPARATOR)) {
            if field.is_empty() {
                continue;
            }
            if had_braces {
                // In `{a,~/b}` the tilde starts a word only once the braces are gone.
                arguments.push(expand_home(field, self.context.home));
            } else {
                arguments.push(field.to_owned());
            }
        }
        arguments
    }

    /// Expands a word without splitting it.
    pub(super) fn expand_value(&mut self, word: &str) -> String {
        self.expand(word, Quoting::Value)
    }

    /// Expands text in which quotes are ordinary characters: a here-document or arithmetic.
    pub(super) fn expand_text(&mut self, body: &str) -> String {
        self.expand(body, Quoting::HereDocument)
    }

    fn expand(&mut self, word: &str, quoting: Quoting) -> String {
        if !self.charge(word.len() + 1) {
            return String::new();
        }
        if !word.contains(['$', '`', '\\', '\'', '"', '~', '{']) {
            return word.to_owned();
        }
        let Some(pieces) = parse_word(word, quoting) else {
            self.flag(Concern::Unparsed);
            return OPAQUE.to_owned();
        };
        self.expand_pieces(word, &pieces, quoting)
    }

    fn expand_pieces(
        &mut self,
        word: &str,
        pieces: &[WordPieceWithSource],
        quoting: Quoting,
    ) -> String {
        let mut text = String::new();
        for piece in pieces {
            let source = word
                .get(piece.start_index..piece.end_index)
                .unwrap_or_default();
            let value = match &piece.piece {
                WordPiece::Text(_) if quoting == Quoting::Argument => braces::mark(source),
                WordPiece::Text(_) => source.to_owned(),
                WordPiece::SingleQuotedText(_) => trim_bytes(source, 1, 1).to_owned(),
                WordPiece::AnsiCQuotedText(_) => unescape(trim_bytes(source, 2, 1)),
                WordPiece::EscapeSequence(_) => trim_bytes(source, 1, 0).to_owned(),
                WordPiece::DoubleQuotedSequence(inner)
                | WordPiece::GettextDoubleQuotedSequence(inner) => {
                    self.expand_pieces(word, inner, Quoting::Value)
                }
                WordPiece::TildeExpansion(tilde) => self.expand_tilde(tilde),
                WordPiece::ParameterExpansion(expression) => {
                    split_fields(self.expand_parameter(expression, source), quoting)
                }
                WordPiece::CommandSubstitution(_)
                | WordPiece::BackquotedCommandSubstitution(_)
                | WordPiece::ArithmeticExpression(_) => {
                    split_fields(self.expand_substitution(source), quoting)
                }
            };
            if !self.charge(value.len()) {
                break;
            }
            text.push_str(&value);
        }
        text
    }

    fn expand_tilde(&self, tilde: &TildeExpr) -> String {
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

    /// Expands `$(…)`, backquotes or `$((…))`.
    fn expand_substitution(&mut self, source: &str) -> String {
        if source.starts_with("$((") && source.ends_with("))") {
            self.nested(|shell| shell.expand_text(trim_bytes(source, 3, 2)));
            return "0".to_owned();
        }
        let script = if source.starts_with('`') {
            trim_bytes(source, 1, 1).replace("\\`", "`")
        } else {
            trim_bytes(source, 2, 1).to_owned()
        };
        let output = self.subshell(|shell| shell.script(&script, ""));
        output.trim_end_matches('\n').to_owned()
    }

    /// Expands `$name` or `${…}`.
    fn expand_parameter(&mut self, expression: &ParameterExpr, source: &str) -> String {
        if let Some(subscript) = array_subscript(source) {
            self.nested(|shell| shell.expand_text(subscript));
        }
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
                let default = self.expand_operand(source, default_value.as_deref());
                let value = self.lookup(parameter);
                if value.is_empty() || value == UNSET {
                    default
                } else {
                    value
                }
            }
            ParameterExpr::UseAlternativeValue {
                alternative_value, ..
            } => self.expand_operand(source, alternative_value.as_deref()),
            ParameterExpr::RemoveSmallestSuffixPattern {
                parameter, pattern, ..
            }
            | ParameterExpr::RemoveLargestSuffixPattern {
                parameter, pattern, ..
            } => {
                let suffix = self.expand_operand(source, pattern.as_deref());
                remove_suffix(&self.lookup(parameter), &suffix).to_owned()
            }
            ParameterExpr::ParameterLength { .. } => "0".to_owned(),
            ParameterExpr::RemoveLargestPrefixPattern { .. } if source.ends_with("##*/}") => {
                SOME_ENTRY.to_owned()
            }
            _ => {
                self.nested(|shell| shell.expand_text(trim_bytes(source, 2, 1)));
                OPAQUE.to_owned()
            }
        }
    }

    /// Expands the operand of a parameter expansion, such as the `b` of `${a:-b}`.
    ///
    /// The parser saw only the `blanked` operand, so the real one is taken from the end of the
    /// source by its length.
    fn expand_operand(&mut self, source: &str, blanked: Option<&str>) -> String {
        let length = blanked.map_or(0, str::len);
        let start = source.len().saturating_sub(length + 1);
        self.nested(|shell| shell.expand_value(trim_bytes(source, start, 1)))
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

fn parse_word(word: &str, quoting: Quoting) -> Option<Vec<WordPieceWithSource>> {
    let blanked = blank_nested(word, quoting)?;
    let options = ParserOptions::default();
    match quoting {
        Quoting::HereDocument => word::parse_heredoc(&blanked, &options).ok(),
        Quoting::Argument | Quoting::Value => word::parse(&blanked, &options).ok(),
    }
}

/// Splits the result of an expansion at white space, unless it is quoted.
fn split_fields(value: String, quoting: Quoting) -> String {
    if quoting == Quoting::Argument {
        value.replace([' ', '\t', '\n'], FIELD_SEPARATOR)
    } else {
        value
    }
}

/// What follows the bracket in `${name[…`.
fn array_subscript(source: &str) -> Option<&str> {
    let (head, subscript) = source.split_once('[')?;
    let mut name = head.chars().skip("${".len());
    let is_array = name.all(|c| c.is_alphanumeric() || c == '_');
    is_array.then_some(subscript)
}

/// Does what `${value%suffix}` does, for a literal suffix or one that ends in `*`.
fn remove_suffix<'a>(value: &'a str, suffix: &str) -> &'a str {
    if let Some(literal) = suffix.strip_suffix('*')
        && let Some(start) = value.rfind(literal)
    {
        return &value[..start];
    }
    value.strip_suffix(suffix).unwrap_or(value)
}

/// The text without its first `start` and its last `end` bytes.
fn trim_bytes(text: &str, start: usize, end: usize) -> &str {
    text.get(start..text.len().saturating_sub(end))
        .unwrap_or_default()
}
