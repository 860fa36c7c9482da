//! Creates the issue that a launched run works on, and a parent for it if it has none.
//!
//! Titles name commits by id. A title is trusted, and a branch name or a commit message is an
//! outsider's text.

use anyhow::Result;
use paddock_api::{
    Channel,
    policy::{Boundary, Policy},
    runs::CreateIssueRequest,
};
use paddock_text::inert_line;
use paddock_workspace::SourceRepository;

use super::get_run;
use crate::NewIssue;

const MAX_REPOSITORY_NAME: usize = 80;

/// Creates the issue and returns its id. With a `boundary`, it is contained.
pub async fn create(
    api: &Channel,
    new: &NewIssue,
    parent_run_id: Option<&str>,
    source: &SourceRepository,
    boundary: Option<Boundary>,
) -> Result<String> {
    let project_id = new.project_id.clone().unwrap_or_default();
    let parent_run = match parent_run_id {
        Some(run_id) => Some(get_run(api, run_id).await?),
        None => None,
    };
    let parent_id = match (&new.parent_id, parent_run) {
        (Some(parent_id), _) => parent_id.clone(),
        (None, Some(run)) => run.issue_id,
        (None, None) => create_parent(api, &project_id, source).await?,
    };

    let mut title = format!("Review {:.12}", source.commit);
    if let Some(base) = &source.base {
        title += &format!(" against {base:.12}");
    }
    let request = CreateIssueRequest {
        title,
        description: new.task.clone(),
        parent_id,
        project_id,
        contain: boundary.is_some(),
        policy: boundary.map(|boundary| Policy {
            boundary: Some(boundary),
            ..Default::default()
        }),
        ..Default::default()
    };
    send(api, request).await
}

async fn create_parent(
    api: &Channel,
    project_id: &str,
    source: &SourceRepository,
) -> Result<String> {
    let directory = source.root.file_name().unwrap_or_default();
    let repository: String = inert_line(&directory.to_string_lossy())
        .chars()
        .take(MAX_REPOSITORY_NAME)
        .collect();
    let request = CreateIssueRequest {
        title: format!("Decide on {:.12} of {repository}", source.commit),
        project_id: project_id.into(),
        backlog: true,
        ..Default::default()
    };
    send(api, request).await
}

async fn send(api: &Channel, request: CreateIssueRequest) -> Result<String> {
    let reply = api.issues().create_issue(request).await?;
    Ok(reply.into_inner().issue.unwrap_or_default().id)
}
