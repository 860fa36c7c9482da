//! Closes a connection whose peer keeps memory waiting.
//!
//! A reply that has been handed to HTTP/2 stays in memory until the peer reads it, and only closing the connection takes it
//! back. So each connection counts the bytes that wait for its peer: replies not yet sent, and requests not yet whole. It is
//! closed when one of them is overdue, or when the process has too many and this connection has the most.

use std::{
    collections::BTreeSet,
    convert::Infallible,
    io,
    pin::Pin,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError, Weak,
        atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering},
    },
    task::{Context, Poll},
    time::Duration,
};

use futures_util::task::AtomicWaker;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    time::{Instant, sleep},
};

use crate::sockets::Socket;

/// For all the connections of a process.
const MAX_BACKLOG: usize = 256 << 20;
/// A client that keeps to its deadline has cancelled the call by then, and loses nothing else.
const GRACE: Duration = Duration::from_secs(2);
const SWEEP_EVERY: Duration = Duration::from_secs(1);

static CONNECTIONS: Mutex<Vec<Weak<Connection>>> = Mutex::new(Vec::new());
static TOTAL_BACKLOG: AtomicUsize = AtomicUsize::new(0);
static NEXT_ID: AtomicU64 = AtomicU64::new(0);

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub struct Connection {
    pub id: u64,
    backlog_bytes: AtomicUsize,
    /// The deadline and the id of each [`Backlog`].
    deadlines: Mutex<BTreeSet<(Instant, u64)>>,
    is_closed: AtomicBool,
    task: AtomicWaker,
}

/// Bytes that wait for a connection's peer, until this is dropped.
pub struct Backlog {
    connection: Arc<Connection>,
    id: u64,
    deadline: Instant,
    bytes: usize,
}

impl Connection {
    pub fn backlog(self: &Arc<Self>, bytes: usize, deadline: Instant) -> Backlog {
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        lock(&self.deadlines).insert((deadline, id));
        let mut backlog = Backlog {
            connection: self.clone(),
            id,
            deadline,
            bytes: 0,
        };
        backlog.grow(bytes);
        backlog
    }

    fn backlog_bytes(&self) -> usize {
        self.backlog_bytes.load(Ordering::Relaxed)
    }

    fn is_overdue(&self) -> bool {
        lock(&self.deadlines)
            .first()
            .is_some_and(|(deadline, _)| *deadline + GRACE < Instant::now())
    }

    fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::Acquire)
    }

    fn close(&self) {
        tracing::warn!(
            bytes = self.backlog_bytes(),
            "closing a connection whose peer keeps memory waiting"
        );
        self.is_closed.store(true, Ordering::Release);
        self.task.wake();
    }
}

impl Backlog {
    pub fn grow(&mut self, bytes: usize) {
        self.bytes += bytes;
        self.connection
            .backlog_bytes
            .fetch_add(bytes, Ordering::Relaxed);
        if TOTAL_BACKLOG.fetch_add(bytes, Ordering::Relaxed) + bytes > MAX_BACKLOG {
            close_largest();
        }
    }
}

impl Drop for Backlog {
    fn drop(&mut self) {
        lock(&self.connection.deadlines).remove(&(self.deadline, self.id));
        self.connection
            .backlog_bytes
            .fetch_sub(self.bytes, Ordering::Relaxed);
        TOTAL_BACKLOG.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

fn open_connections() -> Vec<Arc<Connection>> {
    let mut all = lock(&CONNECTIONS);
    all.retain(|connection| connection.strong_count() > 0);
    all.iter()
        .filter_map(Weak::upgrade)
        .filter(|connection| !connection.is_closed())
        .collect()
}

fn close_largest() {
    let open = open_connections();
    // The total also counts connections that have been closed, and are about to free theirs.
    if open
        .iter()
        .map(|connection| connection.backlog_bytes())
        .sum::<usize>()
        > MAX_BACKLOG
        && let Some(largest) = open
            .iter()
            .max_by_key(|connection| connection.backlog_bytes())
    {
        largest.close();
    }
}

/// Closes overdue connections, for as long as this is polled.
pub async fn close_overdue() -> Infallible {
    loop {
        sleep(SWEEP_EVERY).await;
        for connection in open_connections()
            .iter()
            .filter(|connection| connection.is_overdue())
        {
            connection.close();
        }
    }
}

/// A socket that fails once its [`Connection`] is closed. Its requests carry that as an extension.
pub struct WatchedSocket {
    socket: Socket,
    connection: Arc<Connection>,
}

impl WatchedSocket {
    pub fn new(socket: Socket) -> Self {
        let connection = Arc::new(Connection {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            backlog_bytes: AtomicUsize::new(0),
            deadlines: Mutex::default(),
            is_closed: AtomicBool::new(false),
            task: AtomicWaker::new(),
        });
        lock(&CONNECTIONS).push(Arc::downgrade(&connection));
        Self { socket, connection }
    }

    fn if_open(&mut self, task: &Context<'_>) -> io::Result<Pin<&mut Socket>> {
        self.connection.task.register(task.waker());
        if self.connection.is_closed() {
            return Err(io::ErrorKind::ConnectionAborted.into());
        }
        Ok(Pin::new(&mut self.socket))
    }
}

impl tonic::transport::server::Connected for WatchedSocket {
    type ConnectInfo = Arc<Connection>;

    fn connect_info(&self) -> Arc<Connection> {
        self.connection.clone()
    }
}

impl AsyncRead for WatchedSocket {
    fn poll_read(
        self: Pin<&mut Self>,
        task: &mut Context<'_>,
        into: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.get_mut().if_open(task)?.poll_read(task, into)
    }
}

impl AsyncWrite for WatchedSocket {
    fn poll_write(
        self: Pin<&mut Self>,
        task: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.get_mut().if_open(task)?.poll_write(task, bytes)
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        task: &mut Context<'_>,
        slices: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.get_mut()
            .if_open(task)?
            .poll_write_vectored(task, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.get_mut().if_open(task)?.poll_flush(task)
    }

    fn poll_shutdown(self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.get_mut().if_open(task)?.poll_shutdown(task)
    }
}
