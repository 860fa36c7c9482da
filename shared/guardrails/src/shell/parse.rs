//! Parses a script with `brush-parser`, and works around that parser's bugs.
//!
//! The parser recurses and backtracks without limit, so its input is measured first.

use std::panic::catch_unwind;
use std::thread;

use brush_parser::ast::Program;
use brush_parser::{ParserOptions, Token, parse_tokens, uncached_tokenize_str};

use super::blank::construct_length;
use super::complexity;
use crate::{Concern, limits};

/// The tokenizer's stack for one level of `$(`, with room to spare in a debug build.
const STACK_PER_EXPANSION: usize = 16 * 1024;
/// This many levels fit on any caller's stack.
const FEW_EXPANSIONS: usize = 24;
/// The first code point of a private-use plane of Unicode.
const PRIVATE_PLANE: u32 = 0x10_0000;

/// Parses a script, or returns the concern that stands for the failure.
pub fn script(text: &str) -> Result<Program, Concern> {
    let expansions = count_expansions(text);
    if text.len() > limits::SCRIPT_BYTES || expansions > limits::EXPANSIONS {
        return Err(Concern::TooComplex);
    }
    // The tokenizer never returns if the input ends on the line of a here-document with an empty
    // tag.
    let text = format!("{}\n\n\n", hide_expansions_after_here_tags(text));
    let options = ParserOptions::default();
    let mut tokens = tokenize(&text, expansions, &options).ok_or(Concern::Unparsed)?;
    for token in &mut tokens {
        reveal_expansions(token);
    }
    let tokens = separate_subshells(tokens);
    complexity::check(&tokens)?;
    match catch_unwind(|| parse_tokens(&tokens, &options).ok()) {
        Ok(Some(program)) => Ok(program),
        Ok(None) | Err(_) => Err(Concern::Unparsed),
    }
}

fn count_expansions(text: &str) -> usize {
    text.as_bytes()
        .windows(2)
        .filter(|pair| matches!(pair, [b'$', b'(' | b'{' | b'[']))
        .count()
}

/// Tokenizes on a stack that is deep enough. Returns `None` if the tokenizer fails or panics.
fn tokenize(text: &str, expansions: usize, options: &ParserOptions) -> Option<Vec<Token>> {
    let job = || uncached_tokenize_str(text, &options.tokenizer_options()).ok();
    if expansions <= FEW_EXPANSIONS {
        return catch_unwind(job).ok()?;
    }
    let builder = thread::Builder::new().stack_size(expansions * STACK_PER_EXPANSION);
    thread::scope(|scope| {
        let tokenizer = builder.spawn_scoped(scope, job).ok()?;
        tokenizer.join().ok()?
    })
}

/// Moves each expansion that follows `<<` on its line to a private plane of Unicode.
///
/// The tokenizer scrambles such an expansion. Once hidden, it passes as plain text, and
/// [`reveal_expansions`] brings it back.
fn hide_expansions_after_here_tags(text: &str) -> String {
    let mut hidden = String::with_capacity(text.len());
    for line in text.split_inclusive('\n') {
        let (before, mut rest) = line.split_at(line.find("<<").unwrap_or(line.len()));
        hidden += before;
        while let Some(start) = find_expansion(rest)
            && let Some(length) = construct_length(&rest.as_bytes()[start..])
            && let Some(expansion) = rest.get(start..start + length)
        {
            hidden += &rest[..start];
            hidden.extend(expansion.chars().map(hide_char));
            rest = &rest[start + length..];
        }
        hidden += rest;
    }
    hidden
}

/// The position of the first `$(` or `${`.
fn find_expansion(text: &str) -> Option<usize> {
    text.as_bytes()
        .windows(2)
        .position(|pair| matches!(pair, [b'$', b'(' | b'{']))
}

fn hide_char(c: char) -> char {
    if !c.is_ascii() {
        return c;
    }
    char::from_u32(PRIVATE_PLANE + u32::from(c)).unwrap_or(c)
}

fn reveal_char(c: char) -> char {
    let Some(offset) = u32::from(c).checked_sub(PRIVATE_PLANE) else {
        return c;
    };
    u8::try_from(offset).map_or(c, char::from)
}

fn reveal_expansions(token: &mut Token) {
    if let Token::Word(text, _) = token
        && !text.is_ascii()
    {
        *text = text.chars().map(reveal_char).collect();
    }
}

/// Puts a line break between the opening parentheses of `( (a) )`, which the grammar would
/// otherwise take for arithmetic.
fn separate_subshells(tokens: Vec<Token>) -> Vec<Token> {
    let mut separated: Vec<Token> = Vec::with_capacity(tokens.len());
    for token in tokens {
        if let Some(Token::Operator(first, first_span)) = separated.last()
            && let Token::Operator(second, second_span) = &token
            && first == "("
            && second == "("
            && first_span.end.index != second_span.start.index
        {
            separated.push(Token::Operator("\n".to_owned(), second_span.clone()));
        }
        separated.push(token);
    }
    separated
}
