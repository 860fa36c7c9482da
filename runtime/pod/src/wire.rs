//! The protocol between a runner and a pod.
//!
//! The pod opens every connection, and begins each with a [`ConnectionHeader`]. The control channel
//! then carries frames of JSON. The other channels carry plain bytes.

use std::{ffi::OsString, io, net::SocketAddr, time::Duration};

use anyhow::{Context, Result};
use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use paddock_sandbox::{CommandExit, ResourceLimits, SandboxScript, ScriptError, TimeLimit};
use paddock_server::sockets::Socket;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    time::{Instant, Interval, interval, timeout, timeout_at},
};
use tokio_util::codec::{Framed, LengthDelimitedCodec};

/// The environment variable that holds a pod's [`PodBootstrap`].
pub const BOOTSTRAP_VARIABLE: &str = "PADDOCK_INVITATION";
/// The name in a runner's certificate.
pub const RUNNER_NAME: &str = "runner.paddock.invalid";
const PING_INTERVAL: Duration = Duration::from_secs(5);
/// How long the other end may neither send nor read.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
/// The largest frame, which is larger than the largest patch.
const MAX_FRAME_BYTES: usize = 40 << 20;
/// The first byte of every frame that is not a ping, so that empty data is not taken for one.
const DATA_MARKER: &[u8] = b"=";

/// The secret with which a pod opens a connection.
pub type ConnectionKey = [u8; 32];

/// What a new pod needs in order to reach its runner.
#[derive(Serialize, Deserialize)]
pub struct PodBootstrap {
    pub runner: SocketAddr,
    pub canary: SocketAddr,
    /// The runner's certificate, in hexadecimal. No other is trusted.
    pub certificate: String,
    /// The key of the control channel. Whoever can read the Job can read it, so it opens only one
    /// connection, once.
    pub ticket: ConnectionKey,
}

/// What a connection carries. On the wire, a channel is its position in this list.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum PodChannel {
    Control,
    /// The workspace, as an archive.
    Input,
    Stdout,
    Stderr,
    /// One of the agent's connections to its API socket.
    Api,
    /// One of the agent's connections to its proxy.
    Proxy,
}

impl PodChannel {
    const ALL: [Self; 6] = [
        Self::Control,
        Self::Input,
        Self::Stdout,
        Self::Stderr,
        Self::Api,
        Self::Proxy,
    ];
}

/// The first bytes of every connection.
pub struct ConnectionHeader {
    pub key: ConnectionKey,
    pub channel: PodChannel,
}

impl ConnectionHeader {
    pub async fn write(self, to: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
        let mut bytes = self.key.to_vec();
        bytes.push(self.channel as u8);
        to.write_all(&bytes).await?;
        to.flush().await
    }

    pub async fn read(from: &mut (impl AsyncRead + Unpin)) -> Result<Self> {
        let mut key = ConnectionKey::default();
        from.read_exact(&mut key).await?;
        let index = usize::from(from.read_u8().await?);
        let channel = *PodChannel::ALL
            .get(index)
            .context("there is no such channel")?;
        Ok(Self { key, channel })
    }
}

/// The command that a pod is to run, and its limits.
#[derive(Serialize, Deserialize)]
pub struct StartRequest {
    /// The key of every channel but the control channel.
    pub key: ConnectionKey,
    pub command: Vec<OsString>,
    pub env: Vec<(OsString, OsString)>,
    pub setup: Option<SandboxScript>,
    pub closing: Option<SandboxScript>,
    pub limits: ResourceLimits,
    pub allowed: Option<TimeLimit>,
}

/// A message from the runner.
#[derive(Serialize, Deserialize)]
pub enum ToPod {
    Start(Box<StartRequest>),
    Stop {
        grace: Duration,
    },
    /// Replaces the command's time limit.
    Allow(TimeLimit),
    StartService {
        name: String,
        command: Vec<String>,
    },
    StopService {
        name: String,
        grace: Duration,
    },
}

/// A message from the pod.
#[derive(Serialize, Deserialize)]
pub enum FromPod {
    /// Whether the canary was out of reach.
    #[serde(rename = "Fenced")]
    Isolated(bool),
    #[serde(rename = "Started")]
    CommandRunning,
    /// The command did not start, for this reason.
    Failed(String),
    /// The command has ended. If the closing script succeeded, its output is the next frame.
    Ended {
        ending: CommandExit,
        closing: Option<Result<(), ScriptError>>,
    },
}

/// One end of the control channel. An empty frame is a ping, which says that its sender is alive.
pub struct ControlConnection {
    frames: Framed<Socket, LengthDelimitedCodec>,
    pings: Interval,
    last_received: Instant,
}

impl ControlConnection {
    pub fn new(socket: Socket) -> Self {
        let frames = LengthDelimitedCodec::builder()
            .max_frame_length(MAX_FRAME_BYTES)
            .new_framed(socket);
        Self {
            frames,
            pings: interval(PING_INTERVAL),
            last_received: Instant::now(),
        }
    }

    pub async fn send(&mut self, message: &impl Serialize) -> Result<()> {
        self.send_bytes(&serde_json::to_vec(message)?).await
    }

    pub async fn send_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        self.send_frame([DATA_MARKER, bytes].concat().into()).await
    }

    async fn send_frame(&mut self, frame: Bytes) -> Result<()> {
        timeout(IDLE_TIMEOUT, self.frames.send(frame))
            .await
            .context("the other end has stopped reading")??;
        Ok(())
    }

    /// Receives one message, as [`Self::receive_bytes`] does.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> Result<T> {
        let bytes = self.receive_bytes().await?;
        // The parser's own error is dropped, because it could quote what a hostile pod sent.
        serde_json::from_slice(&bytes)
            .ok()
            .context("the other end sent a malformed message")
    }

    /// Receives one frame of data, and sends pings while it waits. It is safe to cancel.
    pub async fn receive_bytes(&mut self) -> Result<Bytes> {
        loop {
            let deadline = self.last_received + IDLE_TIMEOUT;
            tokio::select! {
                frame = timeout_at(deadline, self.frames.next()) => {
                    let frame = frame.context("the other end has stopped responding")?;
                    let frame = frame.context("the other end closed the connection")??;
                    self.last_received = Instant::now();
                    if !frame.is_empty() {
                        return Ok(frame.freeze().slice(DATA_MARKER.len()..));
                    }
                }
                _ = self.pings.tick() => self.send_frame(Bytes::new()).await?,
            }
        }
    }
}
