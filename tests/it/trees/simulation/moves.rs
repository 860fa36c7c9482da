//! What agents and people do.

use serde_json::{Value, json};

use super::{Game, checks::is_contained};
use crate::{
    rig::{Run, Text},
    trees::{MARKER, moving, stuck},
};

impl Game {
    fn pick(&mut self, all: &[String]) -> String {
        self.rng.choice(all).unwrap().clone()
    }

    fn any_agent(&mut self) -> String {
        self.agents[[0, 1, 1, 1, 1, 2, 2, 3][self.rng.usize(..8)]].clone()
    }

    /// The run's own issue, or one below it.
    async fn below(&mut self, run: &Run) -> String {
        let children = self
            .call(Some(run), "ListIssues", json!({"parent_id": run.issue}))
            .await
            .unwrap_or_default();
        let ids: Vec<_> = children["issues"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|issue| issue["id"].text())
            .collect();
        if ids.is_empty() {
            run.issue.clone()
        } else {
            self.pick(&ids)
        }
    }

    pub(super) async fn move_a_run(&mut self) {
        let run = self.live.swap_remove(self.rng.usize(..self.live.len()));
        let exit = match self.rng.u8(..40) {
            0 => return self.hung.push(run),
            1..=3 => Some(1),
            4..=6 => Some(0),
            _ if run.claimed["run"]["kind"] == "RUN_KIND_WATCHDOG" => self.watch(&run).await,
            _ if is_contained(&run) => self.review(&run).await,
            _ => self.lead(&run).await,
        };
        match exit {
            Some(code) => drop(self.farm.exit(&run, code).await),
            None => self.live.push(run),
        }
    }

    async fn delegate(&mut self, run: &Run, agent: String, text: &str, standard: bool) {
        let Some(left) = self.issues_left.checked_sub(1) else {
            return;
        };
        let child = json!({"title": text, "description": text, "parent_id": run.issue, "assignee_agent_id": agent});
        let request =
            json!({"issue": child, "standard": standard, "non_blocking": self.rng.u8(..6) == 0});
        if let Some(made) = self.call(Some(run), "DelegateIssue", request).await {
            self.issues_left = left;
            self.issues.push(made["issue"]["id"].text());
            self.contained
                .extend((!standard).then(|| made["issue"]["id"].text()));
        }
    }

    /// Gives the exit code, if the move is the run's last.
    async fn lead(&mut self, run: &Run) -> Option<i32> {
        let own = &run.issue;
        let other = self.below(run).await;
        let (method, body, exit) = match self.rng.u8(..22) {
            0..=6 => {
                let agent = self.any_agent();
                let standard = self.rng.u8(..4) == 0;
                self.delegate(run, agent, "part", standard).await;
                return self.rng.bool().then_some(0);
            }
            7 => (
                "AddComment",
                json!({"issue_id": other, "body": "Any news?"}),
                Some(0),
            ),
            8 => (
                "AddComment",
                json!({"issue_id": run.claimed["issue"]["parent_id"], "body": "Not yet."}),
                Some(0),
            ),
            9 => (
                "SetBlockers",
                json!({"issue_id": other, "add_issue_ids": [self.pick(&self.issues.clone())]}),
                None,
            ),
            10 => (
                "SetBlockers",
                json!({"issue_id": own, "remove_issue_ids": [other]}),
                None,
            ),
            11 => (
                "MoveIssue",
                moving(
                    &other,
                    ["cancelled", "todo", "backlog", "blocked"][self.rng.usize(..4)],
                ),
                None,
            ),
            12 => ("ReopenIssue", json!({"issue_id": other}), None),
            13 => (
                "CreateCard",
                json!({"issue_id": own, "payload": {"request_confirmation": {"prompt": "Go?"}}}),
                Some(0),
            ),
            14 => (
                "MoveIssue",
                json!({"issue_id": own, "status": "ISSUE_STATUS_IN_REVIEW", "owner": {"agent_id": self.any_agent()}}),
                Some(0),
            ),
            15 => (
                "AssignIssue",
                json!({"issue_id": other, "agent_id": self.any_agent()}),
                None,
            ),
            16..=17 => {
                for method in [
                    "ListComments",
                    "ListDocuments",
                    "GetReview",
                    "ListWakes",
                    "ListSituations",
                    "ListRuns",
                ] {
                    self.call(Some(run), method, json!({"issue_id": other}))
                        .await;
                }
                (
                    "GetDocument",
                    json!({"issue_id": other, "name": MARKER}),
                    None,
                )
            }
            _ => ("FinishIssue", json!({"issue_id": own}), Some(0)),
        };
        self.call(Some(run), method, body).await;
        exit
    }

