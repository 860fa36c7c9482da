//! Matches a command's arguments against a pattern, for operators' rules and the catalog alike.
//!
//! A pattern is a list of words with globs. An option in the pattern must occur somewhere, and one
//! after `!` nowhere. The other words must occur in order, with nothing between them but options
//! and their values. A lone `*` is any run of words, and `a|b` is either.

use crate::glob;

/// How much of a command a pattern has to describe.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MatchKind {
    /// More arguments may follow. This suits rules that hold a command.
    Prefix,
    /// Every operand is accounted for. This suits rules that allow a command.
    Whole,
}

/// Whether a word is an option. A lone `-` is an operand.
pub fn is_option(word: &str) -> bool {
    word.len() > 1 && word.starts_with('-')
}

/// Whether a command's arguments match a pattern.
pub fn matches(pattern: &str, arguments: &[String], kind: MatchKind) -> bool {
    let (options, operands): (Vec<_>, Vec<_>) = pattern
        .split_whitespace()
        .partition(|word| is_option(word.trim_start_matches('!')));
    options_match(&options, arguments) && operands_match(&operands, arguments, kind)
}

fn options_match(options: &[&str], arguments: &[String]) -> bool {
    options.iter().all(|option| match option.strip_prefix('!') {
        Some(forbidden) => !has_option(arguments, forbidden),
        None => has_option(arguments, option),
    })
}

fn operands_match(operands: &[&str], arguments: &[String], kind: MatchKind) -> bool {
    let mut matcher = OperandMatcher::new(arguments, kind);
    for operand in operands {
        if *operand == "*" {
            matcher.skip_anything();
        } else {
            matcher.skip_options();
            matcher.require(operand);
        }
    }
    match kind {
        MatchKind::Prefix => matcher.skip_anything(),
        MatchKind::Whole => matcher.skip_options(),
    }
    matcher.reached[arguments.len()]
}

/// Tracks every position in the arguments that a pattern can reach, so that it never backtracks.
struct OperandMatcher<'a> {
    arguments: &'a [String],
    kind: MatchKind,
    /// `reached[n]` is true if the pattern so far can account for the first `n` arguments.
    reached: Vec<bool>,
}

impl<'a> OperandMatcher<'a> {
    fn new(arguments: &'a [String], kind: MatchKind) -> Self {
        let mut reached = vec![false; arguments.len() + 1];
        reached[0] = true;
        Self {
            arguments,
            kind,
            reached,
        }
    }

    fn skip_anything(&mut self) {
        for index in 0..self.arguments.len() {
            if self.reached[index] {
                self.reached[index + 1] = true;
            }
        }
    }

    fn skip_options(&mut self) {
        for index in 0..self.arguments.len() {
            if self.reached[index] && self.may_be_option_or_value(index) {
                self.reached[index + 1] = true;
            }
        }
    }

    /// Advances by one argument, which must match one of the globs in `alternatives`.
    fn require(&mut self, alternatives: &str) {
        for (index, argument) in self.arguments.iter().enumerate().rev() {
            let mut globs = alternatives.split('|');
            self.reached[index + 1] =
                self.reached[index] && globs.any(|glob| glob::matches_name(glob, argument));
        }
        self.reached[0] = false;
    }

    /// No program's options are known here, so the word after any option may be its value.
    fn may_be_option_or_value(&self, index: usize) -> bool {
        let argument = &self.arguments[index];
        if is_option(argument) || argument.starts_with('+') {
            return true;
        }
        // A rule that allows a command must not overlook a path that the command acts on.
        if self.kind == MatchKind::Whole && argument.starts_with(['/', '.', '*']) {
            return false;
        }
        let Some(previous) = self.arguments[..index].last() else {
            return false;
        };
        is_option(previous) && !previous.contains('=') && previous != "--"
    }
}

/// Whether any argument sets one of the options in `alternatives`.
fn has_option(arguments: &[String], alternatives: &str) -> bool {
    alternatives.split('|').any(|option| {
        arguments
            .iter()
            .any(|argument| sets_option(argument, option))
    })
}

/// Whether an argument sets an option: as it is, with `=value`, or in a group of short options.
fn sets_option(argument: &str, option: &str) -> bool {
    if glob::matches_name(option, argument) {
        return true;
    }
    if let Some((name, value)) = argument.split_once('=') {
        return name == option && value != "false";
    }
    match (short_option_letters(option), short_option_letters(argument)) {
        (Some(wanted), Some(given)) => wanted.chars().all(|letter| given.contains(letter)),
        _ => false,
    }
}

/// The letters of a group of up to four short options, such as `-rf`.
fn short_option_letters(word: &str) -> Option<&str> {
    let letters = word.strip_prefix('-')?;
    let is_group =
        (1..=4).contains(&letters.len()) && letters.bytes().all(|byte| byte.is_ascii_alphabetic());
    is_group.then_some(letters)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_options_anywhere_and_operands_in_order() {
        for (pattern, arguments, kind, expected) in [
            ("state rm", "-chdir x state rm a", MatchKind::Prefix, true),
            ("state rm", "rm state", MatchKind::Prefix, false),
            ("push -f|--force", "push -uf", MatchKind::Prefix, true),
            (
                "push --force",
                "push --force=false",
                MatchKind::Prefix,
                false,
            ),
            (
                "apply !--dry-run",
                "apply --dry-run",
                MatchKind::Prefix,
                false,
            ),
            ("* delete", "compute disks delete", MatchKind::Whole, true),
            ("/cache", "-rf /cache", MatchKind::Whole, true),
            ("/cache", "-rf /home /cache", MatchKind::Whole, false),
        ] {
            let words: Vec<_> = arguments.split(' ').map(str::to_owned).collect();
            assert_eq!(matches(pattern, &words, kind), expected, "{arguments}");
        }
    }
}
