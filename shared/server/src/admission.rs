//! Bounds the memory that calls from a socket hold, whether this process answers them or relays
//! them.
//!
//! ```text
//! receive the whole request -> reserve memory for the reply -> handle -> hold it until it is sent
//! ```
//!
//! A request is always read at once, and so is a relayed reply. If either were left waiting, it
//! would use up the flow-control window of a connection that other callers share.

use std::{
    hash::{BuildHasher, RandomState},
    sync::{Arc, LazyLock},
    time::Duration,
};

use bytes::{Buf, Bytes};
use futures_util::{future::BoxFuture, stream};
use http::HeaderMap;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Body as _, Frame};
use paddock_api::{
    CALLER_HEADER, Channel, Error, HttpRequest, HttpResponse, MAX_REQUEST, Method, Result,
    footprint,
};
use paddock_trust::Reason;
use tokio::time::{Instant, timeout_at};
use tonic::{Status, body::Body};

use crate::{
    connection::{Backlog, Connection},
    memory::{self, CallerId, MemoryLimit, ReservedBytes},
    stack::{DEADLINE_MARGIN, MAX_DEADLINE, TIMEOUT_HEADER, deadline_of},
};

/// What a call costs apart from its messages: its task, its headers and its HTTP/2 stream.
const CALL_OVERHEAD: usize = 8 << 10;
/// What an open stream costs apart from its messages.
const STREAM_OVERHEAD: usize = 32 << 10;
/// A request of up to this size is handled however much memory other callers' requests hold.
const SMALL_REQUEST: usize = 32 << 10;

/// What is reserved for an ordinary reply until its real size is known.
const REPLY_ESTIMATE: usize = 256 << 10;
/// The same, for a page of a list.
const PAGE_ESTIMATE: usize = 2 << 20;
/// The same, for a long poll. It is small, so that many waiting calls cannot crowd out the call
/// that would end their wait.
const LONG_POLL_ESTIMATE: usize = 8 << 10;
/// The methods, apart from lists, whose replies can be as large as a page.
const PAGE_SIZED_METHODS: [&str; 3] = ["ReadParcel", "GetArtifact", "GetAgentConfig"];

/// Each gRPC message is preceded by one byte of flags and four bytes of length.
const MESSAGE_HEADER: usize = 5;
/// If a call has waited here for longer than this, its timeout header is reduced to match.
const NOTICEABLE_WAIT: Duration = Duration::from_millis(1);

/// How a listener tells its callers apart, in order to give each its own memory limits.
#[derive(Clone, Copy)]
pub enum Callers {
    /// Each token is a caller.
    EachToken,
    /// The listener has a single caller, whichever tokens it sends.
    Only(CallerId),
}

impl Callers {
    fn identify(self, request: &HttpRequest) -> CallerId {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        match self {
            Self::Only(caller) => caller,
            Self::EachToken => CallerId(HASHER.hash_one(token_of(request))),
        }
    }
}

/// Takes only the header's last word, so that respelling `Bearer` does not make a new caller.
fn token_of(request: &HttpRequest) -> Option<&str> {
    let header = request.headers().get(CALLER_HEADER)?.to_str().ok()?;
    header.split_whitespace().next_back()
}

/// Is told why the listener failed a call, before the caller is.
pub type RefusalHook = Arc<dyn Fn(Error) -> BoxFuture<'static, ()> + Send + Sync>;

/// Returns the connection that a request arrived on.
pub fn connection_of(request: &HttpRequest) -> Result<Arc<Connection>> {
    let connection = request.extensions().get().cloned();
    connection.ok_or_else(|| Error::internal("a request came on no connection"))
}

/// Passes a call on to `api`, within its caller's memory limits.
pub async fn admit(
    api: Channel,
    callers: Callers,
    on_refusal: Option<RefusalHook>,
    request: HttpRequest,
) -> Result<HttpResponse> {
    let Some(method) = Method::find(request.uri().path()) else {
        // The call will be refused for its path alone, so its body is never read.
        return Ok(api.send(request.map(|_| Body::empty())).await);
    };
    let arrival = Instant::now();
    let call = IncomingCall {
        method,
        caller: callers.identify(&request),
        connection: connection_of(&request)?,
        arrival,
        deadline: arrival + deadline_of(&request),
    };
    let error = match call.forward(&api, request).await {
        Ok(response) => return Ok(response),
        Err(error) => error,
    };
    if let Some(hook) = on_refusal {
        hook(error.clone()).await;
    }
    Err(error.during(method.action))
}

/// A call that has arrived on a socket.
struct IncomingCall {
    method: &'static Method,
    caller: CallerId,
    connection: Arc<Connection>,
    arrival: Instant,
    deadline: Instant,
}

/// The memory that is reserved for a reply.
struct ReplyMemory {
    of_caller: ReservedBytes,
    /// Only pages are also limited for each connection.
    of_connection: Option<ReservedBytes>,
}

