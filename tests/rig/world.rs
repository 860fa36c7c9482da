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

use super::{Client, Cluster, Shape, Text};

pub struct World(pub Cluster);

/// A claimed run.
#[derive(Clone)]
pub struct Run {
    pub id: String,
    pub issue: String,
    pub token: String,
    /// Calls as the run.
    pub api: Client,
    pub claimed: Value,
}

pub struct Company {
    pub id: String,
    pub admin: Client,
    /// Its admin's.
    pub token: String,
}

impl Deref for Run {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.api
    }
}

impl Deref for World {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.0
    }
}

impl DerefMut for World {
    fn deref_mut(&mut self) -> &mut Cluster {
        &mut self.0
    }
}

pub fn contained_in(root: &str) -> Value {
    json!({"boundary": {"root_issue_id": root}})
}

impl World {
    pub async fn new() -> Self {
        Self::shaped(Shape::default()).await
    }

    pub async fn shaped(shape: Shape) -> Self {
        Self(Cluster::start(shape).await)
    }

    pub async fn here() -> Self {
        Self(Cluster::here().await)
    }

    /// Calls as one of Paddock's own services.
    pub fn service(&self, name: &str) -> Client {
        self.bare.as_caller(&self.token(name))
    }

    /// `kind` is `projects`, `environments`, `skills` or `agents`.
    pub async fn declare(&self, kind: &str, config: Value) -> String {
        self.admin.ok("ApplyConfig", json!({kind: [config]})).await["applied"][0]["id"].text()
    }

    pub async fn agent(&self, name: &str) -> String {
        self.declare("agents", json!({"name": name})).await
    }

    pub async fn issue(&self, mut fields: Value) -> String {
        fields["title"] = fields.get("title").cloned().unwrap_or("work".into());
        self.admin.ok("CreateIssue", fields).await["issue"]["id"].text()
    }

    pub async fn queue(&self, agent: &str, issue: &str, mut fields: Value) -> String {
        fields["agent_id"] = agent.into();
        fields["issue_id"] = issue.into();
        self.admin.ok("CreateRun", fields).await["run"]["id"].text()
    }

    pub fn sandbox() -> Value {
        json!({"driver": "sandbox", "workspace_mode": "isolated_workspace", "can_isolate": true})
    }

    pub async fn claim(&self, id: &str, lease: &str) -> Result<Run, Error> {
        let claimed = self
            .service("runner")
            .call(
                "ClaimRun",
                json!({"run_id": id, "runtime": Self::sandbox(), "lease": lease}),
            )
            .await?;
        Ok(self.claimed(claimed))
    }

    /// Makes a company besides the operator's.
    pub async fn company(&self, name: &str) -> Company {
        let made = self.admin.ok("CreateCompany", json!({"name": name})).await;
        let token = made["admin_token"].text();
        Company {
            id: made["company_id"].text(),
            admin: self.bare.as_caller(&token),
            token,
        }
    }

    /// Calls as a runner whose key is for these companies.
    pub async fn runner_of(&self, company_ids: &[&str]) -> Client {
        self.keyed(json!({"service": "SERVICE_RUNNER", "company_ids": company_ids}))
            .await
    }

    /// Claims a run of a company that is not the operator's.
    pub async fn claim_in(&self, company_id: &str, id: &str) -> Run {
        let claim = json!({"run_id": id, "runtime": Self::sandbox(), "lease": "600s", "company_ids": [company_id]});
        self.claimed(self.service("runner").ok("ClaimRun", claim).await)
    }

    pub fn claimed(&self, claimed: Value) -> Run {
        let [id, issue, token] = [
            &claimed["run"]["id"],
            &claimed["run"]["issue_id"],
            &claimed["token"],
        ]
        .map(Text::text);
        Run {
            id,
            issue,
            api: self.bare.as_caller(&token),
            token,
            claimed,
        }
    }

