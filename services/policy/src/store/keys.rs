//! The table of keys. Only the digest of a key's token is stored.

use std::collections::BTreeSet;

use paddock_api::{Error, Result, Time, common::ActorKind, policy as pb};
use paddock_guard::{Permit, Write};
use paddock_store::{
    Conn, Json, ListQuery, Page, PageRequest, Text, Transaction, check_lists,
    list::{any_of, equals, literal},
    row, statements,
};
use paddock_trust::{
    AgentId, AnyId, BridgeScope, CompanyId, Id, KeyId, PersonId, Role, Service,
    table::{ListKeys, ManageAccess, Operate},
};
use secrecy::SecretString;
use serde::{Serialize, de::DeserializeOwned};

use super::changes;
use crate::rules::{ApiKey, KeyCredential, KeyOwner, KeyStatus, NewKey, token_digest};

row! {
    /// The columns that say whose a key is. `kind` tells which of the others are set.
    struct OwnerColumns {
        kind: Text<ActorKind>,
        person_id: Option<PersonId>,
        agent_id: Option<AgentId>,
        /// The JSON of a [`Scope`].
        scope: Option<String>,
        service: Option<Text<Service>>,
    }

    pub(super) struct KeyRow {
        id: KeyId,
        name: String,
        owner: OwnerColumns,
        created_at: Time,
        expires_at: Option<Time>,
        revoked_at: Option<Time>,
    }

    pub(super) struct StatusColumns {
        revoked_at: Option<Time>,
        key_expires_at: Option<Time>,
        disabled: bool,
    }

    struct CredentialRow {
        id: KeyId,
        company_id: Option<CompanyId>,
        owner: OwnerColumns,
        status: StatusColumns,
        role: Option<Text<Role>>,
        operator: Option<bool>,
    }
}

/// What the `scope` column holds.
#[derive(Serialize)]
#[serde(untagged)]
enum Scope<'a> {
    Bridge(&'a BridgeScope),
    Runner(&'a BTreeSet<CompanyId>),
}

impl OwnerColumns {
    fn into_owner(self) -> Result<KeyOwner> {
        let owner = match (self.kind.0, self.scope) {
            (ActorKind::Person, _) => self.person_id.map(KeyOwner::Person),
            (ActorKind::AgentKey, _) => self.agent_id.map(KeyOwner::Agent),
            (ActorKind::Bridge, Some(scope)) => parse_scope(&scope).map(KeyOwner::Bridge),
            (ActorKind::Service, Some(scope)) => parse_scope(&scope).map(KeyOwner::RunnerOf),
            (ActorKind::Service, None) => self.service.map(|name| KeyOwner::Service(name.0)),
            (ActorKind::Bridge, None) | (ActorKind::Run | ActorKind::Unspecified, _) => None,
        };
        owner.ok_or_else(|| Error::internal("a key's owner cannot be read"))
    }
}

fn parse_scope<T: DeserializeOwned>(json: &str) -> Option<T> {
    serde_json::from_str(json).ok()
}

impl KeyRow {
    pub(super) fn into_key(self) -> Result<ApiKey> {
        Ok(ApiKey {
            id: self.id,
            name: self.name,
            owner: self.owner.into_owner()?,
            created: self.created_at,
            expires: self.expires_at,
            revoked: self.revoked_at,
        })
    }
}

impl From<StatusColumns> for KeyStatus {
    fn from(columns: StatusColumns) -> Self {
        Self {
            revoked: columns.revoked_at,
            expires: columns.key_expires_at,
            user_disabled: columns.disabled,
        }
    }
}

statements! {
    fn insert_key(
        id: KeyId,
        company: Option<CompanyId>,
        name: &str,
        kind: Text<ActorKind>,
        digest: [u8; 32],
        person: Option<PersonId>,
        agent: Option<AgentId>,
        scope: Json<Option<Scope<'_>>>,
        service: Option<Text<Service>>,
        now: Time,
        expires: Option<Time>,
    ) -> Write {
        "INSERT INTO keys (id, company_id, name, kind, digest, person_id, agent_id, scope, service,
                           created_at, expires_at)
         VALUES ({id}, {company}, {name}, {kind}, {digest}, {person}, {agent}, {scope}, {service},
                 {now}, {expires})
         ON CONFLICT (digest) DO NOTHING"
    }

    fn select_credential(digest: [u8; 32]) -> Read<CredentialRow> {
        "SELECT k.id, k.company_id, k.kind, k.person_id, k.agent_id, k.scope, k.service,
                k.expires_at AS key_expires_at, k.revoked_at, p.role, p.operator,
                COALESCE(p.disabled, a.disabled, FALSE) AS disabled
         FROM keys k
         LEFT JOIN people p ON p.id = k.person_id
         LEFT JOIN resources a ON a.id = k.agent_id
         WHERE k.digest = {digest}"
    }

    fn select_key_of_agent(agent: AgentId) -> Read<KeyId> {
        "SELECT id FROM keys WHERE agent_id = {agent} AND revoked_at IS NULL LIMIT 1"
    }

    fn select_key_of_admin(company: CompanyId, now: Time) -> Read<KeyId> {
        "SELECT k.id FROM keys k JOIN people p ON p.id = k.person_id
         WHERE k.company_id = {company} AND p.role = 'admin' AND NOT p.disabled
           AND NOT k.is_session AND k.revoked_at IS NULL
           AND (k.expires_at IS NULL OR k.expires_at > {now})
         LIMIT 1"
    }

    fn revoke_with_descendants(id: KeyId, now: Time) -> Write<AnyId> {
        "WITH RECURSIVE family AS (
             SELECT id FROM keys WHERE id = {id}
             UNION
             SELECT k.id FROM keys k JOIN family ON k.maker_id = family.id
         )
         UPDATE keys SET revoked_at = {now}
         WHERE id IN (SELECT id FROM family) AND revoked_at IS NULL
         RETURNING id"
    }
}

