//! The host's end of the command's private terminal.

use std::io::{self, ErrorKind};
use std::num::NonZeroU16;
use std::os::fd::{AsFd, OwnedFd};

use rustix::io::Errno;
use rustix::termios::{Winsize, tcsetwinsize};
use serde::{Deserialize, Serialize};
use tokio::io::Interest;
use tokio::net::unix::pipe;
use tokio::task::yield_now;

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
    // Tokio's pipes work on any descriptor that can be polled.
    output: pipe::Receiver,
    input: pipe::Sender,
}

impl Pty {
    pub(crate) fn new(master: OwnedFd) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&master, true)?;
        Ok(Self {
            output: pipe::Receiver::from_owned_fd_unchecked(master.try_clone()?)?,
            input: pipe::Sender::from_owned_fd_unchecked(master)?,
        })
    }

    /// Reads the command's output, and returns 0 once the command has ended. Safe to cancel.
    pub async fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            // Waiting for readiness never yields by itself, so a flood would starve other work.
            yield_now().await;
            self.output.readable().await?;
            match self.output.try_read(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                // This is how a master says that its other end is closed.
                Err(error) if Errno::from_io_error(&error) == Some(Errno::IO) => return Ok(0),
                result => return result,
            }
        }
    }

    /// Types the start of `keys`, and returns how many bytes that was. Safe to cancel.
    pub async fn write(&self, keys: &[u8]) -> io::Result<usize> {
        loop {
            // A hang-up counts as ready for ever, so a full buffer would be retried without end.
            if self
                .input
                .ready(Interest::WRITABLE)
                .await?
                .is_write_closed()
            {
                return Err(ErrorKind::BrokenPipe.into());
            }
            match self.input.try_write(keys) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                result => return result,
            }
        }
    }

    /// Changes the size. The kernel then sends SIGWINCH to the foreground job.
    pub fn resize(&self, size: TerminalSize) -> io::Result<()> {
        size.apply_to(&self.input)
    }
}
