//! A tonic server that does nothing but answer, in a process of its own. No call can be faster.

use std::{
    io::{BufRead, BufReader, Read},
    process::{Child, Command, Stdio},
};

use tonic::transport::{Channel, Server, server::TcpIncoming};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

/// Makes the benchmarks' executable act as the server.
pub const ARGUMENT: &str = "--echo";

/// Serves until standard input closes.
pub fn serve() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let incoming = runtime.block_on(async {
        TcpIncoming::bind(([127, 0, 0, 1], 0).into())
            .unwrap()
            .with_nodelay(Some(true))
    });
    println!("http://{}", incoming.local_addr().unwrap());
    let (_, health) = tonic_health::server::health_reporter();
    runtime.spawn(
        Server::builder()
            .add_service(health)
            .serve_with_incoming(incoming),
    );
    let _ = std::io::stdin().read(&mut [0]);
}

pub struct Echo {
    server: Child,
    client: HealthClient<Channel>,
}

impl Echo {
    pub fn start() -> Self {
        let mut server = Command::new(std::env::current_exe().unwrap())
            .arg(ARGUMENT)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(server.stdout.take().unwrap()).lines();
        let address = lines.next().unwrap().unwrap();
        let client = HealthClient::new(Channel::from_shared(address).unwrap().connect_lazy());
        Self { server, client }
    }

    pub async fn call(&self) {
        let response = self
            .client
            .clone()
            .check(HealthCheckRequest::default())
            .await;
        assert_eq!(
            response.unwrap().into_inner().status(),
            ServingStatus::Serving
        );
    }
}

impl Drop for Echo {
    fn drop(&mut self) {
        // This closes its standard input first.
        let _ = self.server.wait();
    }
}
