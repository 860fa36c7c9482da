//! Decides whether a launched run loads its checkout's own agent settings and instructions, which
//! the load guard otherwise withholds. A person trusts their content, never their path.

use anyhow::Result;
use paddock_api::{
    Channel,
    policy::{ResolveRequest, resolution::Kind},
    runs::Run,
};
use paddock_workspace::Workspace;

use crate::{Frontend, StagedWorkspace};

/// When a standard, untainted run loads its checkout's agent files. No other run ever does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LoadAgentFiles {
    Never,
    /// Only if a person agrees to their exact content.
    Ask,
    Always,
}

/// Returns the workspace that the run gets: the staged one, or a new one with its agent files.
pub(crate) async fn settle(
    api: &Channel,
    run: &Run,
    setting: LoadAgentFiles,
    staged: StagedWorkspace,
    frontend: &impl Frontend,
) -> Result<Workspace> {
    if !may_load(api, run, setting, &staged.workspace, frontend).await? {
        return Ok(staged.workspace);
    }
    let copying = staged.restage_with_agent_files();
    frontend
        .show_progress("copying the repository", copying)
        .await
}

/// The runner checks the run's trust again once it has claimed the run.
async fn may_load(
    api: &Channel,
    run: &Run,
    setting: LoadAgentFiles,
    workspace: &Workspace,
    frontend: &impl Frontend,
) -> Result<bool> {
    if setting == LoadAgentFiles::Never || workspace.withheld_files.is_empty() {
        return Ok(false);
    }
    if !is_standard_and_untainted(api, run).await? {
        if setting == LoadAgentFiles::Always {
            frontend
                .note("--load-guard always is ignored, because this run is contained or tainted");
        }
        return Ok(false);
    }
    if setting == LoadAgentFiles::Always {
        return Ok(true);
    }
    let digest = hex::encode(paddock_keys::digest(&[&workspace.guarded_content]));
    frontend
        .approves_agent_files(&workspace.withheld_files, &digest)
        .await
}

async fn is_standard_and_untainted(api: &Channel, run: &Run) -> Result<bool> {
    let request = ResolveRequest {
        agent_id: run.agent_id.clone(),
        issue_id: run.issue_id.clone(),
    };
    let trust = api.policy().resolve(request).await?.into_inner();
    let kind = trust.resolution.and_then(|resolution| resolution.kind);
    let is_standard = matches!(kind, Some(Kind::Standard(_)));
    Ok(is_standard && !run.tainted && !trust.tainted)
}
