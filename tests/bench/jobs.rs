//! Paddock's side of each job. Every answer is checked.

use paddock_api::{
    Error,
    interactions::*,
    policy::{self, Action, AuthorizeRequest},
    runs::{self, *},
    secrets::FetchSecretRequest,
};

use crate::stage::{Live, Stage, any};

fn refused<T>(outcome: tonic::Result<T>) {
    assert!(
        outcome
            .map_err(Error::from)
            .is_err_and(|error| error.is_refusal())
    );
}

impl Stage {
    pub async fn perform(&self, job: &str) {
        let reviewer = any(&self.reviewers);
        let lead = any(&self.leads);
        // Beside one call in ten there is one that is refused, which takes time and is not counted.
        let is_tried = fastrand::u8(..10) == 0;
        match job {
            "authorize" => {
                let is_inside = fastrand::bool();
                let issue_id = any(&if is_inside { reviewer } else { lead }.issues).clone();
                let question = Some(policy::Question {
                    action: Action::IssueRead.into(),
                    issue_id,
                    ..Default::default()
                });
                let answer = reviewer
                    .api
                    .policy()
                    .authorize(AuthorizeRequest { question })
                    .await
                    .unwrap();
                assert_eq!(answer.into_inner().answer.unwrap().allowed, is_inside);
            }
            "issue_read" => {
                let read = async |issue_id: &String| {
                    reviewer
                        .api
                        .issues()
                        .get_issue(GetIssueRequest {
                            issue_id: issue_id.clone(),
                        })
                        .await
                };
                let own = any(&reviewer.issues);
                assert_eq!(
                    read(own).await.unwrap().into_inner().issue.unwrap().id,
                    *own
                );
                if is_tried {
                    refused(read(any(&lead.issues)).await);
                }
            }
            "comment" => {
                let request = |issue_id: &String| AddCommentRequest {
                    issue_id: issue_id.clone(),
                    body: "A finding.".into(),
                    ..Default::default()
                };
                reviewer
                    .api
                    .issues()
                    .add_comment(request(any(&reviewer.issues)))
                    .await
                    .unwrap()
                    .into_inner()
                    .comment
                    .unwrap();
                if is_tried {
                    refused(
                        reviewer
                            .api
                            .issues()
                            .add_comment(request(any(&lead.issues)))
                            .await,
                    );
                }
            }
            "secret_fetch" => {
                let fetch = async |run: &Live| {
                    run.api
                        .secrets()
                        .fetch_secret(FetchSecretRequest { name: "s".into() })
                        .await
                };
                assert_eq!(fetch(lead).await.unwrap().into_inner().value, b"value");
                if is_tried {
                    refused(fetch(reviewer).await);
                }
            }
            "card" => {
                let kind = Some(payload::Kind::RequestConfirmation(Confirmation {
                    prompt: "Go?".into(),
                    ..Default::default()
                }));
                let request = CreateCardRequest {
                    issue_id: any(&lead.issues).clone(),
                    payload: Some(Payload { kind }),
                    ..Default::default()
                };
                let Card {
                    id, target_digest, ..
                } = lead
                    .api
                    .cards()
                    .create_card(request)
                    .await
                    .unwrap()
                    .into_inner()
                    .card
                    .unwrap();
                let accept = AcceptCardRequest {
                    card_id: id,
                    target_digest,
                    ..Default::default()
                };
                if is_tried {
                    refused(reviewer.api.cards().accept_card(accept.clone()).await);
                }
                assert_eq!(
                    self.world
                        .admin
                        .0
                        .cards()
                        .accept_card(accept)
                        .await
                        .unwrap()
                        .into_inner()
                        .card
                        .unwrap()
                        .state(),
                    CardState::Accepted
                );
            }
            "step" => {
                step(lead, "model", "{}".into()).await;
                if is_tried {
                    assert_eq!(
                        begin(
                            lead,
                            "undeclared",
                            format!(r#"{{"n": {}}}"#, fastrand::u32(..))
                        )
                        .await
                        .ruling
                        .unwrap()
                        .decision(),
                        runs::Decision::Deny
                    );
                }
            }
            "lease renewed" => drop(
                self.runner
                    .runs()
                    .renew_lease(RenewLeaseRequest {
                        run_id: lead.id.clone(),
                    })
                    .await
                    .unwrap(),
            ),
            "step with an effect" => {
                step(lead, "post", format!(r#"{{"n": {}}}"#, fastrand::u64(..))).await
            }
            "step in a shell" => {
                step(
                    lead,
                    "shell",
                    format!(
                        r#"{{"command": "cd src && grep -rn w{} . | sort | head > /tmp/found"}}"#,
                        fastrand::u64(..)
                    ),
                )
                .await
            }
            _ => self.list(job, reviewer).await,
        }
    }

    async fn list(&self, job: &str, run: &Live) {
        let admin = &self.world.admin.0;
        let query = paddock_api::common::AuditQuery {
            run_id: run.id.clone(),
            page_size: 1,
            newest_first: true,
            ..Default::default()
        };
        let found = match job {
            "list issues" => admin
                .issues()
                .list_issues(ListIssuesRequest::default())
                .await
                .unwrap()
                .into_inner()
                .issues
                .len(),
            "list issues, contained" => run
                .api
                .issues()
                .list_issues(ListIssuesRequest::default())
                .await
                .unwrap()
                .into_inner()
                .issues
                .len(),
            "list runs" => admin
                .runs()
                .list_runs(ListRunsRequest {
                    newest_first: true,
                    ..Default::default()
                })
                .await
                .unwrap()
                .into_inner()
                .runs
                .len(),
            "list runs, contained" => run
                .api
                .runs()
                .list_runs(ListRunsRequest::default())
                .await
                .unwrap()
                .into_inner()
                .runs
                .len(),
            "list a tree" => {
                let request = ListSituationsRequest {
                    root_id: run.issues[0].clone(),
                    ..Default::default()
                };
                admin
                    .issues()
                    .list_situations(request)
                    .await
                    .unwrap()
                    .into_inner()
                    .situations
                    .len()
            }
            "list a run's audit" => {
                1 + admin
                    .list_audit(paddock_api::ServiceName::Interactions, query)
                    .await
                    .unwrap()
                    .records
                    .len()
            }
            _ => panic!("no job {job}"),
        };
        assert!(found > 0);
    }
}

/// With a request id, as the adapters send.
async fn begin(run: &Live, tool: &str, arguments: String) -> BeginStepResponse {
    let step = Some(Proposal {
        tool: tool.into(),
        arguments,
        ..Default::default()
    });
    run.api
        .steps()
        .begin_step(BeginStepRequest {
            step,
            request_id: fastrand::u64(..).to_string(),
            ..Default::default()
        })
        .await
        .unwrap()
        .into_inner()
}

pub async fn step(run: &Live, tool: &str, arguments: String) {
    let begun = begin(run, tool, arguments).await;
    assert_eq!(begun.ruling.unwrap().decision(), runs::Decision::Proceed);
    let finish = FinishStepRequest {
        step_id: begun.step_id,
        state: StepState::Succeeded.into(),
        result: "done".into(),
        ..Default::default()
    };
    assert_eq!(
        run.api
            .steps()
            .finish_step(finish)
            .await
            .unwrap()
            .into_inner()
            .step
            .unwrap()
            .state(),
        StepState::Succeeded
    );
}
