//! Companies, people and keys.

use std::time::Duration;

use paddock_api::{
    Error, Result, Time, common, field,
    policy::{access_service_server::AccessService, key_owner::Kind, *},
};
use paddock_guard::{Call, Reply, Write, begin};
use paddock_trust::{
    CompanyId, Id, KeyId, Reason, Service,
    table::{ListCompanies, ListKeys, ManageAccess, Operate, ReadPolicy},
};
use secrecy::ExposeSecret;
use tonic::{Request, Response};

use crate::{
    PolicyServer,
    store::{
        companies, issues,
        keys::{self, NewKey, Owner},
        lock_company, people, resources, sessions,
    },
};

const KEY_LIFETIMES: std::ops::RangeInclusive<Duration> =
    Duration::from_secs(1)..=Duration::from_secs(10 * 366 * 86_400);

fn read_owner(owner: Option<&KeyOwner>) -> Result<Owner> {
    let owner = field::required("owner", owner)?;
    let companies = field::ids("owner.company_ids", &owner.company_ids)?;
    let owner = match field::required("owner", owner.kind.as_ref())? {
        Kind::PersonId(id) => Owner::Person(field::id("owner.person_id", id)?),
        Kind::AgentId(id) => Owner::Agent(field::id("owner.agent_id", id)?),
        Kind::Bridge(scope) => Owner::Bridge(scope.try_into()?),
        Kind::Service(number) => {
            let service = field::choice("owner.service", *number)?.and_then(common::Service::known);
            Owner::Service(field::required("owner.service", service)?)
        }
    };
    match owner {
        _ if companies.is_empty() => Ok(owner),
        Owner::Service(Service::Runner) => Ok(Owner::RunnerOf(companies)),
        _ => Err(Error::invalid(
            "owner.company_ids",
            "is only for a runner's key",
        )),
    }
}

/// Checks that the owner is the company's, and that a key of theirs would not outrank the admin who asks.
async fn check_owner(tx: &mut Write<'_, ManageAccess>, owner: &Owner) -> Result<()> {
    let company = tx.permit().company();
    let is_for_operators = match owner {
        Owner::Person(person) => people::find(tx, company, *person).await?.operator,
        Owner::Service(_) | Owner::RunnerOf(_) => true,
        Owner::Agent(agent) => resources::get::<AgentConfig>(tx, company, agent.any())
            .await
            .map(|_| false)?,
        Owner::Bridge(scope) => {
            for project in &scope.projects {
                resources::get::<Project>(tx, company, project.any()).await?;
            }
            for agent in &scope.assignees {
                resources::get::<AgentConfig>(tx, company, agent.any()).await?;
            }
            for parent in &scope.parents {
                let found = issues::lineage(tx, *parent)
                    .await?
                    .filter(|issue| issue.company == company);
                found.ok_or_else(|| Error::not_found("issue"))?;
            }
            false
        }
    };
    if is_for_operators && !tx.permit().also_allows(&Operate, None) {
        return Err(Error::new(
            Reason::RoleTooLow,
            "only an operator manages an operator's or a service's keys",
        ));
    }
    if let Owner::RunnerOf(served) = owner {
        for company in served {
            companies::find(tx, *company).await?;
        }
    }
    Ok(())
}

