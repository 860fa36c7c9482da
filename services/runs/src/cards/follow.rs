//! Applies the openings and endings of cards, each exactly once, from a cursor that commits with their effects.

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
use paddock_store::{Query, sql};
use paddock_trust::{Id, IssueId, StepId, table::Upkeep};

use crate::{
    RunsServer,
    issues::{self, rules::Issue, wakes::Cause},
    notices::{Asked, Event, Notice},
    runs,
    steps::{self, record::Step},
    watchdog,
};

impl RunsServer {
    /// Returns once every card that has been made or ended so far is known here.
    pub(crate) async fn catch_up_on_cards(&self) -> Result<()> {
        // Bounded, or a steady flow of cards could keep a caller here. Each round takes a hundred.
        for _ in 0..100 {
            if !untraced(self.follow_cards(Duration::ZERO)).await? {
                break;
            }
        }
        Ok(())
    }

    /// Applies the next endings, and waits up to `wait` for one. Says whether the cursor moved.
    pub async fn follow_cards(&self, wait: Duration) -> Result<bool> {
        let cursor = sql!("SELECT * FROM card_cursor")
            .one(&mut self.guard.facts())
            .await?;
        let (from, replayed_until): (i64, i64) =
            (cursor.get("value")?, cursor.get("replayed_until")?);
        let request = FollowEndingsRequest {
            cursor: from,
            wait: wait.try_into().ok(),
        };
        let next = self
            .as_itself()
            .cards()
            .follow_endings(request)
            .await?
            .into_inner();
        if next.cursor == from {
            return Ok(false);
        }
        let mut rights = Vec::new();
        for ending in &next.endings {
            rights.push(self.resolver_may_approve(ending).await?);
        }

        let permit = self.upkeep().await?;
        let mut tx = permit.write().await?;
        // Of replicas that read the same endings, one moves the cursor, and only that one applies them.
        if sql!(
            "UPDATE card_cursor SET value = $2 WHERE value = $1",
            from,
            next.cursor
        )
        .execute(&mut tx)
        .await?
            == 1
        {
            for company in next
                .endings
                .iter()
                .map(|ending| &ending.company_id)
                .collect::<BTreeSet<_>>()
            {
                issues::graph::lock(&mut tx, field::id("company_id", company)?).await?;
            }
            let is_news = |ending: &&Ending| ending.cursor > replayed_until;
            for opened in next
                .endings
                .iter()
                .filter(is_news)
                .filter(|ending| self.has_webhooks() && ending.state() == CardState::Pending)
            {
                notice(opened)?.post(&mut tx).await?;
            }
            // Runs before issues, as everyone else locks them.
            let answers = next.endings.iter().zip(rights).filter(|(ending, _)| {
                is_news(ending)
                    && !ending.step_id.is_empty()
                    && ending.state() != CardState::Pending
            });
            answer_steps(&mut tx, answers.collect()).await?;
            let (opened, ended): (Vec<_>, Vec<_>) = next
                .endings
                .iter()
                .filter(|ending| ending.step_id.is_empty())
                .partition(|ending| ending.state() == CardState::Pending);
            count_pending(&mut tx, &opened, &ended).await?;
            note_on_issues(&mut tx, ended.into_iter().filter(is_news).collect()).await?;
        }
        tx.commit().await?;
        self.announce();
        Ok(true)
    }

    async fn resolver_may_approve(&self, ending: &Ending) -> Result<bool> {
        let resolver = ending
            .resolver
            .as_ref()
            .filter(|_| ending.state() == CardState::Accepted && !ending.step_id.is_empty());
        let Some(resolver) = resolver else {
            return Ok(false);
        };
        let request = CheckApproverRequest {
            company_id: ending.company_id.clone(),
            person_id: resolver.id.clone(),
        };
        Ok(self
            .as_itself()
            .grants()
            .check_approver(request)
            .await?
            .into_inner()
            .allowed)
    }
}

