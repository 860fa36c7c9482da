//! Reads what a person types.

use std::{
    io::{self, stdin},
    os::fd::{AsFd, OwnedFd},
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    termios::{QueueSelector, tcflush},
};
use tokio::io::{Interest, unix::AsyncFd};

const BUFFER_BYTES: usize = 4096;

/// Standard input, which must be a terminal. It reads only while it is awaited, so no key that is
/// meant for a later reader is lost.
pub struct Keyboard {
    input: AsyncFd<OwnedFd>,
}

impl Keyboard {
    /// Opens the keyboard, and discards all that has been typed so far.
    pub fn open() -> io::Result<Self> {
        Self::discard_pending();
        let input = stdin().as_fd().try_clone_to_owned()?;
        let input = AsyncFd::with_interest(input, Interest::READABLE)?;
        Ok(Self { input })
    }

    /// Discards what has been typed and not read.
    pub fn discard_pending() {
        // It fails only if there is no terminal any more.
        let _ = tcflush(stdin(), QueueSelector::IFlush);
    }

    /// Waits for keys, or for a line unless the terminal is raw. Returns `None` once input has
    /// ended. Safe to cancel.
    pub async fn read(&self) -> Option<Vec<u8>> {
        let keys = self.input.async_io(Interest::READABLE, read_if_ready).await;
        keys.ok().filter(|keys| !keys.is_empty())
    }
}

/// The descriptor stays blocking, because the person's own shell shares that flag.
fn read_if_ready(input: &OwnedFd) -> io::Result<Vec<u8>> {
    let mut watched = [PollFd::new(input, PollFlags::IN)];
    let no_wait = Timespec::default();
    if rustix::io::retry_on_intr(|| poll(&mut watched, Some(&no_wait)))? == 0 {
        return Err(io::ErrorKind::WouldBlock.into());
    }
    let mut keys = vec![0; BUFFER_BYTES];
    let length = rustix::io::read(input, &mut keys[..])?;
    keys.truncate(length);
    Ok(keys)
}
