//! Asks the person at the terminal, if there is one.

use std::{
    io::{IsTerminal, Read, Write, stderr, stdin},
    sync::LazyLock,
};

use rustix::termios::{
    LocalModes, OptionalActions, QueueSelector, SpecialCodeIndex, tcflush, tcgetattr, tcsetattr,
};
use tokio::sync::{Mutex, MutexGuard, mpsc};

use crate::print::note;

type Keys = mpsc::UnboundedReceiver<u8>;

/// The keys that are typed. Reading starts with the first question, so a run that asks none leaves
/// the keyboard alone.
static KEYS: LazyLock<Mutex<Keys>> = LazyLock::new(|| {
    let (sender, keys) = mpsc::unbounded_channel();
    std::thread::spawn(move || {
        for key in stdin().lock().bytes().map_while(Result::ok) {
            if sender.send(key).is_err() {
                break;
            }
        }
    });
    Mutex::new(keys)
});

/// Proof that standard input and standard error are a terminal.
pub struct Terminal(());

impl Terminal {
    pub fn attached() -> Option<Self> {
        (stdin().is_terminal() && stderr().is_terminal()).then_some(Self(()))
    }

    /// Asks for a line. Returns it in lower case, or `None` once input has ended.
    pub async fn ask(&mut self, question: &str) -> Option<String> {
        let mut keys = prompt(question).await?;
        let mut line = Vec::new();
        while line.last() != Some(&b'\n') {
            line.push(keys.recv().await?);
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
        let key = match prompt(question).await {
            Some(mut keys) => keys.recv().await,
            None => None,
        };
        let _ = tcsetattr(stdin(), OptionalActions::Flush, &usual);
        note("");
        key.map(|key| key.to_ascii_lowercase())
    }
}

/// Prints the question, and returns the keys that are typed after it. Earlier ones are dropped.
async fn prompt(question: &str) -> Option<MutexGuard<'static, Keys>> {
    let _ = tcflush(stdin(), QueueSelector::IFlush);
    let mut keys = KEYS.lock().await;
    while keys.try_recv().is_ok() {}
    write!(stderr(), "{question} ").ok()?;
    Some(keys)
}
