//! Reads a client's messages within one allowance of memory for the run, whatever the number of its sessions.
//!
//! A message takes its share before it is parsed. A request keeps it until its handler has ended and its response
//! has been written, so a client that does not read is soon not read from either.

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

use crate::{RunAccess, line::Line};

const ALLOWANCE: usize = 64 << 20;
/// So at most 16 messages are under way, which bounds their responses too.
const LEAST_SHARE: usize = ALLOWANCE / 16;
/// A message's text is also held parsed, as a step, and on its way to a server.
const COPIES: usize = 4;

type Share = Arc<OwnedSemaphorePermit>;

#[derive(Clone)]
pub struct Allowance(Arc<Semaphore>);

impl Default for Allowance {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(ALLOWANCE)))
    }
}

impl Allowance {
    async fn take(&self, bytes: usize) -> Option<Share> {
        let bytes = bytes.clamp(LEAST_SHARE, ALLOWANCE).try_into().ok()?;
        self.0
            .clone()
            .acquire_many_owned(bytes)
            .await
            .ok()
            .map(Arc::new)
    }
}

struct Received {
    /// The message, or the error to answer it with.
    message: Result<ClientJsonRpcMessage, ServerJsonRpcMessage>,
    share: Share,
}

pub struct Bounded<W: AsyncWrite> {
    received: mpsc::Receiver<Received>,
    writer: AsyncRwTransport<RoleServer, Empty, W>,
    unanswered: HashMap<RequestId, Share>,
    _reading: AbortOnDropHandle<Option<()>>,
}

impl<W: AsyncWrite + Unpin + Send + 'static> Bounded<W> {
    pub fn new(
        reader: impl AsyncRead + Unpin + Send + 'static,
        writer: W,
        allowance: Allowance,
        run: Arc<RunAccess>,
    ) -> Self {
        let (sender, received) = mpsc::channel(1);
        Self {
            received,
            writer: AsyncRwTransport::new_server(tokio::io::empty(), writer),
            unanswered: HashMap::new(),
            _reading: AbortOnDropHandle::new(tokio::spawn(read_all(
                reader, sender, allowance, run,
            ))),
        }
    }

    fn hold_until_handled(&mut self, message: &mut ClientJsonRpcMessage, share: Share) {
        match message {
            JsonRpcMessage::Request(request) => {
                self.unanswered.insert(request.id.clone(), share.clone());
                request.request.extensions_mut().insert(share);
            }
            JsonRpcMessage::Notification(notification) => {
                // A cancelled request is never answered.
                if let ClientNotification::CancelledNotification(cancelled) =
                    &notification.notification
                    && let Some(id) = &cancelled.params.request_id
                {
                    self.unanswered.remove(id);
                }
                notification.notification.extensions_mut().insert(share);
            }
            JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_) => {}
        }
    }
}

async fn read_all(
    reader: impl AsyncRead + Unpin,
    sender: mpsc::Sender<Received>,
    allowance: Allowance,
    run: Arc<RunAccess>,
) -> Option<()> {
    let mut reader = BufReader::new(reader);
    loop {
        let line = Line::read(&mut reader, MAX_REQUEST).await?;
        let size = size_in_memory(&line);
        let share = allowance.take(*size.as_ref().unwrap_or(&0)).await?;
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
                Err(ServerJsonRpcMessage::error(
                    ErrorData::invalid_request(problem, None),
                    Some(id),
                ))
            }
        };
        drop(line);
        sender.send(Received { message, share }).await.ok()?;
    }
}

fn size_in_memory(line: &Line) -> Result<usize> {
    if line.is_cut() {
        return Err(Error::too_large("message", MAX_REQUEST, "bytes"));
    }
    Ok(line.text.len() * COPIES + check_values("message", &line.text)? * BYTES_PER_VALUE)
}

impl<W: AsyncWrite + Unpin + Send + 'static> Transport<RoleServer> for Bounded<W> {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let answered = match &message {
            JsonRpcMessage::Response(response) => Some(&response.id),
            JsonRpcMessage::Error(error) => error.id.as_ref(),
            JsonRpcMessage::Request(_) | JsonRpcMessage::Notification(_) => None,
        };
        let share = answered.and_then(|id| self.unanswered.remove(id));
        holding(share, self.writer.send(message))
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            let Received { message, share } = self.received.recv().await?;
            match message {
                Ok(mut message) => {
                    self.hold_until_handled(&mut message, share);
                    return Some(message);
                }
                Err(refusal) => drop(tokio::spawn(holding(
                    Some(share),
                    self.writer.send(refusal),
                ))),
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        self.writer.close().await
    }
}

async fn holding<T>(share: Option<Share>, work: impl Future<Output = T>) -> T {
    let done = work.await;
    drop(share);
    done
}
