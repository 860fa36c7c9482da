//! Stands in for public HTTPS hosts, under their real names, on loopback.
//!
//! It is the HTTPS proxy of the gateway's own host. It ends each tunnel's TLS itself, and hands the
//! requests to one mock server, so nothing leaves the machine.

use std::{io, sync::Arc};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional},
    net::{TcpListener, TcpStream},
    runtime::Builder,
};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{ServerConfig, crypto::aws_lc_rs, pki_types::PrivatePkcs8KeyDer},
};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Paddock, Provider};

/// The proxy. It stops when this is dropped.
pub struct Internet {
    _serving: DropGuard,
}

impl Internet {
    /// Makes every later command of `paddock` reach `server` under each of the names in `hosts`.
    pub fn start(paddock: &mut Paddock, hosts: &[&str], server: &Provider) -> Self {
        let names: Vec<_> = hosts.iter().map(|host| host.to_string()).collect();
        let identity = rcgen::generate_simple_self_signed(names).unwrap();
        let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
        let config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![identity.cert.der().clone()], key.into())
            .unwrap();
        let acceptor = TlsAcceptor::from(Arc::new(config));

        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let certificate = paddock.file("internet.pem", identity.cert.pem());
        let certificate = paddock.home.path().join(certificate);
        paddock.set("SSL_CERT_FILE", certificate.display());
        paddock.set("HTTPS_PROXY", listener.local_addr().unwrap());

        let server = server.host.clone();
        let serve = async move {
            let listener = TcpListener::from_std(listener).unwrap();
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(tunnel(socket, acceptor.clone(), server.clone()));
            }
        };
        let stop = CancellationToken::new();
        let _serving = stop.clone().drop_guard();
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        std::thread::spawn(move || runtime.block_on(stop.run_until_cancelled(serve)));
        Self { _serving }
    }
}

/// Accepts a `CONNECT` to any host, and passes what comes inside its TLS to `server`.
async fn tunnel(mut socket: TcpStream, acceptor: TlsAcceptor, server: String) -> io::Result<()> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(socket.read_u8().await?);
    }
    socket.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    let mut client = acceptor.accept(socket).await?;
    let mut server = TcpStream::connect(server).await?;
    copy_bidirectional(&mut client, &mut server).await?;
    Ok(())
}
