//! For each method, a good request and who may make it. This is written from the rules, and never generated.

use paddock_trust::{AnyId, Id};
use serde_json::{Value, json};

use super::cast::{Aim, Cast};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    /// The caller's own issue, agent, run or binding. For a person, those of the standard run.
    Own,
    Parent,
    Other,
}

pub struct Row {
    pub method: &'static str,
    pub target: Target,
    /// The service whose credential goes with every caller's.
    pub via: Option<&'static str>,
    /// The names of those who may. Everyone else must be refused.
    pub allowed: String,
}

const ADMINS: &str = "operator admin";
const APPROVERS: &str = "operator admin approver";
const PEOPLE: &str = "operator admin approver viewer";
/// These have their own company, in which a list or a new thing is theirs.
const THEIRS: &str = "foreign-admin";
const LIVE: &str = "key contained-key standard tainted contained bridge skill-test watchdog foreign-admin foreign-run";
const RUNS: &str = "standard tainted contained skill-test watchdog foreign-run";
const SERVICES: &str = "secrets interactions runs runner gateway";

pub fn rows() -> Vec<Row> {
    use Target::{Other, Own, Parent};
    let mut rows = Vec::new();
    let mut add = |methods: &'static str, via, cells: &[(Target, &str, &str)]| {
        for method in methods.split_whitespace() {
            rows.extend(cells.iter().map(|(target, people, others)| Row {
                method,
                target: *target,
                via,
                allowed: format!("{people} {others}"),
            }));
        }
    };
    let readers = [
        (
            Own,
            PEOPLE,
            "key contained-key standard tainted contained skill-test watchdog",
        ),
        (Parent, PEOPLE, "key standard tainted watchdog"),
        (Other, PEOPLE, "key standard tainted watchdog"),
    ];
    let writers = |own| {
        [
            (Own, APPROVERS, own),
            (Parent, APPROVERS, ""),
            (Other, APPROVERS, ""),
        ]
    };
    let everyone = format!("{LIVE} {SERVICES}");

    add("GetCaller Authorize", None, &[(Own, PEOPLE, &everyone)]);
    add("Resolve Explain GetIssuePolicy", None, &[(Own, PEOPLE, "")]);
    add("SetIssuePolicy", None, &[(Other, ADMINS, "")]);
    add(
        "ApplyConfig PutPerson ListKeys",
        None,
        &[(Own, ADMINS, THEIRS)],
    );
    add(
        "ListProjects ListEnvironments ListTools ListGuardrails ListPrices ListPeople policy.ListAudit",
        None,
        &[(Own, PEOPLE, THEIRS)],
    );
    add(
        "ListSkills",
        None,
        &[(
            Own,
            PEOPLE,
            "key standard tainted watchdog foreign-admin foreign-run",
        )],
    );
    add(
        "ListAgents",
        None,
        &[(
            Own,
            PEOPLE,
            "key contained-key standard tainted contained watchdog foreign-admin foreign-run",
        )],
    );
    add(
        "GetAgent",
        None,
        &[
            (
                Own,
                PEOPLE,
                "key contained-key standard tainted contained watchdog",
            ),
            (Other, PEOPLE, "standard tainted watchdog"),
        ],
    );
    add(
        "GetAgentConfig",
        None,
        &[
            (Own, PEOPLE, "key standard tainted watchdog"),
            (Other, PEOPLE, ""),
        ],
    );
    add("CreateSignInCode SignOut", None, &[(Own, PEOPLE, THEIRS)]);
    add(
        "DescribeSignIn SignIn",
        None,
        &[(
            Own,
            PEOPLE,
            &format!("{everyone} anonymous expired revoked ended"),
        )],
    );
    add("CreateKey RevokeKey", None, &[(Own, ADMINS, "")]);
    add(
        "CreateCompany RotateSigningKey policy.VerifyAudit",
        None,
        &[(Own, "operator", "")],
    );
    add("ListCompanies", None, &[(Own, "operator", "runner")]);
    add("Identify ReadChanges", Some("runs"), &[(Own, "", SERVICES)]);
    add(
        "RegisterIssue",
        Some("runs"),
        &[
            (Own, APPROVERS, "standard tainted contained bridge watchdog"),
            (Other, APPROVERS, ""),
        ],
    );
    add(
        "GrantRun MatchBindings",
        Some("runs"),
        &[(Own, "", "key contained-key runner"), (Other, "", "runner")],
    );
    add("CheckTargets", Some("runs"), &[(Own, PEOPLE, LIVE)]);
    add("DescribeTools", Some("runs"), &[(Own, "", RUNS)]);
    add("CheckApprover", Some("runs"), &[(Own, "", "runs")]);
    add(
        "PreviewRun DescribeAgents",
        Some("runs"),
        &[(Own, "", "runs")],
    );
    add("RenewGrant", Some("runs"), &[(Own, "", "runner")]);
    add(
        "EndGrant",
        Some("runs"),
        &[
            (Own, APPROVERS, "key contained-key runner runs"),
            (Other, APPROVERS, "runner runs"),
        ],
    );

    add(
        "RewrapSecrets secrets.VerifyAudit",
        None,
        &[(Own, "operator", "")],
    );
    add("CreateSecret DeleteSecret", None, &[(Own, ADMINS, THEIRS)]);
    add("RotateSecret SetSecretDisabled", None, &[(Own, ADMINS, "")]);
    add("ApplyBindings", None, &[(Own, ADMINS, THEIRS)]);
    add("GetSecret", None, &[(Own, PEOPLE, "standard watchdog")]);
    add(
        "ListSecrets",
        None,
        &[(Own, PEOPLE, "standard watchdog foreign-admin foreign-run")],
    );
    add(
        "ListBindings ListAccessRecords secrets.ListAudit",
        None,
        &[(Own, PEOPLE, THEIRS)],
    );
    add("FetchSecret", None, &[(Own, "", "standard watchdog")]);
    add(
        "InjectSecret",
        Some("runner"),
        &[(Own, "", "standard contained watchdog"), (Other, "", "")],
    );
    add(
        "BrokerSecret",
        Some("gateway"),
        &[
            (Own, "", "standard tainted contained skill-test watchdog"),
            (Other, "", ""),
        ],
    );

    add("MatchRoutes", Some("gateway"), &[(Own, "", RUNS)]);

    add(
        "CreateCard",
        None,
        &writers("standard tainted skill-test watchdog"),
    );
    add(
        "OpenStepCard",
        Some("runs"),
        &[
            (Own, "", "standard tainted contained skill-test watchdog"),
            (Other, "", ""),
        ],
    );
    add(
        "GetCard",
        None,
        &[
            (Own, PEOPLE, "standard tainted skill-test watchdog"),
            (Other, PEOPLE, "standard tainted watchdog"),
        ],
    );
    add(
        "ListCards WatchCards",
        None,
        &[(
            Own,
            PEOPLE,
            "standard tainted skill-test watchdog foreign-admin foreign-run",
        )],
    );
    add(
        "RespondToCard SubmitVerdicts AcceptCard RejectCard",
        None,
        &writers("standard watchdog"),
    );
    add("WithdrawCard", None, &writers("standard tainted"));
    add(
        "FollowEndings ExpireCards",
        Some("runs"),
        &[(Own, "", "runs")],
    );
    add("interactions.ListAudit", None, &[(Own, PEOPLE, THEIRS)]);
    add("interactions.VerifyAudit", None, &[(Own, "operator", "")]);

    let own_with_bridge = format!("{} bridge", readers[0].2);
    add(
        "GetIssue GetReview ListComments GetDocument ListDocuments GetWatchdog",
        None,
        &[(Own, PEOPLE, &own_with_bridge), readers[1], readers[2]],
    );
    add("ListIssues ListSituations", None, &[(Own, PEOPLE, LIVE)]);
    add(
        "CreateIssue",
        None,
        &[
            (Own, APPROVERS, "standard tainted contained bridge watchdog"),
            (Parent, APPROVERS, "bridge"),
            (Other, APPROVERS, ""),
        ],
    );
    add(
        "DelegateIssue",
        None,
        &writers("standard tainted contained bridge watchdog"),
    );
    add(
        "SetBlockers",
        None,
        &writers("standard tainted bridge skill-test watchdog"),
    );
    add("SetWatchdog", None, &writers("standard"));
    add("WakeIssue", None, &writers(""));
    add("AcceptTasks", None, &writers("standard tainted watchdog"));
    add(
        "PutDocument RepairSubtree UpdateIssue MoveIssue FinishIssue",
        None,
        &writers("standard tainted contained bridge skill-test watchdog"),
    );
    add(
        "ReopenIssue",
        None,
        &writers("standard tainted bridge skill-test watchdog"),
    );
    add(
        "AssignIssue",
        None,
        &writers("standard tainted contained bridge watchdog"),
    );
    let commenters = writers("standard tainted contained bridge skill-test watchdog");
    add(
        "AddComment",
        None,
        &[
            commenters[0],
            (Parent, APPROVERS, "standard tainted"),
            commenters[2],
        ],
    );
    add(
        "ListWakes",
        None,
        &[(
            Own,
            PEOPLE,
            "key contained-key standard tainted watchdog foreign-admin foreign-run",
        )],
    );
    add("ListArtifacts", None, &[(Own, PEOPLE, THEIRS)]);
    add("GetArtifact ReadLog", None, &[(Own, PEOPLE, "")]);
    add("PromoteArtifact", None, &[(Own, APPROVERS, "")]);

    add(
        "CreateRun",
        None,
        &[(Own, ADMINS, "key contained-key"), (Other, ADMINS, "")],
    );
    add(
        "CancelRun",
        None,
        &[
            (Own, APPROVERS, "key contained-key runner runs"),
            (Other, APPROVERS, "runner runs"),
        ],
    );
    add(
        "PutParcel SubmitRun",
        None,
        &[(Own, ADMINS, ""), (Other, ADMINS, "")],
    );
    add(
        "ClaimRun",
        None,
        &[(Own, "", "key contained-key runner"), (Other, "", "runner")],
    );
    add(
        "RenewLease AppendLog RecordResult ReadParcel",
        None,
        &[(Own, "", "runner")],
    );
    add("GetRun", None, &readers);
    add(
        "ListRuns ListSteps",
        None,
        &[(Own, PEOPLE, &LIVE.replace("bridge", ""))],
    );
    add(
        "SetRuntimeService",
        None,
        &[(Own, APPROVERS, "standard tainted"), (Other, APPROVERS, "")],
    );
    add(
        "ValidatePlan BeginStep FinishStep",
        None,
        &[(Own, "", RUNS)],
    );
    add("RecordRefusal", Some("gateway"), &[(Own, "", RUNS)]);
    add("SettleStep ResumeRun", None, &[(Other, APPROVERS, "")]);
    add("SetBudgets RaiseBudget", None, &[(Own, ADMINS, THEIRS)]);
    add("CorrectCharge", None, &[(Own, ADMINS, THEIRS)]);
    add("SetPaused", None, &[(Own, APPROVERS, THEIRS)]);
    add("ListBudgets runs.ListAudit", None, &[(Own, PEOPLE, THEIRS)]);
    add("runs.VerifyAudit", None, &[(Own, "operator", "")]);
    // These change the runs that the rows above depend on, so they come last.
    add("TaintRun", Some("runs"), &[(Own, "", RUNS)]);
    add("ContainIssue", Some("runs"), &[(Other, APPROVERS, "runs")]);
    add("ClaimRuns", None, &[(Own, "", "key contained-key runner")]);
    add("FinishRun", None, &[(Other, "", "runner")]);
    rows
}