    /// What `caller` is given when it asks for the runs that are ready.
    pub async fn dispatch_to(&self, caller: &Client, slots: u32) -> Vec<Run> {
        let runtime = Some(Runtime::sandbox());
        let lease = Duration::from_secs(600).try_into().ok();
        let request = ClaimRunsRequest {
            runtime,
            lease,
            slots,
            only_ready: true,
            ..Default::default()
        };
        let mut events = caller
            .0
            .runs()
            .claim_runs(request)
            .await
            .unwrap()
            .into_inner();
        let mut runs = Vec::new();
        while let Some(message) = events.message().await.unwrap() {
            if let Some(Event::Claimed(claimed)) = message.event {
                runs.push(self.claimed(Client::json("ClaimRun", &claimed.encode_to_vec())));
            }
        }
        runs
    }

    pub async fn dispatch(&self) -> Vec<Run> {
        self.dispatch_to(&self.service("runner"), 1_000).await
    }

    pub async fn exit(&self, run: &Run, code: i32) -> Value {
        self.service("runner")
            .ok("FinishRun", json!({"run_id": run.id, "exit_code": code}))
            .await["run"]
            .take()
    }

    pub async fn run_with(&self, agent: &str, issue: &str, fields: Value) -> Run {
        self.claim(&self.queue(agent, issue, fields).await, "600s")
            .await
            .unwrap()
    }

    pub async fn run(&self, agent: &str, issue: &str) -> Run {
        self.run_with(agent, issue, json!({})).await
    }

    /// A standard lead on a new issue, and a contained reviewer on a child of it.
    pub async fn review(&self) -> (Run, Run) {
        let parent = self.issue(json!({})).await;
        let child = self
            .issue(json!({"parent_id": parent, "contain": true}))
            .await;
        (
            self.run(&self.agent("lead").await, &parent).await,
            self.run(&self.agent("reviewer").await, &child).await,
        )
    }

    /// The key's id and its token.
    pub async fn key(&self, owner: Value) -> (String, String) {
        let made = self
            .admin
            .ok("CreateKey", json!({"name": "test", "owner": owner}))
            .await;
        (made["key"]["id"].text(), made["token"].text())
    }

    pub async fn keyed(&self, owner: Value) -> Client {
        self.bare.as_caller(&self.key(owner).await.1)
    }

    pub async fn person(&self, name: &str, role: &str) -> Client {
        let person = self
            .admin
            .ok("PutPerson", json!({"person": {"name": name, "role": role}}))
            .await;
        self.keyed(json!({"person_id": person["person"]["id"]}))
            .await
    }

    pub async fn secret(&self, name: &str, value: &str) -> String {
        let material = Some(secrets::Material {
            source: Some(secrets::material::Source::Value(value.into())),
        });
        let made = self
            .admin
            .0
            .secrets()
            .create_secret(secrets::CreateSecretRequest {
                name: name.into(),
                material,
                ..Default::default()
            })
            .await;
        made.unwrap().into_inner().secret.unwrap().id
    }

    /// Binds a secret to an agent, unless `fields` names another owner.
    pub async fn bind(&self, name: &str, secret: &str, target: &str, mut fields: Value) -> String {
        fields["name"] = name.into();
        fields["secret_id"] = secret.into();
        fields["target_id"] = target.into();
        fields["owner"] = fields.get("owner").cloned().unwrap_or("OWNER_AGENT".into());
        self.admin
            .ok("ApplyBindings", json!({"bindings": [fields]}))
            .await["bindings"][0]["id"]
            .text()
    }

    /// A confirmation card that `creator` makes.
    pub async fn card(creator: &Client, issue: &str, audience: Value) -> Value {
        let payload = json!({"request_confirmation": {"prompt": "Go ahead?"}});
        creator
            .ok(
                "CreateCard",
                json!({"issue_id": issue, "payload": payload, "audience": audience}),
            )
            .await["card"]
            .take()
    }
}
