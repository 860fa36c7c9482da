//! `paddock doctor`.

use anyhow::{Result, ensure};
use paddock_agents::CodingAgent;
use paddock_api::{
    Error, interactions::ListCardsRequest, policy::GetCallerRequest, runs::ListIssuesRequest,
    secrets::ListSecretsRequest,
};
use paddock_sandbox::Check;

use serde::Serialize;

use super::with_session;
use crate::{
    failure,
    print::line,
    session::{Options, Session},
};

fn check(name: &'static str, outcome: Result<String>, fix: &str) -> Check {
    match outcome {
        Ok(detail) => Check {
            name,
            ok: true,
            detail,
            fix: None,
        },
        Err(error) => Check {
            name,
            ok: false,
            detail: failure::sentence(&error),
            fix: Some(fix.to_owned()),
        },
    }
}

fn git() -> Result<String> {
    let version = std::process::Command::new("git")
        .arg("--version")
        .output()?;
    ensure!(version.status.success(), "`git --version` failed");
    Ok(String::from_utf8_lossy(&version.stdout).trim().to_owned())
}

async fn control_plane(options: &Options) -> Result<String> {
    with_session(options, async |Session { api, .. }| {
        api.policy().get_caller(GetCallerRequest {}).await?;
        let answers = [
            api.secrets()
                .list_secrets(ListSecretsRequest {
                    page_size: 1,
                    ..Default::default()
                })
                .await
                .err(),
            api.cards()
                .list_cards(ListCardsRequest {
                    page_size: 1,
                    ..Default::default()
                })
                .await
                .err(),
            api.issues()
                .list_issues(ListIssuesRequest {
                    page_size: 1,
                    ..Default::default()
                })
                .await
                .err(),
        ];
        // A service that refuses is up.
        answers
            .into_iter()
            .flatten()
            .map(Error::from)
            .find(|error| !error.is_refusal())
            .map_or(Ok(()), |error| Err(error.into()))
    })
    .await?;
    if options.address().is_none() {
        options.keys()?.keyring(paddock_host::MASTER_KEY)?;
    }
    options.address().map_or_else(
        || {
            Ok(format!(
                "embedded, in {}",
                options.data_dir()?.path().display()
            ))
        },
        Ok,
    )
}

/// An agent that is missing or has no key is no fault of the host's, so it fails nothing.
#[derive(Serialize)]
struct Agent {
    name: String,
    ready: bool,
    program: Option<std::path::PathBuf>,
    /// The variable that its key would come from.
    key: Option<&'static str>,
    has_subscription_login: bool,
    detail: String,
}

fn agent(client: &CodingAgent) -> Agent {
    let found = client.find(None);
    let key = client
        .apis()
        .iter()
        .find_map(|api| paddock_launch::key_variable(*api));
    let detail = match (&found, key) {
        (Err(error), _) => error.to_string(),
        (Ok(found), Some(key)) => format!("{}, with the key in {key}", found.program.display()),
        (Ok(found), None) => format!(
            "{}, but {}",
            found.program.display(),
            paddock_launch::missing_key_message(*client)
        ),
    };
    Agent {
        name: client.to_string(),
        ready: found.is_ok() && key.is_some(),
        program: found.ok().map(|found| found.program),
        key,
        has_subscription_login: client.has_login(),
        detail,
    }
}

const LOGINS: &str = "An API key works, from the provider's usual variable or a stored secret, also for a proxy that speaks its API.
A subscription login (ChatGPT, Claude or Google), Bedrock and Vertex AI do not: the agent would have to hold the credential.";

pub async fn execute(options: &Options) -> Result<i32> {
    let mut checks = paddock_sandbox::diagnose();
    checks.push(check("git", git(), "install git, and put it on PATH"));
    checks.push(check(
        "control plane",
        control_plane(options).await,
        "check PADDOCK_DATA_DIR, PADDOCK_ADDR and PADDOCK_TOKEN",
    ));
    let ok = checks.iter().all(|check| check.ok);
    let agents: Vec<_> = CodingAgent::ALL.iter().map(agent).collect();
    if options.json {
        line(serde_json::json!({"ok": ok, "checks": checks, "agents": agents}))?;
    } else {
        for Check {
            name,
            ok,
            detail,
            fix,
        } in &checks
        {
            line(format_args!(
                "{:5} {name}: {}",
                if *ok { "ok" } else { "FAIL" },
                paddock_text::inert_line(detail)
            ))?;
            fix.iter()
                .flat_map(|fix| fix.lines())
                .try_for_each(|step| line(format_args!("        {step}")))?;
        }
        for Agent {
            name,
            ready,
            detail,
            ..
        } in &agents
        {
            line(format_args!(
                "{:5} {name}: {}",
                if *ready { "ok" } else { "-" },
                paddock_text::inert_line(detail)
            ))?;
        }
        line(format_args!("\n{LOGINS}"))?;
    }
    Ok(i32::from(!ok))
}
