//! The control socket between the host and init: length-prefixed JSON, with descriptors attached.
//!
//! ```text
//! <- Unshared      -> Plan + stdin, stdout, stderr      <- Started + door, proxy; or Failed
//! -> Request ...   <- Answer ...                        <- Ended + the closing step's output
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

use crate::{Allowed, Ending, Error, StepError};

const MOST_BYTES: usize = 64 << 20;
const ANCILLARY_BYTES: usize = rustix::cmsg_space!(ScmRights(3));

#[cfg(target_os = "linux")]
const CLOSE_ON_EXEC: RecvFlags = RecvFlags::CMSG_CLOEXEC;
#[cfg(not(target_os = "linux"))]
const CLOSE_ON_EXEC: RecvFlags = RecvFlags::empty();

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    Stop {
        grace: Duration,
    },
    Allow(Allowed),
    StartService {
        name: String,
        command: Vec<OsString>,
    },
    StopService {
        name: String,
        grace: Duration,
    },
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Event {
    Unshared,
    Started,
    Failed(Failure),
    /// One for each service request, in order.
    Answer(Result<(), Failure>),
    Ended {
        ending: Ending,
        closing: Option<Result<(), StepError>>,
    },
}

/// The errors that arise inside.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Failure {
    Unavailable(String),
    Mount { path: OsString, reason: String },
    Spawn { program: String, reason: String },
    Setup(StepError),
    Service { name: String, reason: String },
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Unavailable(cause) => Self::Unavailable(cause),
            Failure::Mount { path, reason } => Self::Mount {
                path: path.into(),
                reason,
            },
            Failure::Spawn { program, reason } => Self::Spawn { program, reason },
            Failure::Setup(error) => Self::Setup(error),
            Failure::Service { name, reason } => Self::Service { name, reason },
        }
    }
}

pub(crate) fn send(
    mut socket: &UnixStream,
    message: &impl Serialize,
    fds: &[BorrowedFd<'_>],
) -> io::Result<()> {
    let body = serde_json::to_vec(message)?;
    // In one piece, or a sender that was stopped half way would keep init from its deadlines.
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

pub(crate) fn receive<T: DeserializeOwned>(
    mut socket: &UnixStream,
) -> io::Result<(T, Vec<OwnedFd>)> {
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
    if length > MOST_BYTES {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut body = vec![0; length];
    socket.read_exact(&mut body)?;
    Ok((serde_json::from_slice(&body)?, fds))
}
