//! Asks the person at the terminal, if there is one.

use std::io::{IsTerminal, Write, stderr, stdin};

use rustix::termios::{QueueSelector, tcflush};
use tokio::sync::mpsc;

pub struct Terminal {
    /// The reading starts with the first question, so a run that asks none leaves the keyboard alone.
    lines: Option<mpsc::UnboundedReceiver<String>>,
}

impl Terminal {
    pub fn attached() -> Option<Self> {
        (stdin().is_terminal() && stderr().is_terminal()).then_some(Self { lines: None })
    }

    /// The answer in lower case, or `None` once input has ended. What was typed before the question is dropped.
    pub async fn ask(&mut self, question: &str) -> Option<String> {
        let _ = tcflush(stdin(), QueueSelector::IFlush);
        let lines = self.lines.get_or_insert_with(|| {
            let (sender, lines) = mpsc::unbounded_channel();
            std::thread::spawn(move || {
                stdin().lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
            });
            lines
        });
        while lines.try_recv().is_ok() {}
        write!(stderr(), "{question} ").ok()?;
        lines.recv().await.map(|line| line.trim().to_lowercase())
    }
}