/// Adds a key. If `token` is stored already, that key stays as it is, revoked or not.
pub async fn insert(tx: &mut Transaction, key: &NewKey<'_>, token: &SecretString) -> Result<()> {
    let mut person = None;
    let mut agent = None;
    let mut scope = None;
    let mut service = None;
    match &key.owner {
        KeyOwner::Person(id) => person = Some(*id),
        KeyOwner::Agent(id) => agent = Some(*id),
        KeyOwner::Bridge(bridge) => scope = Some(Scope::Bridge(bridge)),
        KeyOwner::Service(name) => service = Some(*name),
        KeyOwner::RunnerOf(companies) => {
            service = Some(Service::Runner);
            scope = Some(Scope::Runner(companies));
        }
    }
    let company = match service {
        Some(_) => None,
        None => Some(key.company),
    };
    let insert = insert_key(
        key.id,
        company,
        key.name,
        Text(key.owner.kind()),
        token_digest(token),
        person,
        agent,
        Json(scope),
        service.map(Text),
        Time::now(),
        key.expires,
    );
    insert.execute(tx).await?;
    Ok(())
}

/// The key whose token is `token`, whether it still works or not.
pub async fn find_by_token(conn: &mut Conn, token: &SecretString) -> Result<Option<KeyCredential>> {
    let Some(row) = select_credential(token_digest(token))
        .optional(conn)
        .await?
    else {
        return Ok(None);
    };
    Ok(Some(KeyCredential {
        id: row.id,
        company: row.company_id,
        owner: row.owner.into_owner()?,
        status: row.status.into(),
        role: row.role.map(|role| role.0),
        operator: row.operator.unwrap_or(false),
    }))
}

/// Whether the agent has a key that is not revoked.
pub async fn agent_has_key(conn: &mut Conn, agent: AgentId) -> Result<bool> {
    let found = select_key_of_agent(agent).optional(conn).await?;
    Ok(found.is_some())
}

/// Whether an enabled admin of the company has a key that works. A session does not count.
pub async fn any_admin_has_key(conn: &mut Conn, company: CompanyId) -> Result<bool> {
    let query = select_key_of_admin(company, Time::now());
    Ok(query.optional(conn).await?.is_some())
}

/// Revokes a key that [`get`] has found, with the sessions that came from it.
pub async fn revoke(tx: &mut Write<'_, ManageAccess>, id: KeyId) -> Result<()> {
    let revoked = revoke_with_descendants(id, Time::now()).all(tx).await?;
    changes::record(tx, revoked).await
}

/// The keys that one admin manages.
#[derive(Clone, Copy)]
struct ManagedKeys {
    company: CompanyId,
    /// The services' keys belong to no company, and only the operator manages them.
    includes_services: bool,
}

impl ManagedKeys {
    fn of<A>(permit: &Permit<A>) -> Self {
        Self {
            company: permit.company(),
            includes_services: permit.also_allows(&Operate, None),
        }
    }

    fn query(self, id: Option<KeyId>, kind: Option<ActorKind>) -> ListQuery<KeyRow> {
        let mut owners = vec![equals("company_id", self.company)];
        if self.includes_services {
            owners.push(literal("company_id IS NULL"));
        }
        ListQuery::table("keys")
            .require(any_of(owners))
            .filter(id.map(|id| equals("id", id)))
            .filter(kind.map(|kind| equals("kind", Text(kind))))
    }
}

check_lists!(
    ManagedKeys {
        company: CompanyId::generate(),
        includes_services: true,
    }
    .query(Some(KeyId::generate()), Some(ActorKind::Person))
);

/// One of the keys that the caller manages.
pub async fn get(tx: &mut Write<'_, ManageAccess>, id: KeyId) -> Result<ApiKey> {
    let query = ManagedKeys::of(tx.permit()).query(Some(id), None);
    match query.optional(tx).await? {
        Some(row) => row.into_key(),
        None => Err(Error::not_found("key")),
    }
}

/// Lists the keys that the caller manages.
pub async fn list(
    permit: &Permit<ListKeys>,
    kind: Option<ActorKind>,
    page: PageRequest<'_>,
) -> Result<Page<pb::Key>> {
    ManagedKeys::of(permit)
        .query(None, kind)
        .page(&mut permit.reader(), page, |row| {
            Ok(Some(row.into_key()?.into()))
        })
        .await
}
