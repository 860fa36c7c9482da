//! Refuses tokens on which the grammar of `brush-parser` would recurse too deeply, backtrack for
//! too long, or panic.
//!
//! The nesting is estimated without parsing. When in doubt, a level counts as still open.

use brush_parser::Token;

use crate::text::in_list;
use crate::{Concern, limits};

/// Tokens that the grammar may visit, when each level of `(` or `case` doubles the visits.
const MAX_TOKEN_VISITS: usize = 100_000;
/// The longest run of `!`, `coproc` or tokens of a `[[ ]]` test. The grammar recurses on each.
const MAX_CHAIN: usize = 100;
/// Brackets in a word that starts like `name[`, whose subscript the grammar backtracks over.
const MAX_SUBSCRIPT_BRACKETS: usize = 5;
/// A file descriptor with more digits may overflow, and then the grammar panics.
const MAX_DESCRIPTOR_DIGITS: usize = 9;

/// Checks that the tokens are safe to hand to the grammar.
pub fn check(tokens: &[Token]) -> Result<(), Concern> {
    // The word that closes each open level, outermost first.
    let mut closers: Vec<&str> = Vec::new();
    let mut visits = 0;
    let mut chain = 0;
    for (index, token) in tokens.iter().enumerate() {
        let before = &tokens[..index];
        let text = token.to_str();
        if let Some(closer) = closer_of(text, before) {
            closers.push(closer);
        } else if closers.last() == Some(&text) && can_close(text, before) {
            closers.pop();
        }
        if matches!(text, "!" | "coproc") || closers.contains(&"]]") {
            chain += 1;
        } else {
            chain = 0;
        }
        visits += visits_per_token(&closers);
        if closers.len() > limits::DEPTH
            || visits > MAX_TOKEN_VISITS
            || chain > MAX_CHAIN
            || has_complex_subscript(text, before)
        {
            return Err(Concern::TooComplex);
        }
        if redirects_huge_descriptor(token, before) {
            return Err(Concern::Unparsed);
        }
    }
    Ok(())
}

/// The text of the token that is `steps` back. The start of the script counts as a line break.
fn text_back(before: &[Token], steps: usize) -> &str {
    match before.len().checked_sub(steps) {
        Some(index) => before[index].to_str(),
        None => "\n",
    }
}

/// If a token opens a level, the word that closes that level.
fn closer_of(text: &str, before: &[Token]) -> Option<&'static str> {
    let closer = match text {
        "(" => return Some(")"),
        "{" => "}",
        "[[" => "]]",
        "if" => "fi",
        "case" => "esac",
        "for" | "while" | "until" => "done",
        _ => return None,
    };
    starts_command(before).then_some(closer)
}

/// Whether the next token is where a command starts, so that a reserved word has its meaning.
fn starts_command(before: &[Token]) -> bool {
    const BEFORE_COMMAND: &str = "{ ! if then elif else while until do time -p coproc";
    !matches!(before.last(), Some(Token::Word(..)))
        || in_list(BEFORE_COMMAND, text_back(before, 1))
        || in_list("function coproc", text_back(before, 2))
}

/// Whether a closing word is certain to be one here, and not an argument.
fn can_close(text: &str, before: &[Token]) -> bool {
    let previous = text_back(before, 1);
    let after_command = previous == "\n" || in_list("; ;; & ) } fi done esac", previous);
    after_command || in_list(") ]]", text)
}

fn visits_per_token(closers: &[&str]) -> usize {
    let doubling_levels = closers
        .iter()
        .filter(|closer| matches!(**closer, ")" | "esac"))
        .count();
    1 << doubling_levels.min(20)
}

fn has_complex_subscript(text: &str, before: &[Token]) -> bool {
    let is_here_document = text_back(before, 2).starts_with("<<");
    let after_name = text.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
    let has_subscript = after_name.starts_with('[') && !text.starts_with('[');
    !is_here_document
        && has_subscript
        && text.matches(['[', '(', '{']).count() > MAX_SUBSCRIPT_BRACKETS
}

fn redirects_huge_descriptor(token: &Token, before: &[Token]) -> bool {
    let Some(previous) = before.last() else {
        return false;
    };
    let redirects = matches!(token, Token::Operator(..)) && token.to_str().starts_with(['<', '>']);
    let adjacent = previous.location().end.index == token.location().start.index;
    let descriptor = previous.to_str();
    redirects
        && adjacent
        && descriptor.len() > MAX_DESCRIPTOR_DIGITS
        && descriptor.bytes().all(|byte| byte.is_ascii_digit())
}
