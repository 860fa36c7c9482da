//! Turns a card of suggested tasks into issues. Each is made as the caller, under a check of its own.

use paddock_api::{
    Error, Result, field,
    interactions::{AcceptCardRequest, Card, CardState, GetCardRequest, payload::Kind},
    runs::{AcceptTasksRequest, CreateIssueRequest},
};
use paddock_guard::{Call, Stamped};
use paddock_trust::{Id, IssueId, table::CreateIssue};

use crate::{RunsServer, issues};

fn under(parent: IssueId) -> CreateIssue {
    CreateIssue {
        parent: Some(parent),
        project: None,
        assignee: None,
    }
}

impl RunsServer {
    pub(crate) async fn accept_suggested(
        &self,
        call: &Call,
        request: AcceptTasksRequest,
    ) -> Result<Card> {
        let root = IssueId::target(&request.issue_id);
        let caller = self.guard.check(call, under(root)).await?.actor();
        let mut cards = call.forward(&self.onward).cards();
        let mut card = cards
            .get_card(GetCardRequest {
                card_id: request.card_id,
            })
            .await?
            .into_inner()
            .card
            .unwrap_or_default();
        let tasks = match card.payload.clone().and_then(|payload| payload.kind) {
            Some(Kind::SuggestTasks(suggested)) if card.issue_id == root.to_string() => {
                suggested.tasks
            }
            _ => {
                return Err(Error::invalid(
                    "card_id",
                    "must name a card of suggested tasks, on that issue, that you may read",
                ));
            }
        };
        // The ids come from the card, so a repeat finds the issues that it has made already.
        let card_id = card.id.clone();
        let issue_of = |task: &str| {
            IssueId::derived(paddock_keys::array(&paddock_keys::digest(&[
                card_id.as_bytes(),
                task.as_bytes(),
            ])))
        };

        if card.state() != CardState::Accepted || card.resolver != Some(caller.into()) {
            let all = || tasks.iter().map(|task| task.id.clone()).collect();
            let selected_ids: Vec<_> = if request.selected_ids.is_empty() {
                all()
            } else {
                request.selected_ids
            };
            let issue_ids = selected_ids
                .iter()
                .map(|task| issue_of(task).to_string())
                .collect();
            let accept = AcceptCardRequest {
                card_id: card.id,
                target_digest: request.target_digest,
                selected_ids,
                issue_ids,
                ..Default::default()
            };
            card = cards
                .accept_card(accept)
                .await?
                .into_inner()
                .card
                .unwrap_or_default();
        }

        let selected = card.outcome.clone().unwrap_or_default().selected_ids;
        for task in tasks.into_iter().filter(|task| selected.contains(&task.id)) {
            let id = issue_of(&task.id);
            let parent = field::given(&task.parent_id).map_or(root, issue_of);
            let permit = self.guard.check(call, under(parent)).await?;
            let title = task.title.clone();
            let description = task.description.clone();
            let request = CreateIssueRequest {
                title,
                description,
                parent_id: parent.to_string(),
                ..Default::default()
            };
            let mut draft = self
                .draft(call, &permit, (id, card.source_trust.is_some()), &request)
                .await?;
            // Accepting a task is not promoting its text: the copy keeps the stamp, and the issue the taint.
            if let Some(stamp) = &card.source_trust {
                draft.title = Stamped::from_run(stamp.clone(), task.title);
                draft.description = Stamped::from_run(stamp.clone(), task.description);
            }
            let mut tx = permit.write().await?;
            issues::graph::enter(&mut tx).await?;
            draft.insert(&mut tx).await?;
            tx.commit().await?;
        }
        Ok(card)
    }
}
