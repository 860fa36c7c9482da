//! Bounds the memory that calls from a socket hold, whether this process answers them or relays them.
//!
//! ```text
//! receive the whole request -> wait for room for the reply -> handle -> hold the reply until it is sent
//! ```
//!
//! A request is always read at once, and a relayed reply is too. One that waited would use up the flow-control window of a
//! connection that other callers share.

use std::{
    hash::{BuildHasher, RandomState},
    sync::{Arc, LazyLock},
    time::Duration,
};

use bytes::{Buf, Bytes};
use futures_util::{future::BoxFuture, stream};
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
    quota::{self, CallerId, Quota, Share},
    stack::{DEADLINE_MARGIN, MAX_DEADLINE, deadline_of},
};

/// What a call costs apart from its messages: its task, its headers and its HTTP/2 stream.
const CALL_BYTES: usize = 8 << 10;
/// A request of up to this size is handled however much memory other callers' requests hold.
const SMALL_REQUEST: usize = 32 << 10;
/// The room that is set aside for a reply, until its size is known.
const PAGE_ROOM: usize = 2 << 20;
const REPLY_ROOM: usize = 256 << 10;
/// Less, so that many calls that wait leave room for the call that ends their wait.
const WAITING_ROOM: usize = 8 << 10;
/// What an open stream costs apart from its messages.
const STREAM_BYTES: usize = 32 << 10;
/// A gRPC message follows one byte of flags and four of length.
const FRAME_HEADER: usize = 5;
/// A call that has waited for longer passes on a shorter deadline.
const NOTICEABLE_WAIT: Duration = Duration::from_millis(1);

/// Whose quotas a listener's calls draw on.
#[derive(Clone, Copy)]
pub enum Callers {
    EachToken,
    /// One caller has the listener to itself, whatever tokens it shows.
    Only(CallerId),
}

impl Callers {
    fn of(self, request: &HttpRequest) -> CallerId {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        if let Self::Only(caller) = self {
            return caller;
        }
        // The last word, so that no other spelling of the header counts as another caller.
        let header = request
            .headers()
            .get(CALLER_HEADER)
            .and_then(|value| value.to_str().ok());
        CallerId(HASHER.hash_one(header.and_then(|text| text.split_whitespace().next_back())))
    }
}

/// Hears why a call was not passed on, before its caller does.
pub type RefusalHook = Arc<dyn Fn(Error) -> BoxFuture<'static, ()> + Send + Sync>;

pub fn connection_of(request: &HttpRequest) -> Result<Arc<Connection>> {
    request
        .extensions()
        .get()
        .cloned()
        .ok_or_else(|| Error::internal("a request came on no connection"))
}

/// Passes a call on to `api`, within its caller's quotas.
pub async fn admit(
    api: Channel,
    callers: Callers,
    on_refusal: Option<RefusalHook>,
    request: HttpRequest,
) -> Result<HttpResponse> {
    let Some(method) = Method::find(request.uri().path()) else {
        // It will be refused for its path alone.
        return Ok(api.send(request.map(|_| Body::empty())).await);
    };
    let arrival = Instant::now();
    let call = Call {
        method,
        caller: callers.of(&request),
        connection: connection_of(&request)?,
        arrival,
        deadline: arrival + deadline_of(&request),
    };
    let outcome = call.pass(&api, request).await;
    if let Some(hook) = on_refusal
        && let Some(error) = outcome.as_ref().err().cloned()
    {
        hook(error).await;
    }
    outcome.map_err(|error| error.during(method.action))
}

struct Call {
    method: &'static Method,
    caller: CallerId,
    connection: Arc<Connection>,
    arrival: Instant,
    deadline: Instant,
}

/// The quota that a reply holds.
struct ReplyRoom {
    of_caller: Share,
    of_connection: Option<Share>,
}

/// Bytes on their way out. HTTP/2 drops this when it has sent the last of them, or has given up.
struct Unsent<T> {
    bytes: Bytes,
    _backlog: Backlog,
    _quota: T,
}

impl<T> AsRef<[u8]> for Unsent<T> {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

fn until_sent<T: Send + 'static>(
    bytes: Bytes,
    connection: &Arc<Connection>,
    deadline: Instant,
    quota: T,
) -> Bytes {
    let backlog = connection.backlog(CALL_BYTES + bytes.len(), deadline);
    Bytes::from_owner(Unsent {
        bytes,
        _backlog: backlog,
        _quota: quota,
    })
}

/// For a body that is not the API's. Each part of it must be read within the longest deadline.
pub fn watch_body(body: Body, connection: Arc<Connection>) -> Body {
    if body.is_end_stream() {
        return body;
    }
    let watch = move |bytes| until_sent(bytes, &connection, Instant::now() + MAX_DEADLINE, ());
    Body::new(body.map_frame(move |frame| frame.map_data(&watch)))
}

impl Call {
    async fn pass(self, api: &Channel, request: HttpRequest) -> Result<HttpResponse> {
        let (mut head, body) = request.into_parts();
        let mut request_share = Quota::Requests(self.caller).take(CALL_BYTES)?;
        let message = self.in_time(self.receive(body, &mut request_share)).await?;
        let room = self.in_time(self.make_room()).await?;
        let size = request_share.num_permits();
        let _handling = (size > SMALL_REQUEST)
            .then(|| quota::take_for_handling(self.caller, size))
            .transpose()?;

        if self.arrival.elapsed() > NOTICEABLE_WAIT {
            let left = self.deadline.saturating_duration_since(Instant::now());
            let header = format!("{}u", left.as_micros())
                .try_into()
                .map_err(Error::internal)?;
            head.headers.insert("grpc-timeout", header);
        }
        let response = api
            .send(HttpRequest::from_parts(head, Body::new(Full::new(message))))
            .await;
        if response.body().is_end_stream() || response.headers().contains_key("grpc-status") {
            return Ok(response);
        }
        if self.method.is_streaming {
            return Ok(response.map(|body| self.hold_stream(body, room)));
        }
        let (head, body) = response.into_parts();
        Ok(HttpResponse::from_parts(
            head,
            self.hold_reply(body, room).await?,
        ))
    }

