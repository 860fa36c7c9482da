//! The policy service. It owns every fact that decides trust: identities, policies, each issue's lineage and
//! each run's grant. The other services ask it about every caller.

mod authority;
mod bootstrap;
mod grpc;
mod oidc;
mod rules;
mod store;
mod tokens;

use std::sync::Arc;

pub use bootstrap::{ADMIN_TOKEN, MissingFiles, token_file};
pub use oidc::OidcSettings;
use paddock_api::{
    ServiceName,
    policy::{
        Guardrail, access_service_server::AccessServiceServer,
        audit_service_server::AuditServiceServer, config_service_server::ConfigServiceServer,
        grant_service_server::GrantServiceServer, policy_service_server::PolicyServiceServer,
        session_service_server::SessionServiceServer,
    },
};
use paddock_guard::{Guard, Setup};
use paddock_store::{Db, Location, sql};
use tonic::service::Routes;

use crate::{authority::LocalAuthority, tokens::Signer};

const MIGRATIONS: &[&str] = &[
    include_str!("../migrations/0001_policy.sql"),
    include_str!("../migrations/0002_sessions.sql"),
    include_str!("../migrations/0003_changes.sql"),
    include_str!("../migrations/0004_sponsors.sql"),
];

#[derive(Clone)]
pub struct PolicyServer {
    pub guard: Guard,
    signer: Signer,
    sign_in: Arc<SignIn>,
}

struct SignIn {
    console_url: String,
    provider: Option<oidc::Provider>,
}

impl PolicyServer {
    pub async fn open(
        setup: &Setup,
        missing: MissingFiles,
        oidc: Option<OidcSettings>,
    ) -> anyhow::Result<Self> {
        let provider = oidc
            .map(|settings| oidc::Provider::new(settings, &setup.console_url, &setup.keys))
            .transpose()?;
        let sign_in = Arc::new(SignIn {
            console_url: setup.console_url.clone(),
            provider,
        });
        let db = setup.database(ServiceName::Policy, MIGRATIONS).await?;
        let signer = bootstrap::run(&db, &setup.keys, missing).await?;
        let authority = LocalAuthority(db.clone());
        Ok(Self {
            guard: Guard::new(ServiceName::Policy, authority, db, setup).await?,
            signer,
            sign_in,
        })
    }

    pub fn routes(&self) -> Routes {
        Routes::new(PolicyServiceServer::new(self.clone()))
            .add_service(ConfigServiceServer::new(self.clone()))
            .add_service(AccessServiceServer::new(self.clone()))
            .add_service(SessionServiceServer::new(self.clone()))
            .add_service(GrantServiceServer::new(self.clone()))
            .add_service(AuditServiceServer::new(self.guard.clone()))
    }
}

/// The operator's guardrails, for whoever can read the database. It writes nothing, so that a hook can afford it.
pub async fn operators_guardrails(location: &Location) -> anyhow::Result<Vec<Guardrail>> {
    let conn = &mut Db::open(location, ServiceName::Policy, MIGRATIONS)
        .await?
        .reader();
    let Some(operator) = sql!("SELECT company_id FROM people WHERE operator")
        .optional(conn)
        .await?
    else {
        return Ok(Vec::new());
    };
    Ok(store::resources::named(conn, operator.parse("company_id")?, None).await?)
}
