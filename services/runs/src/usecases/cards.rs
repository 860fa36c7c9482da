//! Follows the openings and endings of cards, which the interactions service owns.
//!
//! Each event is applied exactly once, because the cursor commits together with its effects. The
//! API calls every event an `Ending`, and that of an opening has the state `pending`.

use std::{collections::BTreeSet, time::Duration};

use paddock_api::{
    Result, Time,
    common::ActorKind,
    field,
    interactions::{CardState, Ending, FollowEndingsRequest},
    policy::CheckApproverRequest,
    runs::WakeReason,
};
use paddock_guard::Write;
use paddock_server::trace::untraced;
use paddock_trust::{Id, IssueId, StepId, table::Upkeep};

use super::{context::Context, wakes};
use crate::{
    rules::{
        notices::{CardPurpose, Event, Notice},
        wakes::Cause,
    },
    store::{
        self,
        locks::{Graph, HeldLock},
    },
};

/// Bounds catching up, or a steady flow of cards could keep a caller waiting. A round takes a
/// hundred events.
const MAX_ROUNDS: usize = 100;

/// One opening or ending of a card.
struct CardEvent {
    card: Ending,
    /// It has not been applied before. An older one is read only to learn which cards are pending.
    is_new: bool,
    /// It accepts a step, and whoever did so still has the right to.
    resolver_may_approve: bool,
}

impl CardEvent {
    fn is_opening(&self) -> bool {
        self.card.state() == CardState::Pending
    }

    fn is_about_a_step(&self) -> bool {
        !self.card.step_id.is_empty()
    }
}

/// Returns once every card that has been opened or ended so far is known here.
pub async fn catch_up(context: &Context) -> Result<()> {
    for _ in 0..MAX_ROUNDS {
        if !untraced(follow(context, Duration::ZERO)).await? {
            break;
        }
    }
    Ok(())
}

/// Applies the next events, and waits up to `wait` for one. Returns whether the cursor moved.
pub async fn follow(context: &Context, wait: Duration) -> Result<bool> {
    let cursor = store::cards::cursor(&mut context.background_reader()).await?;
    let request = FollowEndingsRequest {
        cursor: cursor.position,
        wait: wait.try_into().ok(),
    };
    let next = context
        .as_itself()
        .cards()
        .follow_endings(request)
        .await?
        .into_inner();
    if next.cursor == cursor.position {
        return Ok(false);
    }
    let mut events = Vec::new();
    for card in next.endings {
        events.push(CardEvent {
            is_new: card.cursor > cursor.applied_until,
            resolver_may_approve: resolver_may_approve(context, &card).await?,
            card,
        });
    }

    let permit = context.upkeep_permit().await?;
    let mut tx = permit.begin_write().await?;
    // Of replicas that read the same events, one moves the cursor, and only that one applies them.
    if store::cards::advance_cursor(&mut tx, &cursor, next.cursor).await? {
        apply(context, &mut tx, &events).await?;
    }
    tx.commit().await?;
    context.notify_all();
    Ok(true)
}

async fn resolver_may_approve(context: &Context, card: &Ending) -> Result<bool> {
    let Some(resolver) = &card.resolver else {
        return Ok(false);
    };
    if card.state() != CardState::Accepted || card.step_id.is_empty() {
        return Ok(false);
    }
    let request = CheckApproverRequest {
        company_id: card.company_id.clone(),
        person_id: resolver.id.clone(),
    };
    let answer = context.as_itself().grants().check_approver(request).await?;
    Ok(answer.into_inner().allowed)
}

