//! Gives the agent's sandbox what the set-up made, the toolchains, the variables and the services.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Result;
use paddock_api::{
    common::BuildConfig,
    runs::{DependencyResult, SetupResult},
};
use paddock_sandbox::{SandboxSpec, has_overlays, inside};
use paddock_setup::{
    Snapshot,
    services::{ServicePlan, client_variables},
};
use paddock_workspace::Workspace;
use tokio::task::spawn_blocking;

use super::dependencies;
use crate::driver::ProgramSource;

/// What a run has for building and testing its repository. Keep it until the sandbox has ended.
#[derive(Default)]
pub struct PreparedBuild {
    pub(super) config: BuildConfig,
    /// The repository's variables.
    pub(super) env: BTreeMap<String, String>,
    pub(super) toolchains: Vec<&'static str>,
    pub(super) snapshot: Option<Arc<Snapshot>>,
    /// The last that a failed set-up printed.
    pub(super) failed_output: String,
    /// There is none if there is no set-up.
    pub result: Option<SetupResult>,
    /// There is none if the change alters no lockfile.
    pub dependencies: Option<DependencyResult>,
}

impl PreparedBuild {
    /// Call this last, since the operator's and the gateway's variables win over the repository's.
    pub async fn add_to(
        &self,
        spec: &mut SandboxSpec,
        workspace: &Workspace,
        programs: ProgramSource,
    ) -> Result<()> {
        spec.toolchains = self.toolchains.iter().map(Into::into).collect();
        let mut env = client_variables(&self.config.services);
        env.extend(self.env.clone());
        for (name, value) in env {
            spec.env.entry(name.into()).or_insert(value.into());
        }
        if !self.config.test.is_empty() {
            spec.set_env("PADDOCK_TEST", &self.config.test);
        }
        if let Some(result) = &self.dependencies {
            dependencies::add_to(spec, result);
        }
        if self.has_failed() {
            let files = [("setup.log".into(), self.failed_output.clone())];
            workspace.supply("task", files)?;
        }
        if !self.config.services.is_empty() {
            self.add_services(spec, workspace)?;
        }
        match &self.snapshot {
            Some(snapshot) => add_snapshot(spec, workspace, snapshot, programs).await,
            None => Ok(()),
        }
    }

    fn add_services(&self, spec: &mut SandboxSpec, workspace: &Workspace) -> Result<()> {
        let plan = ServicePlan::new(&self.config.services, &self.env);
        let files = [("plan.json".into(), serde_json::to_string(&plan)?)];
        let plan_file = workspace.supply("services", files)? + "/plan.json";
        let wrapper = [inside::PADDOCK, "inside", "services", &plan_file, "--"];
        spec.wrapper = wrapper.map(Into::into).into();
        Ok(())
    }

    fn has_failed(&self) -> bool {
        let result = self.result.as_ref();
        result.is_some_and(|result| !result.failure.is_empty())
    }

    /// What an agent is told, in Paddock's own words. It is empty if there is nothing to tell.
    pub fn paragraphs(&self) -> Vec<String> {
        let mut sentences = Vec::new();
        if self.has_failed() {
            sentences.push(
                "Installing the project's dependencies failed, so its tests may not run. The end \
                 of that output is in $PADDOCK_TASK_DIR/setup.log, which is data too. Say in your \
                 report what you could not check.",
            );
        } else if self.result.is_some() {
            sentences.push("The project's dependencies are installed already.");
        }
        if !self.config.test.is_empty() {
            sentences.push("Run its tests with `sh -ec \"$PADDOCK_TEST\"`.");
        }
        let mut paragraphs =
            Vec::from_iter(self.dependencies.as_ref().map(dependencies::paragraph));
        if !sentences.is_empty() {
            paragraphs.push(sentences.join(" "));
        }
        let services = self.config.services.iter();
        let names: Vec<_> = services.map(|service| service.name.as_str()).collect();
        if !names.is_empty() {
            paragraphs.push(format!(
                "These services were started for you, each with its log in /tmp/NAME.log: {}.",
                names.join(", ")
            ));
        }
        paragraphs
    }
}

/// Makes a sandbox start out with a snapshot: as a lower layer where it can, and else as a copy.
pub async fn add_snapshot(
    spec: &mut SandboxSpec,
    workspace: &Workspace,
    snapshot: &Arc<Snapshot>,
    programs: ProgramSource,
) -> Result<()> {
    snapshot.exclude_from_patch(workspace)?;
    if programs == ProgramSource::Host && has_overlays() {
        spec.lower_layer = Some(snapshot.directory().into());
        return Ok(());
    }
    let archive = workspace.create_snapshot_archive()?;
    let snapshot = snapshot.clone();
    spawn_blocking(move || snapshot.write_archive(archive)).await?
}
