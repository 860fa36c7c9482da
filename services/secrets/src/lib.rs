//! The secrets service: encrypted values, the bindings that let runs use them, and a record of every use.

mod broker;
mod grpc;
mod provider;
mod rules;
mod store;

use std::sync::Arc;

use paddock_api::{
    Channel, ServiceName,
    secrets::{
        audit_service_server::AuditServiceServer, secret_service_server::SecretServiceServer,
    },
};
use paddock_guard::{Batcher, Guard, RemotePolicy, Setup};
pub use provider::{MASTER_KEY, VaultSettings};
use provider::{MasterKeys, Vault};
use tonic::service::Routes;

const MIGRATIONS: &[&str] = &[
    include_str!("../migrations/0001_secrets.sql"),
    include_str!("../migrations/0002_short_lived.sql"),
    include_str!("../migrations/0003_deleted_names.sql"),
];

#[derive(Clone)]
pub struct SecretsServer {
    pub guard: Guard,
    /// Policy, under this service's credential.
    policy: Channel,
    master: MasterKeys,
    vault: Vault,
    uses: Arc<Batcher<broker::Use>>,
}

impl SecretsServer {
    pub async fn open(
        setup: &Setup,
        policy: RemotePolicy,
        vault: Option<VaultSettings>,
    ) -> anyhow::Result<Self> {
        let db = setup.database(ServiceName::Secrets, MIGRATIONS).await?;
        let master = MasterKeys::open(&db, &setup.keys).await?;
        let channel = policy.channel();
        let guard = Guard::new(ServiceName::Secrets, policy, db, setup).await?;
        Ok(Self {
            uses: Batcher::new(&guard),
            guard,
            policy: channel,
            master,
            vault: Vault::new(vault)?,
        })
    }

    /// Deletes the secrets whose time is up. Any number of replicas may do this at once.
    pub async fn sweep(&self) -> paddock_api::Result<()> {
        for (company, secret) in store::secrets::expired(&mut self.guard.facts()).await? {
            let mut tx = self.guard.housekeeping().await?;
            store::secrets::delete(&mut tx, company, secret).await?;
            tx.commit().await?;
        }
        Ok(())
    }

    pub fn routes(&self) -> Routes {
        Routes::new(SecretServiceServer::new(self.clone()))
            .add_service(AuditServiceServer::new(self.guard.clone()))
    }
}
