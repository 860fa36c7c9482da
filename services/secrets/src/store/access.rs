//! The record of each use of a secret.

use paddock_api::{
    Result, Time, common,
    secrets::{self as pb, AccessRecord},
};
use paddock_guard::Permit;
use paddock_store::{Conn, Row, Select, sql};
use paddock_trust::{
    AnyId, Id, Reason, Standing,
    table::{Mode, ReadSecretUse},
};

use super::bindings::Usable;

/// `refused` is `None` for a use that was allowed.
pub async fn record(
    tx: &mut Conn,
    user: &Standing,
    mode: Mode,
    binding: Option<&Usable>,
    refused: Option<Reason>,
) -> Result<()> {
    sql!(
        "INSERT INTO access_records (id, company_id, actor_kind, actor_id, agent_id, mode, secret_id, binding_id, version,
                                     reason, created_at)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)",
        AnyId::generate(),
        user.company,
        user.actor().kind.to_string(),
        user.actor().id,
        user.agent(),
        mode.to_string(),
        binding.map(|binding| binding.place.secret),
        binding.map(|binding| binding.bound.id),
        binding.map(|binding| binding.place.version),
        refused.map(|reason| reason.to_string()),
        Time::now(),
    )
    .execute(tx)
    .await
    .map(drop)
}

pub fn all(permit: &Permit<ReadSecretUse>) -> Select {
    Select::new(sql!("SELECT * FROM access_records WHERE company_id = $1", permit.company()))
}

pub fn message(row: &Row) -> Result<AccessRecord> {
    let reason = row.text("reason")?;
    Ok(AccessRecord {
        id: row.get("id")?,
        time: row.timestamp("created_at")?,
        actor: Some(common::Actor {
            kind: row.parse::<common::ActorKind>("actor_kind")?.into(),
            id: row.get("actor_id")?,
        }),
        agent_id: row.text("agent_id")?,
        mode: row.parse::<pb::Mode>("mode")?.into(),
        secret_id: row.text("secret_id")?,
        binding_id: row.text("binding_id")?,
        version: row.maybe("version")?.unwrap_or_default(),
        allowed: reason.is_empty(),
        reason,
    })
}
