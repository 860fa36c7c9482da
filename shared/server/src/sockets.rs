//! A stream of incoming connections, whatever transport carries them.

use std::{io, time::Duration};

use futures_util::{
    Stream, StreamExt,
    stream::{self, BoxStream},
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, UnixListener},
};

/// The pause after a failure to accept, such as running out of file descriptors.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

/// Anything that can be read and written as a connection.
pub trait Io: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Io for T {}

pub type Socket = Box<dyn Io>;
pub type Sockets = BoxStream<'static, Socket>;

impl tonic::transport::server::Connected for Socket {
    type ConnectInfo = ();

    fn connect_info(&self) {}
}

/// Returns the connections to a TCP port.
pub fn of_tcp(listener: TcpListener) -> Sockets {
    skip_failures(stream::poll_fn(move |context| {
        let accepted = listener.poll_accept(context).map_ok(|(socket, _address)| {
            // If this fails, the connection is only slower.
            let _ = socket.set_nodelay(true);
            socket
        });
        accepted.map(Some)
    }))
}

/// Returns the connections to a Unix socket.
pub fn of_unix(listener: UnixListener) -> Sockets {
    skip_failures(stream::poll_fn(move |context| {
        let accepted = listener.poll_accept(context);
        accepted.map_ok(|(socket, _address)| socket).map(Some)
    }))
}

fn skip_failures<T: Io + 'static>(
    accepted: impl Stream<Item = io::Result<T>> + Send + 'static,
) -> Sockets {
    let sockets = accepted.filter_map(async |result| match result {
        Ok(socket) => Some(Box::new(socket) as Socket),
        Err(_) => {
            tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
            None
        }
    });
    sockets.boxed()
}
