//! Matches a command's arguments against words with globs, for operators' rules and the catalog alike.
//!
//! An option in the pattern must occur somewhere, and one after `!` nowhere. The other words must occur
//! in order, with nothing between them but options and their values. A lone `*` is any run of words,
//! and `a|b` is either.

use crate::glob;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fit {
    /// More may follow. This suits rules that hold a command.
    Prefix,
    /// Every operand is accounted for. This suits rules that let one through.
    Whole,
}

pub fn is_option(word: &str) -> bool {
    word.len() > 1 && word.starts_with('-')
}

pub fn matches(pattern: &str, arguments: &[String], fit: Fit) -> bool {
    let (options, operands): (Vec<_>, Vec<_>) = pattern
        .split_whitespace()
        .partition(|word| is_option(word.trim_start_matches('!')));
    let present = |option: &str| arguments.iter().any(|argument| gives(argument, option));
    if !options.iter().all(|option| {
        option
            .strip_prefix('!')
            .map_or_else(|| present(option), |not| !present(not))
    }) {
        return false;
    }

    // No program's options are known here, so the word after any option may be its value.
    let skippable = |index: usize| {
        let maybe_value = index
            .checked_sub(1)
            .map(|before| &arguments[before])
            .is_some_and(|before| is_option(before) && !before.contains('=') && before != "--");
        let maybe_target = fit == Fit::Whole && arguments[index].starts_with(['/', '.', '*']);
        is_option(&arguments[index])
            || arguments[index].starts_with('+')
            || (maybe_value && !maybe_target)
    };
    // `reached[n]`: the pattern so far can account for the first n arguments.
    let mut reached = vec![false; arguments.len() + 1];
    reached[0] = true;
    let spread = |reached: &mut [bool], anything: bool| {
        for index in 0..arguments.len() {
            reached[index + 1] |= reached[index] && (anything || skippable(index));
        }
    };
    for operand in operands {
        spread(&mut reached, operand == "*");
        if operand != "*" {
            for index in (0..arguments.len()).rev() {
                reached[index + 1] = reached[index]
                    && operand
                        .split('|')
                        .any(|glob| glob::name(glob, &arguments[index]));
            }
            reached[0] = false;
        }
    }
    spread(&mut reached, fit == Fit::Prefix);
    reached[arguments.len()]
}

/// Whether an argument gives one of the options: as it is, with `=value`, or among short ones.
fn gives(argument: &str, options: &str) -> bool {
    fn letters(word: &str) -> Option<&str> {
        word.strip_prefix('-').filter(|rest| {
            (1..=4).contains(&rest.len()) && rest.bytes().all(|b| b.is_ascii_alphabetic())
        })
    }
    options.split('|').any(|option| {
        glob::name(option, argument)
            || argument
                .split_once('=')
                .is_some_and(|(name, value)| name == option && value != "false")
            || letters(option)
                .zip(letters(argument))
                .is_some_and(|(all, given)| all.chars().all(|c| given.contains(c)))
    })
}
