//! Starts the service, and gives its host the gRPC routes and the background jobs.

use std::{sync::Arc, time::Duration};

use paddock_api::{
    Channel, Result, ServiceName,
    runs::{
        audit_service_server::AuditServiceServer, budget_service_server::BudgetServiceServer,
        document_service_server::DocumentServiceServer, issue_service_server::IssueServiceServer,
        quarantine_service_server::QuarantineServiceServer, run_service_server::RunServiceServer,
        step_service_server::StepServiceServer, watchdog_service_server::WatchdogServiceServer,
    },
};
use paddock_guard::{Guard, RemotePolicy, Setup, batch::Batcher};
use secrecy::SecretString;
use tonic::service::Routes;

use crate::{
    MIGRATIONS,
    usecases::{
        Context, cards, comments::CommentWrite, gauges, steps::StepServices, sweep::Sweeper,
        webhooks::WebhookSender,
    },
};

#[derive(Clone)]
pub struct RunsServer {
    pub guard: Guard,
    pub(crate) context: Arc<Context>,
    pub(crate) steps: Arc<StepServices>,
    pub(crate) comments: Arc<Batcher<CommentWrite>>,
    sweeper: Sweeper,
    webhooks: Arc<WebhookSender>,
}

impl RunsServer {
    /// Opens the service's database. `onward` reaches the other services, and `token` is this
    /// service's credential.
    pub async fn open(
        setup: &Setup,
        onward: &Channel,
        token: SecretString,
    ) -> anyhow::Result<Self> {
        let housekeeping = setup.open_database(ServiceName::Runs, MIGRATIONS).await?;
        let webhooks = WebhookSender::load(setup, housekeeping.clone()).await?;
        let policy = RemotePolicy::new(onward, &token);
        let guard = Guard::start(ServiceName::Runs, policy, &housekeeping, setup).await?;
        let context = Context::new(
            guard.clone(),
            &housekeeping,
            onward,
            token,
            webhooks.is_configured(),
        );
        Ok(Self {
            context: Arc::new(context),
            steps: Arc::new(StepServices::new(&guard)),
            comments: Batcher::new(&guard),
            sweeper: Sweeper::new(housekeeping),
            webhooks: Arc::new(webhooks),
            guard,
        })
    }

    pub fn routes(&self) -> Routes {
        Routes::new(IssueServiceServer::new(self.clone()))
            .add_service(RunServiceServer::new(self.clone()))
            .add_service(DocumentServiceServer::new(self.clone()))
            .add_service(WatchdogServiceServer::new(self.clone()))
            .add_service(StepServiceServer::new(self.clone()))
            .add_service(BudgetServiceServer::new(self.clone()))
            .add_service(QuarantineServiceServer::new(self.clone()))
            .add_service(AuditServiceServer::new(self.guard.clone()))
    }

    /// Does the background work that is due. Any number of replicas may do this at once.
    pub async fn sweep(&self) -> Result<()> {
        self.sweeper.sweep(&self.context).await
    }

    /// Applies the next events of cards, and waits up to `wait` for one. Returns whether there
    /// were any.
    pub async fn follow_cards(&self, wait: Duration) -> Result<bool> {
        cards::follow(&self.context, wait).await
    }

    /// Sends webhooks the notices that are due. Any number of replicas may do this at once.
    pub async fn notify(&self) -> Result<()> {
        self.webhooks.send_due(&self.context).await
    }

    pub fn has_webhooks(&self) -> bool {
        self.webhooks.is_configured()
    }

    /// What is wrong with the operator's file of webhooks, if anything.
    pub fn webhook_file_error(&self) -> Option<&str> {
        self.webhooks.file_error()
    }

    /// Updates the gauges for Prometheus.
    pub async fn measure(&self) -> Result<()> {
        gauges::measure(&self.context).await
    }

    /// Lets the calls that are being held open return.
    pub fn close(&self) {
        self.context.close();
    }
}