/// A request that is good in itself, so that only who makes it decides whether it is refused.
pub fn request(method: &str, aim: &Aim, cast: &Cast) -> Value {
    let Aim {
        issue,
        agent,
        run,
        spare_run,
        step,
        card,
        injected,
        brokered,
    } = aim;
    let fresh = AnyId::generate().to_string();
    let name = format!("n{}", &fresh[24..]);
    let question = json!({"action": "ACTION_ISSUE_READ", "issue_id": issue});
    let confirmation = json!({"prompt": "Go?"});
    match method {
        "Authorize" => json!({"question": question}),
        "Explain" => json!({"agent_id": agent, "issue_id": issue, "question": question}),
        "Resolve" | "PreviewRun" | "CreateRun" | "MatchBindings" | "AssignIssue" => {
            json!({"agent_id": agent, "issue_id": issue})
        }
        "GetIssuePolicy" | "SetIssuePolicy" | "GetIssue" | "GetReview" | "ListComments"
        | "ReopenIssue" => {
            json!({"issue_id": issue})
        }
        "ListDocuments" | "GetWatchdog" | "SetWatchdog" | "RepairSubtree" | "SetBlockers"
        | "WakeIssue" | "ContainIssue" => {
            json!({"issue_id": issue})
        }
        "PutDocument" | "GetDocument" => json!({"issue_id": issue, "name": "plan"}),
        "DelegateIssue" => {
            json!({"issue": {"title": "child", "parent_id": issue, "assignee_agent_id": agent}, "non_blocking": true})
        }
        "PutParcel" | "ReadParcel" => json!({"run_id": run, "parcel": "PARCEL_INPUT"}),
        "SubmitRun" => json!({"run_id": run, "submission": {"command": ["true"]}}),
        "ClaimRuns" => json!({"only_ready": true}),
        "ApplyConfig" => json!({"agents": [{"name": name}]}),
        "GetAgent" | "GetAgentConfig" => json!({"agent_id": agent}),
        "CreateCompany" => json!({"name": name}),
        "PutPerson" => json!({"person": {"name": name, "role": "ROLE_VIEWER"}}),
        "CreateKey" => json!({"name": name, "owner": {"agent_id": agent}}),
        "RevokeKey" => json!({"key_id": cast.spare_key}),
        "RegisterIssue" => json!({"issue_id": fresh, "parent_issue_id": issue}),
        "GrantRun" => json!({"run_id": fresh, "agent_id": agent, "issue_id": issue, "lease": "1s"}),
        "RenewGrant" => json!({"run_id": run, "lease": "600s"}),
        "EndGrant" => json!({"run_id": fresh, "agent_id": agent, "issue_id": issue}),
        "CreateSecret" => json!({"name": name, "material": {"value": "eA=="}}),
        "RotateSecret" => json!({"secret_id": cast.secret, "material": {"value": "eA=="}}),
        "SetSecretDisabled" | "GetSecret" => json!({"secret_id": cast.secret}),
        "ApplyBindings" => {
            json!({"bindings": [{"name": name, "secret_id": cast.secret, "owner": "OWNER_AGENT", "target_id": cast.spare_agent, "mode": "MODE_FETCHED"}]})
        }
        "DeleteSecret" => json!({"secret_id": fresh}),
        "FetchSecret" => json!({"name": "s"}),
        "InjectSecret" => json!({"binding_id": injected}),
        "BrokerSecret" => {
            json!({"binding_id": brokered, "host": "api.example", "method": "GET", "path": "/"})
        }
        "CreateCard" => {
            json!({"issue_id": issue, "payload": {"request_confirmation": confirmation}})
        }
        "OpenStepCard" => {
            json!({"step_id": fresh, "issue_id": issue, "confirmation": confirmation})
        }
        "GetCard" | "WithdrawCard" => json!({"card_id": card["id"]}),
        "AcceptCard" | "RejectCard" | "RespondToCard" | "SubmitVerdicts" => {
            json!({"card_id": card["id"], "target_digest": card["target_digest"]})
        }
        "CreateIssue" => json!({"title": "child", "parent_id": issue}),
        "UpdateIssue" => json!({"issue_id": issue, "title": "edited"}),
        "MoveIssue" => json!({"issue_id": issue, "status": "ISSUE_STATUS_BACKLOG"}),
        "FinishIssue" => json!({"issue_id": issue, "verdict": "VERDICT_REJECT"}),
        "AddComment" => json!({"issue_id": issue, "body": "text"}),
        "GetArtifact" => json!({"artifact_id": cast.artifact}),
        "PromoteArtifact" => json!({"artifact_id": cast.artifact, "text": "cleaned"}),
        "ClaimRun" | "CancelRun" => json!({"run_id": spare_run}),
        "RenewLease" | "AppendLog" | "ReadLog" | "FinishRun" | "GetRun" | "ResumeRun" => {
            json!({"run_id": run})
        }
        "RecordResult" => json!({"run_id": run, "result": {}}),
        "SetRuntimeService" => json!({"run_id": run, "service": {"name": "none"}}),
        "AcceptTasks" => json!({"issue_id": issue, "card_id": card["id"]}),
        "ExpireCards" => json!({"issue_id": fresh, "expiry": "EXPIRY_ISSUE_CLOSED"}),
        "BeginStep" => json!({"step": {"tool": "shell", "arguments": r#"{"command": "ls"}"#}}),
        "FinishStep" => json!({"step_id": step, "state": "STEP_STATE_SUCCEEDED"}),
        "RecordRefusal" => json!({"action": "egress", "reason": "egress_not_listed"}),
        "SettleStep" => json!({"step_id": step}),
        "SetBudgets" => {
            json!({"budgets": [{"payer": {"level": "LEVEL_COMPANY"}, "lifetime": {"tokens": 1}}]})
        }
        "RaiseBudget" => json!({"payer": {"level": "LEVEL_COMPANY"}, "by": {"tokens": 1}}),
        "SetPaused" => {
            json!({"payer": {"level": "LEVEL_AGENT", "id": cast.spare_agent}, "paused": true})
        }
        "CorrectCharge" => json!({"step_id": step, "tokens": 0}),
        _ => json!({}),
    }
}
