//! Secrets and their versions.

use paddock_api::{
    Error, Result, Time, field,
    secrets::{Material, Provider, RewrapSecretsResponse, Secret},
};
use paddock_guard::{Permit, Write};
use paddock_keys::Keyring;
use paddock_store::{Conn, Row, Select, sql};
use paddock_trust::{
    CompanyId, Reason, SecretId,
    table::{ListSecrets, ManageSecrets, Operate},
};
use prost::Message;
use secrecy::zeroize::Zeroizing;

use super::{applies_to_run, targets};
use crate::provider::{Envelope, Place};

const REWRAP_BATCH: i64 = 500;

pub async fn create(
    tx: &mut Write<'_, ManageSecrets>,
    id: SecretId,
    name: &str,
    expires: Option<Time>,
) -> Result<()> {
    let insert = "
        INSERT INTO secrets (id, company_id, name, latest_version, provider, disabled, revision, created_at, updated_at, expires_at)
        VALUES ($1, $2, $3, 0, '', FALSE, 0, $4, $4, $5) ON CONFLICT DO NOTHING";
    if sql!(
        insert,
        id,
        tx.permit().company(),
        name,
        Time::now(),
        expires
    )
    .execute(tx)
    .await?
        == 0
    {
        return Err(Error::new(Reason::AlreadyExists, "a secret has that name")
            .next("use `paddock secret rotate` to change its value"));
    }
    Ok(())
}

pub async fn add_version(
    tx: &mut Write<'_, ManageSecrets>,
    secret: SecretId,
    etag: &str,
    (material, provider): (&Material, Provider),
    keys: &Keyring,
) -> Result<Secret> {
    let company = tx.permit().company();
    let update = "
        UPDATE secrets SET latest_version = latest_version + 1, provider = $3, revision = revision + 1, updated_at = $4
        WHERE id = $1 AND company_id = $2 RETURNING *";
    let row = sql!(update, secret, company, provider.to_string(), Time::now())
        .optional(tx)
        .await?;
    let updated = changed(tx, row, etag)?;

    let place = Place {
        company,
        secret,
        version: updated.latest_version,
    };
    let Envelope {
        master_key_id,
        wrapped_key,
        sealed,
    } = Envelope::seal(keys, place, &Zeroizing::new(material.encode_to_vec()))?;
    let insert = "
        INSERT INTO versions (secret_id, version, company_id, master_key_id, wrapped_key, sealed) VALUES ($1, $2, $3, $4, $5, $6)";
    sql!(
        insert,
        secret,
        place.version,
        company,
        master_key_id,
        wrapped_key,
        sealed
    )
    .execute(tx)
    .await?;
    Ok(updated)
}

pub async fn set_disabled(
    tx: &mut Write<'_, ManageSecrets>,
    secret: SecretId,
    etag: &str,
    disabled: bool,
) -> Result<Secret> {
    let update = "
        UPDATE secrets SET disabled = $3, revision = revision + 1, updated_at = $4 WHERE id = $1 AND company_id = $2 RETURNING *";
    let row = sql!(update, secret, tx.permit().company(), disabled, Time::now())
        .optional(tx)
        .await?;
    changed(tx, row, etag)
}

/// Whether there was such a secret.
pub async fn delete(tx: &mut Conn, company: CompanyId, secret: SecretId) -> Result<bool> {
    let mut found = 0;
    for statement in [
        "UPDATE secrets SET disabled = TRUE WHERE id = $1 AND company_id = $2",
        "INSERT INTO deleted_secrets (id, company_id, name) SELECT id, company_id, name FROM secrets WHERE id = $1 AND company_id = $2",
        "DELETE FROM bindings WHERE secret_id = $1 AND company_id = $2",
        "DELETE FROM versions WHERE secret_id = $1 AND company_id = $2",
        "DELETE FROM secrets WHERE id = $1 AND company_id = $2",
    ] {
        found = sql!(statement, secret, company).execute(tx).await?;
    }
    Ok(found == 1)
}

pub async fn expired(conn: &mut Conn) -> Result<Vec<(CompanyId, SecretId)>> {
    let due = sql!(
        "SELECT company_id, id FROM secrets WHERE expires_at <= $1 LIMIT 100",
        Time::now()
    );
    due.all(conn)
        .await?
        .iter()
        .map(|row| Ok((row.parse("company_id")?, row.parse("id")?)))
        .collect()
}

fn changed(tx: &Write<'_, ManageSecrets>, row: Option<Row>, etag: &str) -> Result<Secret> {
    let row = row.ok_or_else(|| Error::not_found("secret"))?;
    field::etag(etag, row.get::<i64>("revision")? - 1)?;
    tx.permit().concerns(row.parse("id")?);
    message(&row)
}

/// All of the company's for a person, and for a run those that are bound to it.
pub fn visible(permit: &Permit<ListSecrets>) -> Select {
    Select::new(match permit.standing().run().map(targets) {
        None => sql!(
            "SELECT * FROM secrets WHERE company_id = $1",
            permit.company()
        ),
        Some([(_, agent), (_, project), (_, environment)]) => sql!(
            concat!(
                "SELECT * FROM secrets WHERE company_id = $1 AND id IN (SELECT secret_id FROM bindings WHERE run_id IS NULL AND ",
                applies_to_run!(),
                ")"
            ),
            permit.company(),
            agent,
            project,
            environment,
        ),
    })
}

/// Moves some data keys from the file's older master keys to its newest.
pub async fn rewrap(tx: &mut Write<'_, Operate>, keys: &Keyring) -> Result<RewrapSecretsResponse> {
    let newest = keys.newest().id();
    let stale = sql!(
        "SELECT * FROM versions WHERE master_key_id IN (?) LIMIT $1",
        REWRAP_BATCH
    )
    .among(keys.older_ids())
    .all(tx)
    .await?;
    for row in &stale {
        let place = Place {
            company: row.parse("company_id")?,
            secret: row.parse("secret_id")?,
            version: row.get("version")?,
        };
        let update = "UPDATE versions SET master_key_id = $3, wrapped_key = $4 WHERE secret_id = $1 AND version = $2";
        sql!(
            update,
            place.secret,
            place.version,
            newest,
            envelope(row)?.rewrap(keys, place)?
        )
        .execute(tx)
        .await?;
    }
    let mut done = RewrapSecretsResponse {
        rewrapped: stale.len() as u64,
        ..Default::default()
    };
    let left = "SELECT master_key_id, COUNT(*) AS count FROM versions WHERE master_key_id <> $1 GROUP BY master_key_id";
    for row in sql!(left, newest).all(tx).await? {
        let tally = if keys.find(&row.text("master_key_id")?).is_ok() {
            &mut done.remaining
        } else {
            &mut done.unreadable
        };
        *tally += row.get::<i64>("count")?.unsigned_abs();
    }
    Ok(done)
}

pub(super) fn envelope(row: &Row) -> Result<Envelope> {
    Ok(Envelope {
        master_key_id: row.get("master_key_id")?,
        wrapped_key: row.get("wrapped_key")?,
        sealed: row.get("sealed")?,
    })
}

pub fn message(row: &Row) -> Result<Secret> {
    Ok(Secret {
        id: row.get("id")?,
        name: row.get("name")?,
        latest_version: row.get("latest_version")?,
        provider: row.parse::<Provider>("provider")?.into(),
        disabled: row.get("disabled")?,
        etag: row.get::<i64>("revision")?.to_string(),
        create_time: row.timestamp("created_at")?,
        update_time: row.timestamp("updated_at")?,
        expire_time: row.timestamp("expires_at")?,
    })
}
