//! Asks the person at the terminal, if there is one.

use std::{
    fmt,
    io::{IsTerminal, Write, stderr, stdin},
};

use anyhow::Result;
use paddock_terminal::Keyboard;
use rustix::termios::{LocalModes, OptionalActions, SpecialCodeIndex, tcgetattr, tcsetattr};

use crate::print::note;

/// Proof that standard input and standard error are a terminal.
pub struct Terminal(());

impl Terminal {
    pub fn attached() -> Option<Self> {
        (stdin().is_terminal() && stderr().is_terminal()).then_some(Self(()))
    }

    /// Asks for a line. Returns it in lower case, or `None` once input has ended.
    pub async fn ask(&mut self, question: &str) -> Option<String> {
        let keyboard = prompt(question)?;
        let mut line = Vec::new();
        while line.last() != Some(&b'\n') {
            line.extend(keyboard.read().await?);
        }
        Some(String::from_utf8_lossy(&line).trim().to_lowercase())
    }

    /// Asks for one key, with no Enter after it. Ctrl-C is a key like any other.
    pub async fn ask_for_key(&mut self, question: &str) -> Option<u8> {
        let usual = tcgetattr(stdin()).ok()?;
        let mut raw = usual.clone();
        raw.local_modes -= LocalModes::ICANON | LocalModes::ECHO | LocalModes::ISIG;
        raw.special_codes[SpecialCodeIndex::VMIN] = 1;
        tcsetattr(stdin(), OptionalActions::Now, &raw).ok()?;
        let keys = match prompt(question) {
            Some(keyboard) => keyboard.read().await,
            None => None,
        };
        let _ = tcsetattr(stdin(), OptionalActions::Flush, &usual);
        note("");
        keys?.first().map(u8::to_ascii_lowercase)
    }
}

/// Prints the question, and returns the keys that are typed after it. Earlier ones are dropped.
fn prompt(question: &str) -> Option<Keyboard> {
    let keyboard = Keyboard::open().ok()?;
    write!(stderr(), "{question} ").ok()?;
    Some(keyboard)
}

/// Four random digits that stand for "yes" in one question.
///
/// An agent that draws on the terminal can show a harmless question of its own, and time it so that
/// the answer goes to Paddock's. It cannot know these digits.
pub struct ConfirmationCode(String);

impl ConfirmationCode {
    pub fn new() -> Result<Self> {
        let number = u32::from_ne_bytes(paddock_keys::random()?);
        Ok(Self(format!("{:04}", number % 10_000)))
    }

    /// The rest of `answer`, if that begins with the code.
    pub fn strip_from<'a>(&self, answer: &'a str) -> Option<&'a str> {
        answer.strip_prefix(&self.0)
    }
}

impl fmt::Display for ConfirmationCode {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}
