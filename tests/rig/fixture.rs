//! Makes agents, issues, runs, keys and secrets in a cluster, as its admin.

use std::{
    ops::{Deref, DerefMut},
    time::Duration,
};

use paddock_api::{
    Error,
    policy::Runtime,
    runs::{ClaimRunsRequest, claim_runs_response::Event},
    secrets,
};
use prost::Message;
use serde_json::{Value, json};

use super::{Client, Cluster, Text, Topology};

/// A cluster, with helpers that set up what a test needs through the API.
pub struct Fixture(pub Cluster);

/// A claimed run.
#[derive(Clone)]
pub struct Run {
    pub id: String,
    pub issue: String,
    pub token: String,
    /// Calls as the run.
    pub api: Client,
    /// The response of `ClaimRun`.
    pub claimed: Value,
}

/// A company other than the operator's.
pub struct Company {
    pub id: String,
    pub admin: Client,
    /// The token of its admin.
    pub token: String,
}

impl Deref for Run {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.api
    }
}

impl Deref for Fixture {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.0
    }
}

impl DerefMut for Fixture {
    fn deref_mut(&mut self) -> &mut Cluster {
        &mut self.0
    }
}

/// A policy that contains a run in the subtree of the issue `root`.
pub fn contained_in(root: &str) -> Value {
    json!({"boundary": {"root_issue_id": root}})
}

impl Fixture {
    pub async fn new() -> Self {
        Self::with_topology(Topology::default()).await
    }

    pub async fn with_topology(shape: Topology) -> Self {
        Self(Cluster::start(shape).await)
    }

    /// See [`Cluster::in_process`].
    pub async fn in_process() -> Self {
        Self(Cluster::in_process().await)
    }

    /// Calls as one of Paddock's own services.
    pub fn service(&self, name: &str) -> Client {
        self.bare.as_caller(&self.token(name))
    }

    /// Applies one item of configuration and returns its id. `kind` is a field of
    /// `ApplyConfigRequest`, such as `projects` or `agents`.
    pub async fn declare(&self, kind: &str, config: Value) -> String {
        let reply = self.admin.ok("ApplyConfig", json!({kind: [config]})).await;
        reply["applied"][0]["id"].text()
    }

    /// Declares an agent with default settings and returns its id. An existing one is reset.
    pub async fn agent(&self, name: &str) -> String {
        self.declare("agents", json!({"name": name})).await
    }

    /// Creates an issue and returns its id.
    pub async fn issue(&self, mut fields: Value) -> String {
        if fields.get("title").is_none() {
            fields["title"] = "work".into();
        }
        self.admin.ok("CreateIssue", fields).await["issue"]["id"].text()
    }

    /// Creates a run that nobody has claimed, and returns its id.
    pub async fn queue(&self, agent: &str, issue: &str, mut fields: Value) -> String {
        fields["agent_id"] = agent.into();
        fields["issue_id"] = issue.into();
        self.admin.ok("CreateRun", fields).await["run"]["id"].text()
    }

    /// The runtime that a runner reports when it can contain a run.
    pub fn sandbox() -> Value {
        json!({"driver": "sandbox", "workspace_mode": "isolated_workspace", "can_isolate": true})
    }

    /// Claims a queued run as the runner.
    pub async fn claim(&self, id: &str, lease: &str) -> Result<Run, Error> {
        let claim = json!({"run_id": id, "runtime": Self::sandbox(), "lease": lease});
        let claimed = self.service("runner").call("ClaimRun", claim).await?;
        Ok(self.claimed(claimed))
    }

    /// Creates a company besides the operator's.
    pub async fn company(&self, name: &str) -> Company {
        let created = self.admin.ok("CreateCompany", json!({"name": name})).await;
        let token = created["admin_token"].text();
        Company {
            id: created["company_id"].text(),
            admin: self.bare.as_caller(&token),
            token,
        }
    }

    /// Calls as a runner whose key is for these companies.
    pub async fn runner_of(&self, company_ids: &[&str]) -> Client {
        let owner = json!({"service": "SERVICE_RUNNER", "company_ids": company_ids});
        self.keyed(owner).await
    }

    /// Claims a run of a company that is not the operator's.
    pub async fn claim_in(&self, company_id: &str, id: &str) -> Run {
        let claim = json!({
            "run_id": id,
            "runtime": Self::sandbox(),
            "lease": "600s",
            "company_ids": [company_id],
        });
        self.claimed(self.service("runner").ok("ClaimRun", claim).await)
    }

    /// The run in a response of `ClaimRun`.
    pub fn claimed(&self, claimed: Value) -> Run {
        let token = claimed["token"].text();
        Run {
            id: claimed["run"]["id"].text(),
            issue: claimed["run"]["issue_id"].text(),
            api: self.bare.as_caller(&token),
            token,
            claimed,
        }
    }

