//! Whether a run may load its checkout's agent settings and instructions. Trust is in content, never in a path.

use anyhow::Result;
use paddock_api::{
    Channel,
    policy::{ResolveRequest, resolution::Kind},
    runs::Run,
};
use paddock_text::inert_line;
use paddock_workspace::Workspace;

use super::terminal::Terminal;
use crate::{
    data_dir::{DataDir, Part},
    print::note,
};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Setting {
    Never,
    /// Only content that a person has agreed to. With nobody to ask, that is a no
    Ask,
    Always,
}

/// The runner checks the run's preset again once it has been claimed.
pub async fn may_load(
    api: &Channel,
    run: &Run,
    workspace: &Workspace,
    setting: Setting,
    data: &DataDir,
    terminal: Option<&mut Terminal>,
) -> Result<bool> {
    if setting == Setting::Never || workspace.withheld_files.is_empty() {
        return Ok(false);
    }
    let trust = api
        .policy()
        .resolve(ResolveRequest {
            agent_id: run.agent_id.clone(),
            issue_id: run.issue_id.clone(),
        })
        .await?
        .into_inner();
    if run.tainted
        || trust.tainted
        || !matches!(
            trust.resolution.and_then(|resolution| resolution.kind),
            Some(Kind::Standard(_))
        )
    {
        if setting == Setting::Always {
            note(
                "paddock: note: --load-guard always is ignored, because this run is contained or tainted",
            );
        }
        return Ok(false);
    }
    let agreed = data
        .part(Part::Trusted)?
        .join(hex::encode(paddock_keys::digest(&[
            &workspace.guarded_content
        ])));
    if setting == Setting::Always || agreed.exists() {
        return Ok(true);
    }
    let Some(terminal) = terminal else {
        return Ok(false);
    };
    note("This commit has files that agents load as instructions, settings or hooks:");
    workspace
        .withheld_files
        .iter()
        .for_each(|name| note(format_args!("  {}", inert_line(name))));
    let answer = terminal
        .ask("Load them, now and whenever their content is the same? [y/N]")
        .await;
    if matches!(answer.as_deref(), Some("y" | "yes")) {
        std::fs::write(&agreed, "")?;
    }
    Ok(agreed.exists())
}
