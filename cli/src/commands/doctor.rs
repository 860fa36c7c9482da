//! `paddock doctor`: checks that this machine can run sandboxes, and reports on each coding agent.

use std::{path::PathBuf, process::Command};

use anyhow::{Result, bail, ensure};
use paddock_agents::CodingAgent;
use paddock_api::{
    Channel, Error, interactions::ListCardsRequest, policy::GetCallerRequest,
    runs::ListIssuesRequest, secrets::ListSecretsRequest,
};
use paddock_host::MASTER_KEY;
use paddock_launch::{HostEnvironment, KeySource, ModelKey};
use paddock_sandbox::HostCheck;
use paddock_text::inert_line;
use serde::Serialize;
use serde_json::json;
use tonic::Status;

use super::with_session;
use crate::{failure, options::Options, print::line};

const ABOUT_CREDENTIALS: &str = "\
A coding agent needs an API key, from the provider's usual variable or from a stored secret.
That also works through a proxy that serves the provider's API.
Bedrock, Vertex AI and Azure OpenAI work with their usual variables, or with aws, gcloud or az.
Paddock does not broker a subscription login (ChatGPT, Claude or Google).";

/// Returns the exit code, which is 1 if any check fails.
pub async fn execute(options: &Options) -> Result<i32> {
    let mut checks = paddock_sandbox::diagnose();
    checks.push(check(
        "git",
        git_version(),
        "install git, and put it on PATH",
    ));
    checks.push(check(
        "control plane",
        reach_control_plane(options).await,
        "check PADDOCK_DATA_DIR, PADDOCK_ADDR and PADDOCK_TOKEN",
    ));
    let ok = checks.iter().all(|check| check.ok);
    let agents: Vec<AgentReport> = CodingAgent::ALL.iter().map(AgentReport::of).collect();

    if options.json {
        line(json!({"ok": ok, "checks": checks, "agents": agents}))?;
    } else {
        print_report(&checks, &agents)?;
    }
    Ok(if ok { 0 } else { 1 })
}

fn print_report(checks: &[HostCheck], agents: &[AgentReport]) -> Result<()> {
    for check in checks {
        let status = if check.ok { "ok" } else { "FAIL" };
        print_row(status, check.name, &check.detail)?;
        for step in check.fix.as_deref().unwrap_or_default().lines() {
            line(format_args!("        {step}"))?;
        }
    }
    for agent in agents {
        let status = if agent.ready { "ok" } else { "-" };
        print_row(status, &agent.name, &agent.detail)?;
    }
    line(format_args!("\n{ABOUT_CREDENTIALS}"))
}

fn print_row(status: &str, name: &str, detail: &str) -> Result<()> {
    line(format_args!("{status:5} {name}: {}", inert_line(detail)))
}

/// Makes a check from a result. `fix` is shown only if it failed.
fn check(name: &'static str, result: Result<String>, fix: &str) -> HostCheck {
    match result {
        Ok(detail) => HostCheck {
            name,
            ok: true,
            detail,
            fix: None,
        },
        Err(error) => HostCheck {
            name,
            ok: false,
            detail: failure::sentence(&error),
            fix: Some(fix.to_owned()),
        },
    }
}

fn git_version() -> Result<String> {
    let output = Command::new("git").arg("--version").output()?;
    ensure!(output.status.success(), "`git --version` failed");
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// Checks that all four services answer, and says where they are.
async fn reach_control_plane(options: &Options) -> Result<String> {
    let calling = with_session(options, async |session| call_services(&session.api).await);
    calling.await?;
    if let Some(address) = options.address() {
        return Ok(address);
    }
    options.keys()?.keyring(MASTER_KEY)?;
    let data_dir = options.data_dir()?;
    Ok(format!("embedded, in {}", data_dir.path().display()))
}

async fn call_services(api: &Channel) -> Result<()> {
    api.policy().get_caller(GetCallerRequest {}).await?;

    let request = ListSecretsRequest {
        page_size: 1,
        ..Default::default()
    };
    ensure_service_is_up(api.secrets().list_secrets(request).await)?;

    let request = ListCardsRequest {
        page_size: 1,
        ..Default::default()
    };
    ensure_service_is_up(api.cards().list_cards(request).await)?;

    let request = ListIssuesRequest {
        page_size: 1,
        ..Default::default()
    };
    ensure_service_is_up(api.issues().list_issues(request).await)
}

/// A refusal counts as success here, because a service that refuses a call is up.
fn ensure_service_is_up<T>(result: Result<T, Status>) -> Result<()> {
    match result.map_err(Error::from) {
        Err(error) if !error.is_refusal() => Err(error.into()),
        _ => Ok(()),
    }
}

/// Whether a coding agent is ready to use. One that is not does not make the command fail.
#[derive(Serialize)]
struct AgentReport {
    name: String,
    ready: bool,
    program: Option<PathBuf>,
    /// The environment variable or the program that its credential would come from.
    key: Option<&'static str>,
    has_subscription_login: bool,
    detail: String,
}

impl AgentReport {
    fn of(agent: &CodingAgent) -> Self {
        let program = agent.find(None).map(|installed| installed.program);
        let origin = KeyOrigin::of(*agent);
        let detail = match (&program, &origin) {
            (Err(error), _) => error.to_string(),
            (Ok(program), Ok(origin)) => format!("{}, {}", program.display(), origin.description),
            (Ok(program), Err(problem)) => format!("{}, but {problem}", program.display()),
        };
        let key = origin.ok().map(|origin| origin.name);
        Self {
            name: agent.to_string(),
            ready: program.is_ok() && key.is_some(),
            program: program.ok(),
            key,
            has_subscription_login: agent.has_login(),
            detail,
        }
    }
}

/// Where a review would get a coding agent's credential.
struct KeyOrigin {
    /// The name of a variable or a program.
    name: &'static str,
    description: String,
}

impl KeyOrigin {
    /// Looks for a cloud's tool, but does not run it.
    fn of(agent: CodingAgent) -> Result<Self> {
        let environment = HostEnvironment::of_process();
        match ModelKey::for_coding_agent(agent, None, None, &environment)?.source {
            KeySource::Variable { name, .. } => Ok(Self {
                name,
                description: format!("with the key in {name}"),
            }),
            KeySource::Command(cli) => {
                cli.find(None)?;
                Ok(Self {
                    name: cli.program,
                    description: format!("with a credential from `{cli}`"),
                })
            }
            KeySource::Secret(_) => bail!("no stored secret was asked for"),
        }
    }
}
