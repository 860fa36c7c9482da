//! Carries keys to a sandbox's terminal and its drawing back, except while Paddock asks a question.

use std::{io, sync::Arc, time::Duration};

use paddock_sandbox::Pty;
use paddock_text::{Masker, SecretValues};
use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    sync::{Mutex, Notify},
    time::{Instant, sleep_until},
};
use tokio_util::sync::CancellationToken;

use crate::{
    escape_key::{EscapeKey, Typed},
    host::{self, RawTerminal},
    probe,
    screen::Screen,
};

const BUFFER_BYTES: usize = 16 << 10;
/// The keys and replies that can wait for a program that does not read. Further ones are dropped.
const MAX_UNREAD_INPUT_BYTES: usize = 1 << 20;
/// How long output that could be the start of a secret is held back. It may be an echoed key.
const MASK_DELAY: Duration = Duration::from_millis(50);

/// The host's terminal, which a sandbox and Paddock's own questions use in turn.
#[derive(Clone, Default)]
pub struct SharedTerminal {
    turn: Arc<Mutex<()>>,
    wanted: Arc<Notify>,
}

/// The sandbox's side of a relay.
pub struct Connection<'a> {
    pub pty: &'a Pty,
    pub masked: SecretValues,
    /// Is given all output, unmasked, and returns how many of those bytes may be shown.
    pub record: &'a mut (dyn FnMut(&[u8]) -> usize + Send),
    /// Cancel this once the sandbox has ended, so that the relay waits for no question.
    pub ended: &'a CancellationToken,
    /// The relay cancels this if the person quits, or their terminal is lost.
    pub stop: &'a CancellationToken,
}

impl SharedTerminal {
    /// Takes the terminal from the sandbox, until the returned guard is dropped. Meanwhile it has
    /// its usual modes, nothing of the sandbox's is drawn, and no key goes there.
    pub async fn take(&self) -> impl Sized {
        if let Ok(turn) = self.turn.try_lock() {
            return turn;
        }
        // The lock is fair. This queues for it first, so the relay cannot take it straight back.
        let (turn, ()) = tokio::join!(biased; self.turn.lock(), async { self.wanted.notify_one() });
        turn
    }

    /// Relays until the sandbox's terminal has ended. After an error the sandbox is asked to stop,
    /// and the rest of its output is only recorded.
    pub async fn relay(&self, mut connection: Connection<'_>) -> io::Result<()> {
        let result = self.take_turns(&mut connection).await;
        if result.is_err() {
            connection.stop.cancel();
        }
        let mut buffer = vec![0; BUFFER_BYTES];
        while let Ok(length @ 1..) = connection.pty.read(&mut buffer).await {
            (connection.record)(&buffer[..length]);
        }
        result
    }

    async fn take_turns(&self, connection: &mut Connection<'_>) -> io::Result<()> {
        let ended = connection.ended;
        let mut relay: Option<Relay> = None;
        loop {
            // A sandbox that ends during a question draws nothing over it.
            let _turn = tokio::select! {
                biased;
                turn = self.turn.lock() => turn,
                () = ended.cancelled() => return Ok(()),
            };
            let mut terminal = RawTerminal::enter()?;
            let relay = match &mut relay {
                Some(relay) => relay.resume(&mut terminal).await?,
                None => relay.insert(Relay::start(&mut terminal, &connection.masked).await?),
            };
            relay.fit_to_host(connection.pty)?;
            match relay.run(&mut terminal, connection, &self.wanted).await? {
                TurnEnd::OutputEnded => return Ok(()),
                TurnEnd::Question => terminal.cleanup += &relay.screen.scroll_away(),
            }
        }
    }
}

enum TurnEnd {
    OutputEnded,
    Question,
}

/// What lasts from one of the sandbox's turns to the next.
struct Relay {
    screen: Screen,
    masker: Masker,
    /// When to show what the masker may be holding back.
    release_at: Option<Instant>,
    escape_key: EscapeKey,
    unread_input: Vec<u8>,
    resizes: Signal,
}

