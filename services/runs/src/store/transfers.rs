//! The table `parcels`, which holds sealed pieces of what goes to a submitted run and comes back.

use paddock_api::{Error, Result, Time, runs::Parcel};
use paddock_keys::Keyring;
use paddock_store::{Conn, Text, Transaction, statements};
use paddock_trust::RunId;
use secrecy::ExposeSecret;

use crate::rules::runs::payloads::TransferPiece;

statements! {
    fn insert_piece(
        run: RunId,
        kind: Text<Parcel>,
        number: u32,
        sealed: Vec<u8>,
        now: Time,
    ) -> Write {
        "INSERT INTO parcels (run_id, parcel, number, content, created_at)
         VALUES ({run}, {kind}, {number}, {sealed}, {now}) ON CONFLICT DO NOTHING"
    }

    fn select_piece(run: RunId, kind: Text<Parcel>, number: u32) -> Read<Vec<u8>> {
        "SELECT content FROM parcels WHERE run_id = {run} AND parcel = {kind} AND number = {number}"
    }

    fn delete_input_pieces(run: RunId) -> Write {
        "DELETE FROM parcels WHERE run_id = {run} AND parcel = 'input'"
    }

    fn delete_pieces(run: RunId) -> Write {
        "DELETE FROM parcels WHERE run_id = {run}"
    }

    fn select_runs_with_old_input(before: Time) -> Read<RunId> {
        "SELECT DISTINCT run_id FROM parcels
         WHERE created_at < {before} AND parcel = 'input' LIMIT 20"
    }

    fn select_runs_with_old_pieces(before: Time) -> Read<RunId> {
        "SELECT run_id FROM parcels WHERE created_at < {before} LIMIT 20"
    }
}

/// A piece that is ready to be stored. Sealing a megabyte takes a while, so it is done before the
/// transaction begins.
pub struct SealedPiece {
    piece: TransferPiece,
    content: Vec<u8>,
}

/// What a sealed piece is tied to, so that it opens in no other place.
fn associated_data(piece: TransferPiece) -> String {
    format!("{} {} {}", piece.run, piece.kind, piece.number)
}

pub fn seal(keys: &Keyring, piece: TransferPiece, content: &[u8]) -> Result<SealedPiece> {
    let content = keys
        .seal(content, &[associated_data(piece).as_bytes()])
        .map_err(Error::internal)?;
    Ok(SealedPiece { piece, content })
}

/// Stores a piece. The first one under each number stands.
pub async fn insert(tx: &mut Transaction, sealed: SealedPiece) -> Result<()> {
    let SealedPiece { piece, content } = sealed;
    insert_piece(
        piece.run,
        Text(piece.kind),
        piece.number,
        content,
        Time::now(),
    )
    .execute(tx)
    .await?;
    Ok(())
}

pub async fn find(
    conn: &mut Conn,
    keys: &Keyring,
    piece: TransferPiece,
) -> Result<Option<Vec<u8>>> {
    let query = select_piece(piece.run, Text(piece.kind), piece.number);
    let Some(sealed) = query.optional(conn).await? else {
        return Ok(None);
    };
    let opened = keys
        .open(&sealed, &[associated_data(piece).as_bytes()])
        .map_err(Error::internal)?;
    Ok(Some(opened.expose_secret().to_vec()))
}

/// Deletes the workspace that was sent to the run.
pub async fn delete_input(tx: &mut Transaction, run: RunId) -> Result<()> {
    delete_input_pieces(run).execute(tx).await?;
    Ok(())
}

pub async fn delete_all(tx: &mut Transaction, run: RunId) -> Result<()> {
    delete_pieces(run).execute(tx).await?;
    Ok(())
}

/// Some of the runs whose workspace was sent before a time.
pub async fn runs_with_input_before(conn: &mut Conn, before: Time) -> Result<Vec<RunId>> {
    select_runs_with_old_input(before).all(conn).await
}

/// Some of the runs that have a piece from before a time. A run may be named more than once.
pub async fn runs_with_pieces_before(conn: &mut Conn, before: Time) -> Result<Vec<RunId>> {
    select_runs_with_old_pieces(before).all(conn).await
}
