//! Splits SQL and inline code into tokens, so that strings and comments are not taken for code.

use crate::text::unescape;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Language {
    Sql,
    Python,
    /// JavaScript, Ruby, Perl and PHP.
    Script,
}

#[derive(Debug, Clone, PartialEq)]
pub enum CodeToken<'a> {
    /// A name with its dots, as in `os.path.join`.
    Name(&'a str),
    /// The content of a string literal.
    Literal(String),
    /// Punctuation, or outside SQL a line break.
    Symbol(char),
}

impl<'a> CodeToken<'a> {
    pub fn name(&self) -> Option<&'a str> {
        if let Self::Name(name) = self {
            Some(name)
        } else {
            None
        }
    }
}

const QUOTES: [&str; 5] = ["\"\"\"", "'''", "\"", "'", "`"];

/// The tokens of a source text, without its comments.
pub fn tokens(source: &str, language: Language) -> Vec<CodeToken<'_>> {
    let mut tokens = Vec::new();
    let mut rest = source;
    while let Some(first) = rest.chars().next() {
        if let Some(length) = comment_length(rest, language) {
            rest = &rest[length..];
        } else if let Some(quote) = QUOTES.into_iter().find(|quote| rest.starts_with(quote)) {
            let (content, after) = split_at_closing_quote(&rest[quote.len()..], quote);
            tokens.push(CodeToken::Literal(unescape(content)));
            rest = after;
        } else if is_name_char(first) {
            let length = rest.find(|c| !is_name_char(c)).unwrap_or(rest.len());
            tokens.push(CodeToken::Name(&rest[..length]));
            rest = &rest[length..];
        } else {
            let ends_statement = first == '\n' && language != Language::Sql;
            if !first.is_whitespace() || ends_statement {
                tokens.push(CodeToken::Symbol(first));
            }
            rest = &rest[first.len_utf8()..];
        }
    }
    tokens
}

fn is_name_char(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '.')
}

/// The length of the comment that `text` starts with, if any. A line break is not part of it.
fn comment_length(text: &str, language: Language) -> Option<usize> {
    let delimiters: &[(&str, &str)] = match language {
        Language::Sql => &[("--", "\n"), ("/*", "*/"), ("\\", "\n")],
        Language::Python => &[("#", "\n")],
        Language::Script => &[("//", "\n"), ("# ", "\n"), ("/*", "*/")],
    };
    let (_, end) = delimiters
        .iter()
        .find(|(start, _)| text.starts_with(start))?;
    match text.find(end) {
        Some(at) => Some(at + end.trim().len()),
        None => Some(text.len()),
    }
}

/// Splits what follows an opening quote into the string's content and the text after the string.
fn split_at_closing_quote<'a>(text: &'a str, quote: &str) -> (&'a str, &'a str) {
    let mut escaped = false;
    for (at, c) in text.char_indices() {
        if !escaped && let Some(after) = text[at..].strip_prefix(quote) {
            return (&text[..at], after);
        }
        escaped = !escaped && c == '\\';
    }
    (text, "")
}

#[cfg(test)]
mod tests {
    use super::CodeToken::{Literal, Name, Symbol};
    use super::*;

    #[test]
    fn strings_and_comments_are_not_code() {
        assert_eq!(
            tokens("os.remove('a\\'#') # rm\n\"open", Language::Python),
            [
                Name("os.remove"),
                Symbol('('),
                Literal("a'#".to_owned()),
                Symbol(')'),
                Symbol('\n'),
                Literal("open".to_owned()),
            ]
        );
        assert_eq!(
            tokens("/* drop */ end -- drop\n", Language::Sql),
            [Name("end")]
        );
    }
}
