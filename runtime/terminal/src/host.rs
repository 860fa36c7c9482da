//! The host's terminal: its size, what a program is told about it, and its raw mode.

use std::{
    env,
    io::{self, Write, stderr, stdin},
    num::NonZeroU16,
};

use paddock_sandbox::TerminalSize;
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr};
use tokio::io::AsyncWriteExt;

use crate::Keyboard;

/// The most rows, and the most columns. This bounds the memory of the screen's model.
const MAX_SIDE: u16 = 1000;

/// The size of the host's terminal, or 80 by 24 if it does not say.
pub fn size() -> TerminalSize {
    let reported = tcgetwinsize(stderr()).ok();
    let rows = reported.and_then(|size| NonZeroU16::new(size.ws_row.min(MAX_SIDE)));
    let columns = reported.and_then(|size| NonZeroU16::new(size.ws_col.min(MAX_SIDE)));
    TerminalSize {
        rows: rows.unwrap_or(vt100::Parser::DEFAULT_ROWS),
        columns: columns.unwrap_or(vt100::Parser::DEFAULT_COLS),
    }
}

/// The name and value of each variable that describes the terminal to a program in a sandbox.
pub fn variables() -> Vec<(&'static str, &'static str)> {
    let mut variables = vec![("TERM", "xterm-256color")];
    if let Ok("truecolor" | "24bit") = env::var("COLORTERM").as_deref() {
        variables.push(("COLORTERM", "truecolor"));
    }
    if env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty()) {
        variables.push(("NO_COLOR", "1"));
    }
    variables
}

/// The host's terminal in raw mode. Dropping it puts the terminal back as it was, and discards what
/// has been typed, so that no key that was meant for the sandbox reaches the next reader.
pub struct RawTerminal {
    pub keyboard: Keyboard,
    /// What undoes the modes that have been drawn. It is written on drop.
    pub cleanup: String,
    output: tokio::io::Stderr,
    usual_settings: Termios,
}

impl RawTerminal {
    pub fn enter() -> io::Result<Self> {
        let keyboard = Keyboard::open()?;
        let usual_settings = tcgetattr(stdin())?;
        let mut raw = usual_settings.clone();
        raw.make_raw();
        tcsetattr(stdin(), OptionalActions::Now, &raw)?;
        Ok(Self {
            keyboard,
            cleanup: String::new(),
            output: tokio::io::stderr(),
            usual_settings,
        })
    }

    pub async fn draw(&mut self, text: &str) -> io::Result<()> {
        self.output.write_all(text.as_bytes()).await?;
        self.output.flush().await
    }
}

impl Drop for RawTerminal {
    fn drop(&mut self) {
        // These fail only if there is no terminal any more.
        let _ = stderr().write_all(self.cleanup.as_bytes());
        let _ = tcsetattr(stdin(), OptionalActions::Now, &self.usual_settings);
        Keyboard::discard_pending();
    }
}