fn notice(opened: &Ending) -> Result<Notice> {
    let asked = if opened.step_id.is_empty() {
        Asked::Question
    } else {
        Asked::Approval
    };
    let notice = Notice::new(
        Event::CardOpened,
        field::id("company_id", &opened.company_id)?,
        field::id("card_id", &opened.card_id)?,
        asked,
    );
    Ok(notice.on(
        opened.issue_id.parse().ok(),
        opened.creator_agent_id.parse().ok(),
    ))
}

async fn count_pending(
    tx: &mut Write<'_, Upkeep>,
    opened: &[&Ending],
    ended: &[&Ending],
) -> Result<()> {
    let rows = opened
        .iter()
        .map(|card| [(&card.card_id).into(), (&card.issue_id).into()])
        .collect();
    Query::with_rows(
        "INSERT INTO pending_cards (card_id, issue_id) VALUES ? ON CONFLICT DO NOTHING",
        rows,
    )
    .execute(tx)
    .await?;
    let ended: Vec<_> = ended.iter().map(|card| card.card_id.clone()).collect();
    sql!("DELETE FROM pending_cards WHERE card_id IN (?)")
        .among(ended)
        .execute(tx)
        .await
        .map(drop)
}

/// An ending wakes the assignee, unless it ended the card itself or the card asked for quiet.
async fn note_on_issues(tx: &mut Write<'_, Upkeep>, endings: Vec<&Ending>) -> Result<()> {
    let mut all = issues::store::lock_all(
        tx,
        endings
            .iter()
            .map(|ending| IssueId::target(&ending.issue_id))
            .collect(),
    )
    .await?;
    all.retain(Issue::is_active);
    watchdog::stir(tx, all.iter().map(|issue| issue.id).collect()).await?;
    for ending in endings {
        let id = IssueId::target(&ending.issue_id);
        let Some(issue) = all.iter_mut().find(|issue| issue.id == id) else {
            continue;
        };
        let before = (issue.details.clone(), issue.rest_until, issue.check_at);
        if ending
            .resolver
            .as_ref()
            .is_some_and(|resolver| resolver.kind() == ActorKind::Person)
        {
            issue.note_person();
        }
        if issue.may_wait_for_a_card() {
            issue.check_at = Some(Time::now());
        }
        if (issue.details.clone(), issue.rest_until, issue.check_at) != before {
            issues::store::save(tx, issue).await?;
        }
        if !ending.quiet && field::or_empty(issue.assignee) != ending.resolver_agent_id {
            let trace_parent = field::given(&ending.trace_parent).map(Into::into);
            let cause = Cause {
                trace_parent,
                ..Cause::once(field::id("card_id", &ending.card_id)?)
            };
            issues::wakes::assignee(tx, issue, WakeReason::InteractionResolved, cause).await?;
        }
    }
    Ok(())
}

/// Each ending comes with whether its resolver still has the right.
async fn answer_steps(tx: &mut Write<'_, Upkeep>, answers: Vec<(&Ending, bool)>) -> Result<()> {
    let ids: Vec<_> = answers
        .iter()
        .map(|(ending, _)| StepId::target(&ending.step_id))
        .collect();
    let runs: Vec<_> = steps::store::by_ids(tx, ids.clone())
        .await?
        .iter()
        .map(|step| step.run)
        .collect();
    runs::store::lock_all(tx, runs).await?;
    let mut steps = steps::store::by_ids(tx, ids).await?;
    for (ending, resolver_may) in answers {
        let is_it = |step: &&mut Step| {
            step.id == StepId::target(&ending.step_id)
                && step.issue == IssueId::target(&ending.issue_id)
        };
        steps
            .iter_mut()
            .filter(is_it)
            .for_each(|step| step.take_answer(ending, resolver_may, Time::now()));
    }
    steps::store::save(tx, &steps)
}
