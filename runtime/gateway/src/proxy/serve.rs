//! Accepts the sandbox's connections, finds the target of each request, and dispatches it.

use std::{convert::Infallible, fmt::Display, io, sync::Arc};

use futures_util::{Stream, StreamExt};
use http::{Method, StatusCode, Uri};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use paddock_api::{Error, Result, secrets::ModelApi};
use paddock_trust::{Class, Reason};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
    sync::{OwnedSemaphorePermit, Semaphore, oneshot},
};
use tokio_rustls::TlsAcceptor;
use tracing::Instrument;

use super::{
    Proxy, ProxyClient, Target, git_fetch, read,
    relay::Responder,
    response::{self, Response},
    target::{RequestKind, possible_methods},
    write,
};
use crate::model;

/// Further connections wait to be accepted.
const MAX_CONNECTIONS: usize = 256;
/// What a connection buffers in each direction, and so the limit on a request's line and headers.
const MAX_BUFFER: usize = 64 << 10;
/// The address that a client asks to `CONNECT` to for MCP. No real host has this name.
const MCP_ADDRESS: &str = "mcp.paddock.invalid:1";

type Request = http::Request<Incoming>;

/// One connection from the sandbox.
#[derive(Clone)]
struct Connection {
    proxy: Arc<Proxy>,
    /// The host that the client asked for, if this is the TLS stream inside a `CONNECT`.
    connected_host: Option<Arc<str>>,
    /// One of the [`MAX_CONNECTIONS`]. A request that outlives its connection still holds it.
    _slot: Arc<OwnedSemaphorePermit>,
}

impl Proxy {
    /// Serves each of `sockets`, until there are no more.
    pub async fn serve(
        self: Arc<Self>,
        mut sockets: impl Stream<Item: AsyncRead + AsyncWrite + Unpin + Send + 'static> + Unpin,
    ) {
        if !self.routes.is_empty() {
            self.upstream.warm_up();
        }
        let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        while let Ok(slot) = slots.clone().acquire_owned().await {
            let Some(socket) = sockets.next().await else {
                return;
            };
            let connection = Connection {
                proxy: self.clone(),
                connected_host: None,
                _slot: Arc::new(slot),
            };
            connection.serve(socket);
        }
    }

    async fn forward(
        self: &Arc<Self>,
        kind: RequestKind,
        target: &Target,
        request: Request,
        responder: &mut Responder,
    ) -> Result<()> {
        self.api_proxy.count_call()?;
        match kind {
            RequestKind::Model(api) => {
                model::forward(self, api, target, request, responder)
                    .instrument(model::telemetry::span(api))
                    .await
            }
            RequestKind::Read => {
                let (head, _unread_body) = request.into_parts();
                read::forward(self, target, &head.headers, None, responder).await
            }
            RequestKind::GitFetch => git_fetch::forward(self, target, request, responder).await,
            RequestKind::Write if self.settings.client != ProxyClient::Agent => {
                Err(not_listed("a request with a body, during set-up,"))
            }
            RequestKind::Write => write::forward(self, target, request, responder).await,
        }
    }

    /// Records a refusal, and returns the response that tells the client why.
    async fn refuse(&self, kind: RequestKind, error: &Error) -> Response {
        self.client.record_refusal(kind.action(), error).await;
        response::refusal(refusal_status(kind, error.reason), error)
    }
}

impl Connection {
    /// Serves HTTP on `socket`, in a new task.
    fn serve(self, socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
        let service = service_fn(move |request| {
            let connection = self.clone();
            async move { Ok::<_, Infallible>(connection.respond(request).await) }
        });
        let mut builder = http1::Builder::new();
        builder.max_buf_size(MAX_BUFFER);
        let serving = builder.serve_connection(TokioIo::new(socket), service);
        tokio::spawn(serving.with_upgrades());
    }

    /// Handles a request in a task of its own, so that its step is settled, and its refusal is
    /// recorded, even if the client hangs up.
    async fn respond(self, request: Request) -> Response {
        let (sender, receiver) = oneshot::channel();
        let proxy = self.proxy.clone();
        let handling = self.handle(request, Responder::new(sender));
        let span = proxy.api_proxy.span.clone();
        proxy.requests.spawn(handling.instrument(span));
        receiver.await.unwrap_or_else(|_| {
            response::refusal(StatusCode::BAD_GATEWAY, &Error::plain(Reason::Unavailable))
        })
    }

    async fn handle(self, request: Request, mut responder: Responder) {
        let proxy = &self.proxy;
        // A request that has no target is recorded as a refused read.
        if request.method() == Method::CONNECT && self.connected_host.is_none() {
            match self.accept_connect(request) {
                Ok(()) => responder.send(Response::default()),
                Err(error) => responder.send(proxy.refuse(RequestKind::Read, &error).await),
            }
            return;
        }
        let target = match self.find_target(&request) {
            Ok(target) => target,
            Err(error) => return responder.send(proxy.refuse(RequestKind::Read, &error).await),
        };
        let kind = target.request_kind(request.body());
        if let Err(error) = proxy.forward(kind, &target, request, &mut responder).await {
            responder.send(proxy.refuse(kind, &error).await);
        }
    }

