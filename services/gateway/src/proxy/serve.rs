//! Takes the sandbox's connections, and finds the exit for each request.

use std::{convert::Infallible, io, sync::Arc};

use futures_util::{Stream, StreamExt};
use http::{Method, StatusCode};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use paddock_api::{Error, Result, gate::MODEL_TOOL, secrets::ModelApi};
use paddock_trust::{Class, EGRESS, Reason};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
    sync::{OwnedSemaphorePermit, Semaphore, oneshot},
};
use tracing::Instrument;

use super::{
    Proxy, Target, plain,
    relay::{Reply, Response, refusal},
};
use crate::model;

/// More connections wait to be accepted.
const MAX_CONNECTIONS: usize = 256;
/// What a client connects to for MCP. No host has this name.
const MCP: &str = "mcp.paddock.invalid:1";

type Request = http::Request<Incoming>;

#[derive(Clone)]
struct Connection {
    proxy: Arc<Proxy>,
    /// What it was connected to, if it is inside a `CONNECT`.
    host: Option<Arc<str>>,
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
            let Some(socket) = sockets.next().await else { return };
            Connection { proxy: self.clone(), host: None, _turn: turn.into() }.serve(socket);
        }
    }

    /// Tells the client why not, and keeps count.
    fn refuse(&self, api: Option<ModelApi>, error: &Error) -> Response {
        if error.reason == Reason::RunEnded {
            self.door.news.notify_one();
        }
        if error.reason != Reason::Overloaded {
            self.door.refusals.add(api.map_or(EGRESS, |_| MODEL_TOOL), error.reason, Some(&error.message));
        }
        let status = match error.reason.class() {
            _ if error.reason == Reason::Overloaded => StatusCode::TOO_MANY_REQUESTS,
            Class::Unavailable | Class::Deadline | Class::Internal => StatusCode::BAD_GATEWAY,
            // With any other codes, agents blame their login, or try again and again.
            Class::Precondition if api == Some(ModelApi::Anthropic) => StatusCode::PAYMENT_REQUIRED,
            _ if api.is_some() => StatusCode::BAD_REQUEST,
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
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service).with_upgrades());
    }

    async fn answer(self, request: Request) -> Response {
        let proxy = self.proxy.clone();
        if request.method() == Method::CONNECT && self.host.is_none() {
            return self.connect(request).unwrap_or_else(|error| proxy.refuse(None, &error));
        }
        let target = match self.target(&request) {
            Ok(target) => target,
            Err(error) => return proxy.refuse(None, &error),
        };
        // In a task of its own, so that what it reserves is settled even if the client hangs up.
        let (sender, head) = oneshot::channel();
        let span = proxy.door.span.clone();
        let work = async move {
            let mut reply = Reply::new(sender);
            let api = target.exit.model_api();
            let outcome = match api {
                Some(api) => {
                    model::call(&proxy, api, &target, request, &mut reply)
                        .instrument(model::observe::span(api))
                        .await
                }
                None => plain::call(&proxy, &target, request, &mut reply).await,
            };
            if let Err(error) = outcome {
                reply.send(proxy.refuse(api, &error));
            }
        };
        self.proxy.requests.spawn(work.instrument(span));
        head.await.unwrap_or_else(|_| refusal(StatusCode::BAD_GATEWAY, &Error::plain(Reason::Unavailable)))
    }

    fn target(&self, request: &Request) -> Result<Target> {
        let (uri, method) = (request.uri(), request.method());
        let (host, path) = match self.host.as_deref().or(uri.authority().map(http::uri::Authority::as_str)) {
            Some(host) => (host, uri.path()),
            None => {
                let named = uri.path().strip_prefix('/').unwrap_or_default();
                named.find('/').map_or((named, "/"), |end| named.split_at(end))
            }
        };
        let exit = self.proxy.exits.iter().find(|exit| exit.route.covers(host, method.as_str(), path));
        let exit = exit.ok_or_else(|| not_listed(format_args!("{method} {host}{path}")))?.clone();
        Ok(Target { exit, method: method.clone(), path: path.to_owned(), query: uri.query().map(Into::into) })
    }

    fn connect(self, request: Request) -> Result<Response> {
        let host: Arc<str> = request.uri().to_string().into();
        let is_listed = self.proxy.exits.iter().any(|exit| exit.route.is_for_host(&host));
        let authority = self.proxy.authority.as_ref().filter(|_| is_listed);
        let acceptor = match authority {
            _ if *host == *MCP => None,
            Some(authority) => Some(authority.acceptor.clone()),
            None => return Err(not_listed(host)),
        };
        tokio::spawn(async move {
            let socket = TokioIo::new(hyper::upgrade::on(request).await.ok()?);
            match acceptor {
                Some(acceptor) => {
                    Self { host: Some(host), ..self }.serve(acceptor.accept(socket).await.ok()?)
                }
                None => self.proxy.mcp.clone().serve(tokio::io::split(socket)).await.ok()?,
            }
            Some(())
        });
        Ok(Response::default())
    }
}

fn not_listed(what: impl std::fmt::Display) -> Error {
    Error::new(Reason::EgressNotListed, format!("{what} is not listed for this run"))
}

/// A stream of MCP messages to and from the proxy at `address`.
pub async fn connect_mcp(address: &str) -> io::Result<TcpStream> {
    let mut socket = TcpStream::connect(address).await?;
    socket.set_nodelay(true)?;
    socket.write_all(format!("CONNECT {MCP} HTTP/1.1\r\nhost: {MCP}\r\n\r\n").as_bytes()).await?;
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(socket.read_u8().await?);
    }
    if head.starts_with(b"HTTP/1.1 200") { Ok(socket) } else { Err(io::ErrorKind::ConnectionRefused.into()) }
}
