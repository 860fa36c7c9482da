//! Splits a program's arguments into options and operands, in the manner of `getopt_long`.
//!
//! Wherever a function takes `valued` or `names`, that is a list of options separated by spaces.

use std::slice::Iter;

use crate::pattern::is_option;
use crate::text::in_list;

/// The options and operands of one command.
#[derive(Default)]
pub struct ParsedArgs<'a> {
    /// Short options are taken apart, so `-rf` is here as `-r` and `-f`.
    options: Vec<ParsedOption<'a>>,
    pub operands: Vec<&'a str>,
    /// After [`Self::parse_leading`], the words from the first operand on.
    pub rest: &'a [String],
    /// How many operands come before `--`, if it is there.
    pub separator: Option<usize>,
}

struct ParsedOption<'a> {
    name: String,
    value: Option<&'a str>,
}

impl<'a> ParsedArgs<'a> {
    /// Parses options and operands in any order. `valued` lists the options that take a value.
    pub fn parse(words: &'a [String], valued: &str) -> Self {
        let mut args = Self::default();
        let mut words = words.iter();
        while let Some(word) = words.next() {
            if args.is_operand(word) {
                args.operands.push(word);
            } else {
                args.parse_option(word, &mut words, valued);
            }
        }
        args
    }

    /// Parses options up to the first operand only, for a program that passes the rest on.
    pub fn parse_leading(words: &'a [String], valued: &str) -> Self {
        let mut args = Self::default();
        let mut words = words.iter();
        while let Some(word) = words.as_slice().first()
            && !args.is_operand(word)
        {
            words.next();
            args.parse_option(word, &mut words, valued);
        }
        args.rest = words.as_slice();
        args.operands = words.map(String::as_str).collect();
        args
    }

    fn is_operand(&self, word: &str) -> bool {
        self.separator.is_some() || !is_option(word)
    }

    /// Parses a word that starts with a dash. It may take its value from the `following` words.
    fn parse_option(&mut self, word: &'a str, following: &mut Iter<'a, String>, valued: &str) {
        let is_long = word.starts_with("--");
        if word == "--" {
            self.separator = Some(self.operands.len());
        } else if is_long && let Some((name, value)) = word.split_once('=') {
            self.add_option(name, Some(value));
        } else if in_list(valued, word) {
            self.add_option(word, following.next().map(String::as_str));
        } else if is_long {
            self.add_option(word, None);
        } else {
            self.parse_short_options(word, following, valued);
        }
    }

    /// Parses a group such as `-xzf`. An option that takes a value ends the group.
    fn parse_short_options(
        &mut self,
        word: &'a str,
        following: &mut Iter<'a, String>,
        valued: &str,
    ) {
        for (at, letter) in word.char_indices().skip(1) {
            let name = format!("-{letter}");
            if in_list(valued, &name) {
                let value = match &word[at + letter.len_utf8()..] {
                    "" => following.next().map(String::as_str),
                    attached => Some(attached),
                };
                self.add_option(name, value);
                return;
            }
            self.add_option(name, None);
        }
    }

    fn add_option(&mut self, name: impl Into<String>, value: Option<&'a str>) {
        let name = name.into();
        self.options.push(ParsedOption { name, value });
    }

    /// Whether any of these options is given.
    pub fn has(&self, names: &str) -> bool {
        self.options
            .iter()
            .any(|option| in_list(names, &option.name))
    }

    /// Every value that is given for these options, in order.
    pub fn values(&self, names: &str) -> Vec<&'a str> {
        self.options
            .iter()
            .filter(|option| in_list(names, &option.name))
            .filter_map(|option| option.value)
            .collect()
    }

    /// The last value that is given for these options.
    pub fn value(&self, names: &str) -> Option<&'a str> {
        self.values(names).pop()
    }

    /// The operand at `index`, or an empty string if there is none.
    pub fn operand(&self, index: usize) -> &'a str {
        self.operands.get(index).copied().unwrap_or_default()
    }

    pub fn operands_from(&self, index: usize) -> &[&'a str] {
        self.operands.get(index..).unwrap_or_default()
    }

    pub fn rest_from(&self, index: usize) -> &'a [String] {
        self.rest.get(index..).unwrap_or_default()
    }
}

/// Splits off the words at the start for which `is_leading` holds.
pub fn split_leading(
    words: &[String],
    is_leading: impl Fn(&str) -> bool,
) -> (&[String], &[String]) {
    let count = words.iter().take_while(|word| is_leading(word)).count();
    words.split_at(count)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<String> {
        line.split(' ').map(str::to_owned).collect()
    }

    #[test]
    fn options_take_attached_or_following_values() {
        let words = words("-xfa.tar src --file=b.tar -C dir -- -v");
        let args = ParsedArgs::parse(&words, "-f -C");
        assert_eq!(args.values("-f --file"), ["a.tar", "b.tar"]);
        assert_eq!(args.value("-C"), Some("dir"));
        assert!(args.has("-x") && !args.has("-v"));
        assert_eq!(args.operands, ["src", "-v"]);
        assert_eq!(args.separator, Some(1));
    }

    #[test]
    fn leading_options_end_at_the_first_operand() {
        let words = words("-u root rm -rf a");
        let args = ParsedArgs::parse_leading(&words, "-u");
        assert_eq!(args.rest, ["rm", "-rf", "a"]);
        assert!(!args.has("-r"));
    }
}
