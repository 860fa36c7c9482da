//! Which commits `paddock run` works on.

use anyhow::Result;
use paddock_api::{
    Channel, field,
    runs::{GetIssueRequest, GetRunRequest, Workspace},
};
use paddock_workspace::Source;

use super::Args;
use crate::{
    progress,
    session::{Options, Session},
};

/// An existing issue's own pull request, ref and base count unless the options name others. Otherwise its verdict would be
/// about whatever happened to be checked out.
pub async fn open(args: &Args, options: &Options) -> Result<Source> {
    let mut wanted = Workspace::default();
    if args.issue.is_some() || args.retry.is_some() {
        let session = Session::open(options).await?;
        let found = workspace_of_issue(&session.api, args).await;
        session.close().await?;
        wanted = found?;
    }
    let base = args.base.as_deref().or(field::given(&wanted.base));
    if args.reference != "HEAD" {
        return Ok(Source::open(&args.repo, &args.reference, base).await?);
    }
    if wanted.pull == 0 {
        return Ok(Source::open(
            &args.repo,
            field::given(&wanted.r#ref).unwrap_or("HEAD"),
            base,
        )
        .await?);
    }
    let mut source = progress::of(
        "fetching",
        Source::of_pull(&args.repo, None, wanted.pull, base),
    )
    .await?;
    if source.base.is_none() {
        source.choose_base().await?;
    }
    Ok(source)
}

async fn workspace_of_issue(api: &Channel, args: &Args) -> Result<Workspace> {
    let issue_id = match args.retry.clone() {
        Some(run_id) => {
            api.runs()
                .get_run(GetRunRequest { run_id })
                .await?
                .into_inner()
                .run
                .unwrap_or_default()
                .issue_id
        }
        None => args.issue.clone().unwrap_or_default(),
    };
    let issue = api
        .issues()
        .get_issue(GetIssueRequest { issue_id })
        .await?
        .into_inner()
        .issue;
    Ok(issue.and_then(|issue| issue.workspace).unwrap_or_default())
}
