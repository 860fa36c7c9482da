//! What agents printed. It is a payload, so it is sealed, and only people read it.

use std::time::Duration;

use paddock_api::{
    Error, Result, Time, field,
    runs::{AppendLogRequest, ReadLogRequest, ReadLogResponse},
};
use paddock_guard::{Call, Permit, Stamped};
use paddock_store::sql;
use paddock_trust::{
    Id, RunId,
    table::{HoldRun, ReadQuarantine},
};
use tokio::time::{Instant, sleep};

use crate::{RunsServer, runs};

const MAX_PIECE: usize = 256 << 10;
/// The end is what says why a run failed.
const KEPT_BYTES: i64 = 4 << 20;
pub const KEPT_FOR: Duration = Duration::from_secs(30 * 86_400);
const MAX_READ: usize = 512 << 10;
const LOOK_EVERY: Duration = Duration::from_millis(200);
/// How long after a run has been ended for it its holder may still be sending the last of its log.
const LAST_WORDS: Duration = Duration::from_secs(15);

const INSERT: &str = "
    INSERT INTO logs (run_id, first_byte, next_byte, content, created_at) SELECT $1, $2, $3, $4, $5
    WHERE $3 > $2 AND NOT EXISTS (SELECT 1 FROM logs WHERE run_id = $1 AND next_byte > $2) ON CONFLICT DO NOTHING";

pub async fn append(permit: &Permit<HoldRun>, id: RunId, request: AppendLogRequest) -> Result<()> {
    let run = runs::store::get(permit, id).await?;
    if run.reported {
        return Err(run.illegal_move());
    }
    let length = field::text("text", &request.text, MAX_PIECE)?.len() as i64;
    let first = i64::try_from(request.offset)
        .ok()
        .filter(|first| first.checked_add(length).is_some());
    let first = first.ok_or_else(|| Error::invalid("offset", "is too large"))?;
    let text = match run.stamp() {
        Some(stamp) => Stamped::from_run(stamp, request.text),
        None => Stamped::declared(request.text),
    };
    let mut tx = permit.write().await?;
    sql!(
        INSERT,
        id,
        first,
        first + length,
        text.seal(permit.keys(), id.any())?,
        Time::now()
    )
    .execute(&mut tx)
    .await?;
    let drop_start = sql!(
        "DELETE FROM logs WHERE run_id = $1 AND first_byte < $2",
        id,
        first + length - KEPT_BYTES
    );
    // A full log takes no more space as it goes on.
    if drop_start.execute(&mut tx).await? == 0 {
        tx.count_against(run.quota_owner());
    }
    tx.commit().await
}

async fn read(
    permit: &Permit<ReadQuarantine>,
    id: RunId,
    request: &ReadLogRequest,
) -> Result<ReadLogResponse> {
    // Before the log, so that an end is never reported ahead of the last piece.
    let run = runs::store::find(permit, id)
        .await?
        .ok_or_else(|| Error::not_found("run"))?;
    let is_over = run.ended.is_some_and(|ended| {
        run.reported || run.started.is_none() || ended + LAST_WORDS < Time::now()
    });
    let offset = request.offset;
    let tail = Some(request.tail).filter(|tail| *tail > 0);
    let query = "
        SELECT * FROM logs WHERE run_id = $1 AND first_byte >= $2
        AND next_byte > COALESCE((SELECT MAX(next_byte) FROM logs WHERE run_id = $1) - $3, 0) ORDER BY first_byte LIMIT 64";
    let rows = sql!(query, id, i64::try_from(offset).unwrap_or(i64::MAX), tail)
        .up_to_bytes(MAX_READ)
        .all(&mut permit.reader())
        .await?;
    let mut response = ReadLogResponse {
        next_offset: offset,
        ended: is_over && rows.is_empty(),
        ..Default::default()
    };
    for row in rows {
        let gap = row.get::<i64>("first_byte")?.unsigned_abs() - response.next_offset;
        let piece =
            Stamped::<String>::unseal(&row.get::<Vec<u8>>("content")?, permit.keys(), id.any())?;
        let piece = piece.text(permit.text_reader())?.unwrap_or_default();
        match &mut response.text {
            Some(text)
                if gap > 0
                    || text.text.len() > MAX_READ
                    || text.source_trust != piece.source_trust =>
            {
                break;
            }
            Some(text) => text.text += &piece.text,
            None => (response.text, response.skipped) = (Some(piece), gap),
        }
        response.next_offset = row.get::<i64>("next_byte")?.unsigned_abs();
    }
    Ok(response)
}

impl RunsServer {
    pub(crate) async fn follow_log(
        &self,
        call: &Call,
        request: ReadLogRequest,
    ) -> Result<ReadLogResponse> {
        let mut permit = self.guard.check(call, ReadQuarantine).await?;
        let until = Instant::now() + field::wait(request.wait)?;
        loop {
            let response = read(&permit, RunId::target(&request.run_id), &request).await?;
            if response.text.is_some()
                || response.ended
                || Instant::now() >= until
                || !*self.news.borrow()
            {
                return Ok(response);
            }
            sleep(LOOK_EVERY).await;
            permit =
                paddock_server::trace::untraced(self.guard.recheck(call, ReadQuarantine)).await?;
        }
    }

    /// The whole log of a run that never started.
    pub(crate) async fn log_refusal(&self, run: RunId, error: &Error) -> Result<()> {
        let more: String = error
            .violations
            .iter()
            .skip(1)
            .map(|also| format!("  also ({}): {}\n", also.reason, also.detail))
            .collect();
        let text = format!(
            "paddock: refused ({}): {}\n{more}",
            error.reason, error.message
        );
        let mut tx = self.guard.housekeeping().await?;
        let length = text.len() as i64;
        sql!(
            INSERT,
            run,
            0,
            length,
            Stamped::declared(text).seal(self.guard.keys(), run.any())?,
            Time::now()
        )
        .execute(&mut tx)
        .await?;
        tx.commit().await
    }

    pub(crate) async fn forget_old_logs(&self) -> Result<()> {
        self.forget_runs(
            "SELECT DISTINCT run_id FROM logs WHERE created_at < $1 LIMIT 20",
            "DELETE FROM logs WHERE run_id = $1",
            KEPT_FOR,
        )
        .await
    }

    /// Applies `delete` to each run that `old` finds, in a transaction of its own.
    pub(crate) async fn forget_runs(
        &self,
        old: &'static str,
        delete: &'static str,
        kept_for: Duration,
    ) -> Result<()> {
        for row in sql!(old, Time::now() - kept_for)
            .all(&mut self.guard.facts())
            .await?
        {
            let mut tx = self.guard.housekeeping().await?;
            sql!(delete, row.text("run_id")?).execute(&mut tx).await?;
            tx.commit().await?;
        }
        Ok(())
    }
}
