//! Paddock's side of each job. Every answer is checked.

use paddock_api::{
    Error, ServiceName,
    common::AuditQuery,
    interactions::*,
    policy::{Action, AuthorizeRequest, Question},
    runs::{self, *},
    secrets::FetchSecretRequest,
};

use crate::workload::{LiveRun, Workload, any};

/// Beside one call in ten there is one that is refused, which takes time and is not counted.
fn should_add_refusal() -> bool {
    fastrand::u8(..10) == 0
}

fn assert_refused<T>(outcome: tonic::Result<T>) {
    assert!(outcome.is_err_and(|status| Error::from(status).is_refusal()));
}

/// The response of a call that must succeed.
fn reply<T>(outcome: tonic::Result<tonic::Response<T>>) -> T {
    outcome.unwrap().into_inner()
}

impl Workload {
    /// Does `job` once, with runs that are picked at random.
    pub async fn perform(&self, job: &str) {
        let reviewer = any(&self.reviewers);
        let lead = any(&self.leads);
        match job {
            "authorize" => authorize(reviewer, lead).await,
            "issue_read" => read_issue(reviewer, lead).await,
            "comment" => comment(reviewer, lead).await,
            "secret_fetch" => fetch_secret(reviewer, lead).await,
            "card" => self.create_and_accept_card(reviewer, lead).await,
            "step" => {
                step(lead, "model", "{}".into()).await;
                if should_add_refusal() {
                    let arguments = format!(r#"{{"n": {}}}"#, fastrand::u32(..));
                    let begun = begin(lead, "undeclared", arguments).await;
                    assert_eq!(begun.ruling.unwrap().decision(), runs::Decision::Deny);
                }
            }
            "step with an effect" => {
                let arguments = format!(r#"{{"n": {}}}"#, fastrand::u64(..));
                step(lead, "post", arguments).await;
            }
            "step in a shell" => {
                let word = fastrand::u64(..);
                let command = format!("cd src && grep -rn w{word} . | sort | head > /tmp/found");
                step(lead, "shell", format!(r#"{{"command": "{command}"}}"#)).await;
            }
            "lease renewed" => {
                let request = RenewLeaseRequest {
                    run_id: lead.id.clone(),
                };
                self.runner.runs().renew_lease(request).await.unwrap();
            }
            _ => self.list(job, reviewer).await,
        }
    }

    async fn create_and_accept_card(&self, reviewer: &LiveRun, lead: &LiveRun) {
        let kind = Some(payload::Kind::RequestConfirmation(Confirmation {
            prompt: "Go?".into(),
            ..Default::default()
        }));
        let create = CreateCardRequest {
            issue_id: any(&lead.issues).clone(),
            payload: Some(Payload { kind }),
            ..Default::default()
        };
        let card = reply(lead.api.cards().create_card(create).await)
            .card
            .unwrap();
        let accept = AcceptCardRequest {
            card_id: card.id,
            target_digest: card.target_digest,
            ..Default::default()
        };
        if should_add_refusal() {
            assert_refused(reviewer.api.cards().accept_card(accept.clone()).await);
        }
        let accepted = reply(self.fixture.admin.0.cards().accept_card(accept).await);
        assert_eq!(accepted.card.unwrap().state(), CardState::Accepted);
    }

    async fn list(&self, job: &str, reviewer: &LiveRun) {
        let admin = &self.fixture.admin.0;
        let caller = if job.ends_with("contained") {
            &reviewer.api
        } else {
            admin
        };
        match job {
            "list issues" | "list issues, contained" => {
                let request = ListIssuesRequest::default();
                let page = reply(caller.issues().list_issues(request).await);
                assert!(!page.issues.is_empty());
            }
            "list runs" | "list runs, contained" => {
                let request = ListRunsRequest {
                    newest_first: job == "list runs",
                    ..Default::default()
                };
                let page = reply(caller.runs().list_runs(request).await);
                assert!(!page.runs.is_empty());
            }
            "list a tree" => {
                let request = ListSituationsRequest {
                    root_id: reviewer.issues[0].clone(),
                    ..Default::default()
                };
                let page = reply(admin.issues().list_situations(request).await);
                assert!(!page.situations.is_empty());
            }
            // Most runs have no record in this log, so the page may be empty.
            "list a run's audit" => {
                let query = AuditQuery {
                    run_id: reviewer.id.clone(),
                    page_size: 1,
                    newest_first: true,
                    ..Default::default()
                };
                admin
                    .list_audit(ServiceName::Interactions, query)
                    .await
                    .unwrap();
            }
            _ => panic!("no job {job}"),
        }
    }
}

/// Asks whether the reviewer may read an issue, which half the time is outside its boundary.
async fn authorize(reviewer: &LiveRun, lead: &LiveRun) {
    let is_inside = fastrand::bool();
    let owner = if is_inside { reviewer } else { lead };
    let question = Some(Question {
        action: Action::IssueRead.into(),
        issue_id: any(&owner.issues).clone(),
        ..Default::default()
    });
    let request = AuthorizeRequest { question };
    let answer = reply(reviewer.api.policy().authorize(request).await).answer;
    assert_eq!(answer.unwrap().allowed, is_inside);
}

async fn read_issue(reviewer: &LiveRun, lead: &LiveRun) {
    let own = any(&reviewer.issues);
    let request = GetIssueRequest {
        issue_id: own.clone(),
    };
    let issue = reply(reviewer.api.issues().get_issue(request).await).issue;
    assert_eq!(issue.unwrap().id, *own);
    if should_add_refusal() {
        let issue_id = any(&lead.issues).clone();
        let request = GetIssueRequest { issue_id };
        assert_refused(reviewer.api.issues().get_issue(request).await);
    }
}

fn comment_on_an_issue_of(run: &LiveRun) -> AddCommentRequest {
    AddCommentRequest {
        issue_id: any(&run.issues).clone(),
        body: "A finding.".into(),
        ..Default::default()
    }
}

async fn comment(reviewer: &LiveRun, lead: &LiveRun) {
    let request = comment_on_an_issue_of(reviewer);
    let added = reply(reviewer.api.issues().add_comment(request).await);
    assert!(added.comment.is_some());
    if should_add_refusal() {
        let request = comment_on_an_issue_of(lead);
        assert_refused(reviewer.api.issues().add_comment(request).await);
    }
}

async fn fetch_secret(reviewer: &LiveRun, lead: &LiveRun) {
    let request = FetchSecretRequest { name: "s".into() };
    let fetched = reply(lead.api.secrets().fetch_secret(request.clone()).await);
    assert_eq!(fetched.value, b"value");
    if should_add_refusal() {
        assert_refused(reviewer.api.secrets().fetch_secret(request).await);
    }
}

/// Begins a step with a request id, as the adapters do.
async fn begin(run: &LiveRun, tool: &str, arguments: String) -> BeginStepResponse {
    let request = BeginStepRequest {
        step: Some(Proposal {
            tool: tool.into(),
            arguments,
            ..Default::default()
        }),
        request_id: fastrand::u64(..).to_string(),
        ..Default::default()
    };
    reply(run.api.steps().begin_step(request).await)
}

/// Begins a step that must proceed, and finishes it.
pub async fn step(run: &LiveRun, tool: &str, arguments: String) {
    let begun = begin(run, tool, arguments).await;
    assert_eq!(begun.ruling.unwrap().decision(), runs::Decision::Proceed);
    let request = FinishStepRequest {
        step_id: begun.step_id,
        state: StepState::Succeeded.into(),
        result: "done".into(),
        ..Default::default()
    };
    let finished = reply(run.api.steps().finish_step(request).await);
    assert_eq!(finished.step.unwrap().state(), StepState::Succeeded);
}
