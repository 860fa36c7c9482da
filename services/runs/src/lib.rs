//! The runs service: issues, the runs that work on them, their steps and budgets, and quarantine.
//!
//! Whatever bears on trust goes to policy first and is committed here second. A transaction takes its locks in
//! this order: the run, issues from child to parent, accounts, and a step's key.

mod budgets;
mod cards;
mod issues;
mod quarantine;
mod runs;
mod steps;
mod visibility;

use std::sync::Arc;

use paddock_api::{
    Channel, Result, Room,
    runs::{
        audit_service_server::AuditServiceServer, budget_service_server::BudgetServiceServer,
        issue_service_server::IssueServiceServer, quarantine_service_server::QuarantineServiceServer,
        run_service_server::RunServiceServer, step_service_server::StepServiceServer,
    },
};
use paddock_guard::{Guard, RemotePolicy, Setup};
use secrecy::SecretString;
use tokio::sync::watch;
use tonic::service::Routes;

const MIGRATIONS: &[&str] =
    &[include_str!("../migrations/0001_runs.sql"), include_str!("../migrations/0002_reviews.sql")];

#[derive(Clone)]
pub struct RunsRoom {
    pub guard: Guard,
    /// The services to the right of this one, under this service's credential and no caller's.
    onward: Channel,
    token: SecretString,
    /// Changes when a step that waits may have its answer. It is false once the server is shutting down.
    news: Arc<watch::Sender<bool>>,
}

impl RunsRoom {
    pub async fn open(setup: &Setup, onward: &Channel, token: SecretString) -> anyhow::Result<Self> {
        let db = setup.database(Room::Runs, MIGRATIONS).await?;
        let guard = Guard::new(Room::Runs, RemotePolicy::new(onward, &token), db, setup)?;
        Ok(Self { guard, onward: onward.via(&token), token, news: Arc::new(watch::Sender::new(true)) })
    }

    pub fn routes(&self) -> Routes {
        Routes::new(IssueServiceServer::new(self.clone()))
            .add_service(RunServiceServer::new(self.clone()))
            .add_service(StepServiceServer::new(self.clone()))
            .add_service(BudgetServiceServer::new(self.clone()))
            .add_service(QuarantineServiceServer::new(self.clone()))
            .add_service(AuditServiceServer::new(self.guard.clone()))
    }

    /// Does the background work that is due. Any number of replicas may do this at once.
    pub async fn sweep(&self) -> Result<()> {
        self.end_lapsed_runs().await?;
        self.deliver_outbox(None).await
    }

    /// Lets the calls that are being held open return.
    pub fn close(&self) {
        self.news.send_replace(false);
    }

    fn announce(&self) {
        self.news.send_modify(|_| ());
    }

    /// The other services, with this one as the caller.
    fn as_itself(&self) -> Channel {
        self.onward.as_caller(&self.token)
    }
}
