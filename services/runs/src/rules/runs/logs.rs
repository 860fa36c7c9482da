//! What agents printed. A log is a payload, so it is sealed, and only people read it.

use std::time::Duration;

use paddock_api::{Error, Result, Time, field, runs::ReadLogResponse};
use paddock_guard::Stamped;
use paddock_trust::Reader;

use super::run::Run;

const MAX_CHUNK: usize = 256 << 10;
/// How much of a log is kept. It is the end, which says why a run failed.
pub const KEPT_BYTES: i64 = 4 << 20;
pub const KEPT_FOR: Duration = Duration::from_secs(30 * 86_400);
/// About how many bytes one read returns.
pub const MAX_READ: usize = 512 << 10;
/// How long after a run has been ended for it its holder may still be sending the last of its log.
const GRACE_PERIOD: Duration = Duration::from_secs(15);

/// One piece of a log, as it was appended.
pub struct LogChunk {
    pub first_byte: i64,
    pub next_byte: i64,
    pub text: Stamped,
}

impl LogChunk {
    /// What `run` printed at `offset`. It is stamped if the run is untrusted.
    pub fn printed_by(run: &Run, offset: u64, text: String) -> Result<Self> {
        let length = field::text("text", &text, MAX_CHUNK)?.len() as u64;
        let Ok(next_byte) = i64::try_from(offset.saturating_add(length)) else {
            return Err(Error::invalid("offset", "is too large"));
        };
        let text = match run.stamp() {
            Some(stamp) => Stamped::from_run(stamp, text),
            None => Stamped::declared(text),
        };
        Ok(Self {
            first_byte: offset.cast_signed(),
            next_byte,
            text,
        })
    }

    /// A whole log that Paddock itself wrote.
    pub fn declared(text: String) -> Self {
        Self {
            first_byte: 0,
            next_byte: text.len() as i64,
            text: Stamped::declared(text),
        }
    }
}

/// Whether nothing more will be added to the run's log.
pub fn is_complete(run: &Run, now: Time) -> bool {
    let Some(ended) = run.ended else { return false };
    run.reported || !run.has_started() || ended + GRACE_PERIOD < now
}

/// Joins the chunks from `offset` on into one text, up to the first gap or change of stamp. It
/// takes no chunk from the iterator beyond that one.
pub fn join(
    offset: u64,
    chunks: impl Iterator<Item = Result<LogChunk>>,
    reader: Reader<'_>,
) -> Result<ReadLogResponse> {
    let mut response = ReadLogResponse {
        next_offset: offset,
        ..Default::default()
    };
    for chunk in chunks {
        let chunk = chunk?;
        let gap = chunk.first_byte.unsigned_abs() - response.next_offset;
        let piece = chunk.text.text(reader)?.unwrap_or_default();
        if let Some(text) = &mut response.text {
            if gap > 0 || text.text.len() > MAX_READ || text.source_trust != piece.source_trust {
                break;
            }
            text.text += &piece.text;
        } else {
            response.text = Some(piece);
            response.skipped = gap;
        }
        response.next_offset = chunk.next_byte.unsigned_abs();
    }
    Ok(response)
}

#[cfg(test)]
mod tests {
    use paddock_api::runs::IssueStatus;

    use super::*;
    use crate::rules::fixtures::{issue, person, run_on};

    #[test]
    fn a_read_skips_what_is_gone_and_stops_at_the_next_gap() {
        let run = run_on(&issue(IssueStatus::Todo));
        let chunks = [(10, "ab"), (12, "cd"), (20, "ef")]
            .map(|(offset, text)| LogChunk::printed_by(&run, offset, text.into()));
        let read = join(0, chunks.into_iter(), Reader::on(&person(), None)).unwrap();
        assert_eq!(read.text.unwrap().text, "abcd");
        assert_eq!(read.skipped, 10);
        assert_eq!(read.next_offset, 14);
    }
}
