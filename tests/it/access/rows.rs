//! For each method, who may call it and a good request. This is written by hand from the rules, and
//! never generated, so that it can disagree with the code.

use paddock_trust::{AnyId, Id};
use serde_json::{Value, json};

use super::identities::{Identities, Resources};

/// Whose resources a request names.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    /// The caller's own issue, agent, run or binding. For a person, those of the standard run.
    Own,
    /// Those of the parent of the caller's issue.
    Parent,
    /// Those of an unrelated issue and agent.
    Other,
}

/// Who may call one method on one target.
pub struct Row {
    pub method: &'static str,
    pub target: Target,
    /// The service whose credential goes with every caller's.
    pub via: Option<&'static str>,
    /// The names of the identities that may. Everyone else must be refused.
    pub allowed: Vec<&'static str>,
}

// Groups of identities. Here and below, names are separated by spaces.
const ADMINS: &str = "operator admin";
const APPROVERS: &str = "operator admin approver";
const PEOPLE: &str = "operator admin approver viewer";
/// It is allowed where the call only lists or creates things in its own company.
const FOREIGN_ADMIN: &str = "foreign-admin";
/// Every valid credential but those of our own people and of the services.
const LIVE: &str = "key contained-key standard tainted contained bridge skill-test watchdog \
                    foreign-admin foreign-run";
const RUNS: &str = "standard tainted contained skill-test watchdog foreign-run";
const SERVICES: &str = "secrets interactions runs runner gateway";
const UNAUTHENTICATED: &str = "anonymous expired revoked ended";

/// All the rows, in the order in which they are tried.
pub fn rows() -> Vec<Row> {
    let mut table = Table::default();
    policy_rows(&mut table);
    secrets_rows(&mut table);
    interactions_rows(&mut table);
    issue_rows(&mut table);
    run_rows(&mut table);
    disruptive_rows(&mut table);
    let mut rows = Vec::new();
    for group in &table.0 {
        for method in group.methods.split_whitespace() {
            rows.extend(group.rows_of(method));
        }
    }
    rows
}

#[derive(Default)]
struct Table(Vec<MethodGroup>);

impl Table {
    fn methods(&mut self, methods: &'static str) -> &mut MethodGroup {
        self.0.push_mut(MethodGroup {
            methods,
            via: None,
            allowed: Vec::new(),
        })
    }
}

/// Methods that have the same rows. A target that is not given is not tried.
struct MethodGroup {
    methods: &'static str,
    via: Option<&'static str>,
    allowed: Vec<(Target, &'static [&'static str])>,
}

impl MethodGroup {
    /// Says that the methods are internal, and that calls to them are passed on by `service`.
    fn via(&mut self, service: &'static str) -> &mut Self {
        self.via = Some(service);
        self
    }

    fn own(&mut self, allowed: &'static [&'static str]) -> &mut Self {
        self.allowed.push((Target::Own, allowed));
        self
    }

    fn parent(&mut self, allowed: &'static [&'static str]) -> &mut Self {
        self.allowed.push((Target::Parent, allowed));
        self
    }

    fn other(&mut self, allowed: &'static [&'static str]) -> &mut Self {
        self.allowed.push((Target::Other, allowed));
        self
    }

    fn rows_of(&self, method: &'static str) -> impl Iterator<Item = Row> {
        self.allowed.iter().map(move |(target, groups)| Row {
            method,
            target: *target,
            via: self.via,
            allowed: groups
                .iter()
                .flat_map(|names| names.split_whitespace())
                .collect(),
        })
    }
}

