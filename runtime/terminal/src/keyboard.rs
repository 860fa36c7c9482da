//! Reads what a person types.

use std::{
    io::{self, stdin},
    os::fd::AsFd,
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    termios::{QueueSelector, tcflush},
};
use tokio::net::unix::pipe;

const BUFFER_BYTES: usize = 4096;

/// Standard input, which must be a terminal. It reads only while it is awaited, so no key that is
/// meant for a later reader is lost.
pub struct Keyboard {
    // Tokio's pipes work on any descriptor that can be polled.
    input: pipe::Receiver,
}

impl Keyboard {
    /// Opens the keyboard, and discards all that has been typed so far.
    pub fn open() -> io::Result<Self> {
        Self::discard_pending();
        let input = stdin().as_fd().try_clone_to_owned()?;
        let input = pipe::Receiver::from_owned_fd_unchecked(input)?;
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
        loop {
            self.input.readable().await.ok()?;
            match self.input.try_io(|| read_if_ready(&self.input)) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                keys => return keys.ok().filter(|keys| !keys.is_empty()),
            }
        }
    }
}

/// The descriptor stays blocking, because the person's own shell shares that flag.
fn read_if_ready(input: &pipe::Receiver) -> io::Result<Vec<u8>> {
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
