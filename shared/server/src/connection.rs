//! Closes connections whose peers tie up memory by being slow.
//!
//! A reply that has been handed to HTTP/2 stays in memory until the peer reads it, and only closing
//! the connection frees it. So each connection counts its backlog: the replies that are not yet
//! sent, and the requests that are not yet complete. A connection is closed when part of its
//! backlog is overdue, or when the process's total backlog is too large and this connection's is
//! the largest.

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

/// The limit on the backlog of all of this process's connections together.
const MAX_TOTAL_BACKLOG: usize = 256 << 20;
/// How long after a call's deadline its backlog is overdue. A client that honours its deadline has
/// cancelled the call by then, so it keeps its connection.
const GRACE_PERIOD: Duration = Duration::from_secs(2);
const CHECK_INTERVAL: Duration = Duration::from_secs(1);

static CONNECTIONS: Mutex<Vec<Weak<Connection>>> = Mutex::new(Vec::new());
static TOTAL_BACKLOG: AtomicUsize = AtomicUsize::new(0);
static NEXT_ID: AtomicU64 = AtomicU64::new(0);

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The backlog of one incoming connection.
pub struct Connection {
    pub id: u64,
    backlog_bytes: AtomicUsize,
    /// The deadline and the id of each [`Backlog`], earliest first.
    deadlines: Mutex<BTreeSet<(Instant, u64)>>,
    is_closed: AtomicBool,
    /// Wakes the task that serves the socket, so that it notices when the connection is closed.
    waker: AtomicWaker,
}

/// Bytes that are waiting for a connection's peer. They are counted until this is dropped.
pub struct Backlog {
    connection: Arc<Connection>,
    id: u64,
    deadline: Instant,
    bytes: usize,
}

impl Connection {
    /// Adds `bytes` to this connection's backlog. The peer must deal with them by `deadline`.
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
            .is_some_and(|(deadline, _)| *deadline + GRACE_PERIOD < Instant::now())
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
        self.waker.wake();
    }
}

impl Backlog {
    pub fn grow(&mut self, bytes: usize) {
        self.bytes += bytes;
        self.connection
            .backlog_bytes
            .fetch_add(bytes, Ordering::Relaxed);
        let total = TOTAL_BACKLOG.fetch_add(bytes, Ordering::Relaxed) + bytes;
        if total > MAX_TOTAL_BACKLOG {
            close_largest_if_over_limit();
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

/// Closes the connection with the largest backlog, if the open ones together are over the limit.
fn close_largest_if_over_limit() {
    let open = open_connections();
    // `TOTAL_BACKLOG` also counts connections that are closed and about to free their memory.
    let total: usize = open.iter().map(|one| one.backlog_bytes()).sum();
    if total > MAX_TOTAL_BACKLOG
        && let Some(largest) = open.iter().max_by_key(|one| one.backlog_bytes())
    {
        largest.close();
    }
}

/// Closes overdue connections, for as long as the future is polled.
pub async fn keep_closing_overdue() -> Infallible {
    loop {
        sleep(CHECK_INTERVAL).await;
        for connection in open_connections() {
            if connection.is_overdue() {
                connection.close();
            }
        }
    }
}

/// A socket whose reads and writes fail once its [`Connection`] is closed. Each of its requests
/// carries that connection as an extension.
pub struct TrackedSocket {
    socket: Socket,
    connection: Arc<Connection>,
}

impl TrackedSocket {
    pub fn new(socket: Socket) -> Self {
        let connection = Arc::new(Connection {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            backlog_bytes: AtomicUsize::new(0),
            deadlines: Mutex::default(),
            is_closed: AtomicBool::new(false),
            waker: AtomicWaker::new(),
        });
        lock(&CONNECTIONS).push(Arc::downgrade(&connection));
        Self { socket, connection }
    }

    /// Returns the socket, or an error if the connection has been closed.
    fn if_open(&mut self, context: &Context<'_>) -> io::Result<Pin<&mut Socket>> {
        self.connection.waker.register(context.waker());
        if self.connection.is_closed() {
            return Err(io::ErrorKind::ConnectionAborted.into());
        }
        Ok(Pin::new(&mut self.socket))
    }
}

impl tonic::transport::server::Connected for TrackedSocket {
    type ConnectInfo = Arc<Connection>;

    fn connect_info(&self) -> Arc<Connection> {
        self.connection.clone()
    }
}

impl AsyncRead for TrackedSocket {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.get_mut().if_open(context)?.poll_read(context, buffer)
    }
}

impl AsyncWrite for TrackedSocket {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.get_mut().if_open(context)?.poll_write(context, bytes)
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.get_mut()
            .if_open(context)?
            .poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.get_mut().if_open(context)?.poll_flush(context)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.get_mut().if_open(context)?.poll_shutdown(context)
    }
}