impl IncomingCall {
    async fn forward(self, api: &Channel, request: HttpRequest) -> Result<HttpResponse> {
        let (mut head, body) = request.into_parts();
        let mut request_memory = MemoryLimit::Requests(self.caller).reserve(CALL_OVERHEAD)?;
        let receiving = self.receive(body, &mut request_memory);
        let message = self.before_deadline(receiving).await?;
        let reply_memory = self.before_deadline(self.reserve_for_reply()).await?;
        let _handling_memory = self.reserve_for_handling(request_memory.bytes())?;

        self.deduct_wait_from_timeout(&mut head.headers)?;
        let request = HttpRequest::from_parts(head, Body::new(Full::new(message)));
        let response = api.send(request).await;

        let has_no_message =
            response.body().is_end_stream() || response.headers().contains_key("grpc-status");
        if has_no_message {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let body = if self.method.is_streaming {
            self.track_stream(body, reply_memory)
        } else {
            self.buffer_reply(body, reply_memory).await?
        };
        Ok(HttpResponse::from_parts(head, body))
    }

    async fn before_deadline<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        match timeout_at(self.deadline - DEADLINE_MARGIN, work).await {
            Ok(result) => result,
            Err(_) => Err(Error::plain(Reason::DeadlineExceeded)),
        }
    }

    /// Reads the whole request. `memory` grows to cover its bytes, and its decoded form too.
    async fn receive(&self, mut body: Body, memory: &mut ReservedBytes) -> Result<Bytes> {
        let mut received = Vec::new();
        let mut backlog = self.connection.backlog(CALL_OVERHEAD, self.deadline);
        while let Some(frame) = body.frame().await {
            let Ok(frame) = frame else {
                return Err(Error::new(Reason::Unavailable, "the request was cut short"));
            };
            let Ok(data) = frame.into_data() else {
                continue;
            };
            if received.len() + data.len() > MAX_REQUEST {
                return Err(Error::too_large("request", MAX_REQUEST, "bytes"));
            }
            memory.grow(data.len())?;
            backlog.grow(data.len());
            received.extend_from_slice(&data);
        }
        let message = single_message(&received)?;
        let decoded_size = message.len() + footprint::of_request(self.method, message)?;
        memory.grow(decoded_size)?;
        Ok(received.into())
    }

    async fn reserve_for_reply(&self) -> Result<ReplyMemory> {
        let caller = self.caller;
        if returns_page(self.method) {
            let connection = self.connection.id;
            let of_connection = MemoryLimit::PagesOfConnection { caller, connection }
                .wait_to_reserve(PAGE_ESTIMATE)
                .await?;
            let of_caller = MemoryLimit::Pages(caller)
                .wait_to_reserve(PAGE_ESTIMATE)
                .await?;
            return Ok(ReplyMemory {
                of_caller,
                of_connection: Some(of_connection),
            });
        }
        let replies = MemoryLimit::Replies(caller);
        let of_caller = if self.method.is_streaming {
            MemoryLimit::Streams(caller).reserve(STREAM_OVERHEAD)?
        } else if self.method.may_wait {
            replies.wait_to_reserve(LONG_POLL_ESTIMATE).await?
        } else {
            replies.wait_to_reserve(REPLY_ESTIMATE).await?
        };
        Ok(ReplyMemory {
            of_caller,
            of_connection: None,
        })
    }

    fn reserve_for_handling(&self, request_size: usize) -> Result<Vec<ReservedBytes>> {
        if request_size <= SMALL_REQUEST {
            return Ok(Vec::new());
        }
        memory::reserve_for_handling(self.caller, request_size)
    }

    fn deduct_wait_from_timeout(&self, headers: &mut HeaderMap) -> Result<()> {
        if self.arrival.elapsed() > NOTICEABLE_WAIT {
            let time_left = self.deadline.saturating_duration_since(Instant::now());
            let value = format!("{}u", time_left.as_micros());
            headers.insert(TIMEOUT_HEADER, value.try_into().map_err(Error::internal)?);
        }
        Ok(())
    }

    /// Reads a whole reply, and returns a body that holds `memory` until the reply has been sent.
    async fn buffer_reply(&self, body: Body, mut memory: ReplyMemory) -> Result<Body> {
        let collected = match timeout_at(self.arrival + MAX_DEADLINE, body.collect()).await {
            Ok(collected) => collected?,
            Err(_) => return Err(Error::plain(Reason::DeadlineExceeded)),
        };
        let trailers = collected.trailers().cloned();
        let reply = collected.to_bytes();
        self.fit_to_reply(&mut memory, reply.len())?;

        let data = Frame::data(until_sent(reply, &self.connection, self.deadline, memory));
        let frames = std::iter::once(data)
            .chain(trailers.map(Frame::trailers))
            .map(Ok::<_, Status>);
        Ok(Body::new(StreamBody::new(stream::iter(frames))))
    }

