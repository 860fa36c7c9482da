//! Turns a card of suggested tasks into issues. Each is made as the caller, under its own check.

use paddock_api::{
    Error, Result, field,
    interactions::{AcceptCardRequest, Card, CardState, GetCardRequest, Task, payload::Kind},
    runs::{AcceptTasksRequest, CreateIssueRequest},
};
use paddock_guard::{Call, Permit};
use paddock_trust::{Id, IssueId, table::CreateIssue};

use super::create;
use crate::{
    rules::derived_id,
    usecases::{context::Context, locking},
};

/// The action to check for making a task's issue under `parent`.
pub fn action(parent: IssueId) -> CreateIssue {
    CreateIssue {
        parent: Some(parent),
        project: None,
        assignee: None,
    }
}

/// Accepts the card, and makes an issue for each selected task. A repeat makes those still missing.
pub async fn accept(
    context: &Context,
    call: &Call,
    permit: Permit<CreateIssue>,
    request: AcceptTasksRequest,
) -> Result<Card> {
    let root = IssueId::target(&request.issue_id);
    let caller = permit.actor();
    // Its audit record comes before those of the issues.
    drop(permit);

    let mut cards = context.as_caller(call).cards();
    let wanted = GetCardRequest {
        card_id: request.card_id.clone(),
    };
    let mut card = cards
        .get_card(wanted)
        .await?
        .into_inner()
        .card
        .unwrap_or_default();
    let tasks = suggested_tasks(&card, root)?;

    let is_repeat = card.state() == CardState::Accepted && card.resolver == Some(caller.into());
    if !is_repeat {
        let accepted = cards
            .accept_card(acceptance(&card, &tasks, request))
            .await?;
        card = accepted.into_inner().card.unwrap_or_default();
    }
    let selected = card.outcome.clone().unwrap_or_default().selected_ids;
    for task in tasks {
        if selected.contains(&task.id) {
            create_issue(context, call, &card, root, task).await?;
        }
    }
    Ok(card)
}

fn suggested_tasks(card: &Card, root: IssueId) -> Result<Vec<Task>> {
    match card.payload.clone().and_then(|payload| payload.kind) {
        Some(Kind::SuggestTasks(suggested)) if card.issue_id == root.to_string() => {
            Ok(suggested.tasks)
        }
        _ => Err(Error::invalid(
            "card_id",
            "must name a card of suggested tasks, on that issue, that you may read",
        )),
    }
}

fn acceptance(card: &Card, tasks: &[Task], request: AcceptTasksRequest) -> AcceptCardRequest {
    let mut selected_ids = request.selected_ids;
    if selected_ids.is_empty() {
        selected_ids = tasks.iter().map(|task| task.id.clone()).collect();
    }
    let issue_ids = selected_ids
        .iter()
        .map(|task| issue_id(card, task).to_string())
        .collect();
    AcceptCardRequest {
        card_id: card.id.clone(),
        target_digest: request.target_digest,
        selected_ids,
        issue_ids,
        ..Default::default()
    }
}

/// The id comes from the card, so that a repeat finds the issues that it has made already.
fn issue_id(card: &Card, task_id: &str) -> IssueId {
    derived_id(&[&card.id, task_id])
}

async fn create_issue(
    context: &Context,
    call: &Call,
    card: &Card,
    root: IssueId,
    task: Task,
) -> Result<()> {
    let id = issue_id(card, &task.id);
    let parent = field::given(&task.parent_id).map_or(root, |parent| issue_id(card, parent));
    let permit = context.guard.check(call, action(parent)).await?;
    let request = CreateIssueRequest {
        title: task.title,
        description: task.description,
        parent_id: parent.to_string(),
        ..Default::default()
    };
    let written_by = card.source_trust.as_ref();
    let draft = create::register(context, call, &permit, id, &request, written_by).await?;

    let mut tx = permit.begin_write().await?;
    let locks = locking::lock_graph(&mut tx).await?;
    create::insert(&mut tx, &locks, draft).await?;
    tx.commit().await
}
