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
        access_service_server::AccessServiceServer, config_service_server::ConfigServiceServer,
        grant_service_server::GrantServiceServer, policy_service_server::PolicyServiceServer,
    },
};
use paddock_guard::Guard;
use paddock_keys::KeyDir;
use paddock_store::{Db, Location};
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
    pub async fn open(location: &Location, keys: &KeyDir, missing: MissingFiles) -> anyhow::Result<Self> {
        let db = Db::open(location, Room::Policy, MIGRATIONS).await?;
        let signer = bootstrap::run(&db, keys, missing).await?;
        let authority = LocalAuthority(db.clone());
        Ok(Self { guard: Guard::new(authority.clone(), db), authority, signer })
    }

    pub fn routes(&self) -> Routes {
        Routes::new(PolicyServiceServer::new(self.clone()))
            .add_service(ConfigServiceServer::new(self.clone()))
            .add_service(AccessServiceServer::new(self.clone()))
            .add_service(GrantServiceServer::new(self.clone()))
    }
}
