//! Sends a run's output, already masked, to the runs service. A slow service costs old output, and never holds up the agent.

use std::{
    collections::VecDeque,
    convert::Infallible,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use paddock_api::{Channel, Result, runs::AppendLogRequest};
use tokio::time::{Instant, sleep};

/// All that the service keeps.
const MAX_WAITING: usize = 4 << 20;
const MAX_PIECE: usize = 128 << 10;
const SEND_EVERY: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub struct Log {
    as_runner: Channel,
    pub run_id: String,
    waiting: Arc<Mutex<Waiting>>,
}

#[derive(Default)]
struct Waiting {
    pieces: VecDeque<AppendLogRequest>,
    written: u64,
    /// The pieces that begin before this may have been stored, so they cannot grow.
    offered: u64,
}

impl Log {
    pub fn new(as_runner: Channel, run_id: &str) -> Self {
        Self {
            as_runner,
            run_id: run_id.into(),
            waiting: Arc::default(),
        }
    }

    fn waiting(&self) -> MutexGuard<'_, Waiting> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// One of Paddock's own lines.
    pub fn note(&self, line: impl std::fmt::Display) {
        self.push(format!("paddock: {}\n", paddock_text::inert(&line.to_string())).as_bytes());
    }

    pub fn push(&self, bytes: &[u8]) {
        let text = String::from_utf8_lossy(bytes);
        let waiting = &mut *self.waiting();
        let mut rest = &*text;
        while !rest.is_empty() {
            let part = &rest[..rest.floor_char_boundary(MAX_PIECE)];
            let offset = waiting.written;
            match waiting
                .pieces
                .back_mut()
                .filter(|last| last.text.len() < MAX_PIECE && last.offset >= waiting.offered)
            {
                Some(last) => last.text += part,
                None => waiting.pieces.push_back(AppendLogRequest {
                    run_id: self.run_id.clone(),
                    offset,
                    text: part.into(),
                }),
            }
            rest = &rest[part.len()..];
            waiting.written = offset + part.len() as u64;
        }
        while waiting
            .pieces
            .pop_front_if(|first| waiting.written - first.offset > MAX_WAITING as u64)
            .is_some()
        {}
    }

    /// Sends what has been written so far.
    pub async fn flush(&self) -> Result<()> {
        let pieces = {
            let mut waiting = self.waiting();
            waiting.offered = waiting.written;
            waiting.pieces.clone()
        };
        for piece in pieces {
            let offset = piece.offset;
            self.as_runner.runs().append_log(piece).await?;
            self.waiting()
                .pieces
                .pop_front_if(|first| first.offset == offset);
        }
        Ok(())
    }

    /// However much there is to send, it takes up at most a fifth of the time.
    pub async fn keep_flushing(&self) -> Infallible {
        let mut taken = Duration::ZERO;
        loop {
            sleep(SEND_EVERY.max(taken * 4)).await;
            let began = Instant::now();
            taken = paddock_server::trace::untraced(self.flush())
                .await
                .map_or(Duration::ZERO, |()| began.elapsed());
        }
    }
}