fn policy_rows(table: &mut Table) {
    table
        .methods("GetCaller Authorize")
        .own(&[PEOPLE, LIVE, SERVICES]);
    table
        .methods("Resolve Explain GetIssuePolicy")
        .own(&[PEOPLE]);
    table.methods("SetIssuePolicy").other(&[ADMINS]);
    table
        .methods("ApplyConfig PutPerson ListKeys")
        .own(&[ADMINS, FOREIGN_ADMIN]);
    table
        .methods(
            "ListProjects ListEnvironments ListTools ListGuardrails \
             ListPrices ListModelFeatures ListPeople policy.ListAudit",
        )
        .own(&[PEOPLE, FOREIGN_ADMIN]);
    table.methods("ListSkills").own(&[
        PEOPLE,
        "key standard tainted watchdog foreign-admin foreign-run",
    ]);
    table.methods("ListAgents").own(&[
        PEOPLE,
        "key contained-key standard tainted contained watchdog foreign-admin foreign-run",
    ]);
    table
        .methods("GetAgent")
        .own(&[
            PEOPLE,
            "key contained-key standard tainted contained watchdog",
        ])
        .other(&[PEOPLE, "standard tainted watchdog"]);
    table
        .methods("GetAgentConfig")
        .own(&[PEOPLE, "key standard tainted watchdog"])
        .other(&[PEOPLE]);
    table
        .methods("CreateSignInCode SignOut")
        .own(&[PEOPLE, FOREIGN_ADMIN]);
    table
        .methods("DescribeSignIn SignIn")
        .own(&[PEOPLE, LIVE, SERVICES, UNAUTHENTICATED]);
    table.methods("CreateKey RevokeKey").own(&[ADMINS]);
    table
        .methods("CreateCompany RotateSigningKey policy.VerifyAudit")
        .own(&["operator"]);
    table.methods("ListCompanies").own(&["operator runner"]);
    table
        .methods("Identify ReadChanges")
        .via("runs")
        .own(&[SERVICES]);
    table
        .methods("RegisterIssue")
        .via("runs")
        .own(&[APPROVERS, "standard tainted contained bridge watchdog"])
        .other(&[APPROVERS]);
    table
        .methods("GrantRun MatchBindings")
        .via("runs")
        .own(&["key contained-key runner"])
        .other(&["runner"]);
    table
        .methods("CheckTargets")
        .via("runs")
        .own(&[PEOPLE, LIVE]);
    table.methods("DescribeTools").via("runs").own(&[RUNS]);
    table.methods("CheckApprover").via("runs").own(&["runs"]);
    table
        .methods("PreviewRun DescribeAgents")
        .via("runs")
        .own(&["runs"]);
    table.methods("RenewGrant").via("runs").own(&["runner"]);
    table
        .methods("EndGrant")
        .via("runs")
        .own(&[APPROVERS, "key contained-key runner runs"])
        .other(&[APPROVERS, "runner runs"]);
}

fn secrets_rows(table: &mut Table) {
    table
        .methods("RewrapSecrets secrets.VerifyAudit")
        .own(&["operator"]);
    table
        .methods("CreateSecret DeleteSecret")
        .own(&[ADMINS, FOREIGN_ADMIN]);
    table
        .methods("RotateSecret SetSecretDisabled")
        .own(&[ADMINS]);
    table.methods("ApplyBindings").own(&[ADMINS, FOREIGN_ADMIN]);
    table
        .methods("GetSecret")
        .own(&[PEOPLE, "standard watchdog"]);
    table
        .methods("ListSecrets")
        .own(&[PEOPLE, "standard watchdog foreign-admin foreign-run"]);
    table
        .methods("ListBindings ListAccessRecords secrets.ListAudit")
        .own(&[PEOPLE, FOREIGN_ADMIN]);
    table.methods("FetchSecret").own(&["standard watchdog"]);
    table
        .methods("InjectSecret")
        .via("runner")
        .own(&["standard contained watchdog"])
        .other(&[]);
    table
        .methods("BrokerSecret")
        .via("gateway")
        .own(&["standard tainted contained skill-test watchdog"])
        .other(&[]);
    table
        .methods("MatchRoutes MatchModelFeatures")
        .via("gateway")
        .own(&[RUNS]);
}

fn interactions_rows(table: &mut Table) {
    table
        .methods("CreateCard")
        .own(&[APPROVERS, "standard tainted skill-test watchdog"])
        .parent(&[APPROVERS])
        .other(&[APPROVERS]);
    table
        .methods("OpenStepCard")
        .via("runs")
        .own(&["standard tainted contained skill-test watchdog"])
        .other(&[]);
    table
        .methods("GetCard")
        .own(&[PEOPLE, "standard tainted skill-test watchdog"])
        .other(&[PEOPLE, "standard tainted watchdog"]);
    table.methods("ListCards WatchCards").own(&[
        PEOPLE,
        "standard tainted skill-test watchdog foreign-admin foreign-run",
    ]);
    table
        .methods("RespondToCard SubmitVerdicts AcceptCard RejectCard")
        .own(&[APPROVERS, "standard watchdog"])
        .parent(&[APPROVERS])
        .other(&[APPROVERS]);
    table
        .methods("WithdrawCard")
        .own(&[APPROVERS, "standard tainted"])
        .parent(&[APPROVERS])
        .other(&[APPROVERS]);
    table
        .methods("FollowEndings ExpireCards")
        .via("runs")
        .own(&["runs"]);
    table
        .methods("interactions.ListAudit")
        .own(&[PEOPLE, FOREIGN_ADMIN]);
    table.methods("interactions.VerifyAudit").own(&["operator"]);
}

