//! Makes one call, and compares the wakes and relays that it caused with what the rules ask for.

use paddock_api::runs::{
    GetIssueRequest, Issue, IssueStatus as Status, ListSituationsRequest, ListWakesRequest, Wake,
    WakeReason,
};
use paddock_trust::Class;
use serde_json::Value;

use super::Simulation;
use crate::{
    rig::{Run, Text},
    trees::MARKER,
};

pub fn is_contained(run: &Run) -> bool {
    run.claimed["run"]["preset"] != "PRESET_STANDARD"
}

#[track_caller]
pub fn assert_no_marker_if_standard(run: &Run, seen: &Value) {
    assert!(
        is_contained(run) || !seen.to_string().contains(MARKER),
        "a standard run saw untrusted text: {seen}"
    );
}

fn is_active(issue: &Issue) -> bool {
    !matches!(
        issue.status(),
        Status::Done | Status::Cancelled | Status::Backlog
    )
}

impl Simulation {
    async fn look_up(&self, id: &str) -> Option<Issue> {
        if id.is_empty() {
            return None;
        }
        let request = GetIssueRequest {
            issue_id: id.into(),
        };
        let response = self.team.admin.0.issues().get_issue(request).await;
        response.ok()?.into_inner().issue
    }

    async fn wakes_for(&self, issue: &Issue, reason: WakeReason) -> Vec<Wake> {
        let request = ListWakesRequest {
            issue_id: issue.id.clone(),
            page_size: 200,
            ..Default::default()
        };
        let response = self.team.admin.0.issues().list_wakes(request).await;
        let mut wakes = response.unwrap().into_inner().wakes;
        wakes.retain(|wake| wake.reason() == reason && wake.issue_id == issue.id);
        wakes
    }

    async fn waits_only_for(&self, parent: &Issue, child: &Issue) -> bool {
        let request = ListSituationsRequest {
            issue_id: parent.id.clone(),
            ..Default::default()
        };
        let response = self.team.admin.0.issues().list_situations(request).await;
        let situations = response.unwrap().into_inner().situations;
        matches!(&situations[0].blockers[..], [only] if only.issue_id == child.id)
    }

    /// Makes a call as `run`, or else as a person, and checks its effects. It may be refused, which
    /// returns `None`, but it may not break anything.
    pub(super) async fn call(
        &mut self,
        run: Option<&Run>,
        method: &str,
        body: Value,
    ) -> Option<Value> {
        let reply = match method {
            "AddComment" => self.comment(run, &body).await,
            "FinishIssue" => self.finish(run, &body).await,
            "MoveIssue" => self.change_status(run, &body).await,
            _ => self.send(run, method, &body).await,
        }?;
        if ["FinishIssue", "MoveIssue", "AssignIssue"].contains(&method) {
            self.disturbed.insert(body["issue_id"].text());
        }
        Some(reply)
    }

    async fn send(&self, run: Option<&Run>, method: &str, body: &Value) -> Option<Value> {
        let caller = run.map_or(&self.team.admin, |run| &run.api);
        match caller.call(method, body.clone()).await {
            Ok(reply) => {
                if let Some(run) = run {
                    assert_no_marker_if_standard(run, &reply);
                }
                Some(reply)
            }
            Err(error) => {
                let is_failure = matches!(
                    error.reason.class(),
                    Class::Internal | Class::Unavailable | Class::Deadline
                );
                assert!(!is_failure, "{method} {body}: {error}");
                None
            }
        }
    }

    /// A comment wakes the assignee of an active issue once, unless the assignee wrote it.
    async fn comment(&self, run: Option<&Run>, body: &Value) -> Option<Value> {
        let issue = self.look_up(&body["issue_id"].text()).await;
        let reply = self.send(run, "AddComment", body).await?;
        let issue = issue.unwrap();
        let is_by_assignee = run.is_some_and(|run| is_of_assignee(run, &issue));
        let must_wake = is_active(&issue) && !issue.assignee_agent_id.is_empty() && !is_by_assignee;
        let mut wakes = self.wakes_for(&issue, WakeReason::IssueCommented).await;
        wakes.retain(|wake| wake.cause_id == reply["comment"]["id"]);
        assert_eq!(wakes.len(), usize::from(must_wake), "{body} on {issue:?}");
        Some(reply)
    }

    /// Finishing a parent's last blocker wakes the parent once, unless its own run did it.
    async fn finish(&self, run: Option<&Run>, body: &Value) -> Option<Value> {
        let issue = self.look_up(&body["issue_id"].text()).await.unwrap();
        let parent = match self.look_up(&issue.parent_id).await {
            Some(parent) if is_active(&parent) && self.waits_only_for(&parent, &issue).await => {
                parent
            }
            _ => return self.send(run, "FinishIssue", body).await,
        };
        let reason = WakeReason::IssueBlockersResolved;
        let before = self.wakes_for(&parent, reason).await.len();
        let reply = self.send(run, "FinishIssue", body).await?;
        let after = self.wakes_for(&parent, reason).await.len();
        let is_by_parent =
            run.is_some_and(|run| run.id == parent.checkout_run_id && is_of_assignee(run, &parent));
        assert_eq!(after, before + usize::from(!is_by_parent), "{parent:?}");
        Some(reply)
    }

    /// A child's status never changes its parent's, and a contained child's stop is relayed.
    async fn change_status(&mut self, run: Option<&Run>, body: &Value) -> Option<Value> {
        let issue = self.look_up(&body["issue_id"].text()).await.unwrap();
        let parent = self.look_up(&issue.parent_id).await;
        let reply = self.send(run, "MoveIssue", body).await?;
        let Some(parent) = parent else {
            return Some(reply);
        };
        let parent_after = self.look_up(&parent.id).await.unwrap();
        assert_eq!(parent_after.status, parent.status, "a stop cascaded");
        let status = body["status"].word("ISSUE_STATUS_");
        if self.contained.contains(&issue.id) && ["blocked", "cancelled"].contains(&&*status) {
            let relay = format!("The contained issue {} is {status}.", issue.id);
            assert!(self.team.comments(&parent.id).await.contains(&relay));
            self.count("relay");
        }
        Some(reply)
    }
}

fn is_of_assignee(run: &Run, issue: &Issue) -> bool {
    run.claimed["run"]["agent_id"] == issue.assignee_agent_id
}
