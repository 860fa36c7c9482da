//! One of each identity, each with things of its own to aim at.

use paddock_trust::{AnyId, Id};
use serde_json::{Value, json};

use crate::rig::{Client, Run, Text, World, contained_in, eventually};

/// What a request is about.
#[derive(Clone, Default)]
pub struct Aim {
    pub issue: String,
    pub agent: String,
    /// A live run on the issue.
    pub run: String,
    /// A run that can be claimed or ended with no effect on anyone else.
    pub spare_run: String,
    /// A step of that live run.
    pub step: String,
    pub card: Value,
    pub injected: String,
    pub brokered: String,
}

#[derive(Clone)]
pub struct Member {
    pub name: String,
    pub api: Client,
    pub own: Aim,
}

pub struct Cast {
    pub members: Vec<Member>,
    /// The parent of everyone's issue.
    pub parent: Aim,
    /// An issue and an agent that have nothing to do with anyone.
    pub other: Aim,
    pub secret: String,
    pub spare_key: String,
    /// It has no runs.
    pub spare_agent: String,
    pub artifact: String,
}

pub const SERVICES: [&str; 5] = ["secrets", "interactions", "runs", "runner", "gateway"];
pub const SECRET_VALUE: &str = "canary-secret-4f1b7c09d2e8";

async fn aim(world: &World, secret: &str, name: &str, issue: &str, agent: &str) -> Aim {
    let route = json!({"route": {"host": "api.example", "methods": ["GET"], "paths": ["/"]}});
    world
        .bind(
            &format!("{name}-fetched"),
            secret,
            agent,
            json!({"mode": "MODE_FETCHED"}),
        )
        .await;
    Aim {
        issue: issue.into(),
        agent: agent.into(),
        run: AnyId::generate().to_string(),
        spare_run: world
            .queue(agent, &world.issue(json!({})).await, json!({}))
            .await,
        step: AnyId::generate().to_string(),
        card: World::card(&world.admin, issue, json!({"allow_creator": true})).await,
        injected: world
            .bind(
                &format!("{name}-injected"),
                secret,
                agent,
                json!({"mode": "MODE_INJECTED", "env_name": "X"}),
            )
            .await,
        brokered: world
            .bind(&format!("{name}-brokered"), secret, agent, route)
            .await,
    }
}

async fn runner(
    world: &World,
    secret: &str,
    name: &str,
    parent: &str,
    fields: Value,
) -> (Run, Aim) {
    let issue = world.issue(json!({"parent_id": parent})).await;
    let agent = world.agent(name).await;
    let aim = aim(world, secret, name, &issue, &agent).await;
    let mut config = json!({"name": name, "instructions": [{"path": "a", "content": "b"}]});
    if name == "contained" {
        config["policy"] = contained_in(&issue);
        config["policy"]["boundary"]["allowed_secret_binding_ids"] =
            json!({"items": [aim.injected, aim.brokered]});
    }
    world.declare("agents", config).await;
    let run = world.run_with(&agent, &issue, fields).await;
    let step = run
        .ok("BeginStep", json!({"step": {"tool": "model"}}))
        .await["step_id"]
        .text();
    (
        run.clone(),
        Aim {
            run: run.id,
            step,
            ..aim
        },
    )
}

