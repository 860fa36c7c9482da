//! What a caller may learn of a database failure. SQL text and values stay in the process.

use paddock_api::Error;
use paddock_trust::Reason;

pub(crate) fn from_postgres(error: sqlx::Error) -> Error {
    let reason = match &error {
        sqlx::Error::Database(cause) if cause.is_unique_violation() => Reason::AlreadyExists,
        sqlx::Error::Database(cause) => postgres_reason(&cause.code().unwrap_or_default()),
        sqlx::Error::Io(_)
        | sqlx::Error::Tls(_)
        | sqlx::Error::PoolTimedOut
        | sqlx::Error::PoolClosed => Reason::Unavailable,
        _ => Reason::Internal,
    };
    public_error(reason, error)
}

pub(crate) fn from_sqlite(error: rusqlite::Error) -> Error {
    use rusqlite::{ErrorCode::*, ffi};
    let reason = match error
        .sqlite_error()
        .map(|cause| (cause.code, cause.extended_code))
    {
        Some((_, ffi::SQLITE_CONSTRAINT_UNIQUE | ffi::SQLITE_CONSTRAINT_PRIMARYKEY)) => {
            Reason::AlreadyExists
        }
        Some((ReadOnly | SystemIoFailure | DiskFull | CannotOpen, _)) => Reason::StorageUnwritable,
        Some((DatabaseBusy | DatabaseLocked, _)) => Reason::Unavailable,
        _ => Reason::Internal,
    };
    public_error(reason, error)
}

fn public_error(reason: Reason, error: impl std::fmt::Display) -> Error {
    match reason {
        Reason::Internal => Error::internal(error),
        Reason::AlreadyExists => Error::plain(reason),
        Reason::Unavailable => {
            tracing::warn!(%error, "the database is unavailable");
            Error::new(reason, "the database is unavailable")
        }
        _ => Error::plain(reason).next("free some space, or make it writable"),
    }
}

fn postgres_reason(state: &str) -> Reason {
    match state {
        // The disk is full, or the server is a standby.
        "53100" | "25006" => Reason::StorageUnwritable,
        // A newer replica has added a column since the statement was prepared, or this replica
        // stalled in a transaction.
        "0A000" | "25P03" => Reason::Unavailable,
        // A retry can get past a lost connection, a deadlock, a lack of resources or a shutdown.
        _ if ["08", "40", "53", "57"]
            .iter()
            .any(|class| state.starts_with(class)) =>
        {
            Reason::Unavailable
        }
        _ => Reason::Internal,
    }
}