fn issue_rows(table: &mut Table) {
    table
        .methods("GetIssue GetReview ListComments GetDocument ListDocuments GetWatchdog")
        .own(&[
            PEOPLE,
            "key contained-key standard tainted contained skill-test watchdog bridge",
        ])
        .parent(&[PEOPLE, "key standard tainted watchdog"])
        .other(&[PEOPLE, "key standard tainted watchdog"]);
    table
        .methods("ListIssues ListSituations")
        .own(&[PEOPLE, LIVE]);
    table
        .methods("CreateIssue")
        .own(&[APPROVERS, "standard tainted contained bridge watchdog"])
        .parent(&[APPROVERS, "bridge"])
        .other(&[APPROVERS]);
    table
        .methods("DelegateIssue")
        .own(&[APPROVERS, "standard tainted contained bridge watchdog"])
        .parent(&[APPROVERS])
        .other(&[APPROVERS]);
    table
        .methods("SetBlockers")
        .own(&[APPROVERS, "standard tainted bridge skill-test watchdog"])
        .parent(&[APPROVERS])
        .other(&[APPROVERS]);
    table
        .methods("SetWatchdog")
        .own(&[APPROVERS, "standard"])
        .parent(&[APPROVERS])
        .other(&[APPROVERS]);
    table
        .methods("WakeIssue")
        .own(&[APPROVERS])
        .parent(&[APPROVERS])
        .other(&[APPROVERS]);
    table
        .methods("AcceptTasks")
        .own(&[APPROVERS, "standard tainted watchdog"])
        .parent(&[APPROVERS])
        .other(&[APPROVERS]);
    table
        .methods("PutDocument RepairSubtree UpdateIssue MoveIssue FinishIssue")
        .own(&[
            APPROVERS,
            "standard tainted contained bridge skill-test watchdog",
        ])
        .parent(&[APPROVERS])
        .other(&[APPROVERS]);
    table
        .methods("ReopenIssue")
        .own(&[APPROVERS, "standard tainted bridge skill-test watchdog"])
        .parent(&[APPROVERS])
        .other(&[APPROVERS]);
    table
        .methods("AssignIssue")
        .own(&[APPROVERS, "standard tainted contained bridge watchdog"])
        .parent(&[APPROVERS])
        .other(&[APPROVERS]);
    table
        .methods("AddComment")
        .own(&[
            APPROVERS,
            "standard tainted contained bridge skill-test watchdog",
        ])
        .parent(&[APPROVERS, "standard tainted"])
        .other(&[APPROVERS]);
    table.methods("ListWakes").own(&[
        PEOPLE,
        "key contained-key standard tainted watchdog foreign-admin foreign-run",
    ]);
    table.methods("ListArtifacts").own(&[PEOPLE, FOREIGN_ADMIN]);
    table.methods("GetArtifact ReadLog").own(&[PEOPLE]);
    table.methods("PromoteArtifact").own(&[APPROVERS]);
}

