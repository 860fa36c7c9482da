//! Options and operands, in the manner of `getopt_long`.

use crate::pattern::is_option;
use crate::text::listed;

pub struct Args<'a> {
    /// Short options are taken apart, so `-rf` is here as `-r` and `-f`.
    options: Vec<(String, Option<&'a str>)>,
    pub operands: Vec<&'a str>,
    /// With `stop`, the words from the first operand on.
    pub rest: &'a [String],
    /// How many operands come before `--`, if it is there.
    pub separator: Option<usize>,
}

impl<'a> Args<'a> {
    /// `valued` lists the options that take a value. With `stop`, the first operand ends the options.
    pub fn parse(words: &'a [String], valued: &str, stop: bool) -> Self {
        let mut args = Self {
            options: Vec::new(),
            operands: Vec::new(),
            rest: &[],
            separator: None,
        };
        let mut words = words.iter();
        loop {
            let rest = words.as_slice();
            let Some(word) = words.next() else {
                return args;
            };
            if args.separator.is_some() || !is_option(word) {
                if stop {
                    args.rest = rest;
                    args.operands = rest.iter().map(String::as_str).collect();
                    return args;
                }
                args.operands.push(word);
            } else if word == "--" {
                args.separator = Some(args.operands.len());
            } else if let Some((name, value)) =
                word.split_once('=').filter(|_| word.starts_with("--"))
            {
                args.options.push((name.to_owned(), Some(value)));
            } else if listed(valued, word) {
                args.options
                    .push((word.clone(), words.next().map(String::as_str)));
            } else if word.starts_with("--") {
                args.options.push((word.clone(), None));
            } else {
                for (at, letter) in word.char_indices().skip(1) {
                    let name = format!("-{letter}");
                    if listed(valued, &name) {
                        let attached =
                            Some(&word[at + letter.len_utf8()..]).filter(|value| !value.is_empty());
                        args.options
                            .push((name, attached.or_else(|| words.next().map(String::as_str))));
                        break;
                    }
                    args.options.push((name, None));
                }
            }
        }
    }

    pub fn has(&self, names: &str) -> bool {
        self.options.iter().any(|(name, _)| listed(names, name))
    }

    pub fn values(&self, names: &str) -> Vec<&'a str> {
        self.options
            .iter()
            .filter(|(name, _)| listed(names, name))
            .filter_map(|(_, value)| *value)
            .collect()
    }

    pub fn value(&self, names: &str) -> Option<&'a str> {
        self.values(names).pop()
    }

    /// Empty when there is none.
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
