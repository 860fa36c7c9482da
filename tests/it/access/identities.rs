//! Sets up one caller of each kind, each with an issue, a run and other resources of its own.

use paddock_trust::{AnyId, Id};
use serde_json::{Value, json};

use crate::rig::{Client, Fixture, Run, Text, contained_in, wait_until};

pub const SERVICES: [&str; 5] = ["secrets", "interactions", "runs", "runner", "gateway"];
pub const SECRET_VALUE: &str = "canary-secret-4f1b7c09d2e8";

/// The things that a request can name. They belong together, around one issue.
#[derive(Clone, Default)]
pub struct Resources {
    pub issue: String,
    pub agent: String,
    /// A live run on the issue.
    pub run: String,
    /// A run that can be claimed or ended with no effect on anyone else.
    pub spare_run: String,
    /// A step of the live run.
    pub step: String,
    pub card: Value,
    /// The agent's binding of the secret as an environment variable.
    pub injected: String,
    /// The agent's binding of the secret to a route.
    pub brokered: String,
}

/// One caller.
#[derive(Clone)]
pub struct Identity {
    /// As in the rows and in the matrix's heading.
    pub name: &'static str,
    /// The service that passes its calls on, if one does.
    pub via: Option<&'static str>,
    pub api: Client,
    pub own: Resources,
}

impl Identity {
    fn new(name: &'static str, api: Client, own: &Resources) -> Self {
        Self {
            name,
            via: None,
            api,
            own: own.clone(),
        }
    }

    /// Its name, and that of any service that passes its calls on, as in `contained+runs`.
    pub fn label(&self) -> String {
        match self.via {
            Some(service) => format!("{}+{service}", self.name),
            None => self.name.into(),
        }
    }
}

/// Every kind of caller, and the resources that belong to none of them.
pub struct Identities {
    /// In the order of the matrix's columns.
    pub all: Vec<Identity>,
    /// The parent of everyone's issue.
    pub parent: Resources,
    /// An issue and an agent that have nothing to do with anyone.
    pub other: Resources,
    pub secret: String,
    pub spare_key: String,
    /// An agent that has no runs.
    pub spare_agent: String,
    pub artifact: String,
}

impl Identities {
    pub async fn new(fixture: &Fixture) -> Self {
        let secret = fixture.secret("s", SECRET_VALUE).await;
        let setup = Setup {
            fixture,
            secret: &secret,
        };
        let parent_issue = fixture.issue(json!({})).await;
        let standard = setup.run("standard", &parent_issue).await;
        let contained = setup.run("contained", &parent_issue).await;
        let tainted = setup.run("tainted", &parent_issue).await;
        let ended = setup.run("ended", &parent_issue).await;
        let skill_test = setup.run("skill-test", &parent_issue).await;
        let watchdog = setup.run("watchdog", &parent_issue).await;
        let cancel = json!({"run_id": ended.own.run});
        fixture.admin.ok("CancelRun", cancel).await;

        let other = setup
            .run("other", &fixture.issue(json!({})).await)
            .await
            .own;
        let mut parent = setup.resources("parent", &parent_issue, &other.agent).await;
        parent.run = fixture.queue(&other.agent, &parent_issue, json!({})).await;
        let bridge = setup.bridge(&parent_issue, &standard.own.agent).await;

        // Those who have no resources of their own name the standard run's.
        let usual = standard.own.clone();
        let [expired, revoked] = setup.dead_keys(&usual).await;
        let mut all = Vec::new();
        all.extend(setup.people(&usual).await);
        all.push(setup.agent_key("key", &usual).await);
        all.push(setup.agent_key("contained-key", &contained.own).await);
        all.extend([
            standard,
            tainted,
            contained.clone(),
            bridge,
            skill_test,
            watchdog,
        ]);
        all.extend(setup.foreigners(&usual).await);
        all.push(Identity::new("anonymous", fixture.bare.clone(), &usual));
        all.extend([expired, revoked, ended]);
        for service in SERVICES {
            all.push(Identity::new(service, fixture.service(service), &usual));
        }
        for service in SERVICES {
            all.push(Identity {
                via: Some(service),
                api: contained.api.via(&fixture.token(service)),
                ..contained.clone()
            });
        }

        let artifacts = fixture
            .admin
            .list("ListArtifacts", json!({}))
            .await
            .unwrap();
        let (spare_key, _) = fixture.key(json!({"agent_id": other.agent})).await;
        Self {
            all,
            parent,
            other,
            secret,
            spare_key,
            spare_agent: fixture.agent("spare").await,
            artifact: artifacts[0]["id"].text(),
        }
    }

    /// The identity that has this [label](Identity::label).
    pub fn get(&self, label: &str) -> &Identity {
        self.all.iter().find(|one| one.label() == label).unwrap()
    }
}

struct Setup<'a> {
    fixture: &'a Fixture,
    secret: &'a str,
}

