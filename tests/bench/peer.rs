//! Starts a peer, which is a product that Paddock is compared with, through its script in `peers`.
//! Then it sends the peer the requests that the script has planned.

use std::{
    cell::RefCell,
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Command, Stdio},
    time::Duration,
};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{
    body::Incoming,
    client::conn::{http1, http2},
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::Value;
use tokio::net::TcpStream;

use crate::{
    measure::Round,
    rig::{ROOT, Text, provided},
    workload::any,
};

/// A request that a peer's script has planned.
struct PlannedRequest {
    method: http::Method,
    /// Any `{id}` in it stands for the `id` in the previous response.
    uri: String,
    headers: http::HeaderMap,
    body: Bytes,
    /// What the response must contain.
    expect: Vec<u8>,
}

pub struct Peer {
    pub name: String,
    script: Child,
    script_output: BufReader<ChildStdout>,
    address: String,
    /// The script's plans, by the name of the job.
    jobs: Value,
    /// The current job's cases. Each is a sequence of requests that counts as one call.
    cases: Vec<Vec<PlannedRequest>>,
    /// The one connection that all callers share, if the peer speaks HTTP/2.
    http2: Option<http2::SendRequest<Full<Bytes>>>,
    idle_http1: RefCell<Vec<http1::SendRequest<Full<Bytes>>>>,
}

fn read_json_line(output: &mut impl BufRead) -> Value {
    let Some(line) = output.lines().next() else {
        panic!("a peer's script has ended");
    };
    line.unwrap().parse().unwrap()
}

/// A field of a plan, which is either text or, with `_hex` after its name, hexadecimal.
fn bytes_of(plan: &Value, field: &str) -> Vec<u8> {
    match plan[format!("{field}_hex")].as_str() {
        Some(hex) => hex::decode(hex).unwrap(),
        None => plan[field].as_str().unwrap_or_default().into(),
    }
}

fn duration_of(seconds: &Value) -> Duration {
    Duration::from_secs_f64(seconds.as_f64().unwrap())
}

async fn connect(address: &str) -> TokioIo<TcpStream> {
    let socket = TcpStream::connect(address).await.unwrap();
    socket.set_nodelay(true).unwrap();
    TokioIo::new(socket)
}

impl Peer {
    pub async fn start(name: &str) -> Self {
        let mut script = Command::new(provided("PADDOCK_PEERS_PYTHON"))
            .arg(format!("{ROOT}/tests/bench/peers/{name}.py"))
            .env("PYTHONDONTWRITEBYTECODE", "1")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut script_output = BufReader::new(script.stdout.take().unwrap());
        let mut ready = read_json_line(&mut script_output);
        let address = ready["address"].text();
        let mut http2 = None;
        if ready["http2"] == true {
            let socket = connect(&address).await;
            let (sender, connection) = http2::handshake(TokioExecutor::new(), socket)
                .await
                .unwrap();
            tokio::spawn(connection);
            http2 = Some(sender);
        }
        Self {
            name: ready["peer"].text(),
            script,
            script_output,
            address,
            jobs: ready["jobs"].take(),
            cases: Vec::new(),
            http2,
            idle_http1: RefCell::default(),
        }
    }

    /// Parses the script's plans for `job`, so that no round has to.
    pub fn prepare(&mut self, job: &str) {
        self.cases.clear();
        for case in self.jobs[job].as_array().into_iter().flatten() {
            let plans = case.as_array().unwrap().iter();
            self.cases
                .push(plans.map(|plan| self.parse(plan)).collect());
        }
    }

    fn parse(&self, plan: &Value) -> PlannedRequest {
        let mut headers = http::HeaderMap::new();
        for (name, value) in plan["headers"].as_object().into_iter().flatten() {
            let name: http::HeaderName = name.parse().unwrap();
            headers.append(name, value.text().parse().unwrap());
        }
        let mut uri = plan["path"].text();
        if self.http2.is_some() {
            uri = format!("http://{}{uri}", self.address);
        } else {
            headers.append(http::header::HOST, self.address.parse().unwrap());
        }
        PlannedRequest {
            method: plan["method"].text().parse().unwrap(),
            uri,
            headers,
            body: bytes_of(plan, "body").into(),
            expect: bytes_of(plan, "expect"),
        }
    }

    async fn take_http1_connection(&self) -> http1::SendRequest<Full<Bytes>> {
        if let Some(idle) = self.idle_http1.borrow_mut().pop() {
            return idle;
        }
        let socket = connect(&self.address).await;
        let (sender, connection) = http1::handshake(socket).await.unwrap();
        tokio::spawn(connection);
        sender
    }

    async fn send(&self, planned: &PlannedRequest, previous_response: &[u8]) -> Bytes {
        let mut request = http::Request::new(Full::new(planned.body.clone()));
        *request.method_mut() = planned.method.clone();
        *request.headers_mut() = planned.headers.clone();
        *request.uri_mut() = if planned.uri.contains("{id}") {
            let previous: Value = serde_json::from_slice(previous_response).unwrap();
            let uri = planned.uri.replace("{id}", &previous["id"].text());
            uri.parse().unwrap()
        } else {
            planned.uri.parse().unwrap()
        };
        if let Some(mut sender) = self.http2.clone() {
            let response = sender.send_request(request).await.unwrap();
            return self.read_checked(response, &planned.expect).await;
        }
        let mut sender = self.take_http1_connection().await;
        sender.ready().await.unwrap();
        let response = sender.send_request(request).await.unwrap();
        let body = self.read_checked(response, &planned.expect).await;
        self.idle_http1.borrow_mut().push(sender);
        body
    }

    async fn read_checked(&self, response: http::Response<Incoming>, expect: &[u8]) -> Bytes {
        let status = response.status();
        let body = response.into_body().collect().await.unwrap().to_bytes();
        let is_right = status.is_success() && body.windows(expect.len()).any(|part| part == expect);
        assert!(is_right, "{} answered {status} {body:?}", self.name);
        body
    }

    pub async fn round(&mut self, callers: usize, length: Duration) -> Round {
        if self.cases.is_empty() {
            return self.round_by_script(callers, length);
        }
        // A server closes connections that have been idle.
        self.idle_http1.borrow_mut().clear();
        Round::closed_loop(callers, length, async || {
            let mut response = Bytes::new();
            for planned in any(&self.cases) {
                response = self.send(planned, &response).await;
            }
        })
        .await
    }

    /// A script that plans no requests makes and times its own calls.
    fn round_by_script(&mut self, callers: usize, length: Duration) -> Round {
        let input = self.script.stdin.as_mut().unwrap();
        writeln!(input, "{callers} {}", length.as_secs_f64()).unwrap();
        let result = read_json_line(&mut self.script_output);
        let times = result["times"].as_array().unwrap().iter().map(duration_of);
        Round::of(times.collect(), duration_of(&result["seconds"]))
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        drop(self.script.stdin.take());
        let _ = self.script.wait();
    }
}
