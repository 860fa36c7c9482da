//! Opens the service's database, and puts its handlers and its background work together.

use std::time::Duration;

use paddock_api::{
    Result, ServiceName,
    interactions::{
        audit_service_server::AuditServiceServer, card_service_server::CardServiceServer,
    },
};
use paddock_guard::{Guard, Housekeeping, RemotePolicy, Setup};
use paddock_store::ChangeNotifier;
use tonic::service::Routes;

use crate::{
    MIGRATIONS,
    grpc::CardHandlers,
    store,
    usecases::{CardWriter, expiry},
};

/// How often to look for events that other replicas have committed.
const POLL_EVENTS_EVERY: Duration = Duration::from_millis(100);

/// One replica of the interactions service.
#[derive(Clone)]
pub struct InteractionsServer {
    pub guard: Guard,
    housekeeping: Housekeeping,
    /// Wakes whoever waits for the next event.
    notifier: ChangeNotifier,
    writer: CardWriter,
}

impl InteractionsServer {
    pub async fn open(setup: &Setup, policy: RemotePolicy) -> anyhow::Result<Self> {
        let service = ServiceName::Interactions;
        let housekeeping = setup.open_database(service, MIGRATIONS).await?;
        let notifier = ChangeNotifier::start(
            housekeeping.read_pool(),
            store::events::select_last_cursor,
            POLL_EVENTS_EVERY,
        );
        let policy_channel = policy.channel();
        let guard = Guard::start(service, policy, &housekeeping, setup).await?;
        let writer = CardWriter::new(&guard, policy_channel, notifier.clone());
        Ok(Self {
            guard,
            housekeeping,
            notifier,
            writer,
        })
    }

    pub fn routes(&self) -> Routes {
        let handlers = CardHandlers {
            guard: self.guard.clone(),
            writer: self.writer.clone(),
            notifier: self.notifier.clone(),
        };
        Routes::new(CardServiceServer::new(handlers))
            .add_service(AuditServiceServer::new(self.guard.clone()))
    }

    /// Expires the cards whose deadline has passed. Any number of replicas may do this at once.
    pub async fn sweep(&self) -> Result<()> {
        expiry::expire_overdue(&self.housekeeping, &self.notifier).await
    }

    /// Ends the streams and held calls that wait for events, so that the process can shut down.
    pub fn close(&self) {
        self.notifier.close();
    }
}
