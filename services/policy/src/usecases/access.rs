//! Creates companies, and manages their people and keys.
//!
//! A new token joins its response only after the response has been stored for retries. So no token
//! is ever stored, and a retry gets none.

use paddock_api::{
    Error, Result, field,
    policy::{self as pb, AgentConfig, Project},
};
use paddock_guard::{Permit, Reply, Write, begin};
use paddock_store::Conn;
use paddock_trust::{
    BridgeScope, CompanyId, KeyId, Reason,
    table::{ManageAccess, Operate},
};
use secrecy::ExposeSecret;

use crate::{
    rules::{KeyOwner, NewKey, PersonRef, PersonSpec, Tenancy},
    store::{companies, issues, keys, people, resources, sessions},
};

/// Creates a company, with an admin and a key for them.
pub async fn create_company(
    permit: &Permit<Operate>,
    company: CompanyId,
    name: &str,
    request: &pb::CreateCompanyRequest,
) -> Reply<pb::CreateCompanyResponse> {
    let token = paddock_keys::new_token().map_err(Error::internal)?;

    let mut tx = begin!(permit, *request);
    if !companies::insert(&mut tx, company, name).await? {
        return Err(Error::new(Reason::AlreadyExists, "a company has that name or id").into());
    }
    let admin = people::insert_first_admin(&mut tx, company, Tenancy::Tenant).await?;
    let key = NewKey::new(company, "first", KeyOwner::Person(admin.id));
    keys::insert(&mut tx, &key, &token).await?;
    permit.record_subject(company.any());

    let without_token = pb::CreateCompanyResponse {
        company_id: company.to_string(),
        admin_token: String::new(),
    };
    let mut reply = tx.reply(without_token).await?;
    reply.get_mut().admin_token = token.expose_secret().into();
    Ok(reply)
}

pub async fn put_person(
    permit: &Permit<ManageAccess>,
    spec: &PersonSpec<'_>,
    request: &pb::PutPersonRequest,
) -> Reply<pb::PutPersonResponse> {
    let company = permit.company();
    let mut tx = begin!(permit, *request);
    companies::lock(&mut tx, company).await?;
    let was_disabled = people::is_disabled(&mut tx, company, spec.name).await?;
    let person = people::put(&mut tx, spec).await?;
    field::etag(spec.etag, person.version - 1)?;
    permit.record_subject(person.id.any());

    // On enabling too, since an earlier release left the sessions of a disabled person in place.
    if person.disabled || was_disabled {
        sessions::end_all(&mut tx, person.id).await?;
    }
    person.check_operator_is_admin()?;
    check_an_admin_remains(&mut tx).await?;
    let person = Some(person.into());
    tx.reply(pb::PutPersonResponse { person }).await
}

pub async fn create_key(
    permit: &Permit<ManageAccess>,
    key: &NewKey<'_>,
    request: &pb::CreateKeyRequest,
) -> Reply<pb::CreateKeyResponse> {
    let token = paddock_keys::new_token().map_err(Error::internal)?;

    let mut tx = begin!(permit, *request);
    check_owner(&mut tx, &key.owner).await?;
    keys::insert(&mut tx, key, &token).await?;
    permit.record_subject(key.id.any());

    let without_token = pb::CreateKeyResponse {
        key: Some(keys::get(&mut tx, key.id).await?.into()),
        token: String::new(),
    };
    let mut reply = tx.reply(without_token).await?;
    reply.get_mut().token = token.expose_secret().into();
    Ok(reply)
}

pub async fn revoke_key(
    permit: &Permit<ManageAccess>,
    id: KeyId,
    request: &pb::RevokeKeyRequest,
) -> Reply<pb::RevokeKeyResponse> {
    let mut tx = begin!(permit, *request);
    companies::lock(&mut tx, permit.company()).await?;
    let key = keys::get(&mut tx, id).await?;
    check_owner(&mut tx, &key.owner).await?;
    keys::revoke(&mut tx, id).await?;
    check_an_admin_remains(&mut tx).await?;
    permit.record_subject(id.any());
    let key = Some(keys::get(&mut tx, id).await?.into());
    tx.reply(pb::RevokeKeyResponse { key }).await
}

/// Refuses a write that would lock the company out of its own administration.
async fn check_an_admin_remains(tx: &mut Write<'_, ManageAccess>) -> Result<()> {
    let company = tx.permit().company();
    if !keys::any_admin_has_key(tx, company).await? {
        return Err(Error::plain(Reason::LastAdmin).next("make another admin key first"));
    }
    Ok(())
}

/// Checks that the owner is the company's, and that a key of theirs would not outrank the admin who
/// asks.
async fn check_owner(tx: &mut Write<'_, ManageAccess>, owner: &KeyOwner) -> Result<()> {
    let permit = tx.permit();
    let company = permit.company();
    match owner {
        KeyOwner::Person(id) => {
            let person = people::get(tx, PersonRef { company, id: *id }).await?;
            if person.operator {
                require_operator(permit)?;
            }
        }
        KeyOwner::Agent(agent) => {
            resources::get::<AgentConfig>(tx, company, agent.any()).await?;
        }
        KeyOwner::Bridge(scope) => check_bridge_scope(tx, company, scope).await?,
        KeyOwner::Service(_) => require_operator(permit)?,
        KeyOwner::RunnerOf(served) => {
            require_operator(permit)?;
            for company in served {
                companies::get(tx, *company).await?;
            }
        }
    }
    Ok(())
}

fn require_operator(permit: &Permit<ManageAccess>) -> Result<()> {
    if !permit.also_allows(&Operate, None) {
        let message = "only an operator manages an operator's or a service's keys";
        return Err(Error::new(Reason::RoleTooLow, message));
    }
    Ok(())
}

/// Checks that everything which the scope names is in `company`.
async fn check_bridge_scope(
    conn: &mut Conn,
    company: CompanyId,
    scope: &BridgeScope,
) -> Result<()> {
    for project in &scope.projects {
        resources::get::<Project>(conn, company, project.any()).await?;
    }
    for agent in &scope.assignees {
        resources::get::<AgentConfig>(conn, company, agent.any()).await?;
    }
    for parent in &scope.parents {
        if issues::lineage_in(conn, company, *parent).await?.is_none() {
            return Err(Error::not_found("issue"));
        }
    }
    Ok(())
}