#[tonic::async_trait]
impl AccessService for PolicyServer {
    async fn create_company(
        &self,
        request: Request<CreateCompanyRequest>,
    ) -> Reply<CreateCompanyResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, Operate).await?;
        let name = field::name("name", &request.name)?;
        let company = field::optional_id("company_id", &request.company_id)?
            .unwrap_or_else(CompanyId::generate);
        let token = paddock_keys::new_token().map_err(Error::internal)?;

        let mut tx = begin!(permit, request);
        let admin = people::create_company(&mut tx, company, name, false).await?;
        let owner =
            Owner::Person(admin.ok_or_else(|| {
                Error::new(Reason::AlreadyExists, "a company has that name or id")
            })?);
        keys::insert(
            &mut tx,
            &NewKey {
                id: KeyId::generate(),
                company,
                name: "first",
                owner,
                expires: None,
            },
            &token,
        )
        .await?;
        permit.concerns(company.any());
        let mut reply = tx
            .reply(CreateCompanyResponse {
                company_id: company.to_string(),
                admin_token: String::new(),
            })
            .await?;
        reply.get_mut().admin_token = token.expose_secret().into();
        Ok(reply)
    }

    async fn list_companies(
        &self,
        request: Request<ListCompaniesRequest>,
    ) -> Reply<ListCompaniesResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ListCompanies).await?;
        let name = field::optional_name("name", &request.name)?;
        let page = companies::list(&permit, name, request.page_size, &request.page_token).await?;
        Ok(Response::new(ListCompaniesResponse {
            companies: page.items,
            next_page_token: page.next_token,
        }))
    }

    async fn put_person(&self, request: Request<PutPersonRequest>) -> Reply<PutPersonResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ManageAccess).await?;
        let wanted = field::required("person", request.person.as_ref())?;
        let name = field::name("person.name", &wanted.name)?;
        let role = field::required("person.role", wanted.role().known())?;

        let mut tx = begin!(permit, request);
        lock_company(&mut tx, permit.company()).await?;
        let was_disabled = people::is_disabled(&mut tx, permit.company(), name).await?;
        let person = people::put(&mut tx, name, role, wanted.disabled, &wanted.etag).await?;
        // On enabling too, since an earlier release left the sessions of a disabled person in place.
        if person.disabled || was_disabled {
            sessions::end_all(&mut tx, field::id("person.id", &person.id)?).await?;
        }
        if person.operator && (person.disabled || person.role() != Role::Admin) {
            return Err(
                Error::new(Reason::LastAdmin, "the operator is always an admin")
                    .next("revoke its keys instead")
                    .into(),
            );
        }
        people::keep_an_admin(&mut tx).await?;
        tx.reply(PutPersonResponse {
            person: Some(person),
        })
        .await
    }

    async fn list_people(&self, request: Request<ListPeopleRequest>) -> Reply<ListPeopleResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ReadPolicy).await?;
        let name = field::optional_name("name", &request.name)?;
        let page = people::list(&permit, name, request.page_size, &request.page_token).await?;
        Ok(Response::new(ListPeopleResponse {
            people: page.items,
            next_page_token: page.next_token,
        }))
    }

    async fn create_key(&self, request: Request<CreateKeyRequest>) -> Reply<CreateKeyResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ManageAccess).await?;
        let key = NewKey {
            id: KeyId::generate(),
            company: permit.company(),
            name: field::name("name", &request.name)?,
            owner: read_owner(request.owner.as_ref())?,
            expires: field::duration("ttl", request.ttl, KEY_LIFETIMES)?
                .map(|ttl| Time::now() + ttl),
        };
        let token = paddock_keys::new_token().map_err(Error::internal)?;

        let mut tx = begin!(permit, request);
        check_owner(&mut tx, &key.owner).await?;
        keys::insert(&mut tx, &key, &token).await?;
        permit.concerns(key.id.any());
        let (key, _) = keys::get(&mut tx, key.id).await?;
        // The token joins the reply only after the reply has been remembered, so it is never stored.
        let mut reply = tx
            .reply(CreateKeyResponse {
                key: Some(key),
                token: String::new(),
            })
            .await?;
        reply.get_mut().token = token.expose_secret().into();
        Ok(reply)
    }

    async fn list_keys(&self, request: Request<ListKeysRequest>) -> Reply<ListKeysResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ListKeys).await?;
        let page = keys::list(
            &permit,
            field::choice("kind", request.kind)?,
            request.page_size,
            &request.page_token,
        )
        .await?;
        Ok(Response::new(ListKeysResponse {
            keys: page.items,
            next_page_token: page.next_token,
        }))
    }

    async fn revoke_key(&self, request: Request<RevokeKeyRequest>) -> Reply<RevokeKeyResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ManageAccess).await?;
        let id: KeyId = field::id("key_id", &request.key_id)?;

        let mut tx = begin!(permit, request);
        lock_company(&mut tx, permit.company()).await?;
        let (_, owner) = keys::get(&mut tx, id).await?;
        check_owner(&mut tx, &owner).await?;
        keys::revoke(&mut tx, id).await?;
        people::keep_an_admin(&mut tx).await?;
        permit.concerns(id.any());
        let (key, _) = keys::get(&mut tx, id).await?;
        tx.reply(RevokeKeyResponse { key: Some(key) }).await
    }

    async fn rotate_signing_key(
        &self,
        request: Request<RotateSigningKeyRequest>,
    ) -> Reply<RotateSigningKeyResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, Operate).await?;
        let mut tx = begin!(permit, request);
        let id = self.signer.rotate(&mut tx, request.revoke_previous).await?;
        permit.concerns(id.any());
        tx.reply(RotateSigningKeyResponse {
            signing_key_id: id.to_string(),
        })
        .await
    }
}