    /// Finds the first route that covers the request, whichever method the host takes it for.
    fn find_target(&self, request: &Request) -> Result<Target> {
        let uri = request.uri();
        let (host, path) = host_and_path(self.connected_host.as_deref(), uri);
        let methods = possible_methods(request.method(), uri.query());
        let is_git_fetch = git_fetch::is_endpoint(request.method(), path, uri.query());
        for allowed in &self.proxy.routes {
            let route = &allowed.route;
            let completed = model::with_project(route, path);
            let path = completed.as_deref().unwrap_or(path);
            let is_listed = methods
                .iter()
                .all(|method| route.covers(host, method, path));
            if is_listed || (is_git_fetch && allowed.covers_git_fetch(host, path)) {
                return Ok(Target {
                    allowed: allowed.clone(),
                    method: request.method().clone(),
                    path: path.to_owned(),
                    query: uri.query().map(Into::into),
                });
            }
        }
        let methods = methods.join(" as ");
        Err(not_listed(format_args!("{methods} {host}{path}")))
    }

    /// Accepts a `CONNECT` to MCP or to a listed host, and serves what follows in a new task.
    fn accept_connect(&self, request: Request) -> Result<()> {
        let host: Arc<str> = request.uri().to_string().into();
        if *host == *MCP_ADDRESS && self.proxy.settings.client == ProxyClient::Agent {
            tokio::spawn(self.clone().serve_mcp(request));
            return Ok(());
        }
        let mut routes = self.proxy.routes.iter();
        let is_listed = routes.any(|allowed| allowed.route.is_for_host(&host));
        let acceptor = match &self.proxy.certificate_authority {
            Some(authority) if is_listed => authority.acceptor.clone(),
            _ => return Err(not_listed(host)),
        };
        let inner = Self {
            connected_host: Some(host),
            ..self.clone()
        };
        tokio::spawn(inner.serve_tls(request, acceptor));
        Ok(())
    }

    async fn serve_tls(self, connect: Request, acceptor: TlsAcceptor) {
        if let Ok(socket) = hyper::upgrade::on(connect).await
            && let Ok(stream) = acceptor.accept(TokioIo::new(socket)).await
        {
            self.serve(stream);
        }
    }

    async fn serve_mcp(self, connect: Request) {
        if let Ok(socket) = hyper::upgrade::on(connect).await {
            let (reader, writer) = tokio::io::split(TokioIo::new(socket));
            let _ = self.proxy.mcp.clone().serve_client(reader, writer).await;
        }
    }
}

/// Reads a request's destination from whichever of the three forms the client used.
fn host_and_path<'a>(connected_host: Option<&'a str>, uri: &'a Uri) -> (&'a str, &'a str) {
    if let Some(host) = connected_host {
        return (host, uri.path());
    }
    if let Some(authority) = uri.authority() {
        return (authority.as_str(), uri.path());
    }
    let destination = uri.path().strip_prefix('/').unwrap_or_default();
    match destination.find('/') {
        Some(slash) => destination.split_at(slash),
        None => (destination, "/"),
    }
}

fn refusal_status(kind: RequestKind, reason: Reason) -> StatusCode {
    if reason == Reason::Overloaded {
        return StatusCode::TOO_MANY_REQUESTS;
    }
    match (reason.class(), kind) {
        (Class::Unavailable | Class::Deadline | Class::Internal, _) => StatusCode::BAD_GATEWAY,
        // Given any other status for a model call, coding agents blame their login or keep trying.
        (Class::Precondition, RequestKind::Model(ModelApi::Anthropic | ModelApi::Bedrock)) => {
            StatusCode::PAYMENT_REQUIRED
        }
        (_, RequestKind::Model(_)) => StatusCode::BAD_REQUEST,
        (_, RequestKind::Read | RequestKind::GitFetch | RequestKind::Write) => {
            StatusCode::FORBIDDEN
        }
    }
}

fn not_listed(destination: impl Display) -> Error {
    let message = format!("{destination} is not listed for this run");
    Error::new(Reason::EgressNotListed, message)
}

/// Opens a stream of MCP messages to and from the proxy at `address`.
pub async fn connect_mcp(address: &str) -> io::Result<TcpStream> {
    let mut socket = TcpStream::connect(address).await?;
    socket.set_nodelay(true)?;
    let request = format!("CONNECT {MCP_ADDRESS} HTTP/1.1\r\nhost: {MCP_ADDRESS}\r\n\r\n");
    socket.write_all(request.as_bytes()).await?;

    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(socket.read_u8().await?);
    }
    if !head.starts_with(b"HTTP/1.1 200") {
        return Err(io::ErrorKind::ConnectionRefused.into());
    }
    Ok(socket)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_three_forms_of_a_destination_come_to_the_same_host_and_path() {
        for (connected_host, uri) in [
            (None, "/example.com/a?b"),
            (None, "http://example.com/a?b"),
            (Some("example.com"), "/a?b"),
            (Some("example.com"), "http://other.example/a"),
        ] {
            let uri = Uri::from_static(uri);
            assert_eq!(host_and_path(connected_host, &uri), ("example.com", "/a"));
        }
    }
}
