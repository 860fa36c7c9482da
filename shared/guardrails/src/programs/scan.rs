//! Tells names from strings and comments in SQL and inline code, so that text is not taken for code.

use crate::text::unescape;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Syntax {
    Sql,
    Python,
    /// JavaScript, Ruby, Perl and PHP.
    Script,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Token<'a> {
    /// With its dots, as in `os.path.join`.
    Name(&'a str),
    Text(String),
    Mark(char),
}

impl<'a> Token<'a> {
    pub fn name(&self) -> Option<&'a str> {
        if let Self::Name(name) = self {
            Some(name)
        } else {
            None
        }
    }
}

pub fn tokens(mut rest: &str, syntax: Syntax) -> Vec<Token<'_>> {
    let comments: &[(&str, &str)] = match syntax {
        Syntax::Sql => &[("--", "\n"), ("/*", "*/"), ("\\", "\n")],
        Syntax::Python => &[("#", "\n")],
        Syntax::Script => &[("//", "\n"), ("# ", "\n"), ("/*", "*/")],
    };
    let in_name = |c: char| c.is_alphanumeric() || matches!(c, '_' | '.');
    let mut tokens = Vec::new();
    while let Some(first) = rest.chars().next() {
        let length =
            if let Some((_, end)) = comments.iter().find(|(start, _)| rest.starts_with(start)) {
                rest.find(end)
                    .map_or(rest.len(), |at| at + end.trim().len())
            } else if let Some(quote) = ["\"\"\"", "'''", "\"", "'", "`"]
                .iter()
                .find(|quote| rest.starts_with(**quote))
            {
                let body = &rest[quote.len()..];
                let mut escaped = false;
                let end = body.char_indices().find(|(at, c)| {
                    let closes = !escaped && body[*at..].starts_with(quote);
                    escaped = !escaped && *c == '\\';
                    closes
                });
                let end = end.map_or(body.len(), |(at, _)| at);
                tokens.push(Token::Text(unescape(&body[..end])));
                rest.len().min(end + 2 * quote.len())
            } else if in_name(first) {
                let length = rest.find(|c| !in_name(c)).unwrap_or(rest.len());
                tokens.push(Token::Name(&rest[..length]));
                length
            } else {
                if !first.is_whitespace() || (first == '\n' && syntax != Syntax::Sql) {
                    tokens.push(Token::Mark(first));
                }
                first.len_utf8()
            };
        rest = &rest[length..];
    }
    tokens
}