impl Relay {
    async fn start(terminal: &mut RawTerminal, masked: &SecretValues) -> io::Result<Self> {
        let resizes = signal(SignalKind::window_change())?;
        let report = probe::ask(terminal).await?;
        let mut screen = Screen::new(host::size(), &report);
        terminal.cleanup = screen.cleanup();
        terminal.draw(&screen.start_at(report.cursor_row)).await?;
        Ok(Self {
            screen,
            masker: Masker::new(masked.clone()),
            release_at: None,
            escape_key: EscapeKey::default(),
            unread_input: Vec::new(),
            resizes,
        })
    }

    async fn resume(&mut self, terminal: &mut RawTerminal) -> io::Result<&mut Self> {
        self.screen.resize(host::size());
        terminal.cleanup = self.screen.cleanup();
        terminal.draw(&self.screen.redraw()).await?;
        Ok(self)
    }

    fn fit_to_host(&mut self, pty: &Pty) -> io::Result<()> {
        let size = host::size();
        self.screen.resize(size);
        pty.resize(size)
    }

    async fn run(
        &mut self,
        terminal: &mut RawTerminal,
        connection: &mut Connection<'_>,
        wanted: &Notify,
    ) -> io::Result<TurnEnd> {
        let pty = connection.pty;
        let mut buffer = vec![0; BUFFER_BYTES];
        loop {
            let release_at = self.release_at.unwrap_or_else(Instant::now);
            tokio::select! {
                () = wanted.notified() => return Ok(TurnEnd::Question),
                read = pty.read(&mut buffer) => {
                    let output = &buffer[..read?];
                    if output.is_empty() {
                        self.release_held_output(terminal).await?;
                        return Ok(TurnEnd::OutputEnded);
                    }
                    let allowed = (connection.record)(output);
                    self.mask_and_show(&output[..allowed], terminal).await?;
                    if allowed < output.len() {
                        // What the masker holds back could be the start of a secret.
                        return Ok(TurnEnd::OutputEnded);
                    }
                }
                () = sleep_until(release_at), if self.release_at.is_some() => {
                    self.release_held_output(terminal).await?;
                }
                keys = terminal.keyboard.read() => {
                    let keys = keys.ok_or(io::ErrorKind::UnexpectedEof)?;
                    match self.escape_key.interpret(&keys) {
                        Typed::ForProgram(keys) => self.queue_input(&keys),
                        Typed::Quit => {
                            // The program has some time to exit, and must not draw or read then.
                            connection.stop.cancel();
                            return Ok(TurnEnd::OutputEnded);
                        }
                    }
                }
                written = pty.write(&self.unread_input), if !self.unread_input.is_empty() => {
                    // A write fails only once nobody is left to read it.
                    let done = written.unwrap_or(self.unread_input.len());
                    self.unread_input.drain(..done);
                }
                _ = self.resizes.recv() => self.fit_to_host(pty)?,
            }
        }
    }

    async fn mask_and_show(&mut self, output: &[u8], terminal: &mut RawTerminal) -> io::Result<()> {
        let masked = self.masker.feed(output, false);
        self.show(&masked, terminal).await?;
        self.release_at = Some(Instant::now() + MASK_DELAY);
        Ok(())
    }

    async fn release_held_output(&mut self, terminal: &mut RawTerminal) -> io::Result<()> {
        self.release_at = None;
        let held = self.masker.feed(&[], true);
        self.show(&held, terminal).await
    }

    async fn show(&mut self, output: &[u8], terminal: &mut RawTerminal) -> io::Result<()> {
        let effects = self.screen.process(output);
        self.queue_input(effects.replies.as_bytes());
        if effects.drawing.is_empty() {
            return Ok(());
        }
        terminal.cleanup = self.screen.cleanup();
        terminal.draw(&effects.drawing).await
    }

    fn queue_input(&mut self, input: &[u8]) {
        if self.unread_input.len() + input.len() <= MAX_UNREAD_INPUT_BYTES {
            self.unread_input.extend_from_slice(input);
        }
    }
}
