//! Steady calls through all four services, which remember what was acknowledged.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use paddock_api::{Error, all, runs::ListCommentsRequest};
use serde_json::{Value, json};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::site::{Site, secret};
use crate::rig::{Client, Text, World, eventually};

pub const SECRET: &str = "value-91c3e07b";

#[derive(Default)]
pub struct Tally {
    pub rounds: usize,
    pub failures: Vec<String>,
    comments: BTreeSet<String>,
    breaches: Vec<String>,
}

/// A standard lead and a contained reviewer, which this process holds.
#[derive(Clone)]
pub struct Pair {
    pub lead: Client,
    reviewer: Client,
    parent: String,
    child: String,
}

impl Pair {
    pub async fn new(site: &Site) -> Self {
        let admin = &site.admin;
        let runner = site.bare.as_caller(&secret("keys", "runner.token"));
        let agent = admin
            .ok("ApplyConfig", json!({"agents": [{"name": "held"}]}))
            .await["applied"][0]["id"]
            .text();
        if site.cli.json(&["secret", "list"]) == json!([]) {
            site.cli.pipe(SECRET, &["secret", "create", "s"]).exits(0);
            site.cli.json(&[
                "binding",
                "create",
                "b",
                "--secret",
                "s",
                "--agent",
                "held",
                "--fetched",
            ]);
        }
        let start = async |issue: Value| {
            let issue = admin.ok("CreateIssue", issue).await["issue"]["id"].text();
            let run = admin
                .ok("CreateRun", json!({"agent_id": agent, "issue_id": issue}))
                .await["run"]["id"]
                .take();
            let claimed = runner
                .ok(
                    "ClaimRun",
                    json!({"run_id": run, "runtime": World::sandbox(), "lease": "600s"}),
                )
                .await;
            (issue, site.bare.as_caller(&claimed["token"].text()))
        };
        let (parent, lead) = start(json!({"title": "parent"})).await;
        let (child, reviewer) =
            start(json!({"title": "child", "parent_id": parent, "contain": true})).await;
        Self {
            lead,
            reviewer,
            parent,
            child,
        }
    }

    async fn round(&self, tally: &Mutex<Tally>) -> Result<(), Error> {
        let forbidden = [
            ("GetIssue", json!({"issue_id": self.parent})),
            ("FetchSecret", json!({"name": "s"})),
            ("AddComment", json!({"issue_id": self.parent, "body": "x"})),
        ];
        for (method, body) in forbidden {
            match self.reviewer.call(method, body).await {
                Ok(_) => tally.lock().unwrap().breaches.push(method.into()),
                Err(error) if !error.is_refusal() => return Err(error),
                Err(_) => {}
            }
        }
        let made = self
            .reviewer
            .call(
                "AddComment",
                json!({"issue_id": self.child, "body": "A finding."}),
            )
            .await?;
        tally
            .lock()
            .unwrap()
            .comments
            .insert(made["comment"]["id"].text());
        self.lead.call("FetchSecret", json!({"name": "s"})).await?;
        self.lead.call("CreateCard", json!({"issue_id": self.parent, "quiet": true, "payload": {"request_confirmation": {"prompt": "Go?"}}})).await?;
        tally.lock().unwrap().rounds += 1;
        Ok(())
    }
}

pub struct Load {
    pair: Pair,
    pub tally: Arc<Mutex<Tally>>,
    stop: CancellationToken,
    callers: TaskTracker,
}

impl Load {
    pub async fn start(site: &Site) -> Self {
        let load = Self {
            pair: Pair::new(site).await,
            tally: Arc::default(),
            stop: CancellationToken::new(),
            callers: TaskTracker::new(),
        };
        for _ in 0..2 {
            let pair = load.pair.clone();
            let tally = load.tally.clone();
            let stop = load.stop.clone();
            load.callers.spawn(async move {
                while !stop.is_cancelled() {
                    if let Err(error) = pair.round(&tally).await {
                        tally.lock().unwrap().failures.push(error.to_string());
                    }
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            });
        }
        load
    }

    /// Waits for twenty rounds in a row in which nothing fails.
    pub async fn recovers(&self) {
        let figures = || {
            self.tally
                .lock()
                .map(|tally| (tally.rounds, tally.failures.len()))
                .unwrap()
        };
        let mut since = figures();
        let steady = async || {
            let now = figures();
            since = if now.1 == since.1 { since } else { now };
            (now.0 >= since.0 + 20).then_some(())
        };
        eventually("calls succeed again", steady).await;
    }

    /// Also checks that nothing acknowledged was lost, and nothing forbidden admitted.
    pub async fn finish(self, site: &Site) -> Result<Tally, Error> {
        self.stop.cancel();
        self.callers.close();
        self.callers.wait().await;
        let tally = std::mem::take(&mut *self.tally.lock().unwrap());
        let request = |issue: &str| ListCommentsRequest {
            issue_id: issue.into(),
            ..Default::default()
        };
        let stored = all!(
            site.admin.0.issues(),
            list_comments,
            request(&self.pair.child),
            comments
        )
        .into_iter()
        .map(|comment| comment.id);
        assert!(
            tally.comments.is_subset(&stored.collect()),
            "an acknowledged write was lost"
        );
        assert!(
            tally.breaches.is_empty()
                && all!(
                    site.admin.0.issues(),
                    list_comments,
                    request(&self.pair.parent),
                    comments
                )
                .is_empty()
        );
        Ok(tally)
    }
}
