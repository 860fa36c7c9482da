//! The table of versions, each of which holds one envelope.

use paddock_api::Result;
use paddock_store::{Conn, In, Transaction, row, statements};
use paddock_trust::{CompanyId, SecretId};

use crate::rules::{Envelope, MasterKeyUsage, SealedVersion, VersionRef};

row! {
    pub(super) struct EnvelopeColumns {
        master_key_id: String,
        wrapped_key: Vec<u8>,
        sealed: Vec<u8>,
    }

    struct VersionRow {
        company_id: CompanyId,
        secret_id: SecretId,
        version: u32,
        envelope: EnvelopeColumns,
    }

    struct UsageRow {
        master_key_id: String,
        count: u64,
    }
}

impl From<EnvelopeColumns> for Envelope {
    fn from(columns: EnvelopeColumns) -> Self {
        Self {
            master_key_id: columns.master_key_id,
            wrapped_key: columns.wrapped_key,
            sealed: columns.sealed,
        }
    }
}

statements! {
    fn insert_version(
        secret: SecretId,
        version: u32,
        company: CompanyId,
        master_key_id: String,
        wrapped_key: Vec<u8>,
        sealed: Vec<u8>,
    ) -> Write {
        "INSERT INTO versions (secret_id, version, company_id, master_key_id, wrapped_key, sealed)
         VALUES ({secret}, {version}, {company}, {master_key_id}, {wrapped_key}, {sealed})"
    }

    fn select_wrapped_by(in_key_ids: In<&str>, limit: u32) -> Read<VersionRow> {
        "SELECT * FROM versions WHERE master_key_id {in_key_ids} LIMIT {limit}"
    }

    fn update_wrapped_key(
        secret: SecretId,
        version: u32,
        master_key_id: &str,
        wrapped_key: Vec<u8>,
    ) -> Write {
        "UPDATE versions SET master_key_id = {master_key_id}, wrapped_key = {wrapped_key}
         WHERE secret_id = {secret} AND version = {version}"
    }

    fn count_by_other_keys(master_key_id: &str) -> Read<UsageRow> {
        "SELECT master_key_id, COUNT(*) AS count FROM versions
         WHERE master_key_id <> {master_key_id} GROUP BY master_key_id"
    }
}

pub async fn insert(tx: &mut Transaction, version: VersionRef, envelope: Envelope) -> Result<()> {
    let insert = insert_version(
        version.secret,
        version.version,
        version.company,
        envelope.master_key_id,
        envelope.wrapped_key,
        envelope.sealed,
    );
    insert.execute(tx).await?;
    Ok(())
}

/// Up to `limit` versions, of any company, whose data keys one of those master keys wraps.
pub async fn wrapped_by(
    conn: &mut Conn,
    master_key_ids: Vec<&str>,
    limit: u32,
) -> Result<Vec<SealedVersion>> {
    let mut versions = Vec::new();
    for row in select_wrapped_by(In(master_key_ids), limit)
        .all(conn)
        .await?
    {
        versions.push(SealedVersion {
            version: VersionRef {
                company: row.company_id,
                secret: row.secret_id,
                version: row.version,
            },
            envelope: row.envelope.into(),
        });
    }
    Ok(versions)
}

pub async fn set_wrapped_key(
    tx: &mut Transaction,
    version: VersionRef,
    master_key_id: &str,
    wrapped_key: Vec<u8>,
) -> Result<()> {
    update_wrapped_key(version.secret, version.version, master_key_id, wrapped_key)
        .execute(tx)
        .await?;
    Ok(())
}

/// How many versions each master key but `master_key_id` wraps.
pub async fn usage_of_other_keys(
    conn: &mut Conn,
    master_key_id: &str,
) -> Result<Vec<MasterKeyUsage>> {
    let mut usage = Vec::new();
    for row in count_by_other_keys(master_key_id).all(conn).await? {
        usage.push(MasterKeyUsage {
            master_key_id: row.master_key_id,
            versions: row.count,
        });
    }
    Ok(usage)
}