async fn apply(context: &Context, tx: &mut Write<'_, Upkeep>, events: &[CardEvent]) -> Result<()> {
    let mut companies = BTreeSet::new();
    for event in events {
        companies.insert(field::id("company_id", &event.card.company_id)?);
    }
    let graph = store::graphs::lock_all(tx, companies).await?;

    let mut step_answers = Vec::new();
    let mut opened = Vec::new();
    let mut ended = Vec::new();
    let mut newly_ended = Vec::new();
    for event in events {
        if context.has_webhooks && event.is_new && event.is_opening() {
            store::notices::post(tx, &opening_notice(event)?).await?;
        }
        if event.is_about_a_step() {
            if event.is_new && !event.is_opening() {
                step_answers.push(event);
            }
        } else if event.is_opening() {
            opened.push(&event.card);
        } else {
            ended.push(&event.card);
            if event.is_new {
                newly_ended.push(&event.card);
            }
        }
    }
    // Runs before issues, as everyone else locks them.
    answer_steps(tx, graph, &step_answers).await?;
    store::cards::update_pending(tx, graph, &opened, &ended).await?;
    tell_issues(tx, graph, &newly_ended).await
}

fn opening_notice(event: &CardEvent) -> Result<Notice> {
    let card = &event.card;
    let purpose = if event.is_about_a_step() {
        CardPurpose::Approval
    } else {
        CardPurpose::Question
    };
    let company = field::id("company_id", &card.company_id)?;
    let notice = Notice::new(
        Event::CardOpened,
        company,
        field::id("card_id", &card.card_id)?,
        purpose,
    );
    Ok(notice.on(
        card.issue_id.parse().ok(),
        card.creator_agent_id.parse().ok(),
    ))
}

async fn answer_steps(
    tx: &mut Write<'_, Upkeep>,
    graph: HeldLock<Graph>,
    answers: &[&CardEvent],
) -> Result<()> {
    let ids: Vec<_> = answers
        .iter()
        .map(|answer| StepId::target(&answer.card.step_id))
        .collect();
    // The steps are read once to learn which runs to lock, and again under those locks.
    let unlocked = store::steps::by_ids(tx, ids.clone()).await?;
    let run_ids = unlocked.iter().map(|step| step.run).collect();
    let runs = store::runs::lock_all(tx, graph, run_ids).await?;
    let mut steps = store::steps::by_ids(tx, ids).await?;

    for answer in answers {
        let id = StepId::target(&answer.card.step_id);
        let issue = IssueId::target(&answer.card.issue_id);
        if let Some(step) = steps
            .iter_mut()
            .find(|step| step.id == id && step.issue == issue)
        {
            step.take_answer(&answer.card, answer.resolver_may_approve, Time::now());
        }
    }
    store::steps::save(tx, runs.held(), &steps)
}

/// Tells each active issue that its card has ended. That wakes the assignee, unless it ended the
/// card itself or the card asked for quiet.
async fn tell_issues(
    tx: &mut Write<'_, Upkeep>,
    graph: HeldLock<Graph>,
    ended: &[&Ending],
) -> Result<()> {
    let ids = ended
        .iter()
        .map(|card| IssueId::target(&card.issue_id))
        .collect();
    let mut issues = store::issues::lock_all(tx, graph, ids).await?;
    issues.retain(|_, issue| issue.is_active());
    store::watchdogs::recheck_above(tx, graph, issues.keys().copied().collect()).await?;

    for card in ended {
        let Some(issue) = issues.get_mut(&IssueId::target(&card.issue_id)) else {
            continue;
        };
        let by_person = card
            .resolver
            .as_ref()
            .is_some_and(|resolver| resolver.kind() == ActorKind::Person);
        if issue.note_card_ended(by_person, Time::now()) {
            store::issues::save(tx, issue).await?;
        }
        if card.quiet || field::or_empty(issue.assignee) == card.resolver_agent_id {
            continue;
        }
        let mut cause = Cause::once(field::id("card_id", &card.card_id)?);
        cause.trace_parent = field::given(&card.trace_parent).map(str::to_owned);
        wakes::wake_assignee(tx, issue, WakeReason::InteractionResolved, cause).await?;
    }
    Ok(())
}
