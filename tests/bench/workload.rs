//! A company at work, on which the calls are timed. It has chains of issues, half with a contained
//! run on them and half with a standard one.

use std::{convert::Infallible, time::Duration};

use futures_util::{StreamExt, stream};
use paddock_api::{Channel, ServiceName, Time, policy::Runtime, runs::*};
use serde_json::json;

use crate::{
    measure::Round,
    rig::{Fixture, Topology, contained_in, wait_until},
};

const AGENTS: usize = 100;
/// How many calls the set-up makes at once.
const AT_ONCE: usize = 32;

/// How the services are deployed.
#[derive(Clone, Copy, PartialEq)]
pub enum Deployment {
    /// One process, on SQLite.
    Embedded,
    /// One process for each service, on PostgreSQL.
    Split,
}

impl Deployment {
    pub const ALL: [Self; 2] = [Self::Embedded, Self::Split];

    /// As the report's `shape` has it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Embedded => "embedded",
            Self::Split => "split",
        }
    }

    fn shape(self) -> Topology {
        match self {
            Self::Embedded => Topology::embedded(),
            Self::Split => Topology::default(),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Trust {
    Standard,
    Contained,
}

pub struct LiveRun {
    pub id: String,
    pub api: Channel,
    /// Its own issue, and then those below it.
    pub issues: Vec<String>,
}

pub struct Workload {
    pub fixture: Fixture,
    pub deployment: Deployment,
    /// The contained runs.
    pub reviewers: Vec<LiveRun>,
    /// The standard runs.
    pub leads: Vec<LiveRun>,
    pub runner: Channel,
    agents: Vec<String>,
    project: String,
}

/// One of `items`, at random.
pub fn any<T>(items: &[T]) -> &T {
    &items[fastrand::usize(..items.len())]
}

impl Workload {
    /// A company with its agents, a tool, a secret and a budget, and no runs yet.
    pub async fn new(deployment: Deployment) -> Self {
        let fixture = Fixture::with_topology(deployment.shape()).await;
        let project = fixture.declare("projects", json!({"name": "p"})).await;
        let mut agents = Vec::new();
        for number in 0..AGENTS {
            agents.push(fixture.agent(&format!("a{number}")).await);
        }
        let post = json!({
            "name": "post",
            "class": "bench",
            "action": "TOOL_ACTION_EXTERNAL",
            "outside_effect": true,
            "risk": "RISK_LOW",
        });
        fixture.declare("tools", post).await;
        let secret = fixture.secret("s", "value").await;
        let binding = json!({"mode": "MODE_FETCHED", "owner": "OWNER_PROJECT"});
        fixture.bind("b", &secret, &project, binding).await;
        let monthly = json!({"steps": 1_000_000_000, "money_micros": 1_000_000_000});
        let budgets =
            json!({"budgets": [{"payer": {"level": "LEVEL_COMPANY"}, "monthly": monthly}]});
        fixture.admin.ok("SetBudgets", budgets).await;
        Self {
            runner: fixture.service("runner").0,
            fixture,
            deployment,
            reviewers: Vec::new(),
            leads: Vec::new(),
            agents,
            project,
        }
    }

    /// Creates `length` issues, each a child of the one before.
    async fn create_chain(&self, trust: Trust, length: usize) -> Vec<String> {
        let mut issues = Vec::<String>::new();
        for _ in 0..length {
            let request = CreateIssueRequest {
                title: "work".into(),
                parent_id: issues.last().cloned().unwrap_or_default(),
                project_id: self.project.clone(),
                contain: trust == Trust::Contained && issues.is_empty(),
                ..Default::default()
            };
            let response = self.fixture.admin.0.issues().create_issue(request).await;
            issues.push(response.unwrap().into_inner().issue.unwrap().id);
        }
        issues
    }

    async fn start_run(&self, trust: Trust, chain_length: usize) -> LiveRun {
        let issues = self.create_chain(trust, chain_length).await;
        let create = CreateRunRequest {
            agent_id: any(&self.agents).clone(),
            issue_id: issues[0].clone(),
            timeout: Duration::from_secs(86_400).try_into().ok(),
            ..Default::default()
        };
        let created = self.fixture.admin.0.runs().create_run(create).await;
        let id = created.unwrap().into_inner().run.unwrap().id;
        let claim = ClaimRunRequest {
            run_id: id.clone(),
            runtime: Some(Runtime::sandbox()),
            lease: Duration::from_secs(600).try_into().ok(),
            ..Default::default()
        };
        let claimed = self.runner.runs().claim_run(claim).await.unwrap();
        let api = self.fixture.bare.as_caller(&claimed.into_inner().token).0;
        LiveRun { id, api, issues }
    }

    async fn start_runs(&self, trust: Trust, count: usize, chain_length: usize) -> Vec<LiveRun> {
        stream::iter(0..count)
            .map(|_| self.start_run(trust, chain_length))
            .buffer_unordered(AT_ONCE)
            .collect()
            .await
    }

    /// Starts `count` reviewers and as many leads, each on a chain of issues of its own.
    pub async fn populate(&mut self, count: usize, chain_length: usize) {
        self.reviewers = self.start_runs(Trust::Contained, count, chain_length).await;
        self.leads = self.start_runs(Trust::Standard, count, chain_length).await;
        self.wait_for_sweeps().await;
    }

    /// Renews every run's lease and token.
    pub async fn renew_leases(&mut self) {
        let runner = &self.runner;
        let anonymous = &self.fixture.bare;
        stream::iter(self.reviewers.iter_mut().chain(&mut self.leads))
            .for_each_concurrent(AT_ONCE, async |run| {
                let request = RenewLeaseRequest {
                    run_id: run.id.clone(),
                };
                let renewed = runner.runs().renew_lease(request).await.unwrap();
                run.api = anonymous.as_caller(&renewed.into_inner().token).0;
            })
            .await;
    }

    /// Times `job` while policies change. For cards, the time that runs then needs to apply their
    /// endings is counted too, so that the rate is one that could be kept up.
    pub async fn round(&self, job: &str, callers: usize, length: Duration) -> Round {
        let work = async || self.perform(job).await;
        let afterwards = async {
            if job == "card" {
                self.wait_for_card_endings().await;
            }
        };
        let round = tokio::select! {
            round = Round::closed_loop_then(callers, length, work, afterwards) => round,
            never = self.keep_changing_policies() => match never {},
        };
        self.wait_for_sweeps().await;
        round
    }

    /// Waits until runs has applied every card's ending.
    async fn wait_for_card_endings(&self) {
        let db = &self.fixture.db;
        let newest = "SELECT CAST(value AS TEXT) FROM event_counter";
        let newest = db.query(ServiceName::Interactions, newest).await;
        let applied = "SELECT CAST(value AS TEXT) FROM card_cursor";
        wait_until("the cards' endings are applied", async || {
            db.query(ServiceName::Runs, applied).await == newest
        })
        .await;
    }

    /// Waits until no background work is left that would slow whatever is measured next.
    async fn wait_for_sweeps(&self) {
        let due = format!(
            "SELECT id FROM issues WHERE check_at <= {} LIMIT 1",
            Time::now().0
        );
        wait_until("the sweeps are done", async || {
            self.fixture
                .db
                .query(ServiceName::Runs, &due)
                .await
                .is_empty()
        })
        .await;
    }

    /// Changes the policy of a live run's issue twenty times a second, and that of an agent with
    /// many runs once a second.
    async fn keep_changing_policies(&self) -> Infallible {
        let mut turn = 0_u64;
        loop {
            tokio::time::sleep(Duration::from_millis(50)).await;
            let root = &any(&self.reviewers).issues[0];
            let mut policy = contained_in(root);
            policy["boundary"]["allowed_tool_classes"] = json!({"items": [format!("c{turn}")]});
            let request = json!({"issue_id": root, "policy": policy});
            self.fixture.admin.ok("SetIssuePolicy", request).await;
            if turn % 20 == 10 {
                let agent = json!({
                    "name": format!("a{}", fastrand::usize(..AGENTS)),
                    "policy": {"preset": any(&["PRESET_STANDARD", "PRESET_UNSPECIFIED"])},
                    "timeout_seconds": 60 + turn,
                });
                self.fixture.declare("agents", agent).await;
            }
            turn += 1;
        }
    }
}
