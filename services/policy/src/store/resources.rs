//! Projects, environments, skills, agents, tools, guardrails and prices, which share one table.

use paddock_api::{
    Error, Result, Time, field,
    policy::{self as pb, apply_config_response::Applied},
};
use paddock_guard::{Permit, Write};
use paddock_store::{Conn, Page, Proto, Row, Select, sql};
use paddock_trust::{
    AnyId, CompanyId, Id, Policy, Reason,
    table::{ChangeConfig, Upkeep},
};

use super::sources;
use crate::rules::config::{Checked, Resource};

pub async fn put<R: Resource>(
    tx: &mut Write<'_, ChangeConfig>,
    wanted: &Checked<R>,
) -> Result<Applied> {
    let Checked {
        id,
        name,
        etag,
        policy,
        rest,
    } = wanted;
    let company = tx.permit().company();
    let find = "SELECT * FROM resources WHERE company_id = $1 AND kind = $2 AND name = $3";
    let stored = sql!(find, company, R::KIND, name).optional(tx).await?;
    let applied = |id: AnyId, version: i64, changed| Applied {
        id: id.to_string(),
        name: name.clone(),
        etag: version.to_string(),
        changed,
    };

    let Some(stored) = stored else {
        field::etag(etag, 0)?;
        let id = id.unwrap_or_else(AnyId::generate);
        let insert = "
            INSERT INTO resources (id, company_id, kind, name, policy, disabled, config, version, created_at)
            VALUES ($1, $2, $3, $4, $5, $6, $7, 1, $8)";
        sql!(
            insert,
            id,
            company,
            R::KIND,
            name,
            sources::column(policy),
            rest.disabled(),
            Proto(rest),
            Time::now()
        )
        .execute(tx)
        .await?;
        return Ok(applied(id, 1, true));
    };

    let (stored_id, version): (AnyId, i64) = (stored.parse("id")?, stored.get("version")?);
    field::etag(etag, version)?;
    if id.is_some_and(|id| id != stored_id) {
        return Err(Error::new(
            Reason::AlreadyExists,
            "that name has another id, and an id never changes",
        ));
    }
    if stored.proto::<R>("config")? == *rest && stored_policy(&stored)? == *policy {
        return Ok(applied(stored_id, version, false));
    }
    let update = "UPDATE resources SET policy = $2, disabled = $3, config = $4, version = version + 1 WHERE id = $1";
    sql!(
        update,
        stored_id,
        sources::column(policy),
        rest.disabled(),
        Proto(rest)
    )
    .execute(tx)
    .await?;
    Ok(applied(stored_id, version + 1, true))
}

fn of_kind<R: Resource>(company: CompanyId) -> Select {
    Select::new(sql!(
        "SELECT * FROM resources WHERE company_id = $1 AND kind = $2",
        company,
        R::KIND
    ))
}

pub async fn get<R: Resource>(conn: &mut Conn, company: CompanyId, id: AnyId) -> Result<R> {
    read(
        &of_kind::<R>(company)
            .filter("id = ?", Some(id))
            .first(conn)
            .await?
            .ok_or_else(|| Error::not_found(R::KIND))?,
    )
}

pub async fn list<R: Resource, T: prost::Message, A>(
    permit: &Permit<A>,
    (name, size, token): (&str, i32, &str),
    show: impl Fn(R) -> Option<T>,
) -> Result<Page<T>> {
    let resources =
        of_kind::<R>(permit.company()).filter("name = ?", field::optional_name("name", name)?);
    resources
        .page(&mut permit.reader(), size, token, move |row| {
            read(row).map(&show)
        })
        .await
}

fn stored_policy(row: &Row) -> Result<Policy> {
    Ok(row.json::<Option<_>>("policy")?.unwrap_or_default())
}

fn read<R: Resource>(row: &Row) -> Result<R> {
    let mut resource: R = row.proto("config")?;
    let header = resource.header();
    *header.id = row.get("id")?;
    *header.name = row.get("name")?;
    *header.etag = row.get::<i64>("version")?.to_string();
    if let Some(policy) = header.policy {
        *policy = Some(pb::Policy::from(&stored_policy(row)?));
    }
    Ok(resource)
}

/// Those with one of `names`, or all of the kind.
pub async fn named<R: Resource>(
    conn: &mut Conn,
    company: CompanyId,
    names: Option<&[String]>,
) -> Result<Vec<R>> {
    let wanted = match names {
        Some(names) => of_kind::<R>(company)
            .require_any([("name IN (?)", names.iter().map(Into::into).collect())]),
        None => of_kind::<R>(company),
    };
    wanted
        .all(conn, "ORDER BY name")
        .await?
        .iter()
        .map(read)
        .collect()
}

/// Those of any company.
pub async fn agents(
    permit: &Permit<Upkeep>,
    ids: impl IntoIterator<Item = AnyId>,
) -> Result<Vec<pb::AgentConfig>> {
    let agents = Select::new(sql!("SELECT * FROM resources WHERE kind = 'agent'"));
    let wanted = agents.require_any([("id IN (?)", ids.into_iter().map(Into::into).collect())]);
    wanted
        .all(&mut permit.reader(), "")
        .await?
        .iter()
        .map(read)
        .collect()
}

/// Only tools, guardrails and prices can go, since nothing refers to them.
pub async fn remove(tx: &mut Write<'_, ChangeConfig>, id: AnyId) -> Result<()> {
    let delete = "DELETE FROM resources WHERE id = $1 AND company_id = $2 AND kind IN ('tool', 'guardrail', 'price')";
    let removed = sql!(delete, id, tx.permit().company()).execute(tx).await?;
    if removed == 0 {
        return Err(Error::not_found(&format!(
            "tool, guardrail or price as {id}"
        )));
    }
    Ok(())
}