    /// Corrects the estimate, now that the reply's real size is known.
    fn fit_to_reply(&self, memory: &mut ReplyMemory, reply_size: usize) -> Result<()> {
        let estimate = memory.of_caller.bytes();
        if reply_size > 2 * estimate {
            let grown = memory.of_caller.grow(reply_size - estimate);
            // If the call cannot be repeated, its reply is sent even though that exceeds the limit.
            if self.method.is_repeatable {
                grown?;
            }
        }
        memory.of_caller.shrink_to(CALL_OVERHEAD + reply_size);
        if let Some(of_connection) = &mut memory.of_connection {
            of_connection.shrink_to(CALL_OVERHEAD + reply_size);
        }
        Ok(())
    }

    /// Returns a body in which each message counts against the caller's limit until it is sent.
    fn track_stream(self, body: Body, memory: ReplyMemory) -> Body {
        let open = OpenStream {
            call: self,
            body,
            _memory: memory,
        };
        let frames = stream::unfold(Some(open), async |open| open?.next_frame().await);
        Body::new(StreamBody::new(frames))
    }
}

/// A streamed reply that has not ended yet.
struct OpenStream {
    call: IncomingCall,
    body: Body,
    _memory: ReplyMemory,
}

type FrameResult = Result<Frame<Bytes>, Status>;

impl OpenStream {
    /// Returns the next frame, together with the stream if more frames can follow.
    ///
    /// The stream ends with `overloaded` if its caller leaves too much unread.
    async fn next_frame(mut self) -> Option<(FrameResult, Option<Self>)> {
        let frame = match self.body.frame().await? {
            Ok(frame) => frame,
            Err(status) => return Some((Err(status), None)),
        };
        let bytes = match frame.into_data() {
            Ok(bytes) => bytes,
            Err(trailers) => return Some((Ok(trailers), None)),
        };
        let memory = match MemoryLimit::Streams(self.call.caller).reserve(bytes.len()) {
            Ok(memory) => memory,
            Err(error) => return Some((error_trailers(error), None)),
        };
        let deadline = Instant::now() + MAX_DEADLINE;
        let bytes = until_sent(bytes, &self.call.connection, deadline, memory);
        Some((Ok(Frame::data(bytes)), Some(self)))
    }
}

fn error_trailers(error: Error) -> FrameResult {
    let mut trailers = HeaderMap::new();
    Status::from(error).add_header(&mut trailers)?;
    Ok(Frame::trailers(trailers))
}

fn returns_page(method: &Method) -> bool {
    let (_service, name) = method.names();
    name.starts_with("List") || PAGE_SIZED_METHODS.contains(&name)
}

/// Returns the message in a request's body, and refuses a body that has more than one.
///
/// Every method takes one message. Any further one would be decoded too, although its size in
/// memory had not been checked.
fn single_message(body: &[u8]) -> Result<&[u8]> {
    if let Some((header, message)) = body.split_at_checked(MESSAGE_HEADER) {
        let declared_length = (&header[1..]).get_u32() as usize;
        if declared_length == message.len() {
            return Ok(message);
        }
    }
    Err(Error::invalid("request", "must be exactly one message"))
}

/// Bytes on their way out. HTTP/2 drops this when it has sent the last of them, or has given up.
struct Unsent<T> {
    bytes: Bytes,
    _backlog: Backlog,
    _memory: T,
}

impl<T> AsRef<[u8]> for Unsent<T> {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// Wraps `bytes` so that, until they are sent, they count in the connection's backlog and keep
/// `memory` reserved.
fn until_sent<T: Send + 'static>(
    bytes: Bytes,
    connection: &Arc<Connection>,
    deadline: Instant,
    memory: T,
) -> Bytes {
    let backlog = connection.backlog(CALL_OVERHEAD + bytes.len(), deadline);
    Bytes::from_owner(Unsent {
        bytes,
        _backlog: backlog,
        _memory: memory,
    })
}

/// Counts a response that is not the API's, such as a web page, in its connection's backlog. The
/// peer must read each part of it within the longest deadline.
pub fn track_body(body: Body, connection: Arc<Connection>) -> Body {
    if body.is_end_stream() {
        return body;
    }
    let track = move |bytes| until_sent(bytes, &connection, Instant::now() + MAX_DEADLINE, ());
    Body::new(body.map_frame(move |frame| frame.map_data(&track)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_must_be_exactly_one_message() {
        let one = [0, 0, 0, 0, 2, 7, 8];
        assert_eq!(single_message(&one).unwrap(), [7, 8]);
        assert!(single_message(&[one, one].concat()).is_err());
        assert!(single_message(&one[..6]).is_err());
        assert!(single_message(&[]).is_err());
    }

    #[test]
    fn a_token_is_one_caller_however_its_header_is_spelt() {
        let caller = |header: &str| {
            let mut request = HttpRequest::new(Body::empty());
            let value = header.parse().unwrap();
            request.headers_mut().insert(CALLER_HEADER, value);
            Callers::EachToken.identify(&request).0
        };
        assert_eq!(caller("Bearer a"), caller("bearer   a"));
        assert_ne!(caller("Bearer a"), caller("Bearer b"));
    }
}