impl Cast {
    pub async fn new(world: &World) -> Self {
        let secret = world.secret("s", SECRET_VALUE).await;
        let parent_issue = world.issue(json!({})).await;
        let run = async |name, fields| runner(world, &secret, name, &parent_issue, fields).await;
        let standard = run("standard", json!({})).await;
        let contained = run("contained", json!({})).await;
        let tainted = run("tainted", json!({"tainted": true})).await;
        let ended = run("ended", json!({})).await;
        let skill_test = run("skill-test", json!({"kind": "RUN_KIND_SKILL_TEST"})).await;
        let watchdog = run("watchdog", json!({"kind": "RUN_KIND_WATCHDOG"})).await;
        world
            .admin
            .ok("CancelRun", json!({"run_id": ended.0.id}))
            .await;

        let (_, other) = runner(
            world,
            &secret,
            "other",
            &world.issue(json!({})).await,
            json!({}),
        )
        .await;
        let parent = aim(world, &secret, "parent", &parent_issue, &other.agent).await;
        let parent = Aim {
            run: world.queue(&other.agent, &parent_issue, json!({})).await,
            ..parent
        };

        let bridge = world.keyed(json!({"bridge": {"parent_issue_ids": [parent_issue], "allowed_assignee_agent_ids": [standard.1.agent]}})).await;
        let filed = bridge
            .ok(
                "CreateIssue",
                json!({"title": "ticket", "parent_id": parent_issue}),
            )
            .await["issue"]["id"]
            .text();
        let of_bridge = aim(world, &secret, "bridge", &filed, &standard.1.agent).await;
        let of_bridge = Aim {
            run: world.queue(&standard.1.agent, &filed, json!({})).await,
            ..of_bridge
        };

        let admin_id = world.admin.ok("GetCaller", json!({})).await["identity"]["id"].take();
        let expiring = world
            .admin
            .ok(
                "CreateKey",
                json!({"name": "k", "owner": {"person_id": admin_id}, "ttl": "1s"}),
            )
            .await["token"]
            .text();
        let (revoked_id, revoked) = world.key(json!({"person_id": admin_id})).await;
        world
            .admin
            .ok("RevokeKey", json!({"key_id": revoked_id}))
            .await;
        let their_company = world.company("other").await;
        let outsider = their_company.admin;
        let their_agent = outsider
            .ok("ApplyConfig", json!({"agents": [{"name": "a"}]}))
            .await["applied"][0]["id"]
            .take();
        let their_issue =
            outsider.ok("CreateIssue", json!({"title": "t"})).await["issue"]["id"].take();
        let their_run = outsider
            .ok(
                "CreateRun",
                json!({"agent_id": their_agent, "issue_id": their_issue}),
            )
            .await["run"]["id"]
            .text();

        let usual = &standard.1;
        let mut members = vec![
            ("operator", world.admin.clone(), usual),
            ("admin", world.person("ada", "ROLE_ADMIN").await, usual),
            (
                "approver",
                world.person("pat", "ROLE_APPROVER").await,
                usual,
            ),
            ("viewer", world.person("vi", "ROLE_VIEWER").await, usual),
            (
                "key",
                world.keyed(json!({"agent_id": usual.agent})).await,
                usual,
            ),
            (
                "contained-key",
                world.keyed(json!({"agent_id": contained.1.agent})).await,
                &contained.1,
            ),
            ("standard", standard.0.api.clone(), usual),
            ("tainted", tainted.0.api.clone(), &tainted.1),
            ("contained", contained.0.api.clone(), &contained.1),
            ("bridge", bridge, &of_bridge),
            ("skill-test", skill_test.0.api.clone(), &skill_test.1),
            ("watchdog", watchdog.0.api.clone(), &watchdog.1),
            ("foreign-admin", outsider, usual),
            (
                "foreign-run",
                world.claim_in(&their_company.id, &their_run).await.api,
                usual,
            ),
            ("anonymous", world.bare.clone(), usual),
            ("expired", world.bare.as_caller(&expiring), usual),
            ("revoked", world.bare.as_caller(&revoked), usual),
            ("ended", ended.0.api.clone(), &ended.1),
        ];
        members.extend(SERVICES.map(|service| (service, world.service(service), usual)));
        let mut members: Vec<_> = members
            .into_iter()
            .map(|(name, api, own)| Member {
                name: name.into(),
                api,
                own: own.clone(),
            })
            .collect();
        members.extend(SERVICES.map(|service| Member {
            name: format!("contained+{service}"),
            api: contained.0.via(&world.token(service)),
            own: contained.1.clone(),
        }));

        eventually("the key expires", async || {
            world
                .bare
                .as_caller(&expiring)
                .call("GetCaller", json!({}))
                .await
                .err()
        })
        .await;
        let artifact = world.admin.list("ListArtifacts", json!({})).await.unwrap()[0]["id"].text();
        let spare_key = world.key(json!({"agent_id": other.agent})).await.0;
        let spare_agent = world.agent("spare").await;
        Self {
            members,
            parent,
            other,
            secret,
            spare_key,
            spare_agent,
            artifact,
        }
    }

    pub fn member(&self, name: &str) -> &Member {
        self.members
            .iter()
            .find(|member| member.name == name)
            .unwrap()
    }
}
