//! Reads a client's messages within one limit on memory for the run, however many sessions it has.
//!
//! Memory is reserved for a message before it is parsed. A request keeps its reservation until its
//! handler has ended and its response has been written, so a client that does not read is soon not
//! read from either.

use std::{collections::HashMap, io, sync::Arc};

use paddock_api::{
    Error, MAX_REQUEST, Result,
    json::{BYTES_PER_VALUE, check_values},
};
use rmcp::{
    ErrorData, RoleServer,
    model::{
        ClientJsonRpcMessage, ClientNotification, GetExtensions, JsonRpcMessage, RequestId,
        ServerJsonRpcMessage,
    },
    transport::{Transport, async_rw::AsyncRwTransport},
};
use tokio::{
    io::{AsyncRead, AsyncWrite, BufReader, Empty},
    sync::{OwnedSemaphorePermit, Semaphore, mpsc},
};
use tokio_util::task::AbortOnDropHandle;

use crate::{RunAccess, line::MessageLine};

const MAX_MEMORY: usize = 64 << 20;
/// With this, at most 16 messages are under way, which bounds their responses too.
const MIN_RESERVATION: usize = MAX_MEMORY / 16;
/// A message's text is also held parsed, as a step, and on its way to a server.
const COPIES: usize = 4;

/// Memory for one message. It is released when its last clone is dropped.
type ReservedBytes = Arc<OwnedSemaphorePermit>;

/// The memory that all of one run's messages share.
#[derive(Clone)]
pub struct MessageMemory {
    free_bytes: Arc<Semaphore>,
}

impl Default for MessageMemory {
    fn default() -> Self {
        Self {
            free_bytes: Arc::new(Semaphore::new(MAX_MEMORY)),
        }
    }
}

impl MessageMemory {
    /// Waits until `bytes` are free, and reserves them.
    async fn reserve(&self, bytes: usize) -> Option<ReservedBytes> {
        let bytes = bytes.clamp(MIN_RESERVATION, MAX_MEMORY).try_into().ok()?;
        let permit = self.free_bytes.clone().acquire_many_owned(bytes).await;
        Some(Arc::new(permit.ok()?))
    }
}

struct Received {
    /// The message, or the error to answer it with.
    message: Result<ClientJsonRpcMessage, ServerJsonRpcMessage>,
    reservation: ReservedBytes,
}

/// The transport for one client's session.
pub struct BoundedTransport<W: AsyncWrite> {
    received: mpsc::Receiver<Received>,
    writer: AsyncRwTransport<RoleServer, Empty, W>,
    /// The reservations of the requests whose responses have yet to be written.
    unanswered: HashMap<RequestId, ReservedBytes>,
    _reader_task: AbortOnDropHandle<()>,
}

impl<W: AsyncWrite + Unpin + Send + 'static> BoundedTransport<W> {
    pub fn new(
        reader: impl AsyncRead + Unpin + Send + 'static,
        writer: W,
        memory: MessageMemory,
        run: Arc<RunAccess>,
    ) -> Self {
        let (sender, received) = mpsc::channel(1);
        let reader_task = tokio::spawn(read_messages(reader, sender, memory, run));
        Self {
            received,
            writer: AsyncRwTransport::new_server(tokio::io::empty(), writer),
            unanswered: HashMap::new(),
            _reader_task: AbortOnDropHandle::new(reader_task),
        }
    }

    /// Keeps a reservation until its message has been handled and, if it is a request, answered.
    fn hold_until_handled(
        &mut self,
        message: &mut ClientJsonRpcMessage,
        reservation: ReservedBytes,
    ) {
        match message {
            JsonRpcMessage::Request(request) => {
                let id = request.id.clone();
                self.unanswered.insert(id, reservation.clone());
                request.request.extensions_mut().insert(reservation);
            }
            JsonRpcMessage::Notification(message) => {
                let notification = &mut message.notification;
                // A cancelled request is never answered.
                if let ClientNotification::CancelledNotification(cancelled) = &*notification
                    && let Some(id) = &cancelled.params.request_id
                {
                    self.unanswered.remove(id);
                }
                notification.extensions_mut().insert(reservation);
            }
            JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_) => {}
        }
    }
}

impl<W: AsyncWrite + Unpin + Send + 'static> Transport<RoleServer> for BoundedTransport<W> {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let answered_id = match &message {
            JsonRpcMessage::Response(response) => Some(&response.id),
            JsonRpcMessage::Error(error) => error.id.as_ref(),
            JsonRpcMessage::Request(_) | JsonRpcMessage::Notification(_) => None,
        };
        let reservation = answered_id.and_then(|id| self.unanswered.remove(id));
        release_after(self.writer.send(message), reservation)
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            let received = self.received.recv().await?;
            match received.message {
                Ok(mut message) => {
                    self.hold_until_handled(&mut message, received.reservation);
                    return Some(message);
                }
                Err(refusal) => {
                    let sending = self.writer.send(refusal);
                    tokio::spawn(release_after(sending, Some(received.reservation)));
                }
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        self.writer.close().await
    }
}

async fn release_after<T>(work: impl Future<Output = T>, reservation: Option<ReservedBytes>) -> T {
    let output = work.await;
    drop(reservation);
    output
}

/// Reads and parses a client's messages, until it hangs up or the session ends.
async fn read_messages(
    reader: impl AsyncRead + Unpin,
    sender: mpsc::Sender<Received>,
    memory: MessageMemory,
    run: Arc<RunAccess>,
) {
    let mut reader = BufReader::new(reader);
    while let Some(line) = MessageLine::read(&mut reader, MAX_REQUEST).await {
        let size = size_in_memory(&line);
        let bytes = *size.as_ref().unwrap_or(&MIN_RESERVATION);
        let Some(reservation) = memory.reserve(bytes).await else {
            return;
        };
        let parsed = match size {
            Ok(_) => serde_json::from_slice(&line.text).map_err(|_| "Invalid request".to_owned()),
            Err(error) => {
                run.refusals.record(&error).await;
                Err(format!("paddock: {error}"))
            }
        };
        let message = match parsed {
            Ok(message) => Ok(message),
            Err(problem) => {
                // A notification gets no answer, and nor does a line that is not JSON.
                let Some(id) = line.id() else { continue };
                let error = ErrorData::invalid_request(problem, None);
                Err(ServerJsonRpcMessage::error(error, Some(id)))
            }
        };
        // Sending can wait, and the text is not needed meanwhile.
        drop(line);
        let received = Received {
            message,
            reservation,
        };
        if sender.send(received).await.is_err() {
            return;
        }
    }
}

/// Returns the most memory that a message will take, or refuses one that is too large.
fn size_in_memory(line: &MessageLine) -> Result<usize> {
    if line.is_truncated() {
        return Err(Error::too_large("message", MAX_REQUEST, "bytes"));
    }
    let values = check_values("message", &line.text)?;
    Ok(line.text.len() * COPIES + values * BYTES_PER_VALUE)
}
