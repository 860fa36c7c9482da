//! The policy service. It owns every fact that decides trust: identities, policies, each issue's lineage and
//! each run's grant. The other services ask it about every caller.

mod authority;
mod bootstrap;
mod grpc;
mod rules;
mod store;
mod tokens;

pub use bootstrap::{ADMIN_TOKEN, MissingFiles, token_file};
use paddock_api::{
    Room,
    policy::{
        Guardrail, access_service_server::AccessServiceServer, audit_service_server::AuditServiceServer,
        config_service_server::ConfigServiceServer, grant_service_server::GrantServiceServer,
        policy_service_server::PolicyServiceServer,
    },
};
use paddock_guard::{Guard, Setup};
use paddock_store::{Db, Location, sql};
use tonic::service::Routes;

use crate::{authority::LocalAuthority, tokens::Signer};

const MIGRATIONS: &[&str] = &[include_str!("../migrations/0001_policy.sql")];

#[derive(Clone)]
pub struct PolicyRoom {
    pub guard: Guard,
    authority: LocalAuthority,
    signer: Signer,
}

impl PolicyRoom {
    pub async fn open(setup: &Setup, missing: MissingFiles) -> anyhow::Result<Self> {
        let db = setup.database(Room::Policy, MIGRATIONS).await?;
        let signer = bootstrap::run(&db, &setup.keys, missing).await?;
        let authority = LocalAuthority(db.clone());
        Ok(Self { guard: Guard::new(Room::Policy, authority.clone(), db, setup)?, authority, signer })
    }

    pub fn routes(&self) -> Routes {
        Routes::new(PolicyServiceServer::new(self.clone()))
            .add_service(ConfigServiceServer::new(self.clone()))
            .add_service(AccessServiceServer::new(self.clone()))
            .add_service(GrantServiceServer::new(self.clone()))
            .add_service(AuditServiceServer::new(self.guard.clone()))
    }
}

/// The operator's guardrails, for whoever can read the database. It writes nothing, so that a hook can afford it.
pub async fn operators_guardrails(location: &Location) -> anyhow::Result<Vec<Guardrail>> {
    let conn = &mut Db::open(location, Room::Policy, MIGRATIONS).await?.reader();
    let Some(operator) = sql!("SELECT company_id FROM people WHERE operator").optional(conn).await? else {
        return Ok(Vec::new());
    };
    Ok(store::resources::named(conn, operator.parse("company_id")?, None).await?)
}
