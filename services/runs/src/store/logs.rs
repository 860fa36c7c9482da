//! The table of logs, which holds sealed chunks of what agents printed.

use paddock_api::{Result, Time};
use paddock_guard::{Stamped, Tx};
use paddock_keys::Keyring;
use paddock_store::{Conn, Transaction, row, statements};
use paddock_trust::RunId;

use crate::rules::runs::logs::{LogChunk, MAX_READ};

row! {
    struct ChunkRow {
        first_byte: i64,
        next_byte: i64,
        content: Vec<u8>,
    }
}

statements! {
    fn insert_chunk(run: RunId, first: i64, next: i64, sealed: Vec<u8>, now: Time) -> Write {
        "INSERT INTO logs (run_id, first_byte, next_byte, content, created_at)
         SELECT {run}, {first}, {next}, {sealed}, {now}
         WHERE {next} > {first}
           AND NOT EXISTS (SELECT 1 FROM logs WHERE run_id = {run} AND next_byte > {first})
         ON CONFLICT DO NOTHING"
    }

    fn delete_chunks_before(run: RunId, byte: i64) -> Write {
        "DELETE FROM logs WHERE run_id = {run} AND first_byte < {byte}"
    }

    fn delete_chunks(run: RunId) -> Write {
        "DELETE FROM logs WHERE run_id = {run}"
    }

    fn select_chunks(run: RunId, offset: i64, tail: Option<u32>) -> Read<ChunkRow> {
        "SELECT * FROM logs WHERE run_id = {run} AND first_byte >= {offset}
           AND next_byte > COALESCE(
               (SELECT MAX(next_byte) FROM logs WHERE run_id = {run}) - {tail}, 0)
         ORDER BY first_byte LIMIT 64"
    }

    fn select_old_runs(before: Time) -> Read<RunId> {
        "SELECT DISTINCT run_id FROM logs WHERE created_at < {before} LIMIT 20"
    }
}

/// Adds a chunk, unless it is empty or the log already goes past its start, as it does on a retry.
pub async fn append(tx: &mut impl Tx, run: RunId, chunk: &LogChunk) -> Result<()> {
    let sealed = chunk.text.seal(tx.keys(), run.any())?;
    insert_chunk(run, chunk.first_byte, chunk.next_byte, sealed, Time::now())
        .execute(tx)
        .await?;
    Ok(())
}

/// Deletes the chunks that start before `byte`. Returns whether there were any.
pub async fn truncate_before(tx: &mut Transaction, run: RunId, byte: i64) -> Result<bool> {
    Ok(delete_chunks_before(run, byte).execute(tx).await? > 0)
}

pub async fn delete(tx: &mut Transaction, run: RunId) -> Result<()> {
    delete_chunks(run).execute(tx).await?;
    Ok(())
}

/// The next chunks from `offset` on, which are unsealed only as they are taken. With a `tail`, only
/// chunks that reach into the last so many bytes count.
pub async fn read<'a>(
    conn: &mut Conn,
    keys: &'a Keyring,
    run: RunId,
    offset: u64,
    tail: Option<u32>,
) -> Result<impl Iterator<Item = Result<LogChunk>> + use<'a>> {
    let offset = i64::try_from(offset).unwrap_or(i64::MAX);
    let rows = select_chunks(run, offset, tail)
        .up_to_bytes(MAX_READ)
        .all(conn)
        .await?;
    Ok(rows.into_iter().map(move |row| {
        Ok(LogChunk {
            first_byte: row.first_byte,
            next_byte: row.next_byte,
            text: Stamped::unseal(&row.content, keys, run.any())?,
        })
    }))
}

/// Some of the runs whose logs were begun before a time.
pub async fn runs_logged_before(conn: &mut Conn, before: Time) -> Result<Vec<RunId>> {
    select_old_runs(before).all(conn).await
}
