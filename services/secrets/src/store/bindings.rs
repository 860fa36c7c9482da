//! Bindings.

use std::collections::{BTreeMap, BTreeSet};

use paddock_api::{
    Error, Result, Time, common,
    secrets::{self as pb, Route},
};
use paddock_guard::{Permit, Write};
use paddock_store::{Conn, Query, Row, Select, sql};
use paddock_trust::{
    AgentId, AnyId, BindingId, CompanyId, Id, Reason, Standing,
    table::{Bound, ManageSecrets, MatchRoutes, Mode, ReadSecretUse, UseSecret},
};
use prost::Message;

use super::{applies_to_run, targets};
use crate::{
    provider::{Envelope, Place},
    rules::Binding,
};

/// A binding, with the version that it leads to now.
pub struct Usable {
    pub bound: Bound,
    pub place: Place,
    pub envelope: Envelope,
    pub disabled: bool,
    pub env_name: String,
    pub route: Route,
}

/// Each binding `b` of `$from`, with its secret `s` and the version `v` that it leads to.
macro_rules! usable {
    ($also:literal, $from:literal, $($condition:expr),*) => {
        concat!(
            "SELECT ", $also, " b.*, s.disabled, v.version AS used_version, v.master_key_id, v.wrapped_key, v.sealed FROM ",
            $from,
            " JOIN secrets s ON s.id = b.secret_id
             JOIN versions v ON v.secret_id = s.id AND v.version = COALESCE(b.version, s.latest_version) WHERE ",
            $($condition),*
        )
    };
}

macro_rules! usable_where {
    ($($condition:expr),*) => { usable!("", "bindings b", "b.company_id = $1 AND ", $($condition),*) };
}

pub async fn by_id(
    conn: &mut Conn,
    company: Option<CompanyId>,
    id: BindingId,
) -> Result<Option<Usable>> {
    sql!(usable_where!("b.id = $2"), company, id)
        .optional(conn)
        .await?
        .as_ref()
        .map(usable)
        .transpose()
}

/// A secret's name, and a company, an owner and a target for which it may be bound.
type Sought<'a> = (&'a str, Option<CompanyId>, String, AnyId);

/// The nearest first: an agent's own binding wins over its project's, and that over its environment's.
fn sought<'a>(user: &Standing, name: &'a str) -> impl Iterator<Item = Sought<'a>> {
    let targets = user.run().into_iter().flat_map(targets);
    targets
        .filter_map(move |(owner, target)| Some((name, user.company, owner.to_string(), target?)))
}

/// The `fetched` binding that each caller has of the secret named beside it, in order.
pub async fn to_fetch(
    conn: &mut Conn,
    wanted: &[(&Standing, &str)],
) -> Result<Vec<Option<Result<Usable>>>> {
    // `|| ''` keeps both engines from going through all the company's bindings to save a sort.
    let query = usable!(
        "asked.column1 AS place,",
        "(VALUES ?) AS asked JOIN bindings b ON b.id = (
            SELECT one.id FROM bindings one JOIN secrets named ON named.id = one.secret_id
            WHERE named.name = asked.column2 AND one.company_id || '' = asked.column3 AND one.owner = asked.column4
              AND one.target_id = asked.column5 AND one.mode = 'fetched'
            ORDER BY one.name LIMIT 1)",
        "TRUE"
    );
    let all: BTreeSet<_> = wanted
        .iter()
        .flat_map(|(user, name)| sought(user, name))
        .collect();
    let all = Vec::from_iter(all);
    let row = |(place, (name, company, owner, target)): (u32, &Sought<'_>)| {
        [
            place.into(),
            (*name).into(),
            (*company).into(),
            owner.into(),
            (*target).into(),
        ]
    };
    let mut found = BTreeMap::new();
    for row in Query::with_rows(query, (0..).zip(&all).map(row).collect())
        .all(conn)
        .await?
    {
        found.insert(all[row.get::<u32>("place")? as usize].clone(), row);
    }
    Ok(wanted
        .iter()
        .map(|(user, name)| {
            sought(user, name)
                .find_map(|one| found.get(&one))
                .map(usable)
        })
        .collect())
}

fn usable(row: &Row) -> Result<Usable> {
    let company = row.parse("company_id")?;
    let version = row.get("used_version")?;
    Ok(Usable {
        bound: Bound {
            id: row.parse("id")?,
            company,
            mode: row.parse("mode")?,
            owner: row.parse("owner")?,
            target: row.parse("target_id")?,
            run: row.maybe_parse("run_id")?,
        },
        place: Place {
            company,
            secret: row.parse("secret_id")?,
            version,
        },
        envelope: super::secrets::envelope(row)?,
        disabled: row.get("disabled")?,
        env_name: row.text("env_name")?,
        route: row.proto("route")?,
    })
}

