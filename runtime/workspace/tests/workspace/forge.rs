//! An HTTP server in front of `git http-backend`, for the repositories in `~/forge`. Those below
//! `private/` need a password.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use crate::harness::home;

/// What the forge expects for the user `me` and the password `secret`.
pub const AUTHORIZATION: &str = "Basic bWU6c2VjcmV0";

pub struct Forge {
    /// The host and the port.
    pub address: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

#[derive(Clone, Debug)]
pub struct Request {
    method: String,
    pub target: String,
    headers: HashMap<String, String>,
}

impl Forge {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let requests = Arc::new(Mutex::new(Vec::new()));
        let log = Arc::clone(&requests);
        std::thread::spawn(move || {
            for connection in listener.incoming() {
                serve(&connection.unwrap(), &log);
            }
        });
        Self { address, requests }
    }

    /// The requests since the last call.
    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }
}

impl Request {
    fn read(reader: &mut impl BufRead) -> Self {
        let mut lines = reader.lines().map(Result::unwrap);
        let first = lines.next().unwrap();
        let mut words = first.split(' ').map(String::from);
        let mut headers = HashMap::new();
        for line in lines.take_while(|line| !line.is_empty()) {
            let (name, value) = line.split_once(": ").unwrap();
            headers.insert(name.to_lowercase(), value.to_owned());
        }
        Self {
            method: words.next().unwrap(),
            target: words.next().unwrap(),
            headers,
        }
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }
}

fn serve(mut connection: &TcpStream, log: &Mutex<Vec<Request>>) {
    let mut reader = BufReader::new(connection);
    let request = Request::read(&mut reader);
    let mut body = vec![0; request.header("content-length").parse().unwrap_or(0)];
    reader.read_exact(&mut body).unwrap();
    log.lock().unwrap().push(request.clone());

    let is_private = request.target.starts_with("/private/");
    let (status, rest) = if is_private && request.header("authorization") != AUTHORIZATION {
        let challenge = b"WWW-Authenticate: Basic realm=\"forge\"\r\n\r\n";
        ("401 Unauthorized", challenge.to_vec())
    } else {
        ("200 OK", run_backend(&request, &body))
    };
    // Git may have hung up.
    let _ = write!(connection, "HTTP/1.1 {status}\r\nConnection: close\r\n");
    let _ = connection.write_all(&rest);
}

/// Returns the response's headers and its body.
fn run_backend(request: &Request, body: &[u8]) -> Vec<u8> {
    let target = &request.target;
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let mut backend = Command::new("git")
        .arg("http-backend")
        .env("GIT_PROJECT_ROOT", home("forge"))
        .env("GIT_HTTP_EXPORT_ALL", "1")
        .env("GIT_PROTOCOL", request.header("git-protocol"))
        .env("REQUEST_METHOD", &request.method)
        .env("PATH_INFO", path)
        .env("QUERY_STRING", query)
        .env("CONTENT_TYPE", request.header("content-type"))
        .env("HTTP_CONTENT_ENCODING", request.header("content-encoding"))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    backend.stdin.take().unwrap().write_all(body).unwrap();
    backend.wait_with_output().unwrap().stdout
}
