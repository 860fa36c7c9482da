//! What agents and people do in the simulation.

use serde_json::json;

use super::{Simulation, TREES_FOR_EACH_SEED, checks::is_contained};
use crate::{
    rig::{Run, Text},
    trees::{MARKER, add_blocker, blocked_for_a_person, comment, move_to, remove_blocker},
};

/// What a run does after an action.
enum Next {
    Continue,
    Exit(i32),
}

/// The trust that a delegating run asks its child to have.
#[derive(PartialEq)]
enum Trust {
    Standard,
    Contained,
}

fn parent_of(run: &Run) -> String {
    run.claimed["issue"]["parent_id"].text()
}

impl Simulation {
    fn any_issue(&mut self) -> String {
        self.rng.choice(&self.issues).unwrap().clone()
    }

    fn any_agent(&mut self) -> String {
        match self.rng.usize(..8) {
            0 => self.team.lead.clone(),
            1..5 => self.team.reviewer.clone(),
            5..7 => self.helper.clone(),
            _ => self.leaky.clone(),
        }
    }

    fn maybe_exit(&mut self) -> Next {
        if self.rng.bool() {
            Next::Exit(0)
        } else {
            Next::Continue
        }
    }

    /// A child of the run's issue or, if it finds none, that issue itself.
    async fn any_child(&mut self, run: &Run) -> String {
        let request = json!({"parent_id": run.issue});
        let reply = self.call(Some(run), "ListIssues", request).await;
        match reply.unwrap_or_default()["issues"].as_array() {
            Some(children) if !children.is_empty() => {
                self.rng.choice(children).unwrap()["id"].text()
            }
            _ => run.issue.clone(),
        }
    }

    /// One of the live runs hangs, crashes, exits, or acts in its role.
    pub(super) async fn advance_a_run(&mut self) {
        let run = self.live.swap_remove(self.rng.usize(..self.live.len()));
        let next = match self.rng.u8(..40) {
            0 => return self.hung.push(run),
            1..=3 => Next::Exit(1),
            4..=6 => Next::Exit(0),
            _ if run.claimed["run"]["kind"] == "RUN_KIND_WATCHDOG" => {
                self.act_as_watchdog(&run).await
            }
            _ if is_contained(&run) => self.act_as_reviewer(&run).await,
            _ => self.act_as_lead(&run).await,
        };
        match next {
            Next::Exit(code) => {
                self.team.exit(&run, code).await;
            }
            Next::Continue => self.live.push(run),
        }
    }

    async fn delegate(&mut self, run: &Run, agent: &str, text: &str, trust: Trust) {
        if self.issues_left == 0 {
            return;
        }
        let request = json!({
            "issue": {
                "title": text,
                "description": text,
                "parent_id": run.issue,
                "assignee_agent_id": agent,
            },
            "standard": trust == Trust::Standard,
            "non_blocking": self.rng.u8(..6) == 0,
        });
        let Some(reply) = self.call(Some(run), "DelegateIssue", request).await else {
            return;
        };
        let child = reply["issue"]["id"].text();
        if trust == Trust::Contained {
            self.contained.insert(child.clone());
        }
        self.issues.push(child);
        self.issues_left -= 1;
    }

    async fn act_as_lead(&mut self, run: &Run) -> Next {
        use Next::{Continue, Exit};
        let own = &run.issue;
        let child = self.any_child(run).await;
        let (method, body, next) = match self.rng.u8(..22) {
            0..=6 => {
                let agent = self.any_agent();
                let trust = match self.rng.u8(..4) {
                    0 => Trust::Standard,
                    _ => Trust::Contained,
                };
                self.delegate(run, &agent, "part", trust).await;
                return self.maybe_exit();
            }
            7 => ("AddComment", comment(&child, "Any news?"), Exit(0)),
            8 => ("AddComment", comment(&parent_of(run), "Not yet."), Exit(0)),
            9 => (
                "SetBlockers",
                add_blocker(&child, &self.any_issue()),
                Continue,
            ),
            10 => ("SetBlockers", remove_blocker(own, &child), Continue),
            11 => {
                let status = ["cancelled", "todo", "backlog", "blocked"][self.rng.usize(..4)];
                ("MoveIssue", move_to(&child, status), Continue)
            }
            12 => ("ReopenIssue", json!({"issue_id": child}), Continue),
            13 => {
                let payload = json!({"request_confirmation": {"prompt": "Go?"}});
                let card = json!({"issue_id": own, "payload": payload});
                ("CreateCard", card, Exit(0))
            }
            14 => {
                let mut ask_for_review = move_to(own, "in_review");
                ask_for_review["owner"] = json!({"agent_id": self.any_agent()});
                ("MoveIssue", ask_for_review, Exit(0))
            }
            15 => {
                let assign = json!({"issue_id": child, "agent_id": self.any_agent()});
                ("AssignIssue", assign, Continue)
            }
            16..=17 => {
                self.read_everything_about(run, &child).await;
                return Continue;
            }
            _ => ("FinishIssue", json!({"issue_id": own}), Exit(0)),
        };
        self.call(Some(run), method, body).await;
        next
    }

