//! The companies of the mixed model, and the real gateway in front of each run.

use std::fs;

use base64::{Engine, engine::general_purpose::STANDARD};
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
    rig::{Answer, Client, Fixture, Provider, Run, Text},
};

const AGENTS: usize = 3;
/// Every tool is of this class.
pub const TOOL_CLASS: &str = "test";

pub struct Agent {
    pub id: String,
    /// The ids of its two bindings of the company's secret.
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

/// A live run's ways to the outside, through its gateway.
pub struct Egress {
    /// Reaches its company's brokered host through the proxy.
    pub url: String,
    pub mcp: Session,
}

impl Company {
    /// The operator's company.
    pub async fn first(fixture: &Fixture) -> Self {
        Self::set_up(fixture.admin.clone(), "credential-of-the-first").await
    }

    pub async fn second(fixture: &Fixture) -> Self {
        let admin = fixture.company("other").await.admin;
        Self::set_up(admin, "credential-of-the-second").await
    }

    async fn set_up(admin: Client, credential: &str) -> Self {
        admin.ok("ApplyConfig", json!({"tools": tools()})).await;
        let config = json!({"projects": [{"name": "p"}]});
        let project = admin.ok("ApplyConfig", config).await["applied"][0]["id"].text();

        let host = Provider::start(|_| Answer::plain(200, "done"));
        let secret = json!({"name": "s", "material": {"value": STANDARD.encode(credential)}});
        let secret = admin.ok("CreateSecret", secret).await["secret"]["id"].text();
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

    pub async fn start_gateway(&self, fixture: &Fixture, run: &Run) -> Egress {
        // The hosts of both companies are on loopback, so this proxy is open to private addresses
        // for both.
        let settings = Settings {
            mcp: self.mcp.clone(),
            ..Settings::default()
        };
        let (_, address) = Gateway::serve_launch(fixture, run, &Launch::default(), settings).await;
        Egress {
            url: format!("http://{address}/{}/notes", self.host.host),
            mcp: Session::open(&address).await,
        }
    }
}

fn tools() -> Value {
    json!([
        {"name": "think", "class": TOOL_CLASS, "action": "TOOL_ACTION_READ"},
        {
            "name": "host__browse",
            "class": TOOL_CLASS,
            "action": "TOOL_ACTION_READ",
            "untrusted_output": true,
        },
        {
            "name": "host__send",
            "class": TOOL_CLASS,
            "action": "TOOL_ACTION_EXTERNAL",
            "risk": "RISK_LOW",
            "outside_effect": true,
        },
    ])
}

async fn declare_agent(admin: &Client, name: &str, secret: &str, host: &Provider) -> Agent {
    let config = json!({"agents": [{"name": name}]});
    let id = admin.ok("ApplyConfig", config).await["applied"][0]["id"].text();
    let injected = json!({
        "name": format!("{name}-injected"),
        "secret_id": secret,
        "owner": "OWNER_AGENT",
        "target_id": id,
        "mode": "MODE_INJECTED",
        "env_name": "KEY",
    });
    let brokered = json!({
        "name": format!("{name}-brokered"),
        "secret_id": secret,
        "owner": "OWNER_AGENT",
        "target_id": id,
        "route": {"host": host.host, "methods": ["POST"], "paths": ["/"], "plaintext": true},
    });
    let request = json!({"bindings": [injected, brokered]});
    let bindings = admin.ok("ApplyBindings", request).await["bindings"].take();
    Agent {
        id,
        injected: bindings[0]["id"].text(),
        brokered: bindings[1]["id"].text(),
    }
}