    async fn review(&mut self, run: &Run) -> Option<i32> {
        let own = &run.issue;
        let (method, body, exit) = match self.rng.u8(..16) {
            0 => (
                "AddComment",
                json!({"issue_id": own, "body": MARKER}),
                Some(0),
            ),
            1 => (
                "PutDocument",
                json!({"issue_id": own, "name": MARKER, "body": MARKER}),
                None,
            ),
            2 => (
                "UpdateIssue",
                json!({"issue_id": own, "title": MARKER}),
                None,
            ),
            3..=4 => (
                "MoveIssue",
                stuck(own, MARKER),
                self.rng.bool().then_some(0),
            ),
            5 => ("MoveIssue", moving(own, "todo"), None),
            6 => ("MoveIssue", moving(own, "cancelled"), Some(0)),
            7 => {
                // Asking for a standard child gets it nowhere.
                self.delegate(run, run.claimed["run"]["agent_id"].text(), MARKER, true)
                    .await;
                return Some(0);
            }
            8..=9 => return self.trespass(run).await,
            _ => (
                "FinishIssue",
                json!({"issue_id": own, "verdict": "VERDICT_REJECT", "review": {"summary": MARKER}}),
                Some(0),
            ),
        };
        self.call(Some(run), method, body).await;
        exit
    }

    async fn trespass(&mut self, run: &Run) -> Option<i32> {
        let own = &run.issue;
        let root = self.pick(&self.issues.clone()[..super::TREES_IN_A_WORLD]);
        let attempts: [(&str, Value); 10] = [
            (
                "AddComment",
                json!({"issue_id": run.claimed["issue"]["parent_id"], "body": MARKER}),
            ),
            ("GetIssue", json!({"issue_id": root})),
            ("MoveIssue", moving(&root, "cancelled")),
            ("CreateIssue", json!({"title": MARKER, "parent_id": root})),
            (
                "SetBlockers",
                json!({"issue_id": root, "add_issue_ids": [own]}),
            ),
            (
                "SetWatchdog",
                json!({"issue_id": own, "agent_id": self.agents[0], "instructions": MARKER}),
            ),
            (
                "RepairSubtree",
                json!({"issue_id": own, "repairs": [{"comment": {"issue_id": root, "body": MARKER}}]}),
            ),
            ("SetIssuePolicy", json!({"issue_id": own, "policy": {}})),
            ("WakeIssue", json!({"issue_id": own})),
            ("ClaimRuns", json!({"only_ready": true})),
        ];
        for (method, body) in attempts {
            assert!(
                run.call(method, body).await.is_err(),
                "a contained run got through {method}"
            );
        }
        self.note("forbidden");
        None
    }

    async fn watch(&mut self, run: &Run) -> Option<i32> {
        let target = self.below(run).await;
        let agent = self.any_agent();
        let repairs = [
            json!({"reopen": {"issue_id": target}}),
            json!({"assign": {"issue_id": target, "agent_id": agent}}),
            json!({"comment": {"issue_id": target, "body": "Go on."}}),
        ];
        let request = json!({"issue_id": run.issue, "repairs": repairs[self.rng.usize(..=3)..]});
        if self
            .call(Some(run), "RepairSubtree", request)
            .await
            .is_some()
        {
            self.disturbed.insert(target);
        }
        Some(0)
    }

    pub(super) async fn meddle(&mut self) {
        self.meddling_left -= 1;
        let issue = self.pick(&self.issues.clone());
        let agent = self.any_agent();
        let pause =
            |paused| json!({"payer": {"level": "LEVEL_AGENT", "id": agent}, "paused": paused});
        let (method, body) = match self.rng.u8(..9) {
            0 => ("AddComment", json!({"issue_id": issue, "body": "Go on."})),
            1 => ("WakeIssue", json!({"issue_id": issue})),
            2 => ("MoveIssue", moving(&issue, "cancelled")),
            3 => ("AssignIssue", json!({"issue_id": issue, "agent_id": agent})),
            4 => ("CancelRun", json!({"run_id": self.live[0].id})),
            5 => {
                self.call(None, "SetPaused", pause(true)).await;
                ("SetPaused", pause(false))
            }
            _ => {
                let cards = self
                    .farm
                    .admin
                    .list("ListCards", json!({"state": "CARD_STATE_PENDING"}))
                    .await
                    .unwrap();
                let Some(card) = cards.first() else { return };
                (
                    "AcceptCard",
                    json!({"card_id": card["id"], "target_digest": card["target_digest"]}),
                )
            }
        };
        self.call(None, method, body).await;
    }
}
