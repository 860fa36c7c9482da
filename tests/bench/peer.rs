//! Starts a peer through its script in `peers`, and sends it the requests that the script has planned.

use std::{
    cell::RefCell,
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Command, Stdio},
    time::Duration,
};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::Value;
use tokio::net::TcpStream;

use crate::{
    measure::Round,
    rig::{Text, provided},
    stage::any,
};

struct Planned {
    method: http::Method,
    path: String,
    headers: http::HeaderMap,
    body: Bytes,
    expect: Vec<u8>,
}

pub struct Peer {
    pub name: String,
    script: Child,
    said: BufReader<ChildStdout>,
    address: String,
    jobs: Value,
    cases: Vec<Vec<Planned>>,
    shared: Option<http2::SendRequest<Full<Bytes>>>,
    idle: RefCell<Vec<http1::SendRequest<Full<Bytes>>>>,
}

fn next_line(said: &mut impl BufRead) -> Value {
    said.lines()
        .next()
        .unwrap_or_else(|| panic!("a peer's script has ended"))
        .unwrap()
        .parse()
        .unwrap()
}

async fn connect(address: &str) -> TokioIo<TcpStream> {
    let socket = TcpStream::connect(address).await.unwrap();
    socket.set_nodelay(true).unwrap();
    TokioIo::new(socket)
}

impl Peer {
    pub async fn start(name: &str) -> Self {
        let mut command = Command::new(provided("PADDOCK_PEERS_PYTHON"));
        command
            .arg(format!(
                "{}/../tests/bench/peers/{name}.py",
                env!("CARGO_MANIFEST_DIR")
            ))
            .env("PYTHONDONTWRITEBYTECODE", "1");
        let mut script = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut said = BufReader::new(script.stdout.take().unwrap());
        let mut ready = next_line(&mut said);
        let mut shared = None;
        let address = ready["address"].text();
        if ready["http2"] == true {
            let (sender, connection) =
                http2::handshake(TokioExecutor::new(), connect(&address).await)
                    .await
                    .unwrap();
            tokio::spawn(connection);
            shared = Some(sender);
        }
        Self {
            name: ready["peer"].text(),
            script,
            said,
            address,
            jobs: ready["jobs"].take(),
            cases: Vec::new(),
            shared,
            idle: RefCell::default(),
        }
    }

    pub fn prepare(&mut self, job: &str) {
        let bytes = |request: &Value, name: &str| match request[format!("{name}_hex")].as_str() {
            Some(hex) => hex::decode(hex).unwrap(),
            None => request[name].as_str().unwrap_or_default().into(),
        };
        let plan = |request: &Value| {
            let given = request["headers"]
                .as_object()
                .into_iter()
                .flatten()
                .map(|(name, value)| (name.parse().unwrap(), value.text().parse().unwrap()));
            let headers = given
                .chain(
                    self.shared
                        .is_none()
                        .then(|| (http::header::HOST, self.address.parse().unwrap())),
                )
                .collect();
            let path = if self.shared.is_some() {
                format!("http://{}{}", self.address, request["path"].text())
            } else {
                request["path"].text()
            };
            Planned {
                method: request["method"].text().parse().unwrap(),
                path,
                headers,
                body: bytes(request, "body").into(),
                expect: bytes(request, "expect"),
            }
        };
        let cases = self.jobs[job]
            .as_array()
            .into_iter()
            .flatten()
            .map(|case| case.as_array().unwrap().iter().map(plan).collect());
        self.cases = cases.collect();
    }

    async fn send(&self, planned: &Planned, earlier: &[u8]) -> Bytes {
        let mut request = http::Request::new(Full::new(planned.body.clone()));
        *request.method_mut() = planned.method.clone();
        *request.headers_mut() = planned.headers.clone();
        *request.uri_mut() = match planned.path.contains("{id}") {
            true => planned
                .path
                .replace(
                    "{id}",
                    &serde_json::from_slice::<Value>(earlier).unwrap()["id"].text(),
                )
                .parse()
                .unwrap(),
            false => planned.path.parse().unwrap(),
        };
        let (response, own) = match self.shared.clone() {
            Some(mut shared) => (shared.send_request(request).await.unwrap(), None),
            None => {
                let idle = self.idle.borrow_mut().pop();
                let mut own = match idle {
                    Some(own) => own,
                    None => {
                        let (sender, connection) = http1::handshake(connect(&self.address).await)
                            .await
                            .unwrap();
                        tokio::spawn(connection);
                        sender
                    }
                };
                own.ready().await.unwrap();
                (own.send_request(request).await.unwrap(), Some(own))
            }
        };
        let status = response.status();
        let body = response.into_body().collect().await.unwrap().to_bytes();
        self.idle.borrow_mut().extend(own);
        let is_right = status.is_success()
            && body
                .windows(planned.expect.len())
                .any(|part| part == planned.expect);
        assert!(is_right, "{} answered {status} {body:?}", self.name);
        body
    }

    pub async fn round(&mut self, callers: usize, span: Duration) -> Round {
        // A server closes connections that have been idle.
        self.idle.borrow_mut().clear();
        if self.cases.is_empty() {
            writeln!(
                self.script.stdin.as_ref().unwrap(),
                "{callers} {}",
                span.as_secs_f64()
            )
            .unwrap();
            let done = next_line(&mut self.said);
            let seconds = |value: &Value| Duration::from_secs_f64(value.as_f64().unwrap());
            return Round::of(
                done["times"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(seconds)
                    .collect(),
                seconds(&done["seconds"]),
            );
        }
        let case = async || {
            let mut earlier = Bytes::new();
            for planned in any(&self.cases) {
                earlier = self.send(planned, &earlier).await;
            }
        };
        Round::closed_loop(callers, span, case, async {}).await
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        drop(self.script.stdin.take());
        let _ = self.script.wait();
    }
}