    async fn in_time<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let done = timeout_at(self.deadline - DEADLINE_MARGIN, work).await;
        done.map_err(|_| Error::plain(Reason::DeadlineExceeded))?
    }

    /// Reads the request, and adds to `share` what it will take once it is decoded too.
    async fn receive(&self, mut body: Body, share: &mut Share) -> Result<Bytes> {
        let mut received = Vec::new();
        let mut backlog = self.connection.backlog(CALL_BYTES, self.deadline);
        while let Some(frame) = body.frame().await {
            let frame =
                frame.map_err(|_| Error::new(Reason::Unavailable, "the request was cut short"))?;
            let Ok(data) = frame.into_data() else {
                continue;
            };
            if received.len() + data.len() > MAX_REQUEST {
                return Err(Error::too_large("request", MAX_REQUEST, "bytes"));
            }
            quota::grow(share, data.len())?;
            backlog.grow(data.len());
            received.extend_from_slice(&data);
        }
        let message = only_message(&received)?;
        quota::grow(
            share,
            message.len() + footprint::of_request(self.method, message)?,
        )?;
        Ok(received.into())
    }

    async fn make_room(&self) -> Result<ReplyRoom> {
        let name = self.method.names().1;
        if name.starts_with("List")
            || ["ReadParcel", "GetArtifact", "GetAgentConfig"].contains(&name)
        {
            let of_connection = Quota::PagesOfConnection(self.caller, self.connection.id)
                .wait_for(PAGE_ROOM)
                .await?;
            let of_caller = Quota::Pages(self.caller).wait_for(PAGE_ROOM).await?;
            return Ok(ReplyRoom {
                of_caller,
                of_connection: Some(of_connection),
            });
        }
        let of_caller = if self.method.is_streaming {
            Quota::Streams(self.caller).take(STREAM_BYTES)?
        } else {
            let bytes = if self.method.may_wait {
                WAITING_ROOM
            } else {
                REPLY_ROOM
            };
            Quota::Replies(self.caller).wait_for(bytes).await?
        };
        Ok(ReplyRoom {
            of_caller,
            of_connection: None,
        })
    }

    async fn hold_reply(&self, body: Body, mut room: ReplyRoom) -> Result<Body> {
        let collected = timeout_at(self.arrival + MAX_DEADLINE, body.collect()).await;
        let collected = collected.map_err(|_| Error::plain(Reason::DeadlineExceeded))??;
        let trailers = collected.trailers().cloned();
        let reply = collected.to_bytes();

        let set_aside = room.of_caller.num_permits();
        if reply.len() > 2 * set_aside {
            let grown = quota::grow(&mut room.of_caller, reply.len() - set_aside);
            // The reply of a call that cannot be made again is never thrown away.
            if self.method.is_repeatable {
                grown?;
            }
        }
        for share in [&mut room.of_caller]
            .into_iter()
            .chain(&mut room.of_connection)
        {
            quota::shrink_to(share, CALL_BYTES + reply.len());
        }
        let data = Frame::data(until_sent(reply, &self.connection, self.deadline, room));
        let frames = [data].into_iter().chain(trailers.map(Frame::trailers));
        Ok(Body::new(StreamBody::new(stream::iter(
            frames.map(Ok::<_, Status>),
        ))))
    }

    /// The stream ends with `overloaded` if its caller leaves too much unread.
    fn hold_stream(self, body: Body, room: ReplyRoom) -> Body {
        struct Open {
            call: Call,
            body: Body,
            _room: ReplyRoom,
        }
        let next = |open: Option<Open>| async move {
            let mut open = open?;
            let bytes = match open.body.frame().await?.map(Frame::into_data) {
                Ok(Ok(bytes)) => bytes,
                Ok(Err(trailers)) => return Some((Ok(trailers), None)),
                Err(status) => return Some((Err(status), None)),
            };
            match Quota::Streams(open.call.caller).take(bytes.len()) {
                Ok(share) => {
                    let bytes = until_sent(
                        bytes,
                        &open.call.connection,
                        Instant::now() + MAX_DEADLINE,
                        share,
                    );
                    Some((Ok(Frame::data(bytes)), Some(open)))
                }
                Err(error) => Some((trailers_of(error), None)),
            }
        };
        Body::new(StreamBody::new(stream::unfold(
            Some(Open {
                call: self,
                body,
                _room: room,
            }),
            next,
        )))
    }
}

fn trailers_of(error: Error) -> Result<Frame<Bytes>, Status> {
    let mut trailers = http::HeaderMap::new();
    Status::from(error).add_header(&mut trailers)?;
    Ok(Frame::trailers(trailers))
}

/// Every method takes one message. Any after it would be decoded too, and not have been looked into.
fn only_message(body: &[u8]) -> Result<&[u8]> {
    match body.split_at_checked(FRAME_HEADER) {
        Some((header, message)) if (&header[1..]).get_u32() as usize == message.len() => {
            Ok(message)
        }
        _ => Err(Error::invalid("request", "must be exactly one message")),
    }
}
