//! The control socket between the host and init: length-prefixed JSON, with descriptors attached.
//!
//! ```text
//! host                                    launcher, then init
//!                                     <-  ReadyForPlan
//! InitPlan + stdin, stdout, stderr    ->
//!                                     <-  CommandRunning + two listeners and any pty, or Failed
//! InitRequest, any number             ->
//!                                     <-  Answer, to each request about a service
//!                                     <-  Exported + the export script's output, if any
//!                                     <-  Ended + the closing script's output
//! ```

use std::ffi::OsString;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{CommandExit, Error, ScriptError, TimeLimit};

const MAX_MESSAGE_BYTES: usize = 64 << 20;
/// Room for the three descriptors that a message can carry.
const ANCILLARY_BYTES: usize = rustix::cmsg_space!(ScmRights(3));

#[cfg(target_os = "linux")]
const CLOSE_ON_EXEC: RecvFlags = RecvFlags::CMSG_CLOEXEC;
#[cfg(not(target_os = "linux"))]
const CLOSE_ON_EXEC: RecvFlags = RecvFlags::empty();

/// A message from the host to init, while the command runs.
#[derive(Serialize, Deserialize)]
pub(crate) enum InitRequest {
    Stop {
        grace: Duration,
    },
    SetTimeLimit(TimeLimit),
    StartService {
        name: String,
        command: Vec<OsString>,
    },
    StopService {
        name: String,
        grace: Duration,
    },
}

/// A message from the launcher or init to the host.
#[derive(Serialize, Deserialize)]
pub(crate) enum InitEvent {
    /// The namespaces exist, so the host can write their id maps.
    ReadyForPlan,
    CommandRunning,
    Failed(InitError),
    /// The result of a request about a service. Answers come in the order of the requests.
    Answer(Result<(), InitError>),
    Exported(Result<(), ScriptError>),
    Ended {
        ending: CommandExit,
        closing: Option<Result<(), ScriptError>>,
    },
}

/// A message, with the descriptors that were attached to it.
pub(crate) struct ReceivedMessage<T> {
    pub message: T,
    pub fds: Vec<OwnedFd>,
}

/// An error inside the sandbox, in a form that can be sent to the host.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum InitError {
    Unavailable(String),
    Mount { path: OsString, reason: String },
    Spawn { program: String, reason: String },
    Setup(ScriptError),
    Service { name: String, reason: String },
}

impl From<InitError> for Error {
    fn from(failure: InitError) -> Self {
        match failure {
            InitError::Unavailable(cause) => Self::Unavailable(cause),
            InitError::Mount { path, reason } => Self::Mount {
                path: path.into(),
                reason,
            },
            InitError::Spawn { program, reason } => Self::Spawn { program, reason },
            InitError::Setup(error) => Self::Setup(error),
            InitError::Service { name, reason } => Self::Service { name, reason },
        }
    }
}

/// Sends one message, with descriptors attached.
pub(crate) fn send(
    mut socket: &UnixStream,
    message: &impl Serialize,
    fds: &[BorrowedFd<'_>],
) -> io::Result<()> {
    let body = serde_json::to_vec(message)?;
    // The header and the body go in one call. Otherwise a sender that is suspended between the two
    // would block init, which would then miss its deadlines.
    let framed = [&body.len().to_ne_bytes()[..], &body].concat();
    let mut space = [MaybeUninit::uninit(); ANCILLARY_BYTES];
    let mut ancillary = SendAncillaryBuffer::new(&mut space);
    if !fds.is_empty() && !ancillary.push(SendAncillaryMessage::ScmRights(fds)) {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    let sent = retry_on_intr(|| {
        rustix::net::sendmsg(
            socket,
            &[IoSlice::new(&framed)],
            &mut ancillary,
            SendFlags::empty(),
        )
    })?;
    socket.write_all(&framed[sent..])
}

/// Blocks until one message has arrived.
pub(crate) fn receive<T: DeserializeOwned>(
    mut socket: &UnixStream,
) -> io::Result<ReceivedMessage<T>> {
    let mut header = [0; size_of::<usize>()];
    let mut space = [MaybeUninit::uninit(); ANCILLARY_BYTES];
    let mut ancillary = RecvAncillaryBuffer::new(&mut space);
    let received = retry_on_intr(|| {
        rustix::net::recvmsg(
            socket,
            &mut [IoSliceMut::new(&mut header)],
            &mut ancillary,
            CLOSE_ON_EXEC,
        )
    })?;
    let mut fds = Vec::new();
    for message in ancillary.drain() {
        if let RecvAncillaryMessage::ScmRights(rights) = message {
            fds.extend(rights);
        }
    }
    if received.bytes == 0 {
        return Err(io::Error::new(
            io::ErrorKind::UnexpectedEof,
            "its first process ended",
        ));
    }
    socket.read_exact(&mut header[received.bytes..])?;

    let length = usize::from_ne_bytes(header);
    if length > MAX_MESSAGE_BYTES {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut body = vec![0; length];
    socket.read_exact(&mut body)?;
    let message = serde_json::from_slice(&body)?;
    Ok(ReceivedMessage { message, fds })
}
