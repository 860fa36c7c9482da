//! What travels between `paddock run` and a runner elsewhere, and the change under review. These are payloads, so they are sealed.

use std::time::Duration;

use paddock_api::{
    Error, Result, Time,
    bounds::{PARCEL_PIECE, PARCEL_PIECES},
    field,
    runs::{Parcel, PutParcelRequest, ReadParcelRequest},
};
use paddock_guard::Permit;
use paddock_store::{Conn, sql};
use paddock_trust::RunId;
use secrecy::ExposeSecret;

use crate::{RunsServer, runs};

const KEPT_FOR: Duration = Duration::from_secs(86_400);

fn place(run: RunId, parcel: i32, number: u32) -> Result<(String, String)> {
    let parcel = field::required("parcel", field::choice::<Parcel>("parcel", parcel)?)?.to_string();
    Ok((format!("{run} {parcel} {number}"), parcel))
}

/// The first piece under each number stands.
pub async fn put<A>(permit: &Permit<A>, id: RunId, request: PutParcelRequest) -> Result<()> {
    let run = runs::store::get(permit, id).await?;
    let (place, parcel) = place(id, request.parcel, request.number)?;
    if request.content.len() > PARCEL_PIECE || request.number >= PARCEL_PIECES {
        return Err(Error::too_large(
            "the workspace",
            PARCEL_PIECES as usize,
            "pieces of 1 MiB",
        ));
    }
    let is_open = match request.parcel() {
        Parcel::Diff => !run.reported && request.number == 0,
        Parcel::Output => !run.reported,
        _ => {
            run.started.is_none()
                && !run.has_ended()
                && !run.details.woken
                && run.details.submission.is_empty()
        }
    };
    if !is_open {
        return Err(run.illegal_move());
    }
    let sealed = permit
        .keys()
        .seal(&request.content, &[place.as_bytes()])
        .map_err(Error::internal)?;
    let mut tx = permit.write().await?;
    tx.count_against(run.quota_owner());
    let insert = "INSERT INTO parcels (run_id, parcel, number, content, created_at) VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING";
    sql!(insert, id, parcel, request.number, sealed, Time::now())
        .execute(&mut tx)
        .await?;
    tx.commit().await
}

pub async fn read<A>(permit: &Permit<A>, id: RunId, request: ReadParcelRequest) -> Result<Vec<u8>> {
    let run = runs::store::find_any(&mut permit.reader(), id).await?;
    run.filter(|run| {
        permit
            .standing()
            .company
            .is_none_or(|own| own == run.company)
    })
    .ok_or_else(|| Error::not_found("run"))?;
    let (place, parcel) = place(id, request.parcel, request.number)?;
    let query = sql!(
        "SELECT content FROM parcels WHERE run_id = $1 AND parcel = $2 AND number = $3",
        id,
        parcel,
        request.number
    );
    let Some(row) = query.optional(&mut permit.reader()).await? else {
        return Ok(Vec::new());
    };
    Ok(permit
        .keys()
        .open(&row.get::<Vec<u8>>("content")?, &[place.as_bytes()])
        .map_err(Error::internal)?
        .expose_secret()
        .to_vec())
}

pub async fn forget_input(tx: &mut Conn, run: RunId) -> Result<()> {
    sql!(
        "DELETE FROM parcels WHERE run_id = $1 AND parcel = 'input'",
        run
    )
    .execute(tx)
    .await
    .map(drop)
}

impl RunsServer {
    pub(crate) async fn forget_old_parcels(&self) -> Result<()> {
        let old = "SELECT DISTINCT run_id FROM parcels WHERE created_at < $1 AND parcel = 'input' LIMIT 20";
        self.forget_runs(
            old,
            "DELETE FROM parcels WHERE run_id = $1 AND parcel = 'input'",
            KEPT_FOR,
        )
        .await?;
        let old = "SELECT run_id FROM parcels WHERE created_at < $1 LIMIT 20";
        self.forget_runs(
            old,
            "DELETE FROM parcels WHERE run_id = $1",
            crate::logs::KEPT_FOR,
        )
        .await
    }
}
