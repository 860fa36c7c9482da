//! What a caller may learn of a database failure. SQL text and values stay in the process.

use paddock_api::Error;
use paddock_trust::Reason;

/// SQLite's primary result codes for a read-only file, a failed write, a full disk and a file that will not open.
const SQLITE_UNWRITABLE: [i32; 4] = [8, 10, 13, 14];
const SQLITE_BUSY: [i32; 2] = [5, 6];

pub(crate) fn public(error: sqlx::Error) -> Error {
    let reason = match &error {
        sqlx::Error::Database(cause) if cause.is_unique_violation() => {
            return Error::plain(Reason::AlreadyExists);
        }
        sqlx::Error::Database(cause) => {
            let code = cause.code().unwrap_or_default();
            if cause.try_downcast_ref::<sqlx::sqlite::SqliteError>().is_some() {
                sqlite_reason(code.parse::<i32>().unwrap_or_default() & 0xff)
            } else {
                postgres_reason(&code)
            }
        }
        sqlx::Error::Io(_) | sqlx::Error::Tls(_) | sqlx::Error::PoolTimedOut | sqlx::Error::PoolClosed => {
            Reason::Unavailable
        }
        _ => Reason::Internal,
    };
    match reason {
        Reason::Internal => Error::internal(error),
        Reason::Unavailable => {
            tracing::warn!(%error, "the database is unavailable");
            Error::new(reason, "the database is unavailable")
        }
        _ => Error::plain(reason).next("free some space, or make it writable"),
    }
}

fn sqlite_reason(code: i32) -> Reason {
    match code {
        _ if SQLITE_UNWRITABLE.contains(&code) => Reason::StorageUnwritable,
        _ if SQLITE_BUSY.contains(&code) => Reason::Unavailable,
        _ => Reason::Internal,
    }
}

fn postgres_reason(state: &str) -> Reason {
    match state {
        "53100" | "25006" => Reason::StorageUnwritable,
        // A lost connection, a deadlock, a lack of resources or a shutdown: a retry can get past each.
        _ if ["08", "40", "53", "57"].iter().any(|class| state.starts_with(class)) => Reason::Unavailable,
        _ => Reason::Internal,
    }
}
