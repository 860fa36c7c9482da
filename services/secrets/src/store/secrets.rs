//! The table of secrets, and that of the names of deleted ones.

use paddock_api::{Error, Result, Time, secrets as pb};
use paddock_guard::{Permit, Write};
use paddock_store::{
    Conn, ListQuery, Page, PageRequest, Text, Transaction, check_lists,
    list::{any_of, equals, literal},
    row,
    sea_query::{Expr, ExprTrait, Query},
    statements,
};
use paddock_trust::{
    CompanyId, Id, SecretId,
    table::{ListSecrets, ManageSecrets},
};

use crate::rules::{NewSecret, RunTargets, Secret, SecretRef};

row! {
    struct SecretRow {
        id: SecretId,
        name: String,
        latest_version: u32,
        provider: Text<pb::Provider>,
        disabled: bool,
        revision: i64,
        created_at: Time,
        updated_at: Time,
        expires_at: Option<Time>,
    }

    struct SecretRefRow {
        company_id: CompanyId,
        id: SecretId,
    }
}

impl From<SecretRow> for Secret {
    fn from(row: SecretRow) -> Self {
        Self {
            id: row.id,
            name: row.name,
            latest_version: row.latest_version,
            provider: row.provider.0,
            disabled: row.disabled,
            revision: row.revision,
            created: row.created_at,
            updated: row.updated_at,
            expires: row.expires_at,
        }
    }
}

statements! {
    fn insert_secret(
        id: SecretId,
        company: CompanyId,
        name: &str,
        now: Time,
        expires: Option<Time>,
    ) -> Write {
        "INSERT INTO secrets (id, company_id, name, latest_version, provider, disabled, revision,
                              created_at, updated_at, expires_at)
         VALUES ({id}, {company}, {name}, 0, '', FALSE, 0, {now}, {now}, {expires})
         ON CONFLICT DO NOTHING"
    }

    fn update_latest_version(
        company: CompanyId,
        id: SecretId,
        provider: Text<pb::Provider>,
        now: Time,
    ) -> Write<SecretRow> {
        "UPDATE secrets
         SET latest_version = latest_version + 1, provider = {provider}, revision = revision + 1,
             updated_at = {now}
         WHERE id = {id} AND company_id = {company}
         RETURNING *"
    }

    fn update_disabled(
        company: CompanyId,
        id: SecretId,
        disabled: bool,
        now: Time,
    ) -> Write<SecretRow> {
        "UPDATE secrets SET disabled = {disabled}, revision = revision + 1, updated_at = {now}
         WHERE id = {id} AND company_id = {company}
         RETURNING *"
    }

    fn select_latest_version(company: CompanyId, id: SecretId) -> Read<u32> {
        "SELECT latest_version FROM secrets WHERE id = {id} AND company_id = {company}"
    }

    fn select_past_or_present(company: CompanyId, name: &str) -> Read<SecretId> {
        "SELECT id FROM secrets WHERE company_id = {company} AND name = {name}
         UNION ALL
         SELECT id FROM deleted_secrets WHERE company_id = {company} AND name = {name}
         LIMIT 1"
    }

    fn select_expired(now: Time) -> Read<SecretRefRow> {
        "SELECT company_id, id FROM secrets WHERE expires_at <= {now} LIMIT 100"
    }

    /// Locks the secret's row, so that no version is added while the rest is deleted.
    fn disable_for_deletion(company: CompanyId, id: SecretId) -> Write {
        "UPDATE secrets SET disabled = TRUE WHERE id = {id} AND company_id = {company}"
    }

    fn keep_deleted_name(company: CompanyId, id: SecretId) -> Write {
        "INSERT INTO deleted_secrets (id, company_id, name)
         SELECT id, company_id, name FROM secrets WHERE id = {id} AND company_id = {company}"
    }

    fn delete_bindings(company: CompanyId, id: SecretId) -> Write {
        "DELETE FROM bindings WHERE secret_id = {id} AND company_id = {company}"
    }

    fn delete_versions(company: CompanyId, id: SecretId) -> Write {
        "DELETE FROM versions WHERE secret_id = {id} AND company_id = {company}"
    }

    fn delete_secret(company: CompanyId, id: SecretId) -> Write {
        "DELETE FROM secrets WHERE id = {id} AND company_id = {company}"
    }
}

fn found(row: Option<SecretRow>) -> Result<Secret> {
    row.map(Secret::from)
        .ok_or_else(|| Error::not_found("secret"))
}

