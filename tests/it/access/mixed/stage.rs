//! The companies of the mixed model, and the real gateway in front of each run.

use std::fs;

use paddock_api::policy::Launch;
use paddock_gateway::Settings;
use paddock_mcp::Servers;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    gateway::{
        Gateway,
        session::{Session, scripted_server},
    },
    rig::{Answer, Client, Provider, Run, Text, World},
};

const AGENTS: usize = 3;
/// Every tool is of this class.
pub const TOOL_CLASS: &str = "test";

pub struct Agent {
    pub id: String,
    pub injected: String,
    pub brokered: String,
}

pub struct Company {
    pub id: String,
    pub admin: Client,
    pub project: String,
    pub agents: Vec<Agent>,
    /// Its brokered host, and the credential that belongs there.
    pub host: Provider,
    pub credential: String,
    mcp: Servers,
    mcp_directory: TempDir,
}

/// A live run's ways to the outside.
pub struct Door {
    /// Of its company's brokered host, through its proxy.
    pub url: String,
    pub mcp: Session,
}

impl Company {
    pub async fn own(world: &World) -> Self {
        Self::set_up(world.admin.clone(), "credential-of-the-first").await
    }

    pub async fn other(world: &World) -> Self {
        let token = world
            .admin
            .ok("CreateCompany", json!({"name": "other"}))
            .await["admin_token"]
            .text();
        Self::set_up(world.bare.as_caller(&token), "credential-of-the-second").await
    }

    async fn set_up(admin: Client, credential: &str) -> Self {
        let tools = json!([
            {"name": "think", "class": TOOL_CLASS, "action": "TOOL_ACTION_READ"},
            {"name": "host__browse", "class": TOOL_CLASS, "action": "TOOL_ACTION_READ", "untrusted_output": true},
            {"name": "host__send", "class": TOOL_CLASS, "action": "TOOL_ACTION_EXTERNAL", "risk": "RISK_LOW", "outside_effect": true},
        ]);
        admin.ok("ApplyConfig", json!({"tools": tools})).await;
        let project = admin
            .ok("ApplyConfig", json!({"projects": [{"name": "p"}]}))
            .await["applied"][0]["id"]
            .text();

        let host = Provider::start(|_| Answer::plain(200, "done"));
        let material = json!({"value": base64::Engine::encode(&base64::engine::general_purpose::STANDARD, credential)});
        let secret = admin
            .ok("CreateSecret", json!({"name": "s", "material": material}))
            .await["secret"]["id"]
            .text();
        let mut agents = Vec::new();
        for number in 0..AGENTS {
            agents.push(declare_agent(&admin, &format!("a{number}"), &secret, &host).await);
        }

        let (mcp, mcp_directory) = scripted_server(&["browse", "send"]).await;
        let id = admin.ok("GetCaller", json!({})).await["identity"]["company_id"].text();
        Self {
            id,
            admin,
            project,
            agents,
            host,
            credential: credential.into(),
            mcp,
            mcp_directory,
        }
    }

    /// A boundary's lists, with everything in the company on them.
    pub fn all_grants(&self) -> Value {
        let agents: Vec<_> = self.agents.iter().map(|agent| &agent.id).collect();
        let bindings: Vec<_> = self
            .agents
            .iter()
            .flat_map(|agent| [&agent.injected, &agent.brokered])
            .collect();
        json!({
            "allowed_agent_ids": {"items": agents},
            "allowed_secret_binding_ids": {"items": bindings},
            "allowed_tool_classes": {"items": [TOOL_CLASS]},
        })
    }

    /// All that has reached its MCP server.
    pub fn mcp_calls(&self) -> String {
        fs::read_to_string(self.mcp_directory.path().join("calls")).unwrap_or_default()
    }

    pub async fn open_door(&self, world: &World, run: &Run) -> Door {
        // The hosts of both companies are on loopback, so this proxy is open to private addresses for both.
        let settings = Settings {
            mcp: self.mcp.clone(),
            ..Settings::default()
        };
        let (_, address) = Gateway::serve_launch(world, run, &Launch::default(), settings).await;
        Door {
            url: format!("http://{address}/{}/notes", self.host.host),
            mcp: Session::open(&address).await,
        }
    }
}

async fn declare_agent(admin: &Client, name: &str, secret: &str, host: &Provider) -> Agent {
    let id = admin
        .ok("ApplyConfig", json!({"agents": [{"name": name}]}))
        .await["applied"][0]["id"]
        .text();
    let route = json!({"host": host.host, "methods": ["POST"], "paths": ["/"], "plaintext": true});
    let bindings = json!([
        {"name": format!("{name}-injected"), "secret_id": secret, "owner": "OWNER_AGENT", "target_id": id, "mode": "MODE_INJECTED", "env_name": "KEY"},
        {"name": format!("{name}-brokered"), "secret_id": secret, "owner": "OWNER_AGENT", "target_id": id, "route": route},
    ]);
    let made = admin
        .ok("ApplyBindings", json!({"bindings": bindings}))
        .await["bindings"]
        .take();
    Agent {
        id,
        injected: made[0]["id"].text(),
        brokered: made[1]["id"].text(),
    }
}
