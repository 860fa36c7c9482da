//! The floor: a tonic server that does nothing but answer, in a process of its own.

use std::{
    io::{BufRead, BufReader, Read},
    process::{Child, Command, Stdio},
};

use tonic::transport::{Channel, Server, server::TcpIncoming};
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

pub const ARGUMENT: &str = "--echo";

/// Until its standard input closes.
pub fn serve() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let incoming = runtime.block_on(async {
        TcpIncoming::bind(([127, 0, 0, 1], 0).into())
            .unwrap()
            .with_nodelay(Some(true))
    });
    println!("http://{}", incoming.local_addr().unwrap());
    runtime.spawn(
        Server::builder()
            .add_service(tonic_health::server::health_reporter().1)
            .serve_with_incoming(incoming),
    );
    let _ = std::io::stdin().read(&mut [0]);
}

pub struct Echo(Child, HealthClient<Channel>);

impl Echo {
    pub fn start() -> Self {
        let mut server = Command::new(std::env::current_exe().unwrap())
            .arg(ARGUMENT)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let address = BufReader::new(server.stdout.take().unwrap())
            .lines()
            .next()
            .unwrap()
            .unwrap();
        Self(
            server,
            HealthClient::new(Channel::from_shared(address).unwrap().connect_lazy()),
        )
    }

    pub async fn call(&self) {
        assert_eq!(
            self.1
                .clone()
                .check(HealthCheckRequest::default())
                .await
                .unwrap()
                .into_inner()
                .status,
            1
        );
    }
}

impl Drop for Echo {
    fn drop(&mut self) {
        let _ = self.0.wait();
    }
}