impl Setup<'_> {
    /// Binds the secret to `agent` in each mode, and adds a card and a spare run. The live run and
    /// the step are ids that name nothing.
    async fn resources(&self, name: &str, issue: &str, agent: &str) -> Resources {
        let fixture = self.fixture;
        let fetched = json!({"mode": "MODE_FETCHED"});
        let injected = json!({"mode": "MODE_INJECTED", "env_name": "X"});
        let brokered =
            json!({"route": {"host": "api.example", "methods": ["GET"], "paths": ["/"]}});
        self.bind(format!("{name}-fetched"), agent, fetched).await;
        let spare_issue = fixture.issue(json!({})).await;
        Resources {
            issue: issue.into(),
            agent: agent.into(),
            run: AnyId::generate().to_string(),
            spare_run: fixture.queue(agent, &spare_issue, json!({})).await,
            step: AnyId::generate().to_string(),
            card: Fixture::card(&fixture.admin, issue, json!({"allow_creator": true})).await,
            injected: self.bind(format!("{name}-injected"), agent, injected).await,
            brokered: self.bind(format!("{name}-brokered"), agent, brokered).await,
        }
    }

    async fn bind(&self, name: String, agent: &str, fields: Value) -> String {
        self.fixture.bind(&name, self.secret, agent, fields).await
    }

    /// A live run that has begun a step, on a new child of `parent_issue`. Its name says its kind.
    async fn run(&self, name: &'static str, parent_issue: &str) -> Identity {
        let fixture = self.fixture;
        let issue = fixture.issue(json!({"parent_id": parent_issue})).await;
        let agent = fixture.agent(name).await;
        let mut own = self.resources(name, &issue, &agent).await;
        let mut config = json!({"name": name, "instructions": [{"path": "a", "content": "b"}]});
        if name == "contained" {
            let bindings = json!({"items": [own.injected, own.brokered]});
            config["policy"] = contained_in(&issue);
            config["policy"]["boundary"]["allowed_secret_binding_ids"] = bindings;
        }
        fixture.declare("agents", config).await;

        let fields = match name {
            "tainted" => json!({"tainted": true}),
            "skill-test" => json!({"kind": "RUN_KIND_SKILL_TEST"}),
            "watchdog" => json!({"kind": "RUN_KIND_WATCHDOG"}),
            _ => json!({}),
        };
        let Run { id, api, .. } = fixture.run_with(&agent, &issue, fields).await;
        let begun = api
            .ok("BeginStep", json!({"step": {"tool": "model"}}))
            .await;
        own.run = id;
        own.step = begun["step_id"].text();
        Identity::new(name, api, &own)
    }

    /// A task bridge that has filed an issue, on which a run of `agent` is queued.
    async fn bridge(&self, parent_issue: &str, agent: &str) -> Identity {
        let scope = json!({
            "parent_issue_ids": [parent_issue],
            "allowed_assignee_agent_ids": [agent],
        });
        let api = self.fixture.keyed(json!({"bridge": scope})).await;
        let ticket = json!({"title": "ticket", "parent_id": parent_issue});
        let ticket = api.ok("CreateIssue", ticket).await["issue"]["id"].text();
        let mut own = self.resources("bridge", &ticket, agent).await;
        own.run = self.fixture.queue(agent, &ticket, json!({})).await;
        Identity::new("bridge", api, &own)
    }

    async fn people(&self, own: &Resources) -> [Identity; 4] {
        let fixture = self.fixture;
        [
            Identity::new("operator", fixture.admin.clone(), own),
            Identity::new("admin", fixture.person("ada", "ROLE_ADMIN").await, own),
            Identity::new(
                "approver",
                fixture.person("pat", "ROLE_APPROVER").await,
                own,
            ),
            Identity::new("viewer", fixture.person("vi", "ROLE_VIEWER").await, own),
        ]
    }

    async fn agent_key(&self, name: &'static str, own: &Resources) -> Identity {
        let api = self.fixture.keyed(json!({"agent_id": own.agent})).await;
        Identity::new(name, api, own)
    }

    /// The admin and a run of another company.
    async fn foreigners(&self, own: &Resources) -> [Identity; 2] {
        let company = self.fixture.company("other").await;
        let admin = company.admin;
        let config = json!({"agents": [{"name": "a"}]});
        let agent = admin.ok("ApplyConfig", config).await["applied"][0]["id"].text();
        let issue = admin.ok("CreateIssue", json!({"title": "t"})).await["issue"]["id"].text();
        let run = json!({"agent_id": agent, "issue_id": issue});
        let run = admin.ok("CreateRun", run).await["run"]["id"].text();
        let run = self.fixture.claim_in(&company.id, &run).await;
        [
            Identity::new("foreign-admin", admin, own),
            Identity::new("foreign-run", run.api, own),
        ]
    }

    /// Two keys of the operator: one that has expired, and one that has been revoked.
    async fn dead_keys(&self, own: &Resources) -> [Identity; 2] {
        let fixture = self.fixture;
        let operator = fixture.admin.ok("GetCaller", json!({})).await;
        let owner = json!({"person_id": operator["identity"]["id"]});

        let short_lived = json!({"name": "k", "owner": owner, "ttl": "1s"});
        let token = fixture.admin.ok("CreateKey", short_lived).await["token"].text();
        let expired = fixture.bare.as_caller(&token);
        wait_until("the key expires", async || {
            expired.call("GetCaller", json!({})).await.is_err()
        })
        .await;

        let (key, token) = self.fixture.key(owner).await;
        fixture.admin.ok("RevokeKey", json!({"key_id": key})).await;
        [
            Identity::new("expired", expired, own),
            Identity::new("revoked", fixture.bare.as_caller(&token), own),
        ]
    }
}
