//! The door to `brush-parser`, which recurses and backtracks freely, so input is measured first.

use std::panic::catch_unwind;

use brush_parser::ast::Program;
use brush_parser::{ParserOptions, Token, parse_tokens, uncached_tokenize_str};

use super::outline::extent;
use crate::text::listed;
use crate::{Concern, limits};

/// The tokenizer's stack for one level of `$(`, with room to spare in a debug build.
const STACK_PER_EXPANSION: usize = 16 * 1024;
/// So many levels fit on any caller's stack.
const FEW_EXPANSIONS: usize = 24;
/// Tokens that the grammar may visit, when each level of `(` or `case` doubles the visits.
const TOKEN_VISITS: usize = 100_000;
/// The grammar recurses once for each `!`, `coproc`, and operator of a `[[ ]]` test.
const CHAIN: usize = 100;
/// Brackets in a word that starts like `name[`, whose subscript the grammar backtracks over.
const SUBSCRIPT_BRACKETS: usize = 5;
const PRIVATE_PLANE: u32 = 0x10_0000;

pub fn script(text: &str) -> Result<Program, Concern> {
    let expansions = text
        .as_bytes()
        .windows(2)
        .filter(|pair| matches!(pair, [b'$', b'(' | b'{' | b'[']))
        .count();
    if text.len() > limits::SCRIPT_BYTES || expansions > limits::EXPANSIONS {
        return Err(Concern::TooComplex);
    }
    // The tokenizer never returns if the input ends on the line of a here-document with an empty tag.
    let text = format!("{}\n\n\n", hide_after_here_tag(text));
    let options = ParserOptions::default();
    let tokenize = || uncached_tokenize_str(&text, &options.tokenizer_options()).ok();
    let tokens = if expansions <= FEW_EXPANSIONS {
        catch_unwind(tokenize).ok()
    } else {
        let thread = std::thread::Builder::new().stack_size(expansions * STACK_PER_EXPANSION);
        std::thread::scope(|scope| thread.spawn_scoped(scope, tokenize).ok()?.join().ok())
    };
    let tokens = separate_subshells(tokens.flatten().ok_or(Concern::Unparsed)?);
    measure(&tokens)?;
    catch_unwind(|| parse_tokens(&tokens, &options).ok())
        .ok()
        .flatten()
        .ok_or(Concern::Unparsed)
}

/// The tokenizer scrambles an expansion in the rest of a here-document's line. Moved to a private
/// plane of Unicode, the expansion passes as plain text, and [`reveal`] brings it back.
fn hide_after_here_tag(text: &str) -> String {
    let mut hidden = String::with_capacity(text.len());
    for line in text.split_inclusive('\n') {
        let (before, mut rest) = line.split_at(line.find("<<").unwrap_or(line.len()));
        hidden += before;
        while let Some(start) = rest
            .match_indices('$')
            .map(|(at, _)| at)
            .find(|at| rest[at + 1..].starts_with(['(', '{']))
            && let Some(expansion) =
                extent(&rest.as_bytes()[start..]).and_then(|length| rest.get(start..start + length))
        {
            hidden += &rest[..start];
            hidden.extend(expansion.chars().map(|c| {
                char::from_u32(PRIVATE_PLANE + u32::from(c))
                    .filter(|_| c.is_ascii())
                    .unwrap_or(c)
            }));
            rest = &rest[start + expansion.len()..];
        }
        hidden += rest;
    }
    hidden
}

fn reveal(mut token: Token) -> Token {
    let hidden = |c: char| u8::try_from(u32::from(c).checked_sub(PRIVATE_PLANE)?).ok();
    if let Token::Word(text, _) = &mut token
        && !text.is_ascii()
    {
        *text = text
            .chars()
            .map(|c| hidden(c).map_or(c, char::from))
            .collect();
    }
    token
}

/// The grammar takes `( (a) )` for arithmetic, unless a line break parts the two parentheses.
fn separate_subshells(tokens: Vec<Token>) -> Vec<Token> {
    let mut separated: Vec<Token> = Vec::with_capacity(tokens.len());
    for token in tokens.into_iter().map(reveal) {
        if let (Some(Token::Operator(first, before)), Token::Operator(second, span)) =
            (separated.last(), &token)
            && first == "("
            && second == "("
            && before.end.index != span.start.index
        {
            separated.push(Token::Operator("\n".to_owned(), span.clone()));
        }
        separated.push(token);
    }
    separated
}

/// Refuses tokens that would take the grammar too deep or too long. In doubt, a level stays open.
fn measure(tokens: &[Token]) -> Result<(), Concern> {
    let mut open: Vec<&str> = Vec::new();
    let mut visits = 0;
    let mut chain = 0;
    for (index, token) in tokens.iter().enumerate() {
        let back = |steps: usize| index.checked_sub(steps).map(|index| &tokens[index]);
        let text_back = |steps: usize| back(steps).map_or("\n", Token::to_str);
        let text = token.to_str();
        let starts_command = !matches!(back(1), Some(Token::Word(..)))
            || listed(
                "{ ! if then elif else while until do time -p coproc",
                text_back(1),
            )
            || listed("function coproc", text_back(2));
        let closer = match text {
            "(" => Some(")"),
            _ if !starts_command => None,
            "{" => Some("}"),
            "[[" => Some("]]"),
            "if" => Some("fi"),
            "case" => Some("esac"),
            "for" | "while" | "until" => Some("done"),
            _ => None,
        };
        let after_command = text_back(1) == "\n" || listed("; ;; & ) } fi done esac", text_back(1));
        if let Some(closer) = closer {
            open.push(closer);
        } else if open.last() == Some(&text) && (after_command || listed(") ]]", text)) {
            open.pop();
        }
        chain = match text {
            "!" | "coproc" => chain + 1,
            _ if open.contains(&"]]") => chain + 1,
            _ => 0,
        };
        visits += 1_usize
            << open
                .iter()
                .filter(|closer| matches!(**closer, ")" | "esac"))
                .count()
                .min(20);
        let subscript = !text_back(2).starts_with("<<")
            && text
                .trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_')
                .starts_with('[')
            && !text.starts_with('[')
            && text.matches(['[', '(', '{']).count() > SUBSCRIPT_BRACKETS;
        if open.len() > limits::DEPTH || visits > TOKEN_VISITS || chain > CHAIN || subscript {
            return Err(Concern::TooComplex);
        }
        // The grammar panics on a file descriptor that overflows.
        let redirects = matches!(token, Token::Operator(..)) && text.starts_with(['<', '>']);
        let adjacent = back(1)
            .is_some_and(|before| before.location().end.index == token.location().start.index);
        if redirects
            && adjacent
            && text_back(1).len() > 9
            && text_back(1).bytes().all(|b| b.is_ascii_digit())
        {
            return Err(Concern::Unparsed);
        }
    }
    Ok(())
}
