//! Long-lived keys. A token has 256 random bits, so a plain digest of it is safe to store.

use std::collections::BTreeSet;

use paddock_api::{
    Error, Result, Time,
    common::{self, ActorKind},
    field,
    policy::{self as pb, key_owner::Kind},
};
use paddock_guard::{Permit, Write};
use paddock_store::{Conn, Json, Page, Row, Select, sql};
use paddock_trust::{
    AgentId, BridgeScope, CompanyId, Identity, KeyId, PersonId, Reason, Resolution, RunnerScope,
    Service, Standing,
    table::{ListKeys, ManageAccess, Operate},
};
use secrecy::{ExposeSecret, SecretString};

use super::{changes, companies, sources};
use crate::authority::Basis;

pub enum Owner {
    Person(PersonId),
    Agent(AgentId),
    Bridge(BridgeScope),
    Service(Service),
    /// A runner that can serve these companies and no others.
    RunnerOf(BTreeSet<CompanyId>),
}

#[derive(serde::Serialize)]
#[serde(untagged)]
enum StoredScope<'a> {
    Bridge(&'a BridgeScope),
    Runner(&'a BTreeSet<CompanyId>),
}

pub struct NewKey<'a> {
    pub id: KeyId,
    pub company: CompanyId,
    pub name: &'a str,
    pub owner: Owner,
    pub expires: Option<Time>,
}

pub fn digest(token: &SecretString) -> [u8; 32] {
    paddock_keys::digest(&[token.expose_secret().as_bytes()])
}

/// A token that is stored already stays as it is, revoked or not.
pub async fn insert(tx: &mut Conn, key: &NewKey<'_>, token: &SecretString) -> Result<()> {
    let (kind, person, agent, scope, service) = match &key.owner {
        Owner::Person(person) => (ActorKind::Person, Some(*person), None, None, None),
        Owner::Agent(agent) => (ActorKind::AgentKey, None, Some(*agent), None, None),
        Owner::Bridge(scope) => (
            ActorKind::Bridge,
            None,
            None,
            Some(StoredScope::Bridge(scope)),
            None,
        ),
        Owner::RunnerOf(companies) => (
            ActorKind::Service,
            None,
            None,
            Some(StoredScope::Runner(companies)),
            Some(Service::Runner.to_string()),
        ),
        Owner::Service(service) => (
            ActorKind::Service,
            None,
            None,
            None,
            Some(service.to_string()),
        ),
    };
    sql!(
        "INSERT INTO keys (id, company_id, name, kind, digest, person_id, agent_id, scope, service, created_at, expires_at)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11) ON CONFLICT (digest) DO NOTHING",
        key.id,
        Some(key.company).filter(|_| service.is_none()),
        key.name,
        kind.to_string(),
        digest(token),
        person,
        agent,
        Json(scope),
        service,
        Time::now(),
        key.expires,
    )
    .execute(tx)
    .await
    .map(drop)
}

pub fn check_live(
    revoked: Option<Time>,
    expires: Option<Time>,
    owner_disabled: bool,
) -> Result<()> {
    if revoked.is_some() || owner_disabled {
        return Err(Error::plain(Reason::CredentialRevoked));
    }
    if expires.is_some_and(|expires| expires <= Time::now()) {
        Err(Error::plain(Reason::CredentialExpired))
    } else {
        Ok(())
    }
}

pub async fn standing(
    conn: &mut Conn,
    token: &SecretString,
    basis: &mut Basis,
) -> Result<Standing> {
    let query = sql!(
        "SELECT k.id, k.company_id, k.kind, k.person_id, k.agent_id, k.scope, k.service, k.expires_at, k.revoked_at,
                p.role, p.operator, COALESCE(p.disabled, a.disabled, FALSE) AS disabled
         FROM keys k LEFT JOIN people p ON p.id = k.person_id LEFT JOIN resources a ON a.id = k.agent_id
         WHERE k.digest = $1",
        digest(token),
    );
    let row = query
        .optional(conn)
        .await?
        .ok_or_else(|| Error::plain(Reason::CredentialInvalid))?;

    basis.add(
        [
            row.maybe_parse("id")?,
            row.maybe_parse("person_id")?,
            row.maybe_parse("agent_id")?,
        ]
        .into_iter()
        .flatten(),
        row.maybe("expires_at")?,
    );
    let key = row.parse("id")?;
    let mut resolution = Resolution::Standard;
    let identity = match owner(&row)? {
        Owner::Person(id) => Identity::Person {
            id,
            role: row.parse("role")?,
            operator: row.get("operator")?,
        },
        Owner::Agent(agent) => {
            resolution =
                sources::resolution(conn, row.parse("company_id")?, agent, None, &[]).await?;
            Identity::AgentKey { key, agent }
        }
        Owner::Bridge(scope) => Identity::Bridge { key, scope },
        Owner::Service(Service::Runner) => {
            let scope = RunnerScope {
                companies: [companies::of_operator(conn).await?].into(),
                is_open: true,
            };
            Identity::Service {
                key,
                service: Service::Runner,
                scope,
            }
        }
        Owner::RunnerOf(companies) => Identity::Service {
            key,
            service: Service::Runner,
            scope: RunnerScope {
                companies,
                is_open: false,
            },
        },
        Owner::Service(service) => Identity::Service {
            key,
            service,
            scope: RunnerScope::default(),
        },
    };
    let standing = Standing {
        company: row.maybe_parse("company_id")?,
        identity,
        resolution,
    };
    check_live(
        row.maybe("revoked_at")?,
        row.maybe("expires_at")?,
        row.get("disabled")?,
    )
    .map_err(|dead| dead.borne_by(standing.company.zip(Some(standing.actor()))))?;
    Ok(standing)
}