/// Adds a secret, to which this transaction must also add a version. Returns false, and adds
/// nothing, if the name is taken.
pub async fn insert(tx: &mut Write<'_, ManageSecrets>, secret: &NewSecret) -> Result<bool> {
    let company = tx.permit().company();
    let now = Time::now();
    let insert = insert_secret(secret.id, company, &secret.name, now, secret.expires);
    Ok(insert.execute(tx).await? == 1)
}

/// Gives the secret its next version number, and returns the secret as it then is.
pub async fn advance_version(
    tx: &mut Write<'_, ManageSecrets>,
    id: SecretId,
    provider: pb::Provider,
) -> Result<Secret> {
    let company = tx.permit().company();
    let update = update_latest_version(company, id, Text(provider), Time::now());
    found(update.optional(tx).await?)
}

/// Returns the secret as it then is.
pub async fn set_disabled(
    tx: &mut Write<'_, ManageSecrets>,
    id: SecretId,
    disabled: bool,
) -> Result<Secret> {
    let update = update_disabled(tx.permit().company(), id, disabled, Time::now());
    found(update.optional(tx).await?)
}

pub async fn latest_version(tx: &mut Write<'_, ManageSecrets>, id: SecretId) -> Result<u32> {
    let query = select_latest_version(tx.permit().company(), id);
    let latest = query.optional(tx).await?;
    latest.ok_or_else(|| Error::not_found("secret"))
}

/// Deletes a secret with its versions and bindings, and keeps its name for its access records.
/// Returns whether there was such a secret.
pub async fn delete(tx: &mut Transaction, secret: SecretRef) -> Result<bool> {
    let SecretRef { company, id } = secret;
    disable_for_deletion(company, id).execute(tx).await?;
    keep_deleted_name(company, id).execute(tx).await?;
    delete_bindings(company, id).execute(tx).await?;
    delete_versions(company, id).execute(tx).await?;
    Ok(delete_secret(company, id).execute(tx).await? == 1)
}

/// Whether any of the company's secrets has or had `name`.
pub async fn ever_had_name(conn: &mut Conn, company: CompanyId, name: &str) -> Result<bool> {
    let found = select_past_or_present(company, name).optional(conn).await?;
    Ok(found.is_some())
}

/// Some of the secrets, of any company, whose time is up.
pub async fn expired(conn: &mut Conn, now: Time) -> Result<Vec<SecretRef>> {
    let mut secrets = Vec::new();
    for row in select_expired(now).all(conn).await? {
        secrets.push(SecretRef {
            company: row.company_id,
            id: row.id,
        });
    }
    Ok(secrets)
}

/// The secrets that a caller may see: all of the company's, or for a run those bound to it.
fn visible(
    company: CompanyId,
    run: Option<RunTargets>,
    id: Option<SecretId>,
    name: Option<&str>,
) -> ListQuery<SecretRow> {
    let secrets = ListQuery::table("secrets")
        .in_company(company)
        .filter(id.map(|id| equals("id", id)))
        .filter(name.map(|name| equals("name", name)));
    match run {
        Some(targets) => secrets.require(is_bound_to(targets)),
        None => secrets,
    }
}

/// The condition that one of `targets` has a binding of the secret, for all of its runs.
fn is_bound_to(targets: RunTargets) -> Expr {
    let mut is_for_target = Vec::new();
    for target in targets.by_precedence() {
        is_for_target.push(equals("owner", Text(target.owner)).and(equals("target_id", target.id)));
    }
    let bound_secrets = Query::select()
        .column("secret_id")
        .from("bindings")
        .and_where(literal("run_id IS NULL"))
        .and_where(any_of(is_for_target))
        .take();
    Expr::col("id").in_subquery(bound_secrets)
}

check_lists!(visible(
    Id::generate(),
    Some(RunTargets {
        agent: Id::generate(),
        project: Some(Id::generate()),
        environment: Some(Id::generate()),
    }),
    Some(Id::generate()),
    Some("name"),
));

/// One of the secrets that the caller may see.
pub async fn get(permit: &Permit<ListSecrets>, id: SecretId) -> Result<Secret> {
    let run = permit.standing().run().map(RunTargets::of);
    let query = visible(permit.company(), run, Some(id), None);
    found(query.optional(&mut permit.reader()).await?)
}

/// Lists the secrets that the caller may see.
pub async fn list(
    permit: &Permit<ListSecrets>,
    name: Option<&str>,
    page: PageRequest<'_>,
) -> Result<Page<pb::Secret>> {
    let run = permit.standing().run().map(RunTargets::of);
    visible(permit.company(), run, None, name)
        .page(&mut permit.reader(), page, |row| {
            Ok(Some(Secret::from(row).into()))
        })
        .await
}