fn run_rows(table: &mut Table) {
    table
        .methods("CreateRun")
        .own(&[ADMINS, "key contained-key"])
        .other(&[ADMINS]);
    table
        .methods("CancelRun")
        .own(&[APPROVERS, "key contained-key runner runs"])
        .other(&[APPROVERS, "runner runs"]);
    table
        .methods("PutParcel SubmitRun")
        .own(&[ADMINS])
        .other(&[ADMINS]);
    table
        .methods("ClaimRun")
        .own(&["key contained-key runner"])
        .other(&["runner"]);
    table
        .methods("RenewLease AppendLog RecordResult ReadParcel")
        .own(&["runner"]);
    table
        .methods("GetRun")
        .own(&[
            PEOPLE,
            "key contained-key standard tainted contained skill-test watchdog",
        ])
        .parent(&[PEOPLE, "key standard tainted watchdog"])
        .other(&[PEOPLE, "key standard tainted watchdog"]);
    table
        .methods("ListRuns ListSteps")
        .own(&[PEOPLE, "key contained-key", RUNS, FOREIGN_ADMIN]);
    table
        .methods("SetRuntimeService")
        .own(&[APPROVERS, "standard tainted"])
        .other(&[APPROVERS]);
    table
        .methods("ValidatePlan BeginStep FinishStep")
        .own(&[RUNS]);
    table.methods("RecordRefusal").via("gateway").own(&[RUNS]);
    table.methods("SettleStep ResumeRun").other(&[APPROVERS]);
    table
        .methods("SetBudgets RaiseBudget")
        .own(&[ADMINS, FOREIGN_ADMIN]);
    table.methods("CorrectCharge").own(&[ADMINS, FOREIGN_ADMIN]);
    table.methods("SetPaused").own(&[APPROVERS, FOREIGN_ADMIN]);
    table
        .methods("ListBudgets runs.ListAudit")
        .own(&[PEOPLE, FOREIGN_ADMIN]);
    table.methods("runs.VerifyAudit").own(&["operator"]);
}

/// These change the runs that the other rows depend on, so they come last.
fn disruptive_rows(table: &mut Table) {
    table.methods("TaintRun").via("runs").own(&[RUNS]);
    table
        .methods("ContainIssue")
        .via("runs")
        .other(&[APPROVERS, "runs"]);
    table
        .methods("ClaimRuns")
        .own(&["key contained-key runner"]);
    table.methods("FinishRun").other(&["runner"]);
}

/// A request that is good in itself, so that only who makes it decides whether it is refused.
pub fn request(method: &str, resources: &Resources, identities: &Identities) -> Value {
    let Resources {
        issue,
        agent,
        run,
        spare_run,
        step,
        card,
        injected,
        brokered,
    } = resources;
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
            let child = json!({"title": "child", "parent_id": issue, "assignee_agent_id": agent});
            json!({"issue": child, "non_blocking": true})
        }
        "PutParcel" | "ReadParcel" => json!({"run_id": run, "parcel": "PARCEL_INPUT"}),
        "SubmitRun" => json!({"run_id": run, "submission": {"command": ["true"]}}),
        "ClaimRuns" => json!({"only_ready": true}),
        "ApplyConfig" => json!({"agents": [{"name": name}]}),
        "GetAgent" | "GetAgentConfig" => json!({"agent_id": agent}),
        "CreateCompany" => json!({"name": name}),
        "PutPerson" => json!({"person": {"name": name, "role": "ROLE_VIEWER"}}),
        "CreateKey" => json!({"name": name, "owner": {"agent_id": agent}}),
        "RevokeKey" => json!({"key_id": identities.spare_key}),
        "RegisterIssue" => json!({"issue_id": fresh, "parent_issue_id": issue}),
        "GrantRun" => json!({"run_id": fresh, "agent_id": agent, "issue_id": issue, "lease": "1s"}),
        "RenewGrant" => json!({"run_id": run, "lease": "600s"}),
        "EndGrant" => json!({"run_id": fresh, "agent_id": agent, "issue_id": issue}),
        "CreateSecret" => json!({"name": name, "material": {"value": "eA=="}}),
        "RotateSecret" => json!({"secret_id": identities.secret, "material": {"value": "eA=="}}),
        "SetSecretDisabled" | "GetSecret" => json!({"secret_id": identities.secret}),
        "ApplyBindings" => {
            let binding = json!({
                "name": name,
                "secret_id": identities.secret,
                "owner": "OWNER_AGENT",
                "target_id": identities.spare_agent,
                "mode": "MODE_FETCHED",
            });
            json!({"bindings": [binding]})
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
        "GetArtifact" => json!({"artifact_id": identities.artifact}),
        "PromoteArtifact" => json!({"artifact_id": identities.artifact, "text": "cleaned"}),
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
            json!({"payer": {"level": "LEVEL_AGENT", "id": identities.spare_agent}, "paused": true})
        }
        "CorrectCharge" => json!({"step_id": step, "tokens": 0}),
        _ => json!({}),
    }
}
