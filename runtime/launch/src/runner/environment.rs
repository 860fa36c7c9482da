//! Fills in a sandbox for a claimed run: its variables, its task files, its way to the gateway, and
//! a coding agent's recipe. Secrets come later, in `secrets`.

use std::{
    ffi::{OsStr, OsString},
    time::Instant,
};

use anyhow::Result;
use paddock_api::{common::variable::Source, json};
use paddock_gateway::{Proxy, Settings, java_options};
use paddock_sandbox::{SandboxSpec, inside};
use paddock_workspace::Workspace;
use secrecy::ExposeSecret;

use super::{
    ClaimedRun, Job,
    brief::{self, Network},
    interactive,
    setup::PreparedBuild,
};

/// Returns the sandbox for the run's agent, with all but its secrets.
pub async fn agent_spec(
    job: &Job,
    claimed: &ClaimedRun,
    proxy: &Proxy,
    build: &PreparedBuild,
) -> Result<SandboxSpec> {
    let mut spec = spec_for(job, claimed, build)?;
    add_proxy(&mut spec, &job.workspace, proxy)?;
    add_recipe(&mut spec, job, claimed, proxy, build)?;
    interactive::add_to(&mut spec, job)?;
    let programs = job.driver.programs();
    build.add_to(&mut spec, &job.workspace, programs).await?;
    Ok(spec)
}

/// Returns the job's spec with the run's workspace, variables and task files added.
fn spec_for(job: &Job, claimed: &ClaimedRun, build: &PreparedBuild) -> Result<SandboxSpec> {
    let mut spec = job.spec.clone();
    for variable in &claimed.launch.env {
        if let Some(Source::Value(value)) = &variable.source {
            spec.set_env(&variable.name, value);
        }
    }
    for service in &claimed.launch.services {
        if let Some(program) = service.command.first() {
            spec.tools.push(program.into());
        }
    }
    job.workspace.configure(&mut spec);

    let task_directory = job.workspace.supply("task", task_files(claimed, build)?)?;
    spec.set_env("PADDOCK_ADDR", format!("unix:{}", inside::API_SOCKET))
        .set_env("PADDOCK_TOKEN", claimed.token.expose_secret())
        .set_env("PADDOCK_RUN_ID", &claimed.run.id)
        .set_env("PADDOCK_ISSUE_ID", &claimed.issue.id)
        .set_env("PADDOCK_PARENT_ISSUE_ID", &claimed.issue.parent_id)
        .set_env("PADDOCK_WAKE_REASONS", brief::wake_reasons(claimed))
        .set_env("PADDOCK_TASK_DIR", task_directory);
    Ok(spec)
}

/// The path and content of each file in `$PADDOCK_TASK_DIR`.
fn task_files(claimed: &ClaimedRun, build: &PreparedBuild) -> Result<Vec<(String, String)>> {
    let mut files = Vec::new();
    for file in &claimed.launch.instructions {
        files.push((format!("instructions/{}", file.path), file.content.clone()));
    }
    for skill in &claimed.launch.skills {
        let content = format!(
            "---\nname: {}\ndescription: {:?}\n---\n\n{}",
            skill.name, skill.description, skill.instructions
        );
        files.push((format!("skills/{}/SKILL.md", skill.name), content));
    }
    let wakes = claimed.wakes.iter().map(json::of);
    let wakes = wakes.collect::<Result<serde_json::Value, _>>()?;
    files.push(("brief.md".into(), brief::brief(claimed, build)));
    files.push(("wakes.json".into(), wakes.to_string()));
    Ok(files)
}

/// What the operator adds to the gateway of this run.
pub fn gateway_settings(job: &Job, claimed: &ClaimedRun) -> Settings {
    let options = &job.options;
    let coding_agent = job.coding_agent.as_ref();
    let must_report = coding_agent.is_some() && job.interaction.is_none();
    Settings {
        features: options.model_features.clone(),
        expects_hook: coding_agent.is_some_and(|setup| setup.hook.is_some()),
        needs_model: coding_agent.is_some(),
        wrap_up_by: must_report.then(|| Instant::now() + claimed.timeout()),
        mcp: options.mcp.clone().unwrap_or_default(),
        ..network_settings(job, claimed)
    }
}

/// The part of those settings that a set-up gets too: the hosts that may be reached.
pub fn network_settings(job: &Job, claimed: &ClaimedRun) -> Settings {
    let options = &job.options;
    let launch = &claimed.launch;
    let company_is_listed = options.private_hosts_for.iter().any(|company| {
        *company == launch.company_name || company.eq_ignore_ascii_case(&launch.company_id)
    });
    Settings {
        egress: options.egress.clone(),
        private: options.private_hosts.clone(),
        public_only: !launch.operators_company && !company_is_listed,
        ..Settings::default()
    }
}

/// Points the sandbox's programs at `proxy`, and has them trust its certificate.
pub fn add_proxy(spec: &mut SandboxSpec, workspace: &Workspace, proxy: &Proxy) -> Result<()> {
    let Some(certificate) = proxy.certificate() else {
        return Ok(());
    };
    let trust_store = proxy.java_trust_store().unwrap_or_default();
    let files = [
        ("ca.pem".into(), certificate.as_bytes()),
        ("ca.p12".into(), trust_store),
    ];
    let directory = workspace.supply("gateway", files)?;
    for (name, value) in proxy.variables(inside::PROXY, &format!("{directory}/ca.pem")) {
        spec.env.entry(name.into()).or_insert(value.into());
    }
    add_java_options(spec, &format!("{directory}/ca.p12"));
    Ok(())
}

/// Puts the gateway's options before the run's own, since a JVM takes the last of each.
fn add_java_options(spec: &mut SandboxSpec, trust_store_path: &str) {
    const VARIABLE: &str = "JAVA_TOOL_OPTIONS";
    let mut options = OsString::from(java_options(inside::PROXY, trust_store_path));
    if let Some(own) = spec.env.get(OsStr::new(VARIABLE)) {
        options.push(" ");
        options.push(own);
    }
    spec.set_env(VARIABLE, options);
}

/// If the job's program is a coding agent, adds its arguments, variables and settings.
fn add_recipe(
    spec: &mut SandboxSpec,
    job: &Job,
    claimed: &ClaimedRun,
    proxy: &Proxy,
    build: &PreparedBuild,
) -> Result<()> {
    let Some(setup) = &job.coding_agent else {
        return Ok(());
    };
    let network = if job.options.egress.is_empty() && claimed.launch.egress.is_empty() {
        Network::None
    } else {
        Network::ListedHosts
    };
    let models = proxy.models(inside::PROXY);
    let recipe = match &job.interaction {
        Some(interaction) => interaction.recipe(setup, &models, &job.workspace)?,
        None => {
            let prompt = brief::prompt(claimed, &job.workspace, build, network);
            setup.recipe(&models, &prompt)?
        }
    };
    job.workspace.supply("home", recipe.files)?;
    for argument in recipe.arguments {
        spec.command.push(argument.into());
    }
    for (name, value) in recipe.variables {
        spec.env.entry(name.into()).or_insert(value.into());
    }
    Ok(())
}
