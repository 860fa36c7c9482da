//! The interactions service: cards, which are questions on an issue that a person or an agent answers, and the
//! stream of what happens to them.

mod grpc;
mod rules;
mod store;

use std::sync::Arc;

use paddock_api::{
    Channel, Result, ServiceName, Time,
    interactions::{
        Expiry, audit_service_server::AuditServiceServer, card_service_server::CardServiceServer,
    },
};
use paddock_guard::{Batcher, Guard, RemotePolicy, Setup};
use paddock_store::ChangeNotifier;
use tonic::service::Routes;

const MIGRATIONS: &[&str] = &[
    include_str!("../migrations/0001_cards.sql"),
    include_str!("../migrations/0002_traces.sql"),
    include_str!("../migrations/0003_quotas.sql"),
];

#[derive(Clone)]
pub struct InteractionsServer {
    pub guard: Guard,
    /// Rings for each event.
    pub bell: ChangeNotifier,
    /// Policy, under this service's credential.
    policy: Channel,
    writes: Arc<Batcher<grpc::Write>>,
}

impl InteractionsServer {
    pub async fn open(setup: &Setup, policy: RemotePolicy) -> anyhow::Result<Self> {
        let db = setup
            .database(ServiceName::Interactions, MIGRATIONS)
            .await?;
        let bell = ChangeNotifier::new(
            db.clone(),
            store::events::HEAD,
            std::time::Duration::from_millis(100),
        );
        let channel = policy.channel();
        let guard = Guard::new(ServiceName::Interactions, policy, db, setup).await?;
        Ok(Self {
            bell,
            policy: channel,
            writes: Batcher::new(&guard),
            guard,
        })
    }

    pub fn routes(&self) -> Routes {
        Routes::new(CardServiceServer::new(self.clone()))
            .add_service(AuditServiceServer::new(self.guard.clone()))
    }

    /// Ends the streams and held calls that wait for events, so that the process can shut down.
    pub fn close(&self) {
        self.bell.close();
    }

    /// Tells watchers of the cards whose deadline has passed. Any number of replicas may do this at once.
    pub async fn sweep(&self) -> Result<()> {
        let overdue = store::cards::overdue(&mut self.guard.facts(), Time::now()).await?;
        if !overdue.is_empty() {
            let mut tx = self.guard.housekeeping().await?;
            store::events::lock(&mut tx).await?;
            let expired = store::cards::expire(&mut tx, overdue, Expiry::Deadline).await?;
            store::events::append(&mut tx, expired).await?;
            tx.commit().await?;
            self.bell.ring();
        }
        Ok(())
    }
}
