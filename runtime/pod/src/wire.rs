//! What a runner and a pod say to each other. Each connection begins with a [`Hello`].

use std::{ffi::OsString, io, net::SocketAddr, time::Duration};

use anyhow::{Context, Result};
use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use paddock_sandbox::{Allowed, Ending, Limits, Step, StepError};
use paddock_server::sockets::Socket;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    time::{Instant, Interval, interval, timeout_at},
};
use tokio_util::codec::{Framed, LengthDelimitedCodec};

/// The variable that holds a pod's [`Invitation`].
pub const INVITATION: &str = "PADDOCK_INVITATION";
/// The name in a runner's certificate.
pub const RUNNER: &str = "runner.paddock.invalid";
const PING_EVERY: Duration = Duration::from_secs(5);
const SILENCE: Duration = Duration::from_secs(30);
/// Above the largest patch.
const MAX_FRAME: usize = 40 << 20;

pub type Key = [u8; 32];

/// Whoever can read the Job can read this, so its ticket opens only one connection, once.
#[derive(Serialize, Deserialize)]
pub struct Invitation {
    pub runner: SocketAddr,
    pub canary: SocketAddr,
    /// The runner's, in hexadecimal. No other is trusted.
    pub certificate: String,
    pub ticket: Key,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Channel {
    Control,
    Input,
    Stdout,
    Stderr,
    Door,
    Proxy,
}

impl Channel {
    pub const ALL: [Self; 6] = [
        Self::Control,
        Self::Input,
        Self::Stdout,
        Self::Stderr,
        Self::Door,
        Self::Proxy,
    ];
}

pub struct Hello(pub Key, pub Channel);

impl Hello {
    pub async fn write(self, to: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
        to.write_all(&[&self.0[..], &[self.1 as u8]].concat())
            .await?;
        to.flush().await
    }

    pub async fn read(from: &mut (impl AsyncRead + Unpin)) -> Result<Self> {
        let mut key = Key::default();
        from.read_exact(&mut key).await?;
        Ok(Self(
            key,
            *Channel::ALL
                .get(usize::from(from.read_u8().await?))
                .context("there is no such channel")?,
        ))
    }
}

#[derive(Serialize, Deserialize)]
pub struct Order {
    /// Opens the other channels.
    pub key: Key,
    pub command: Vec<OsString>,
    pub env: Vec<(OsString, OsString)>,
    pub setup: Option<Step>,
    pub closing: Option<Step>,
    pub limits: Limits,
    pub allowed: Option<Allowed>,
}

#[derive(Serialize, Deserialize)]
pub enum ToPod {
    Start(Box<Order>),
    Stop { grace: Duration },
    Allow(Allowed),
    StartService { name: String, command: Vec<String> },
    StopService { name: String, grace: Duration },
}

#[derive(Serialize, Deserialize)]
pub enum FromPod {
    /// Whether the canary was out of reach.
    Fenced(bool),
    Started,
    Failed(String),
    /// If the closing step succeeded, its output is the next frame.
    Ended {
        ending: Ending,
        closing: Option<Result<(), StepError>>,
    },
}

/// The control channel. An empty frame only says that its sender is alive.
pub struct Line {
    frames: Framed<Socket, LengthDelimitedCodec>,
    pings: Interval,
    heard: Instant,
}

impl Line {
    pub fn new(socket: Socket) -> Self {
        let frames = LengthDelimitedCodec::builder()
            .max_frame_length(MAX_FRAME)
            .new_framed(socket);
        Self {
            frames,
            pings: interval(PING_EVERY),
            heard: Instant::now(),
        }
    }

    pub async fn send_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        self.send_frame([b"=", bytes].concat().into()).await
    }

    async fn send_frame(&mut self, frame: Bytes) -> Result<()> {
        Ok(tokio::time::timeout(SILENCE, self.frames.send(frame))
            .await
            .context("the other end has stopped reading")??)
    }

    pub async fn send(&mut self, message: &impl Serialize) -> Result<()> {
        self.send_bytes(&serde_json::to_vec(message)?).await
    }

    /// Also keeps the other end from giving up. It is safe to cancel.
    pub async fn receive_bytes(&mut self) -> Result<Bytes> {
        loop {
            tokio::select! {
                frame = timeout_at(self.heard + SILENCE, self.frames.next()) => {
                    let frame = frame.context("the other end has fallen silent")?.context("the other end has gone")??;
                    self.heard = Instant::now();
                    if !frame.is_empty() {
                        return Ok(frame.freeze().slice(1..));
                    }
                }
                _ = self.pings.tick() => self.send_frame(Bytes::new()).await?,
            }
        }
    }

    pub async fn receive<T: DeserializeOwned>(&mut self) -> Result<T> {
        // The parser's own error could quote what a hostile pod sent.
        serde_json::from_slice(&self.receive_bytes().await?)
            .ok()
            .context("the other end is talking nonsense")
    }
}