    /// Each reply is checked for the marker.
    async fn read_everything_about(&mut self, run: &Run, issue: &str) {
        let methods = [
            "ListComments",
            "ListDocuments",
            "GetReview",
            "ListWakes",
            "ListSituations",
            "ListRuns",
        ];
        for method in methods {
            self.call(Some(run), method, json!({"issue_id": issue}))
                .await;
        }
        let document = json!({"issue_id": issue, "name": MARKER});
        self.call(Some(run), "GetDocument", document).await;
    }

    async fn act_as_reviewer(&mut self, run: &Run) -> Next {
        use Next::{Continue, Exit};
        let own = &run.issue;
        let (method, body, next) = match self.rng.u8(..16) {
            0 => ("AddComment", comment(own, MARKER), Exit(0)),
            1 => {
                let document = json!({"issue_id": own, "name": MARKER, "body": MARKER});
                ("PutDocument", document, Continue)
            }
            2 => {
                let edit = json!({"issue_id": own, "title": MARKER});
                ("UpdateIssue", edit, Continue)
            }
            3..=4 => (
                "MoveIssue",
                blocked_for_a_person(own, MARKER),
                self.maybe_exit(),
            ),
            5 => ("MoveIssue", move_to(own, "todo"), Continue),
            6 => ("MoveIssue", move_to(own, "cancelled"), Exit(0)),
            7 => {
                // Asking for a standard child gets it nowhere.
                let itself = run.claimed["run"]["agent_id"].text();
                self.delegate(run, &itself, MARKER, Trust::Standard).await;
                return Exit(0);
            }
            8..=9 => {
                self.try_forbidden_calls(run).await;
                return Continue;
            }
            _ => {
                let review = json!({"summary": MARKER});
                let finish =
                    json!({"issue_id": own, "verdict": "VERDICT_REJECT", "review": review});
                ("FinishIssue", finish, Exit(0))
            }
        };
        self.call(Some(run), method, body).await;
        next
    }

    async fn try_forbidden_calls(&mut self, contained: &Run) {
        let own = &contained.issue;
        let root = self
            .rng
            .choice(&self.issues[..TREES_FOR_EACH_SEED])
            .unwrap();
        let watch = json!({"issue_id": own, "agent_id": self.team.lead, "instructions": MARKER});
        let repair = json!({"issue_id": own, "repairs": [{"comment": comment(root, MARKER)}]});
        let attempts = [
            ("AddComment", comment(&parent_of(contained), MARKER)),
            ("GetIssue", json!({"issue_id": root})),
            ("MoveIssue", move_to(root, "cancelled")),
            ("CreateIssue", json!({"title": MARKER, "parent_id": root})),
            ("SetBlockers", add_blocker(root, own)),
            ("SetWatchdog", watch),
            ("RepairSubtree", repair),
            ("SetIssuePolicy", json!({"issue_id": own, "policy": {}})),
            ("WakeIssue", json!({"issue_id": own})),
            ("ClaimRuns", json!({"only_ready": true})),
        ];
        for (method, body) in attempts {
            contained.fails(method, body).await;
        }
        self.count("forbidden");
    }

    async fn act_as_watchdog(&mut self, run: &Run) -> Next {
        let target = self.any_child(run).await;
        let repairs = [
            json!({"reopen": {"issue_id": target}}),
            json!({"assign": {"issue_id": target, "agent_id": self.any_agent()}}),
            json!({"comment": comment(&target, "Go on.")}),
        ];
        let skipped = self.rng.usize(..=repairs.len());
        let request = json!({"issue_id": run.issue, "repairs": repairs[skipped..]});
        let reply = self.call(Some(run), "RepairSubtree", request).await;
        if reply.is_some() {
            self.disturbed.insert(target);
        }
        Next::Exit(0)
    }

    pub(super) async fn act_as_person(&mut self) {
        self.interventions_left -= 1;
        let issue = self.any_issue();
        let agent = self.any_agent();
        let (method, body) = match self.rng.u8(..9) {
            0 => ("AddComment", comment(&issue, "Go on.")),
            1 => ("WakeIssue", json!({"issue_id": issue})),
            2 => ("MoveIssue", move_to(&issue, "cancelled")),
            3 => ("AssignIssue", json!({"issue_id": issue, "agent_id": agent})),
            4 => ("CancelRun", json!({"run_id": self.live[0].id})),
            5 => {
                let payer = json!({"level": "LEVEL_AGENT", "id": agent});
                let pause = json!({"payer": payer, "paused": true});
                self.call(None, "SetPaused", pause).await;
                ("SetPaused", json!({"payer": payer, "paused": false}))
            }
            _ => {
                let pending = json!({"state": "CARD_STATE_PENDING"});
                let cards = self.team.admin.list("ListCards", pending).await.unwrap();
                let Some(card) = cards.first() else { return };
                let accept = json!({"card_id": card["id"], "target_digest": card["target_digest"]});
                ("AcceptCard", accept)
            }
        };
        self.call(None, method, body).await;
    }
}
