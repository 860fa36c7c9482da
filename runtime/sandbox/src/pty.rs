//! The host's end of the command's private terminal.

use std::io;
use std::num::NonZeroU16;
use std::os::fd::{AsFd, OwnedFd};

use rustix::io::Errno;
use rustix::termios::{Winsize, tcsetwinsize};
use serde::{Deserialize, Serialize};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// The size of a terminal, in characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TerminalSize {
    pub rows: NonZeroU16,
    pub columns: NonZeroU16,
}

impl TerminalSize {
    pub(crate) fn apply_to(self, terminal: impl AsFd) -> io::Result<()> {
        let size = Winsize {
            ws_row: self.rows.get(),
            ws_col: self.columns.get(),
            ws_xpixel: 0,
            ws_ypixel: 0,
        };
        Ok(tcsetwinsize(terminal, size)?)
    }
}

/// The master of a pseudo-terminal that exists only in the sandbox. What it reads is untrusted.
pub struct Pty {
    master: AsyncFd<OwnedFd>,
}

impl Pty {
    pub(crate) fn new(master: OwnedFd) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&master, true)?;
        let master = AsyncFd::new(master)?;
        Ok(Self { master })
    }

    /// Reads the command's output, and returns 0 once the command has ended. Safe to cancel.
    pub async fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = |master: &OwnedFd| match rustix::io::read(master, &mut *buffer) {
            // This is how a master says that its other end is closed.
            Err(Errno::IO) => Ok(0),
            result => Ok(result?),
        };
        self.master.async_io(Interest::READABLE, read).await
    }

    /// Types the start of `keys`, and returns how many bytes that was. Safe to cancel.
    pub async fn write(&self, keys: &[u8]) -> io::Result<usize> {
        let mut ready = self.master.writable().await?;
        loop {
            // A hang-up counts as ready for ever, so a full buffer would be retried without end.
            if ready.ready().is_write_closed() {
                return Err(io::ErrorKind::BrokenPipe.into());
            }
            if let Ok(result) = ready.try_io(|master| Ok(rustix::io::write(master, keys)?)) {
                return result;
            }
            ready = self.master.writable().await?;
        }
    }

    /// Changes the size. The kernel then sends SIGWINCH to the foreground job.
    pub fn resize(&self, size: TerminalSize) -> io::Result<()> {
        size.apply_to(&self.master)
    }
}
