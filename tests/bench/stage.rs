//! A company at work: chains of five issues, half with a contained run on them and half with a standard one.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use paddock_api::{Channel, ServiceName, policy::Runtime, runs::*};
use serde_json::json;

use crate::rig::{Shape, World, contained_in, eventually};

const AGENTS: usize = 100;
const AT_ONCE: usize = 32;

pub struct Live {
    pub id: String,
    pub api: Channel,
    /// Its own issue, and then those below it.
    pub issues: Vec<String>,
}

pub struct Stage {
    pub world: World,
    pub reviewers: Vec<Live>,
    pub leads: Vec<Live>,
    pub runner: Channel,
    agents: Vec<String>,
    project: String,
}

pub fn any<T>(items: &[T]) -> &T {
    &items[fastrand::usize(..items.len())]
}

impl Stage {
    pub async fn new(embedded: bool) -> Self {
        let world = World::shaped(Shape {
            embedded,
            ..Shape::default()
        })
        .await;
        let project = world.declare("projects", json!({"name": "p"})).await;
        let mut agents = Vec::new();
        for number in 0..AGENTS {
            agents.push(world.agent(&format!("a{number}")).await);
        }
        let post = json!({"name": "post", "class": "bench", "action": "TOOL_ACTION_EXTERNAL", "outside_effect": true, "risk": "RISK_LOW"});
        world.declare("tools", post).await;
        world
            .bind(
                "b",
                &world.secret("s", "value").await,
                &project,
                json!({"mode": "MODE_FETCHED", "owner": "OWNER_PROJECT"}),
            )
            .await;
        let budget = json!({"payer": {"level": "LEVEL_COMPANY"}, "monthly": {"steps": 1_000_000_000, "money_micros": 1_000_000_000}});
        world
            .admin
            .ok("SetBudgets", json!({"budgets": [budget]}))
            .await;
        Self {
            runner: world.service("runner").0,
            world,
            reviewers: Vec::new(),
            leads: Vec::new(),
            agents,
            project,
        }
    }

    async fn chain(&self, contain: bool, length: usize) -> Live {
        let admin = &self.world.admin.0;
        let mut issues = Vec::<String>::new();
        for _ in 0..length {
            let parent_id = issues.last().cloned().unwrap_or_default();
            let contain = contain && issues.is_empty();
            let request = CreateIssueRequest {
                title: "work".into(),
                parent_id,
                project_id: self.project.clone(),
                contain,
                ..Default::default()
            };
            issues.push(
                admin
                    .issues()
                    .create_issue(request)
                    .await
                    .unwrap()
                    .into_inner()
                    .issue
                    .unwrap()
                    .id,
            );
        }
        let timeout = Duration::from_secs(86_400).try_into().ok();
        let lease = Duration::from_secs(600).try_into().ok();
        let queue = CreateRunRequest {
            agent_id: any(&self.agents).clone(),
            issue_id: issues[0].clone(),
            timeout,
            ..Default::default()
        };
        let id = admin
            .runs()
            .create_run(queue)
            .await
            .unwrap()
            .into_inner()
            .run
            .unwrap()
            .id;
        let claim = ClaimRunRequest {
            run_id: id.clone(),
            runtime: Some(Runtime::sandbox()),
            lease,
            ..Default::default()
        };
        let token = self
            .runner
            .runs()
            .claim_run(claim)
            .await
            .unwrap()
            .into_inner()
            .token;
        Live {
            id,
            api: self.world.bare.as_caller(&token).0,
            issues,
        }
    }

    /// Adds runs until there are `each` of both kinds.
    pub async fn grow(&mut self, each: usize, chain_length: usize) {
        let more = async |contain| {
            stream::iter(self.leads.len()..each)
                .map(|_| self.chain(contain, chain_length))
                .buffer_unordered(AT_ONCE)
                .collect::<Vec<_>>()
                .await
        };
        let reviewers = more(true).await;
        let leads = more(false).await;
        self.reviewers.extend(reviewers);
        self.leads.extend(leads);
        self.settle().await;
    }

    pub async fn renew(&mut self) {
        let runner = &self.runner;
        let bare = &self.world.bare;
        let renew = async |live: &mut Live| {
            let renewed = runner
                .runs()
                .renew_lease(RenewLeaseRequest {
                    run_id: live.id.clone(),
                })
                .await
                .unwrap();
            live.api = bare.as_caller(&renewed.into_inner().token).0;
        };
        stream::iter(self.reviewers.iter_mut().chain(&mut self.leads))
            .for_each_concurrent(AT_ONCE, renew)
            .await;
    }

    /// Until runs has applied every card's ending.
    pub async fn follow_cards(&self) {
        let value = async |room, table| {
            self.world
                .db
                .query(room, &format!("SELECT CAST(value AS TEXT) FROM {table}"))
                .await
        };
        let last = value(ServiceName::Interactions, "event_counter").await;
        eventually("the cards are followed", async || {
            (value(ServiceName::Runs, "card_cursor").await == last).then_some(())
        })
        .await;
    }

    /// Until no background work is left that would slow whoever is measured next.
    pub async fn settle(&self) {
        let due = format!(
            "SELECT id FROM issues WHERE check_at <= {} LIMIT 1",
            paddock_api::Time::now().0
        );
        eventually("the sweeps are done", async || {
            self.world
                .db
                .query(ServiceName::Runs, &due)
                .await
                .is_empty()
                .then_some(())
        })
        .await;
    }

    /// Twenty times a second, the policy of a live run's issue, and once a second, that of an agent with many runs.
    pub async fn change_policies(&self) -> std::convert::Infallible {
        for turn in 0_u64.. {
            tokio::time::sleep(Duration::from_millis(50)).await;
            let root = &any(&self.reviewers).issues[0];
            let mut policy = contained_in(root);
            policy["boundary"]["allowed_tool_classes"] = json!({"items": [format!("c{turn}")]});
            self.world
                .admin
                .ok(
                    "SetIssuePolicy",
                    json!({"issue_id": root, "policy": policy}),
                )
                .await;
            if turn % 20 == 10 {
                let policy = json!({"preset": if fastrand::bool() { "PRESET_STANDARD" } else { "PRESET_UNSPECIFIED" }});
                self.world.declare("agents", json!({"name": format!("a{}", fastrand::usize(..AGENTS)), "policy": policy, "timeout_seconds": 60 + turn})).await;
            }
        }
        std::future::pending().await
    }
}
