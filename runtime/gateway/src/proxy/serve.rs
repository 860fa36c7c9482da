//! Takes the sandbox's connections, and finds the exit for each request.

use std::{convert::Infallible, io, sync::Arc};

use futures_util::{Stream, StreamExt};
use http::{Method, StatusCode};
use hyper::{
    body::{Body, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use paddock_api::{Error, Result, secrets::ModelApi};
use paddock_trust::{Class, Reason};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
    sync::{OwnedSemaphorePermit, Semaphore, oneshot},
};
use tracing::Instrument;

use super::{
    Proxy, Target, read,
    relay::{Reply, Response, refusal},
    target::{Kind, methods_meant},
    write,
};
use crate::model;

/// More connections wait to be accepted.
const MAX_CONNECTIONS: usize = 256;
/// What a connection buffers in each direction, and so the most for a request's line and headers.
const MAX_BUFFER: usize = 64 << 10;
/// What a client connects to for MCP. No host has this name.
const MCP: &str = "mcp.paddock.invalid:1";

type Request = http::Request<Incoming>;

#[derive(Clone)]
struct Connection {
    proxy: Arc<Proxy>,
    /// What it was connected to, if it is inside a `CONNECT`.
    host: Option<Arc<str>>,
    /// A request that outlives its connection still holds this.
    _turn: Arc<OwnedSemaphorePermit>,
}

impl Proxy {
    pub async fn serve(
        self: Arc<Self>,
        mut sockets: impl Stream<Item: AsyncRead + AsyncWrite + Unpin + Send + 'static> + Unpin,
    ) {
        if !self.exits.is_empty() {
            self.upstream.warm_up();
        }
        let turns = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        while let Ok(turn) = turns.clone().acquire_owned().await {
            let Some(socket) = sockets.next().await else {
                return;
            };
            Connection {
                proxy: self.clone(),
                host: None,
                _turn: turn.into(),
            }
            .serve(socket);
        }
    }

    async fn carry_out(
        self: &Arc<Self>,
        kind: Kind,
        target: &Target,
        request: Request,
        reply: &mut Reply,
    ) -> Result<()> {
        self.door.count_call()?;
        match kind {
            Kind::Model(api) => {
                model::call(self, api, target, request, reply)
                    .instrument(model::observe::span(api))
                    .await
            }
            Kind::Read => read::call(self, target, &request.into_parts().0.headers, reply).await,
            Kind::Write => write::call(self, target, request, reply).await,
        }
    }

    /// Records the refusal, and tells the client why.
    async fn refuse(&self, kind: Kind, error: &Error) -> Response {
        self.link.note_refusal(kind.action(), error).await;
        let status = match error.reason.class() {
            _ if error.reason == Reason::Overloaded => StatusCode::TOO_MANY_REQUESTS,
            Class::Unavailable | Class::Deadline | Class::Internal => StatusCode::BAD_GATEWAY,
            // With any other codes, agents blame their login, or try again and again.
            Class::Precondition if kind == Kind::Model(ModelApi::Anthropic) => {
                StatusCode::PAYMENT_REQUIRED
            }
            _ if matches!(kind, Kind::Model(_)) => StatusCode::BAD_REQUEST,
            _ => StatusCode::FORBIDDEN,
        };
        refusal(status, error)
    }
}

impl Connection {
    fn serve(self, socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
        let service = service_fn(move |request| {
            let connection = self.clone();
            async move { Ok::<_, Infallible>(connection.answer(request).await) }
        });
        let mut builder = http1::Builder::new();
        builder.max_buf_size(MAX_BUFFER);
        tokio::spawn(
            builder
                .serve_connection(TokioIo::new(socket), service)
                .with_upgrades(),
        );
    }

    async fn answer(self, request: Request) -> Response {
        // In a task of its own, so that a step is settled, and a refusal recorded, even if the client hangs up.
        let (sender, head) = oneshot::channel();
        let proxy = self.proxy.clone();
        proxy.requests.spawn(
            self.handle(request, Reply::new(sender))
                .instrument(proxy.door.span.clone()),
        );
        head.await.unwrap_or_else(|_| {
            refusal(StatusCode::BAD_GATEWAY, &Error::plain(Reason::Unavailable))
        })
    }

    async fn handle(self, request: Request, mut reply: Reply) {
        let mut kind = Kind::Read;
        let outcome = if request.method() == Method::CONNECT && self.host.is_none() {
            self.clone()
                .connect(request)
                .map(|response| reply.send(response))
        } else {
            match self.target(&request) {
                Ok(target) => {
                    kind = target.kind(!request.body().is_end_stream());
                    self.proxy
                        .carry_out(kind, &target, request, &mut reply)
                        .await
                }
                Err(error) => Err(error),
            }
        };
        if let Err(error) = outcome {
            reply.send(self.proxy.refuse(kind, &error).await);
        }
    }

    fn target(&self, request: &Request) -> Result<Target> {
        let uri = request.uri();
        let method = request.method();
        let (host, path) = match self
            .host
            .as_deref()
            .or(uri.authority().map(http::uri::Authority::as_str))
        {
            Some(host) => (host, uri.path()),
            None => {
                let named = uri.path().strip_prefix('/').unwrap_or_default();
                named
                    .find('/')
                    .map_or((named, "/"), |end| named.split_at(end))
            }
        };
        let methods = methods_meant(method, uri.query());
        let mut exits = self.proxy.exits.iter();
        let exit = exits.find(|exit| {
            methods
                .iter()
                .all(|method| exit.route.covers(host, method, path))
        });
        let exit = exit
            .ok_or_else(|| not_listed(format_args!("{} {host}{path}", methods.join(" as "))))?
            .clone();
        Ok(Target {
            exit,
            method: method.clone(),
            path: path.to_owned(),
            query: uri.query().map(Into::into),
        })
    }

    fn connect(self, request: Request) -> Result<Response> {
        let host: Arc<str> = request.uri().to_string().into();
        let is_listed = self
            .proxy
            .exits
            .iter()
            .any(|exit| exit.route.is_for_host(&host));
        let authority = self.proxy.authority.as_ref().filter(|_| is_listed);
        let acceptor = match authority {
            _ if *host == *MCP => None,
            Some(authority) => Some(authority.acceptor.clone()),
            None => return Err(not_listed(host)),
        };
        tokio::spawn(async move {
            let socket = TokioIo::new(hyper::upgrade::on(request).await.ok()?);
            match acceptor {
                Some(acceptor) => Self {
                    host: Some(host),
                    ..self
                }
                .serve(acceptor.accept(socket).await.ok()?),
                None => self
                    .proxy
                    .mcp
                    .clone()
                    .serve(tokio::io::split(socket))
                    .await
                    .ok()?,
            }
            Some(())
        });
        Ok(Response::default())
    }
}

fn not_listed(what: impl std::fmt::Display) -> Error {
    Error::new(
        Reason::EgressNotListed,
        format!("{what} is not listed for this run"),
    )
}

/// A stream of MCP messages to and from the proxy at `address`.
pub async fn connect_mcp(address: &str) -> io::Result<TcpStream> {
    let mut socket = TcpStream::connect(address).await?;
    socket.set_nodelay(true)?;
    socket
        .write_all(format!("CONNECT {MCP} HTTP/1.1\r\nhost: {MCP}\r\n\r\n").as_bytes())
        .await?;
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(socket.read_u8().await?);
    }
    if head.starts_with(b"HTTP/1.1 200") {
        Ok(socket)
    } else {
        Err(io::ErrorKind::ConnectionRefused.into())
    }
}
