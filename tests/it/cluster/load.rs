//! Makes steady calls through all four services, and records which were acknowledged.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use paddock_api::{Error, all, runs::ListCommentsRequest};
use serde_json::{Value, json};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{installation::Installation, tools::secret};
use crate::rig::{Client, Fixture, Text, wait_until};

/// The value of the secret `s`, which the lead may fetch.
pub const SECRET: &str = "value-91c3e07b";

/// What has come of the calls so far.
#[derive(Default)]
pub struct Tally {
    /// How many rounds had no failure.
    pub rounds: usize,
    pub failures: Vec<String>,
    /// The ids of the comments that were acknowledged.
    comments: BTreeSet<String>,
    /// The forbidden methods that succeeded.
    breaches: Vec<String>,
}

/// A run that this process has claimed.
#[derive(Clone)]
pub struct ClaimedRun {
    pub api: Client,
    issue: String,
}

/// A standard lead, and a contained reviewer on a child of its issue.
#[derive(Clone)]
pub struct ReviewRuns {
    pub lead: ClaimedRun,
    reviewer: ClaimedRun,
}

/// Creates an issue with the fields `issue`, and claims a run of `agent` on it.
async fn start_run(
    paddock: &Installation,
    runner: &Client,
    agent: &str,
    issue: Value,
) -> ClaimedRun {
    let issue = paddock.admin.ok("CreateIssue", issue).await["issue"]["id"].text();
    let create = json!({"agent_id": agent, "issue_id": issue});
    let run = paddock.admin.ok("CreateRun", create).await["run"]["id"].take();
    let claim = json!({"run_id": run, "runtime": Fixture::sandbox(), "lease": "600s"});
    let token = runner.ok("ClaimRun", claim).await["token"].text();
    ClaimedRun {
        api: paddock.bare.as_caller(&token),
        issue,
    }
}

impl ReviewRuns {
    pub async fn start(paddock: &Installation) -> Self {
        let runner = paddock.bare.as_caller(&secret("keys", "runner.token"));
        let config = json!({"agents": [{"name": "held"}]});
        let agent = paddock.admin.ok("ApplyConfig", config).await["applied"][0]["id"].text();
        let cli = &paddock.cli;
        if cli.json(&["secret", "list"]) == json!([]) {
            cli.pipe(SECRET, &["secret", "create", "s"]).exits(0);
            cli.json(&[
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
        let lead = start_run(paddock, &runner, &agent, json!({"title": "parent"})).await;
        let child = json!({"title": "child", "parent_id": lead.issue, "contain": true});
        let reviewer = start_run(paddock, &runner, &agent, child).await;
        Self { lead, reviewer }
    }

    /// Makes three calls that must be refused, and three that must succeed.
    async fn round(&self, tally: &Mutex<Tally>) -> Result<(), Error> {
        let Self { lead, reviewer } = self;
        let forbidden = [
            ("GetIssue", json!({"issue_id": lead.issue})),
            ("FetchSecret", json!({"name": "s"})),
            ("AddComment", json!({"issue_id": lead.issue, "body": "x"})),
        ];
        for (method, body) in forbidden {
            match reviewer.api.call(method, body).await {
                Ok(_) => tally.lock().unwrap().breaches.push(method.into()),
                Err(error) if !error.is_refusal() => return Err(error),
                Err(_) => {}
            }
        }

        let comment = json!({"issue_id": reviewer.issue, "body": "A finding."});
        let comment_id = reviewer.api.call("AddComment", comment).await?["comment"]["id"].text();
        tally.lock().unwrap().comments.insert(comment_id);
        lead.api.call("FetchSecret", json!({"name": "s"})).await?;
        let payload = json!({"request_confirmation": {"prompt": "Go?"}});
        let card = json!({"issue_id": lead.issue, "quiet": true, "payload": payload});
        lead.api.call("CreateCard", card).await?;
        tally.lock().unwrap().rounds += 1;
        Ok(())
    }
}

/// Two callers that make rounds of calls in the background.
pub struct Load {
    runs: ReviewRuns,
    tally: Arc<Mutex<Tally>>,
    stop: CancellationToken,
    callers: TaskTracker,
}

impl Load {
    pub async fn start(paddock: &Installation) -> Self {
        let load = Self {
            runs: ReviewRuns::start(paddock).await,
            tally: Arc::default(),
            stop: CancellationToken::new(),
            callers: TaskTracker::new(),
        };
        for _ in 0..2 {
            let runs = load.runs.clone();
            let tally = load.tally.clone();
            let stop = load.stop.clone();
            load.callers.spawn(async move {
                while !stop.is_cancelled() {
                    if let Err(error) = runs.round(&tally).await {
                        tally.lock().unwrap().failures.push(error.to_string());
                    }
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            });
        }
        load
    }

    /// Waits for twenty rounds in a row in which nothing fails.
    pub async fn wait_until_steady(&self) {
        let mut failures_seen = self.tally.lock().unwrap().failures.len();
        let mut steady_since = self.tally.lock().unwrap().rounds;
        wait_until("calls succeed again", async || {
            let tally = self.tally.lock().unwrap();
            if tally.failures.len() != failures_seen {
                failures_seen = tally.failures.len();
                steady_since = tally.rounds;
            }
            tally.rounds >= steady_since + 20
        })
        .await;
    }

    /// Stops the calls, and checks that nothing acknowledged was lost and nothing forbidden done.
    pub async fn finish(self, paddock: &Installation) -> Result<Tally, Error> {
        self.stop.cancel();
        self.callers.close();
        self.callers.wait().await;
        let tally = std::mem::take(&mut *self.tally.lock().unwrap());

        let stored = comment_ids(paddock, &self.runs.reviewer.issue).await?;
        assert!(
            tally.comments.is_subset(&stored),
            "an acknowledged write was lost"
        );
        assert!(tally.breaches.is_empty(), "{:?}", tally.breaches);
        let on_parent = comment_ids(paddock, &self.runs.lead.issue).await?;
        assert!(on_parent.is_empty(), "{on_parent:?}");
        Ok(tally)
    }
}

async fn comment_ids(paddock: &Installation, issue: &str) -> Result<BTreeSet<String>, Error> {
    let request = ListCommentsRequest {
        issue_id: issue.into(),
        ..Default::default()
    };
    let comments = all!(paddock.admin.0.issues(), list_comments, request, comments);
    Ok(comments.into_iter().map(|comment| comment.id).collect())
}
