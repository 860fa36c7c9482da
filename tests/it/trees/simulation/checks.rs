//! Makes one call, and compares the wakes and relays that it caused with those that the rules ask for.

use paddock_api::runs::{
    GetIssueRequest, Issue, IssueStatus as Status, ListSituationsRequest, ListWakesRequest, Wake,
    WakeReason,
};
use paddock_trust::Class;
use serde_json::Value;

use super::Game;
use crate::{
    rig::{Run, Text},
    trees::MARKER,
};

pub fn is_contained(run: &Run) -> bool {
    run.claimed["run"]["preset"] != "PRESET_STANDARD"
}

#[track_caller]
pub fn has_no_marker(run: &Run, seen: &Value) {
    assert!(
        is_contained(run) || !seen.to_string().contains(MARKER),
        "the marker climbed: {seen}"
    );
}

fn is_active(issue: &Issue) -> bool {
    !matches!(
        issue.status(),
        Status::Unspecified | Status::Done | Status::Cancelled | Status::Backlog
    )
}

impl Game {
    /// Empty if there is none.
    async fn look_up(&self, id: &str) -> Issue {
        let found = self
            .farm
            .admin
            .0
            .issues()
            .get_issue(GetIssueRequest {
                issue_id: id.into(),
            })
            .await;
        found
            .ok()
            .and_then(|found| found.into_inner().issue)
            .unwrap_or_default()
    }

    async fn woken(&self, issue: &Issue, reason: WakeReason) -> Vec<Wake> {
        let request = ListWakesRequest {
            issue_id: issue.id.clone(),
            page_size: 200,
            ..Default::default()
        };
        let wakes = self
            .farm
            .admin
            .0
            .issues()
            .list_wakes(request)
            .await
            .unwrap()
            .into_inner()
            .wakes;
        wakes
            .into_iter()
            .filter(|wake| wake.reason() == reason && wake.issue_id == issue.id)
            .collect()
    }

    async fn waits_only_for(&self, parent: &Issue, child: &Issue) -> bool {
        let request = ListSituationsRequest {
            issue_id: parent.id.clone(),
            ..Default::default()
        };
        let found = self
            .farm
            .admin
            .0
            .issues()
            .list_situations(request)
            .await
            .unwrap()
            .into_inner()
            .situations;
        matches!(&found[0].blockers[..], [only] if only.issue_id == child.id)
    }

    /// By `run`, or else by a person. It may be refused, but it may not break anything.
    pub(super) async fn call(
        &mut self,
        run: Option<&Run>,
        method: &str,
        body: Value,
    ) -> Option<Value> {
        let is_watched = ["AddComment", "FinishIssue", "MoveIssue"].contains(&method);
        let issue = if is_watched {
            self.look_up(&body["issue_id"].text()).await
        } else {
            Issue::default()
        };
        let parent = if method != "AddComment" && !issue.parent_id.is_empty() {
            self.look_up(&issue.parent_id).await
        } else {
            Issue::default()
        };
        let frees_parent = method == "FinishIssue"
            && is_active(&parent)
            && self.waits_only_for(&parent, &issue).await;
        let freed_before = if frees_parent {
            self.woken(&parent, WakeReason::IssueBlockersResolved)
                .await
                .len()
        } else {
            0
        };

        let reply = match run
            .map_or(&self.farm.admin, |run| &run.api)
            .call(method, body.clone())
            .await
        {
            Ok(reply) => reply,
            Err(error) => {
                assert!(
                    !matches!(
                        error.reason.class(),
                        Class::Internal | Class::Unavailable | Class::Deadline
                    ),
                    "{method} {body}: {error}"
                );
                return None;
            }
        };
        run.inspect(|run| has_no_marker(run, &reply));
        if ["FinishIssue", "MoveIssue", "AssignIssue"].contains(&method) {
            self.disturbed.insert(body["issue_id"].text());
        }
        if method == "AddComment" {
            let is_own =
                run.is_some_and(|run| run.claimed["run"]["agent_id"] == issue.assignee_agent_id);
            let expected = is_active(&issue) && !issue.assignee_agent_id.is_empty() && !is_own;
            let wakes = self.woken(&issue, WakeReason::IssueCommented).await;
            assert_eq!(
                wakes
                    .iter()
                    .filter(|wake| wake.cause_id == reply["comment"]["id"])
                    .count(),
                usize::from(expected),
                "{body} on {issue:?}"
            );
        }
        if frees_parent {
            let is_own = run.is_some_and(|run| {
                run.id == parent.checkout_run_id
                    && run.claimed["run"]["agent_id"] == parent.assignee_agent_id
            });
            assert_eq!(
                self.woken(&parent, WakeReason::IssueBlockersResolved)
                    .await
                    .len(),
                freed_before + usize::from(!is_own),
                "{parent:?}"
            );
        }
        if method == "MoveIssue" && !parent.id.is_empty() {
            assert_eq!(
                self.look_up(&parent.id).await.status,
                parent.status,
                "a stop cascaded"
            );
            let status = crate::trees::word(&body["status"], "ISSUE_STATUS_");
            if self.contained.contains(&issue.id) && ["blocked", "cancelled"].contains(&&*status) {
                assert!(
                    self.farm
                        .comments(&parent.id)
                        .await
                        .contains(&format!("The contained issue {} is {status}.", issue.id))
                );
                self.note("relay");
            }
        }
        Some(reply)
    }
}