fn owner(row: &Row) -> Result<Owner> {
    Ok(match row.parse("kind")? {
        ActorKind::Person => Owner::Person(row.parse("person_id")?),
        ActorKind::AgentKey => Owner::Agent(row.parse("agent_id")?),
        ActorKind::Bridge => Owner::Bridge(row.json("scope")?),
        ActorKind::Service => match row.json("scope")? {
            Some(companies) => Owner::RunnerOf(companies),
            None => Owner::Service(row.parse("service")?),
        },
        ActorKind::Run | ActorKind::Unspecified => {
            return Err(Error::internal("a key has an unknown kind"));
        }
    })
}

/// The company's keys, and for an operator the services' too.
fn managed<A>(permit: &Permit<A>) -> Select {
    let is_operator = permit.also_allows(&Operate, None);
    Select::new(sql!(
        "SELECT * FROM keys WHERE (company_id = $1 OR (company_id IS NULL AND $2))",
        permit.company(),
        is_operator
    ))
}

pub async fn get(tx: &mut Write<'_, ManageAccess>, id: KeyId) -> Result<(pb::Key, Owner)> {
    let row = managed(tx.permit())
        .filter("id = ?", Some(id))
        .first(tx)
        .await?
        .ok_or_else(|| Error::not_found("key"))?;
    Ok((message(&row)?, owner(&row)?))
}

pub async fn list(
    permit: &Permit<ListKeys>,
    kind: Option<ActorKind>,
    size: i32,
    token: &str,
) -> Result<Page<pb::Key>> {
    let keys = managed(permit).filter("kind = ?", kind.map(|kind| kind.to_string()));
    keys.page(&mut permit.reader(), size, token, |row| {
        message(row).map(Some)
    })
    .await
}

/// With the sessions that came from it.
pub async fn revoke(tx: &mut Write<'_, ManageAccess>, id: KeyId) -> Result<()> {
    let revoke = "
        WITH RECURSIVE family AS (SELECT id FROM keys WHERE id = $1 UNION SELECT k.id FROM keys k JOIN family ON k.maker_id = family.id)
        UPDATE keys SET revoked_at = $2 WHERE id IN (SELECT id FROM family) AND revoked_at IS NULL RETURNING id";
    changes::apply(tx, sql!(revoke, id, Time::now())).await
}

pub fn message(row: &Row) -> Result<pb::Key> {
    let mut company_ids = Vec::new();
    let kind = match owner(row)? {
        Owner::Person(person) => Kind::PersonId(person.to_string()),
        Owner::Agent(agent) => Kind::AgentId(agent.to_string()),
        Owner::Bridge(scope) => Kind::Bridge((&scope).into()),
        Owner::Service(service) => Kind::Service(common::Service::from(service).into()),
        Owner::RunnerOf(companies) => {
            company_ids = field::strings(&companies);
            Kind::Service(common::Service::Runner.into())
        }
    };
    Ok(pb::Key {
        id: row.get("id")?,
        name: row.get("name")?,
        kind: row.parse::<ActorKind>("kind")?.into(),
        owner: Some(pb::KeyOwner {
            kind: Some(kind),
            company_ids,
        }),
        create_time: row.timestamp("created_at")?,
        expire_time: row.timestamp("expires_at")?,
        revoke_time: row.timestamp("revoked_at")?,
    })
}

pub async fn any_for(conn: &mut Conn, agent: paddock_trust::AgentId) -> Result<bool> {
    Ok(sql!(
        "SELECT id FROM keys WHERE agent_id = $1 AND revoked_at IS NULL LIMIT 1",
        agent
    )
    .optional(conn)
    .await?
    .is_some())
}