    /// Claims up to `slots` of the runs that are ready, as `caller`.
    pub async fn dispatch_to(&self, caller: &Client, slots: u32) -> Vec<Run> {
        let request = ClaimRunsRequest {
            runtime: Some(Runtime::sandbox()),
            lease: Duration::from_secs(600).try_into().ok(),
            slots,
            only_ready: true,
            ..Default::default()
        };
        let response = caller.0.runs().claim_runs(request).await.unwrap();
        let mut events = response.into_inner();
        let mut runs = Vec::new();
        while let Some(message) = events.message().await.unwrap() {
            if let Some(Event::Claimed(claimed)) = message.event {
                runs.push(self.claimed(Client::json("ClaimRun", &claimed.encode_to_vec())));
            }
        }
        runs
    }

    /// Claims every run that is ready, as the runner.
    pub async fn dispatch(&self) -> Vec<Run> {
        self.dispatch_to(&self.service("runner"), 1_000).await
    }

    /// Reports that the run's process exited with `code`, and returns the ended run.
    pub async fn exit(&self, run: &Run, code: i32) -> Value {
        let request = json!({"run_id": run.id, "exit_code": code});
        self.service("runner").ok("FinishRun", request).await["run"].take()
    }

    /// Cancels a run as the admin.
    pub async fn cancel(&self, run: &Run) {
        self.admin.ok("CancelRun", json!({"run_id": run.id})).await;
    }

    /// Creates a run with these fields of `CreateRunRequest`, and claims it.
    pub async fn run_with(&self, agent: &str, issue: &str, fields: Value) -> Run {
        let id = self.queue(agent, issue, fields).await;
        self.claim(&id, "600s").await.unwrap()
    }

    /// Creates a run and claims it.
    pub async fn run(&self, agent: &str, issue: &str) -> Run {
        self.run_with(agent, issue, json!({})).await
    }

    /// Creates an issue with the fields `issue`, and a claimed run of the agent `agent_name` on it.
    pub async fn run_on_new_issue(&self, agent_name: &str, issue: Value) -> Run {
        let issue = self.issue(issue).await;
        self.run_of(agent_name, &issue, json!({})).await
    }

    /// Declares the agent `agent_name` with default settings, and claims a new run of it.
    pub async fn run_of(&self, agent_name: &str, issue: &str, fields: Value) -> Run {
        let agent = self.agent(agent_name).await;
        self.run_with(&agent, issue, fields).await
    }

    /// Starts a standard lead on a new issue, and a contained reviewer on a child of it.
    pub async fn review(&self) -> (Run, Run) {
        let parent = self.issue(json!({})).await;
        let child = json!({"parent_id": parent, "contain": true});
        let child = self.issue(child).await;
        let lead = self.run(&self.agent("lead").await, &parent).await;
        let reviewer = self.run(&self.agent("reviewer").await, &child).await;
        (lead, reviewer)
    }

    /// Creates a key, and returns its id and its token.
    pub async fn key(&self, owner: Value) -> (String, String) {
        let request = json!({"name": "test", "owner": owner});
        let created = self.admin.ok("CreateKey", request).await;
        (created["key"]["id"].text(), created["token"].text())
    }

    /// Calls with a new key of `owner`.
    pub async fn keyed(&self, owner: Value) -> Client {
        let (_, token) = self.key(owner).await;
        self.bare.as_caller(&token)
    }

    /// Calls as a new person who has this role.
    pub async fn person(&self, name: &str, role: &str) -> Client {
        let request = json!({"person": {"name": name, "role": role}});
        let reply = self.admin.ok("PutPerson", request).await;
        let owner = json!({"person_id": reply["person"]["id"]});
        self.keyed(owner).await
    }

    /// Creates a secret and returns its id.
    pub async fn secret(&self, name: &str, value: &str) -> String {
        let source = Some(secrets::material::Source::Value(value.into()));
        let request = secrets::CreateSecretRequest {
            name: name.into(),
            material: Some(secrets::Material {
                source,
                headers: Vec::new(),
            }),
            ..Default::default()
        };
        let created = self.admin.0.secrets().create_secret(request).await;
        created.unwrap().into_inner().secret.unwrap().id
    }

    /// Binds a secret to an agent, unless `fields` names another owner. Returns the binding's id.
    pub async fn bind(&self, name: &str, secret: &str, target: &str, mut fields: Value) -> String {
        fields["name"] = name.into();
        fields["secret_id"] = secret.into();
        fields["target_id"] = target.into();
        if fields.get("owner").is_none() {
            fields["owner"] = "OWNER_AGENT".into();
        }
        let request = json!({"bindings": [fields]});
        self.admin.ok("ApplyBindings", request).await["bindings"][0]["id"].text()
    }

    /// Creates a confirmation card as `creator`.
    pub async fn card(creator: &Client, issue: &str, audience: Value) -> Value {
        let payload = json!({"request_confirmation": {"prompt": "Go ahead?"}});
        let request = json!({"issue_id": issue, "payload": payload, "audience": audience});
        creator.ok("CreateCard", request).await["card"].take()
    }
}
