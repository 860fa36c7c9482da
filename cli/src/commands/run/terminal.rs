//! Asks the person at the terminal, if there is one.

use std::{
    io::{IsTerminal, Read, Write, stderr, stdin},
    sync::LazyLock,
};

use rustix::termios::{
    LocalModes, OptionalActions, QueueSelector, SpecialCodeIndex, tcflush, tcgetattr, tcsetattr,
};
use tokio::sync::{Mutex, MutexGuard, mpsc};

type Keys = mpsc::UnboundedReceiver<u8>;

/// The reading starts with the first question, so a run that asks none leaves the keyboard alone.
static KEYS: LazyLock<Mutex<Keys>> = LazyLock::new(|| {
    let (sender, keys) = mpsc::unbounded_channel();
    std::thread::spawn(move || {
        stdin()
            .lock()
            .bytes()
            .map_while(Result::ok)
            .try_for_each(|key| sender.send(key))
    });
    Mutex::new(keys)
});

pub struct Terminal(());

impl Terminal {
    pub fn attached() -> Option<Self> {
        (stdin().is_terminal() && stderr().is_terminal()).then_some(Self(()))
    }

    /// What was typed before the question is dropped.
    async fn put(&self, question: &str) -> Option<MutexGuard<'static, Keys>> {
        let _ = tcflush(stdin(), QueueSelector::IFlush);
        let mut keys = KEYS.lock().await;
        while keys.try_recv().is_ok() {}
        write!(stderr(), "{question} ").ok().map(|()| keys)
    }

    /// The answer in lower case, or `None` once input has ended.
    pub async fn ask(&mut self, question: &str) -> Option<String> {
        let mut keys = self.put(question).await?;
        let mut line = Vec::new();
        while line.last() != Some(&b'\n') {
            line.push(keys.recv().await?);
        }
        Some(String::from_utf8_lossy(&line).trim().to_lowercase())
    }

    /// One key, with no Enter after it. Ctrl-C is a key like any other.
    pub async fn key(&mut self, question: &str) -> Option<u8> {
        let usual = tcgetattr(stdin()).ok()?;
        let mut direct = usual.clone();
        direct.local_modes -= LocalModes::ICANON | LocalModes::ECHO | LocalModes::ISIG;
        direct.special_codes[SpecialCodeIndex::VMIN] = 1;
        tcsetattr(stdin(), OptionalActions::Now, &direct).ok()?;
        let key = async { self.put(question).await?.recv().await }.await;
        let _ = tcsetattr(stdin(), OptionalActions::Flush, &usual);
        crate::print::note("");
        key.map(|key| key.to_ascii_lowercase())
    }
}
