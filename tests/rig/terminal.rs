//! Runs a command in a pseudo-terminal, to test what it shows and asks there.

use std::{
    ffi::OsStr,
    fs::File,
    io::{Read, Write},
    os::unix::ffi::OsStrExt,
    process::{Child, Command},
};

use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

pub struct Terminal {
    pub terminal: File,
    child: Child,
}

impl Terminal {
    pub fn start(mut command: Command) -> Self {
        let terminal =
            openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        grantpt(&terminal).unwrap();
        unlockpt(&terminal).unwrap();
        let name = ptsname(&terminal, Vec::new()).unwrap();
        let device = File::options()
            .read(true)
            .write(true)
            .open(OsStr::from_bytes(name.as_bytes()))
            .unwrap();
        command
            .stdin(device.try_clone().unwrap())
            .stdout(device.try_clone().unwrap())
            .stderr(device);
        Self {
            terminal: terminal.into(),
            child: command.spawn().unwrap(),
        }
    }

    /// Reads until `text` is shown, and returns all that was read.
    #[track_caller]
    pub fn until(&mut self, text: &str) -> String {
        let mut shown = Vec::new();
        let mut byte = [0];
        while !shown.ends_with(text.as_bytes()) {
            let read = self.terminal.read_exact(&mut byte);
            assert!(
                read.is_ok(),
                "expected {text:?} in:\n{}",
                String::from_utf8_lossy(&shown)
            );
            shown.extend(byte);
        }
        String::from_utf8(shown).unwrap()
    }

    /// Waits for `prompt` and types a line. Returns what was shown up to the prompt.
    pub fn answer(&mut self, prompt: &str, typed: &str) -> String {
        let shown = self.until(prompt);
        writeln!(self.terminal, "{typed}").unwrap();
        shown
    }

    /// Asserts that the command shows `text` and then succeeds.
    pub fn ends(mut self, text: &str) {
        self.until(text);
        let _ = self.terminal.read_to_end(&mut Vec::new());
        assert!(self.child.wait().unwrap().success());
    }
}
