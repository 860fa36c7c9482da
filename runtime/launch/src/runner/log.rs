//! Sends a run's output, already masked, to the runs service.
//!
//! A slow service costs old output, and never holds up the agent.

use std::{
    collections::VecDeque,
    convert::Infallible,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use paddock_api::{Channel, Result, runs::AppendLogRequest};
use paddock_server::trace::untraced;
use paddock_text::inert;
use tokio::time::{Instant, sleep};

/// As much as the service keeps of a log.
const MAX_UNSENT_BYTES: u64 = 4 << 20;
const MAX_PIECE_BYTES: usize = 128 << 10;
const FLUSH_INTERVAL: Duration = Duration::from_millis(200);

/// The log of one run.
#[derive(Clone)]
pub struct RunLog {
    /// The API, called as the runner.
    api: Channel,
    run_id: String,
    unsent: Arc<Mutex<Unsent>>,
}

impl RunLog {
    pub(super) fn new(api: Channel, run_id: &str) -> Self {
        Self {
            api,
            run_id: run_id.into(),
            unsent: Arc::default(),
        }
    }

    /// Adds one of Paddock's own lines.
    pub fn note(&self, line: &str) {
        self.push(format!("paddock: {}\n", inert(line)).as_bytes());
    }

    /// Adds output that has been masked.
    pub(super) fn push(&self, bytes: &[u8]) {
        let text = String::from_utf8_lossy(bytes);
        self.unsent().push(&text);
    }

    /// Sends what has been written so far.
    pub(super) async fn flush(&self) -> Result<()> {
        let pieces = self.unsent().offer();
        for Piece { offset, text } in pieces {
            let request = AppendLogRequest {
                run_id: self.run_id.clone(),
                offset,
                text,
            };
            self.api.runs().append_log(request).await?;
            self.unsent().acknowledge(offset);
        }
        Ok(())
    }

    /// Flushes at intervals. However much there is to send, that takes at most a fifth of the time.
    pub(super) async fn keep_flushing(&self) -> Infallible {
        let mut last_flush_took = Duration::ZERO;
        loop {
            sleep(FLUSH_INTERVAL.max(last_flush_took * 4)).await;
            let began = Instant::now();
            last_flush_took = match untraced(self.flush()).await {
                Ok(()) => began.elapsed(),
                Err(_) => Duration::ZERO,
            };
        }
    }

    fn unsent(&self) -> MutexGuard<'_, Unsent> {
        self.unsent.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The part of the log that one call sends.
#[derive(Clone)]
struct Piece {
    offset: u64,
    text: String,
}

/// The end of a log, which the service has not acknowledged.
#[derive(Default)]
struct Unsent {
    pieces: VecDeque<Piece>,
    /// The length of the whole log.
    written: u64,
    /// The pieces that begin before this offset may have been stored, so they cannot grow.
    offered: u64,
}

impl Unsent {
    fn push(&mut self, mut text: &str) {
        while !text.is_empty() {
            let (part, rest) = text.split_at(text.floor_char_boundary(MAX_PIECE_BYTES));
            match self.pieces.back_mut() {
                Some(last) if last.text.len() < MAX_PIECE_BYTES && last.offset >= self.offered => {
                    last.text += part;
                }
                _ => self.pieces.push_back(Piece {
                    offset: self.written,
                    text: part.into(),
                }),
            }
            self.written += part.len() as u64;
            text = rest;
        }
        while let Some(oldest) = self.pieces.front()
            && self.written - oldest.offset > MAX_UNSENT_BYTES
        {
            self.pieces.pop_front();
        }
    }

    /// Returns the pieces to send. They stay here until they are acknowledged.
    fn offer(&mut self) -> VecDeque<Piece> {
        self.offered = self.written;
        self.pieces.clone()
    }

    fn acknowledge(&mut self, offset: u64) {
        self.pieces.pop_front_if(|oldest| oldest.offset == offset);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn offer(unsent: &mut Unsent) -> Vec<String> {
        let pieces = unsent.offer().into_iter();
        pieces
            .map(|piece| format!("{}:{}", piece.offset, piece.text))
            .collect()
    }

    #[test]
    fn a_piece_stops_growing_once_it_is_offered() {
        let mut unsent = Unsent::default();
        unsent.push("a");
        unsent.push("b");
        assert_eq!(offer(&mut unsent), ["0:ab"]);
        unsent.push("c");
        assert_eq!(offer(&mut unsent), ["0:ab", "2:c"]);
        unsent.acknowledge(0);
        assert_eq!(offer(&mut unsent), ["2:c"]);
    }

    #[test]
    fn the_oldest_output_is_dropped_past_the_limit() {
        let mut unsent = Unsent::default();
        unsent.push(&"x".repeat(MAX_UNSENT_BYTES as usize + 1));
        assert_eq!(unsent.pieces[0].offset, MAX_PIECE_BYTES as u64);
    }
}
