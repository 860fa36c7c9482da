//! The runs service: issues, the runs that work on them, their steps and budgets, and quarantine.
//!
//! Whatever bears on trust goes to policy first and is committed here second. A transaction takes its locks in
//! this order: the company's graph, running runs by their ids, issues, accounts, and a step's key. Without the graph's lock,
//! it locks at most one issue.

mod budgets;
mod cards;
mod dispatch;
mod documents;
mod gauges;
mod issues;
mod logs;
mod notices;
mod parcels;
mod quarantine;
mod results;
mod runs;
mod steps;
mod visibility;
mod watchdog;

use std::sync::Arc;

use paddock_api::{
    Channel, Result, ServiceName,
    policy::DescribeToolsResponse,
    runs::{
        audit_service_server::AuditServiceServer, budget_service_server::BudgetServiceServer,
        document_service_server::DocumentServiceServer, issue_service_server::IssueServiceServer,
        quarantine_service_server::QuarantineServiceServer, run_service_server::RunServiceServer,
        step_service_server::StepServiceServer, watchdog_service_server::WatchdogServiceServer,
    },
};
use paddock_guard::{Batcher, Call, FactCache, Guard, Permit, RemotePolicy, Setup};
use paddock_store::ChangeNotifier;
use paddock_trust::{AnyId, table::Upkeep};
use secrecy::SecretString;
use tokio::sync::watch;
use tonic::service::Routes;

const MIGRATIONS: &[&str] = &[
    include_str!("../migrations/0001_runs.sql"),
    include_str!("../migrations/0002_reviews.sql"),
    include_str!("../migrations/0003_trees.sql"),
    include_str!("../migrations/0004_remote.sql"),
    include_str!("../migrations/0005_notices.sql"),
    include_str!("../migrations/0006_quotas.sql"),
    include_str!("../migrations/0007_review_records.sql"),
];

type Catalogs = FactCache<(AnyId, Vec<String>), Arc<DescribeToolsResponse>>;

#[derive(Clone)]
pub struct RunsServer {
    pub guard: Guard,
    /// The services to the right of this one, under this service's credential and no caller's.
    onward: Channel,
    token: SecretString,
    /// Changes when a step that waits may have its answer. It is false once the server is shutting down.
    news: Arc<watch::Sender<bool>>,
    /// Rings when a run may have become ready, or has ended.
    work: ChangeNotifier,
    webhooks: Arc<notices::Webhooks>,
    desk: Arc<Batcher<steps::desk::Visit>>,
    board: Arc<Batcher<issues::board::Posting>>,
    /// What policy says of the tools that a run names.
    catalogs: Arc<Catalogs>,
}

impl RunsServer {
    pub async fn open(
        setup: &Setup,
        onward: &Channel,
        token: SecretString,
    ) -> anyhow::Result<Self> {
        let db = setup.database(ServiceName::Runs, MIGRATIONS).await?;
        let webhooks = Arc::new(notices::Webhooks::load(setup)?);
        if webhooks.fault.is_none() && !webhooks.are_stored(&mut db.reader()).await? {
            webhooks.store(db.begin().await?).await?;
        }
        let work = ChangeNotifier::new(
            db.clone(),
            dispatch::queue::LAST_CHANGE,
            dispatch::LOOK_EVERY,
        );
        let guard = Guard::new(
            ServiceName::Runs,
            RemotePolicy::new(onward, &token),
            db,
            setup,
        )
        .await?;
        Ok(Self {
            desk: Batcher::new(&guard),
            board: Batcher::new(&guard),
            catalogs: Arc::default(),
            guard,
            onward: onward.via(&token),
            token,
            news: Arc::new(watch::Sender::new(true)),
            work,
            webhooks,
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
        self.end_lapsed_runs().await?;
        self.deliver_outbox(None).await?;
        self.check_liveness().await?;
        self.check_watchdogs().await?;
        self.refill_inbox().await?;
        self.forget_old_parcels().await?;
        self.forget_old_logs().await
    }

    /// Lets the calls that are being held open return.
    pub fn close(&self) {
        self.news.send_replace(false);
        self.work.close();
    }

    fn announce(&self) {
        self.news.send_modify(|_| ());
        self.work.ring();
    }

    /// The right to work that no caller asked for.
    async fn upkeep(&self) -> Result<Permit<Upkeep>> {
        let call = Call::background(
            "/paddock.interactions.v1.CardService/FollowEndings",
            &self.token,
        )?;
        paddock_server::trace::untraced(self.guard.recheck(&call, Upkeep)).await
    }

    /// The other services, with this one as the caller.
    fn as_itself(&self) -> Channel {
        self.onward.as_caller(&self.token)
    }
}
