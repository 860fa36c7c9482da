//! A mock HTTP server on loopback, which answers as the test says and records each request.

use std::{
    convert::Infallible,
    io,
    sync::{Arc, Mutex},
    time::Duration,
};

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use http::HeaderMap;
use http_body_util::{BodyExt, StreamBody};
use hyper::{
    body::{Frame, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::{net::TcpListener, runtime::Builder};
use tokio_util::sync::{CancellationToken, DropGuard};

/// A request that the server received.
#[derive(Clone, Debug)]
pub struct Received {
    pub method: String,
    /// The path, with its query.
    pub path: String,
    pub headers: HeaderMap,
    pub body: String,
}

impl Received {
    async fn read(request: http::Request<Incoming>) -> Self {
        let (head, body) = request.into_parts();
        let body = match body.collect().await {
            Ok(body) => body.to_bytes(),
            Err(_) => Bytes::new(),
        };
        Self {
            method: head.method.to_string(),
            path: head.uri.to_string(),
            headers: head.headers,
            body: String::from_utf8_lossy(&body).into(),
        }
    }

    pub fn path_without_query(&self) -> &str {
        self.path.split('?').next().unwrap()
    }

    /// The value of a header that the request must have.
    #[track_caller]
    pub fn header(&self, name: &str) -> &str {
        match self.headers.get(name) {
            Some(value) => value.to_str().unwrap(),
            None => panic!("no {name} in {:?}", self.headers),
        }
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }
}

/// A response for the server to send.
#[derive(Clone, Default)]
pub struct Answer {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub chunks: Vec<String>,
    /// For a body that is not text. These follow `chunks`.
    pub binary_chunks: Vec<Bytes>,
    /// After the chunks, break the connection.
    pub cut: bool,
    /// After the chunks, keep the connection open and send nothing more.
    pub hang: bool,
}

impl Answer {
    pub fn plain(status: u16, body: impl ToString) -> Self {
        Self {
            status,
            chunks: vec![body.to_string()],
            ..Self::default()
        }
    }

    /// A successful response whose body is not text.
    pub fn binary(body: impl Into<Bytes>) -> Self {
        Self {
            status: 200,
            binary_chunks: vec![body.into()],
            ..Self::default()
        }
    }

    pub fn header(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }
}

/// The server. It stops when this is dropped.
pub struct Provider {
    /// As `127.0.0.1:PORT`.
    pub host: String,
    received: Arc<Mutex<Vec<Received>>>,
    _serving: DropGuard,
}

impl Provider {
    /// Starts the server on a thread of its own, so that a test may block.
    pub fn start(answer: impl Fn(&Received) -> Answer + Send + Sync + 'static) -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let received = Arc::<Mutex<Vec<_>>>::default();
        let stop = CancellationToken::new();
        let host = listener.local_addr().unwrap().to_string();
        let provider = Self {
            host,
            received: received.clone(),
            _serving: stop.clone().drop_guard(),
        };
        let answer = Arc::new(answer);
        let handle = move |request: http::Request<Incoming>| {
            let answer = answer.clone();
            let received = received.clone();
            async move {
                let request = Received::read(request).await;
                let answer = answer(&request);
                received.lock().unwrap().push(request);
                Ok::<_, Infallible>(respond(answer))
            }
        };
        let serve = async move {
            let listener = TcpListener::from_std(listener).unwrap();
            while let Ok((socket, _)) = listener.accept().await {
                socket.set_nodelay(true).unwrap();
                tokio::spawn(
                    http1::Builder::new()
                        .serve_connection(TokioIo::new(socket), service_fn(handle.clone())),
                );
            }
        };
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        std::thread::spawn(move || runtime.block_on(stop.run_until_cancelled(serve)));
        provider
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.host)
    }

    pub fn received(&self) -> Vec<Received> {
        self.received.lock().unwrap().clone()
    }
}

type Body = StreamBody<stream::BoxStream<'static, io::Result<Frame<Bytes>>>>;

fn respond(answer: Answer) -> http::Response<Body> {
    let text_chunks = answer.chunks.into_iter().map(Bytes::from);
    let mut frames = stream::iter(text_chunks.chain(answer.binary_chunks))
        .map(|chunk| Ok(Frame::data(chunk)))
        .boxed();
    if answer.hang {
        frames = frames
            .chain(reset_after(Duration::from_secs(3_600)))
            .boxed();
    } else if answer.cut {
        frames = frames.chain(reset_after(Duration::from_millis(20))).boxed();
    }
    let mut response = http::Response::builder().status(answer.status);
    for (name, value) in answer.headers {
        response = response.header(name, value);
    }
    response.body(StreamBody::new(frames)).unwrap()
}

fn reset_after(delay: Duration) -> impl Stream<Item = io::Result<Frame<Bytes>>> {
    stream::once(async move {
        tokio::time::sleep(delay).await;
        Err(io::ErrorKind::ConnectionReset.into())
    })
}
