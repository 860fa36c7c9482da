//! Asks the host's terminal where its cursor is and what its colours are. This happens only while
//! nothing of the sandbox's is being drawn.

use std::{io, time::Duration};

use tokio::time::timeout;

use crate::host::RawTerminal;

/// The cursor comes last. Every terminal answers that, so its answer ends the wait.
const QUERIES: &str = "\x1b]10;?\x1b\\\x1b]11;?\x1b\\\x1b[6n";
const TIMEOUT: Duration = Duration::from_secs(1);
const MAX_COLOUR_BYTES: usize = "rgb:ffff/ffff/ffff".len();

/// What the host's terminal has said of itself.
#[derive(Default)]
pub struct HostReport {
    /// The cursor's row, from 1.
    pub cursor_row: Option<u16>,
    pub foreground: Option<String>,
    pub background: Option<String>,
}

/// Keys that are typed meanwhile are dropped.
pub async fn ask(terminal: &mut RawTerminal) -> io::Result<HostReport> {
    terminal.draw(QUERIES).await?;
    let mut report = HostReport::default();
    let mut parser = vte::Parser::new();
    let reading = async {
        while report.cursor_row.is_none()
            && let Some(reply) = terminal.keyboard.read().await
        {
            parser.advance(&mut report, &reply);
        }
    };
    // A terminal that does not answer gets the defaults.
    let _ = timeout(TIMEOUT, reading).await;
    Ok(report)
}

impl vte::Perform for HostReport {
    fn csi_dispatch(&mut self, parameters: &vte::Params, _: &[u8], _: bool, action: char) {
        if action == 'R'
            && let Some([row]) = parameters.iter().next()
        {
            self.cursor_row = Some(*row);
        }
    }

    fn osc_dispatch(&mut self, parameters: &[&[u8]], _: bool) {
        match parameters {
            [b"10", value] => self.foreground = colour(value),
            [b"11", value] => self.background = colour(value),
            _ => {}
        }
    }
}

fn colour(value: &[u8]) -> Option<String> {
    let text = str::from_utf8(value).ok()?;
    let is_colour = text.starts_with("rgb:") && text.len() <= MAX_COLOUR_BYTES;
    is_colour.then(|| text.to_owned())
}
