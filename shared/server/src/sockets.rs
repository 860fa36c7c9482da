//! Connections as they arrive, whatever carries them.

use std::{io, time::Duration};

use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, UnixListener},
};

/// After a failure to accept, such as a lack of descriptors.
const PAUSE: Duration = Duration::from_millis(100);

pub trait Io: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Io for T {}

pub type Socket = Box<dyn Io>;
pub type Sockets = BoxStream<'static, Socket>;

impl tonic::transport::server::Connected for Socket {
    type ConnectInfo = ();

    fn connect_info(&self) {}
}

fn accepting<T: Io + 'static>(
    accept: impl FnMut(&mut std::task::Context<'_>) -> std::task::Poll<Option<io::Result<T>>>
    + Send
    + 'static,
) -> Sockets {
    let keep = async |accepted: io::Result<T>| {
        if accepted.is_err() {
            tokio::time::sleep(PAUSE).await;
        }
        accepted.ok().map(|socket| Box::new(socket) as Socket)
    };
    stream::poll_fn(accept).filter_map(keep).boxed()
}

pub fn of_tcp(listener: TcpListener) -> Sockets {
    accepting(move |task| {
        listener
            .poll_accept(task)
            .map_ok(|(socket, _)| (socket.set_nodelay(true), socket).1)
            .map(Some)
    })
}

pub fn of_unix(listener: UnixListener) -> Sockets {
    accepting(move |task| {
        listener
            .poll_accept(task)
            .map_ok(|(socket, _)| socket)
            .map(Some)
    })
}
