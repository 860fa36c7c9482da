//! Opens the service's database, and puts its handlers and its background work together.

use std::sync::Arc;

use paddock_api::{
    Result, ServiceName,
    secrets::{
        audit_service_server::AuditServiceServer, secret_service_server::SecretServiceServer,
    },
};
use paddock_guard::{Guard, Housekeeping, RemotePolicy, Setup};
use tonic::service::Routes;

use crate::{
    MIGRATIONS,
    grpc::SecretHandlers,
    provider::{Providers, VaultSettings},
    usecases::{SecretReleaser, SecretWriter, master_key, secrets},
};

/// One replica of the secrets service.
#[derive(Clone)]
pub struct SecretsServer {
    pub guard: Guard,
    housekeeping: Housekeeping,
    handlers: Arc<SecretHandlers>,
}

impl SecretsServer {
    pub async fn open(
        setup: &Setup,
        policy: RemotePolicy,
        vault: Option<VaultSettings>,
    ) -> anyhow::Result<Self> {
        let service = ServiceName::Secrets;
        let housekeeping = setup.open_database(service, MIGRATIONS).await?;
        let master_keys = master_key::open_file(&housekeeping, &setup.keys).await?;
        let policy_channel = policy.channel();
        let guard = Guard::start(service, policy, &housekeeping, setup).await?;
        let providers = Arc::new(Providers::new(&setup.keys, vault)?);
        let handlers = SecretHandlers {
            guard: guard.clone(),
            policy: policy_channel,
            writer: SecretWriter::new(master_keys.clone(), providers.clone()),
            releaser: SecretReleaser::new(&guard, master_keys.clone(), providers),
            master_keys,
        };
        Ok(Self {
            guard,
            housekeeping,
            handlers: Arc::new(handlers),
        })
    }

    pub fn routes(&self) -> Routes {
        Routes::new(SecretServiceServer::from_arc(self.handlers.clone()))
            .add_service(AuditServiceServer::new(self.guard.clone()))
    }

    /// Deletes the secrets whose time is up. Any number of replicas may do this at once.
    pub async fn sweep(&self) -> Result<()> {
        secrets::delete_expired(&self.housekeeping).await
    }
}
