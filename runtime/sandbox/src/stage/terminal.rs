//! Makes the command's terminal, from the sandbox's own `/dev/pts`.

use std::io;
use std::os::fd::OwnedFd;
use std::process::Command;

use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{InputModes, OptionalActions, tcgetattr, tcsetattr};

use super::sys;
use crate::TerminalSize;

/// Both ends of a pseudo-terminal.
pub(super) struct PtyPair {
    /// The end that goes to the host.
    pub master: OwnedFd,
    /// The command's end.
    pub device: OwnedFd,
}

impl PtyPair {
    pub(super) fn open(size: TerminalSize) -> io::Result<Self> {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = openpt(flags)?;
        unlockpt(&master)?;
        let device = ioctl_tiocgptpeer(&master, flags)?;
        size.apply_to(&master)?;

        // With this, Backspace erases a whole character.
        let mut settings = tcgetattr(&device)?;
        settings.input_modes |= InputModes::IUTF8;
        tcsetattr(&device, OptionalActions::Now, &settings)?;
        Ok(Self { master, device })
    }

    /// Makes this the three streams and the controlling terminal of `command`. Call it after
    /// `Confinement::apply_to`, which gives the command the session that this needs.
    pub(super) fn attach(&self, command: &mut Command) -> io::Result<()> {
        command
            .stdin(self.device.try_clone()?)
            .stdout(self.device.try_clone()?)
            .stderr(self.device.try_clone()?);
        let device = self.device.try_clone()?;
        sys::before_exec(command, move || {
            Ok(rustix::process::ioctl_tiocsctty(&device)?)
        });
        Ok(())
    }
}