/// Only policy knows the agent's environment, so it gets every environment's bindings and picks.
pub async fn injectable<A>(permit: &Permit<A>, agent: AgentId) -> Result<Vec<pb::Binding>> {
    let query = "
        SELECT * FROM bindings
        WHERE company_id = $1 AND mode = 'injected' AND (owner = 'environment' OR target_id IN ($2, $3)) ORDER BY name";
    let rows = sql!(query, permit.company(), agent, permit.target()?.project)
        .all(&mut permit.reader())
        .await?;
    rows.iter().map(message).collect()
}

/// The brokered bindings that the calling run may use.
pub async fn brokered(permit: &Permit<MatchRoutes>) -> Result<Vec<pb::Binding>> {
    let Some([(_, agent), (_, project), (_, environment)]) = permit.standing().run().map(targets)
    else {
        return Ok(Vec::new());
    };
    let query = usable_where!(
        applies_to_run!(),
        " AND mode = 'brokered' ORDER BY run_id IS NULL, owner = 'agent' DESC, owner = 'project' DESC, b.name"
    );
    let mut allowed = Vec::new();
    for row in sql!(query, permit.company(), agent, project, environment)
        .all(&mut permit.reader())
        .await?
    {
        if permit.also_allows(
            &UseSecret {
                mode: Mode::Brokered,
                binding: Some(usable(&row)?.bound),
            },
            None,
        ) {
            allowed.push(message(&row)?);
        }
    }
    Ok(allowed)
}

pub fn all(permit: &Permit<ReadSecretUse>) -> Select {
    Select::of_company("bindings", permit.company())
}

pub async fn remove(tx: &mut Write<'_, ManageSecrets>, id: BindingId) -> Result<()> {
    let delete = sql!(
        "DELETE FROM bindings WHERE id = $1 AND company_id = $2",
        id,
        tx.permit().company()
    );
    if delete.execute(tx).await? == 0 {
        return Err(Error::not_found(&format!("binding as {id}")));
    }
    Ok(())
}

pub async fn put(tx: &mut Write<'_, ManageSecrets>, binding: &Binding) -> Result<pb::Binding> {
    let company = tx.permit().company();
    let secret = sql!(
        "SELECT latest_version FROM secrets WHERE id = $1 AND company_id = $2",
        binding.secret,
        company
    );
    let latest: u32 = secret
        .optional(tx)
        .await?
        .ok_or_else(|| Error::not_found("secret"))?
        .get("latest_version")?;
    if binding.version.is_some_and(|version| version > latest) {
        return Err(Error::invalid(
            "version",
            format!("is past the secret's latest, which is {latest}"),
        ));
    }
    let upsert = sql!(
        "INSERT INTO bindings (id, company_id, name, secret_id, version, owner, target_id, mode, env_name, route, created_at,
                               run_id)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)
         ON CONFLICT (company_id, name) DO UPDATE
         SET secret_id = excluded.secret_id, version = excluded.version, owner = excluded.owner, target_id = excluded.target_id,
             mode = excluded.mode, env_name = excluded.env_name, route = excluded.route, run_id = excluded.run_id
         RETURNING *",
        binding.id.unwrap_or_else(BindingId::generate),
        company,
        &binding.name,
        binding.secret,
        binding.version,
        binding.owner.to_string(),
        binding.target,
        binding.mode.to_string(),
        binding.env_name.as_deref(),
        binding.route.as_ref().map(Message::encode_to_vec),
        Time::now(),
        binding.run,
    );
    let stored = message(&upsert.one(tx).await?)?;
    if binding.id.is_some_and(|id| id.to_string() != stored.id) {
        return Err(Error::new(
            Reason::AlreadyExists,
            "that name has another id, and an id never changes",
        ));
    }
    Ok(stored)
}

pub fn message(row: &Row) -> Result<pb::Binding> {
    Ok(pb::Binding {
        id: row.get("id")?,
        name: row.get("name")?,
        secret_id: row.get("secret_id")?,
        version: row.maybe("version")?.unwrap_or_default(),
        owner: row.parse::<common::Owner>("owner")?.into(),
        target_id: row.get("target_id")?,
        mode: row.parse::<pb::Mode>("mode")?.into(),
        env_name: row.text("env_name")?,
        run_id: row.text("run_id")?,
        route: Some(row.proto::<Route>("route")?).filter(|route| !route.host.is_empty()),
    })
}
