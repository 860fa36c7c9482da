//! Decides a claimed run's workspace, load guard and limits.

use std::{fs::File, path::PathBuf, sync::Arc};

use anyhow::Result;
use paddock_agents::load_guard;
use paddock_api::{
    field,
    runs::{self, Submission},
};
use paddock_launch::{ClaimedRun, Job, JobBuild, Output, OutputTarget, PrepareJob};
use paddock_setup::RepositoryBuild;
use paddock_workspace::{SourceRepository, Workspace, WorkspaceOptions};
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use crate::{RunnerService, program};

/// A run's workspace, and what is known of where it came from.
struct PreparedWorkspace {
    workspace: Workspace,
    /// The repository on this host, unless the workspace was sent here.
    checkout: Option<PathBuf>,
    /// There is none if the client that submitted the run wants no set-up.
    build: Option<RepositoryBuild>,
    /// A line for the run's log.
    note: Option<String>,
}

impl PrepareJob for RunnerService {
    async fn prepare(
        &self,
        claimed: &ClaimedRun,
        input: Option<File>,
        stop: CancellationToken,
    ) -> Result<Job> {
        let prepared = match input {
            Some(input) => self.receive_workspace(input).await?,
            None => self.check_out(claimed).await?,
        };
        let asked = submitted_or_declared(claimed);
        let checkout = prepared.checkout.as_deref();
        let program = program::choose(&self.settings, claimed, &asked, checkout)?;

        let mut options = self.settings.sandbox.clone();
        options.egress.extend(asked.egress);
        options.hidden.extend(self.repositories.local_paths());
        let mut spec = program.spec;
        options.apply_to(&mut spec);
        lower(&mut spec.limits.memory_bytes, asked.memory_bytes);
        lower(&mut spec.limits.disk_bytes, asked.disk_bytes);
        lower(&mut options.max_output_bytes, asked.output_bytes);
        let build = prepared.build.map(|repository| JobBuild {
            repository,
            cache: self.settings.setup_cache.clone(),
            staging_directory: self.settings.staging_directory.clone(),
        });
        Ok(Job {
            build: build.map(Arc::new),
            driver: self.settings.driver.clone(),
            spec,
            image: asked.image,
            workspace: prepared.workspace,
            notes: Vec::from_iter(prepared.note),
            coding_agent: program.coding_agent,
            interaction: None,
            options,
            output: Output::to(OutputTarget::Nowhere),
            stop,
        })
    }
}

/// How a submitted run asked to be started, or else how its agent is declared.
fn submitted_or_declared(claimed: &ClaimedRun) -> Submission {
    claimed.submission.clone().unwrap_or_else(|| Submission {
        command: claimed.launch.command.clone(),
        client: claimed.launch.client.clone(),
        model: claimed.launch.model.clone(),
        ..Default::default()
    })
}

/// Lets a run lower one of the operator's limits, and never raise it.
fn lower(limit: &mut u64, asked: Option<u64>) {
    if let Some(asked) = asked {
        *limit = asked.min(*limit);
    }
}

impl RunnerService {
    /// Unpacks the workspace that was sent with a submitted run.
    async fn receive_workspace(&self, input: File) -> Result<PreparedWorkspace> {
        let staging = self.settings.staging_directory.clone();
        let receive = move || {
            let workspace = Workspace::receive(input, &staging)?;
            Ok(PreparedWorkspace {
                build: RepositoryBuild::detach_from(&workspace, &staging)?,
                workspace,
                checkout: None,
                note: None,
            })
        };
        spawn_blocking(receive).await?
    }

    /// Stages the commit that the run's issue names, from one of this runner's repositories.
    async fn check_out(&self, claimed: &ClaimedRun) -> Result<PreparedWorkspace> {
        let staging = &self.settings.staging_directory;
        let wanted = claimed.issue.workspace.clone().unwrap_or_default();
        let mut source = self.repositories.source(&wanted, staging).await?;
        let note = choose_base(&mut source, &wanted, claimed).await?;
        let options = WorkspaceOptions {
            load_guarded: self.settings.load_agent_files && may_load_agent_files(claimed, &wanted),
            ..WorkspaceOptions::default()
        };
        let (workspace, build) = tokio::join!(
            source.prepare(staging, load_guard(), options),
            RepositoryBuild::read(&source, &self.settings.user_config),
        );
        Ok(PreparedWorkspace {
            workspace: workspace?,
            build: Some(build?),
            checkout: Some(source.root),
            note,
        })
    }
}

/// Whether the issue is about a pull request or a ref, and not about the repository's own HEAD.
fn names_change(wanted: &runs::Workspace) -> bool {
    wanted.pull > 0 || !wanted.r#ref.is_empty()
}

/// The load guard is lifted only for a trusted run on content that the operator has accepted.
fn may_load_agent_files(claimed: &ClaimedRun, wanted: &runs::Workspace) -> bool {
    claimed.is_trusted() && !names_change(wanted)
}

/// Finds the base of a ref or a pull request that names none. A review cannot do without one. Other
/// work can, and for that this returns a note for its log instead.
async fn choose_base(
    source: &mut SourceRepository,
    wanted: &runs::Workspace,
    claimed: &ClaimedRun,
) -> Result<Option<String>> {
    if source.base.is_some() || !names_change(wanted) || wanted.repository == field::NO_REPOSITORY {
        return Ok(None);
    }
    let needs_base = claimed.is_contained() || wanted.pull > 0;
    match source.choose_base().await {
        Ok(()) => Ok(None),
        Err(error) if error.is_uncertain_base() && !needs_base => {
            Ok(Some(format!("this run has no base and no diff: {error}")))
        }
        Err(error) => Err(error.into()),
    }
}

#[cfg(test)]
mod tests {
    use paddock_api::{
        common::Preset,
        runs::{ClaimRunResponse, Run},
    };

    use super::*;

    fn claimed(preset: Preset) -> ClaimedRun {
        let mut run = Run::default();
        run.set_preset(preset);
        ClaimedRun::from(ClaimRunResponse {
            run: Some(run),
            ..Default::default()
        })
    }

    #[test]
    fn only_a_trusted_run_on_head_may_load_agent_files() {
        let head = runs::Workspace::default();
        let mut standard = claimed(Preset::Standard);
        assert!(may_load_agent_files(&standard, &head));

        let mut pull = head.clone();
        pull.pull = 7;
        assert!(!may_load_agent_files(&standard, &pull));
        let mut branch = head.clone();
        branch.r#ref = "feature".into();
        assert!(!may_load_agent_files(&standard, &branch));

        let contained = claimed(Preset::LowTrustReview);
        assert!(!may_load_agent_files(&contained, &head));
        standard.run.tainted = true;
        assert!(!may_load_agent_files(&standard, &head));
    }

    #[test]
    fn a_run_can_lower_a_limit_and_not_raise_it() {
        for (asked, expected) in [(None, 10), (Some(4), 4), (Some(40), 10)] {
            let mut limit = 10;
            lower(&mut limit, asked);
            assert_eq!(limit, expected);
        }
    }
}
