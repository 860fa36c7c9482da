//! Edits an issue's title, description, priority and workspace.

use paddock_api::{
    Result, Time,
    interactions::Expiry,
    policy::ContainIssueRequest,
    runs::{ArtifactKind, UpdateIssueRequest, UpdateIssueResponse},
};
use paddock_guard::{Call, Permit, Reply, Write, begin};
use paddock_trust::{AnyId, Id, table::ChangeIssue};

use super::agents;
use crate::{
    rules::issues::{
        Issue,
        fields::{self, IssueEdit},
        transition,
    },
    store::{self, locks::Locked},
    usecases::{context::Context, locking, text},
};

pub async fn update(
    context: &Context,
    call: &Call,
    permit: &Permit<ChangeIssue>,
    request: &UpdateIssueRequest,
    edit: IssueEdit<'_>,
) -> Reply<UpdateIssueResponse> {
    let warnings = prepare(context, call, permit, &edit, &request.etag).await?;

    let mut tx = begin!(permit, *request);
    let mut issue = locking::lock_target(&mut tx, &request.etag).await?;
    save_text(&mut tx, &mut issue, &edit).await?;
    if edit.workspace.is_some() {
        issue.details.workspace = edit.workspace;
        issue.details.workspace_checked = true;
        issue.details.contained |= edit.names_pull_request;
    }
    issue.priority = fields::priority(edit.priority, issue.priority, permit.standing());
    transition::apply_edit(&mut issue, permit.standing(), Time::now());
    store::issues::save(&mut tx, &issue).await?;

    let response = UpdateIssueResponse {
        issue: Some(issue.message(permit.text_reader())?),
        warnings,
    };
    let reply = context.reply_and_notify(tx, response).await?;
    context.outbox.try_deliver_for(issue.id).await;
    Ok(reply)
}

/// Has policy contain the issue if the edit names a pull request, and returns the warnings.
async fn prepare(
    context: &Context,
    call: &Call,
    permit: &Permit<ChangeIssue>,
    edit: &IssueEdit<'_>,
    etag: &str,
) -> Result<Vec<String>> {
    if !edit.names_pull_request && edit.description.is_none() {
        return Ok(Vec::new());
    }
    let issue = store::issues::get(permit).await?;
    // It is contained before the workspace is stored, so that no standard run can check that out.
    // An edit that is already out of date will be refused, so it contains nothing.
    let is_outdated = etag.parse().is_ok_and(|seen: i64| seen < issue.version);
    if edit.names_pull_request && !is_outdated {
        let request = ContainIssueRequest {
            issue_id: issue.id.to_string(),
        };
        context
            .as_caller(call)
            .grants()
            .contain_issue(request)
            .await?;
    }
    let description = edit.description.unwrap_or_default();
    let advice = agents::advise(
        context,
        permit.standing(),
        issue.id,
        issue.assignee,
        description,
    )
    .await?;
    Ok(advice.warnings)
}

/// Stores a new title or description, and expires the cards that asked about the old text.
async fn save_text(
    tx: &mut Write<'_, ChangeIssue>,
    issue: &mut Locked<Issue>,
    edit: &IssueEdit<'_>,
) -> Result<()> {
    if let Some(title) = edit.title {
        issue.title = text::stamp(tx, issue, AnyId::generate(), ArtifactKind::Title, title)?;
        store::issues::save_title(tx, issue).await?;
    }
    if let Some(description) = edit.description {
        issue.description = text::stamp(
            tx,
            issue,
            AnyId::generate(),
            ArtifactKind::Description,
            description,
        )?;
        store::issues::save_description(tx, issue).await?;
    }
    if edit.title.is_some() || edit.description.is_some() {
        store::cards::queue_expiry(tx, issue.id, Expiry::StaleTarget, None).await?;
    }
    Ok(())
}
