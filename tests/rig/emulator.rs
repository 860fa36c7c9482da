//! Runs a command under a terminal emulator, to test a program that draws a whole screen.

use std::{
    fs::File,
    io::{Read, Write},
    num::NonZeroU16,
    os::unix::process::CommandExt,
    process::{Child, Command, ExitStatus},
    time::{Duration, Instant},
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::ioctl_fionread,
    process::{Pid, Signal, ioctl_tiocsctty, kill_process, setsid},
    pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt},
    termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize},
};

const ROWS: u16 = 40;
const COLUMNS: u16 = 160;
/// Only a test that is failing waits this long.
const TIMEOUT: Duration = Duration::from_secs(120);
const POLL_INTERVAL: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 20_000_000,
};

/// What a terminal sends back by itself. This one has a white background.
#[derive(Default)]
struct Replies(String);

impl vt100::Callbacks for Replies {
    fn unhandled_csi(
        &mut self,
        screen: &mut vt100::Screen,
        _: Option<u8>,
        _: Option<u8>,
        parameters: &[&[u16]],
        action: char,
    ) {
        if let ('n', [[6]]) = (action, parameters) {
            let (row, column) = screen.cursor_position();
            self.0 += &format!("\x1b[{};{}R", row + 1, column + 1);
        }
    }

    fn unhandled_osc(&mut self, _: &mut vt100::Screen, parameters: &[&[u8]]) {
        if let [b"11", b"?"] = parameters {
            self.0 += "\x1b]11;rgb:ffff/ffff/ffff\x1b\\";
        }
    }
}

pub struct Emulator {
    master: File,
    /// The command's end. It stays open, so that its state can be read after the command has ended.
    device: File,
    child: Child,
    parser: vt100::Parser<Replies>,
    received: Vec<u8>,
}

#[allow(
    unsafe_code,
    reason = "a session can only be started between fork and exec"
)]
fn give_controlling_terminal(command: &mut Command, device: File) {
    let start_session = move || {
        setsid()?;
        Ok(ioctl_tiocsctty(&device)?)
    };
    // SAFETY: the closure makes two system calls, and neither allocates nor takes a lock.
    unsafe { command.pre_exec(start_session) };
}

impl Emulator {
    /// Starts `command` with this as its controlling terminal.
    pub fn start(mut command: Command) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = openpt(flags).unwrap();
        unlockpt(&master).unwrap();
        let device = File::from(ioctl_tiocgptpeer(&master, flags).unwrap());
        tcsetwinsize(&master, window(ROWS, COLUMNS)).unwrap();
        command
            .stdin(device.try_clone().unwrap())
            .stdout(device.try_clone().unwrap())
            .stderr(device.try_clone().unwrap());
        give_controlling_terminal(&mut command, device.try_clone().unwrap());
        let replies = Replies::default();
        Self {
            master: master.into(),
            device,
            child: command.spawn().unwrap(),
            parser: vt100::Parser::new_with_callbacks(side(ROWS), side(COLUMNS), 0, replies),
            received: Vec::new(),
        }
    }

    pub fn screen(&self) -> &vt100::Screen {
        self.parser.screen()
    }

    /// Every byte that the command has sent so far.
    pub fn received(&self) -> String {
        String::from_utf8_lossy(&self.received).into_owned()
    }

    pub fn press(&mut self, keys: &str) {
        self.master.write_all(keys.as_bytes()).unwrap();
    }

    /// Types a line and presses Enter.
    pub fn enter(&mut self, line: &str) {
        self.press(&format!("{line}\r"));
    }

    pub fn resize(&mut self, rows: u16, columns: u16) {
        self.parser.set_size(side(rows), side(columns));
        tcsetwinsize(&self.master, window(rows, columns)).unwrap();
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Waits until `text` is on the screen.
    #[track_caller]
    pub fn shows(&mut self, text: &str) {
        self.wait_until(text, |emulator| emulator.screen().contents().contains(text));
    }

    /// Waits until the cursor is at the end of one of Paddock's questions, and returns its code.
    #[track_caller]
    pub fn code(&mut self) -> String {
        let question = regex_lite::Regex::new(r"Type (\d{4}) to .*: $").unwrap();
        let mut code = None;
        self.wait_until("a question", |emulator| {
            let received = emulator.received();
            code = question
                .captures(&received)
                .map(|found| found[1].to_owned());
            code.is_some()
        });
        code.unwrap()
    }

    /// Answers a question, and waits for the echo, so that [`Self::code`] finds only a later one.
    pub fn answer(&mut self, line: &str) {
        let before = self.received.len();
        self.enter(line);
        self.wait_until("the echo", |emulator| emulator.received.len() > before);
    }

    /// Keeps the screen up to date until `condition` holds.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, mut condition: impl FnMut(&mut Self) -> bool) {
        let began = Instant::now();
        while !condition(self) {
            let has_ended = self.child.try_wait().unwrap().is_some();
            let is_hopeless = !self.receive() && has_ended && !condition(self);
            assert!(
                !is_hopeless && began.elapsed() < TIMEOUT,
                "gave up waiting for {what:?} on:\n{}",
                self.screen().contents()
            );
        }
    }

    /// Asserts that the command ends with `code`, and leaves the terminal as a shell expects it.
    #[track_caller]
    pub fn exits(&mut self, code: i32) {
        let status = self.wait();
        let screen = self.screen();
        assert_eq!(status.code(), Some(code), "{}", screen.contents());

        let usual = LocalModes::ICANON | LocalModes::ECHO | LocalModes::ISIG;
        assert!(tcgetattr(&self.device).unwrap().local_modes.contains(usual));
        assert_eq!(ioctl_fionread(&self.device), Ok(0), "input is left over");
        let fresh = vt100::Parser::default();
        let usual_modes = fresh.screen().input_mode_formatted();
        assert_eq!(screen.input_mode_formatted(), usual_modes);
        assert!(!screen.alternate_screen() && !screen.hide_cursor());
    }

    #[track_caller]
    fn wait(&mut self) -> ExitStatus {
        self.wait_until("the end", |emulator| {
            emulator.child.try_wait().unwrap().is_some()
        });
        while self.receive() {}
        self.child.wait().unwrap()
    }

    /// Takes in any output that comes within a moment, and says whether there was some.
    fn receive(&mut self) -> bool {
        let mut watched = [PollFd::new(&self.master, PollFlags::IN)];
        if poll(&mut watched, Some(&POLL_INTERVAL)) != Ok(1) {
            return false;
        }
        let mut buffer = [0; 4096];
        let Ok(length @ 1..) = self.master.read(&mut buffer) else {
            return false;
        };
        self.received.extend_from_slice(&buffer[..length]);
        self.parser.process(&buffer[..length]);
        let replies = std::mem::take(&mut self.parser.callbacks_mut().0);
        self.press(&replies);
        true
    }
}

impl Drop for Emulator {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn side(length: u16) -> NonZeroU16 {
    NonZeroU16::new(length).unwrap()
}

fn window(rows: u16, columns: u16) -> Winsize {
    Winsize {
        ws_row: rows,
        ws_col: columns,
        ws_xpixel: 0,
        ws_ypixel: 0,
    }
}
