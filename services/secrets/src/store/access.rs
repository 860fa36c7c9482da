//! The record of each use of a secret.

use paddock_api::{
    Error, Result, Time, common,
    secrets::{self as pb, AccessRecord},
};
use paddock_guard::{Batch, Permit};
use paddock_store::{Query, Row, Select, sql};
use paddock_trust::{
    AnyId, Id, Reason, Standing,
    table::{Mode, ReadSecretUse},
};

use super::bindings::Usable;

/// `refused` is `None` for a use that was allowed.
pub fn record(
    tx: &mut Batch,
    user: &Standing,
    mode: Mode,
    binding: Option<&Usable>,
    refused: Option<Reason>,
) -> Result<()> {
    let row = [
        AnyId::generate().into(),
        user.company.into(),
        user.actor().kind.to_string().into(),
        user.actor().id.into(),
        user.agent().into(),
        mode.to_string().into(),
        binding.map(|binding| binding.place.secret).into(),
        binding.map(|binding| binding.bound.id).into(),
        binding.map(|binding| binding.place.version).into(),
        refused.map(|reason| reason.to_string()).into(),
        Time::now().into(),
    ];
    let insert = "
        INSERT INTO access_records (id, company_id, actor_kind, actor_id, agent_id, mode, secret_id, binding_id, version, reason, created_at)
        VALUES ?";
    Query::with_rows(insert, vec![row]).defer(tx)
}

/// The company's records, or only those of the secrets that have or had `name`.
pub async fn of_name(permit: &Permit<ReadSecretUse>, name: Option<&str>) -> Result<Select> {
    if let Some(name) = name {
        let any = "
            SELECT id FROM secrets WHERE company_id = $1 AND name = $2
            UNION ALL SELECT id FROM deleted_secrets WHERE company_id = $1 AND name = $2 LIMIT 1";
        let found = sql!(any, permit.company(), name)
            .optional(&mut permit.reader())
            .await?;
        found.ok_or_else(|| Error::not_found(&format!("secret as `{name}`")))?;
    }
    let records = "
        SELECT *, COALESCE((SELECT name FROM secrets s WHERE s.id = r.secret_id),
                           (SELECT name FROM deleted_secrets d WHERE d.id = r.secret_id)) AS secret_name
        FROM access_records r WHERE company_id = $1";
    let has_name = "secret_id IN (
        SELECT id FROM secrets WHERE company_id = $1 AND name = ?
        UNION ALL SELECT id FROM deleted_secrets WHERE company_id = $1 AND name = ?)";
    Ok(Select::new(sql!(records, permit.company())).filter(has_name, name))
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
        secret_name: row.text("secret_name")?,
        binding_id: row.text("binding_id")?,
        version: row.maybe("version")?.unwrap_or_default(),
        allowed: reason.is_empty(),
        reason,
    })
}
