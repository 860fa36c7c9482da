//! Opens the service's database, and puts its handlers together.

use std::sync::Arc;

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
use paddock_store::{Db, Location};
use tonic::service::Routes;

use crate::{
    MIGRATIONS,
    grpc::PolicyHandlers,
    oidc::{OidcClient, OidcSettings},
    usecases::{
        authority::LocalAuthority,
        bootstrap::{self, MissingFiles},
        config,
        sessions::SignIn,
    },
};

/// One replica of the policy service.
#[derive(Clone)]
pub struct PolicyServer {
    pub guard: Guard,
    handlers: Arc<PolicyHandlers>,
}

impl PolicyServer {
    pub async fn open(
        setup: &Setup,
        missing: MissingFiles,
        oidc: Option<OidcSettings>,
    ) -> anyhow::Result<Self> {
        let oidc = match oidc {
            Some(settings) => Some(OidcClient::new(settings, &setup.console_url, &setup.keys)?),
            None => None,
        };
        let service = ServiceName::Policy;
        let housekeeping = setup.open_database(service, MIGRATIONS).await?;
        let signer = bootstrap::run(&housekeeping, &setup.keys, missing).await?;
        let authority = LocalAuthority::new(housekeeping.read_pool());
        let guard = Guard::start(service, authority, &housekeeping, setup).await?;
        let handlers = PolicyHandlers {
            guard: guard.clone(),
            signer,
            sign_in: SignIn::new(housekeeping, oidc),
            console_url: setup.console_url.clone(),
        };
        Ok(Self {
            guard,
            handlers: Arc::new(handlers),
        })
    }

    pub fn routes(&self) -> Routes {
        Routes::new(PolicyServiceServer::from_arc(self.handlers.clone()))
            .add_service(ConfigServiceServer::from_arc(self.handlers.clone()))
            .add_service(AccessServiceServer::from_arc(self.handlers.clone()))
            .add_service(SessionServiceServer::from_arc(self.handlers.clone()))
            .add_service(GrantServiceServer::from_arc(self.handlers.clone()))
            .add_service(AuditServiceServer::new(self.guard.clone()))
    }
}

/// Returns the guardrails of the operator's company, to whoever can read the database. It starts no
/// service and writes nothing, so that a hook can afford it on each tool call.
pub async fn operators_guardrails(location: &Location) -> anyhow::Result<Vec<Guardrail>> {
    let db = Db::open(location, ServiceName::Policy, MIGRATIONS).await?;
    Ok(config::operators_guardrails(&mut db.reader()).await?)
}
