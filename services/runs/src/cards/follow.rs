//! Applies the endings of cards, each exactly once, from a cursor that commits with their effects.

use std::time::Duration;

use paddock_api::{
    Result, Time, field,
    interactions::{CardState, Ending, FollowEndingsRequest},
    policy::CheckApproverRequest,
};
use paddock_guard::{Call, Write};
use paddock_store::sql;
use paddock_trust::{StepId, table::Upkeep};

use crate::{RunsRoom, issues, runs, steps};

const FOLLOW_ENDINGS: &str = "/paddock.interactions.v1.CardService/FollowEndings";

impl RunsRoom {
    /// Applies the next endings, and waits up to `wait` for one. Says whether the cursor moved.
    pub async fn follow_cards(&self, wait: Duration) -> Result<bool> {
        let from: i64 =
            sql!("SELECT value FROM card_cursor").one(&mut self.guard.facts()).await?.get("value")?;
        let request = FollowEndingsRequest { cursor: from, wait: wait.try_into().ok() };
        let next = self.as_itself().cards().follow_endings(request).await?.into_inner();
        if next.cursor == from {
            return Ok(false);
        }
        let mut rights = Vec::new();
        for ending in &next.endings {
            rights.push(self.resolver_may_approve(ending).await?);
        }

        let permit = self.guard.recheck(&Call::background(FOLLOW_ENDINGS, &self.token)?, Upkeep).await?;
        let mut tx = permit.write().await?;
        // Of replicas that read the same endings, one moves the cursor, and only that one applies them.
        if sql!("UPDATE card_cursor SET value = $2 WHERE value = $1", from, next.cursor)
            .execute(&mut tx)
            .await?
            == 1
        {
            for (ending, resolver_may) in next.endings.iter().zip(rights) {
                apply(&mut tx, ending, resolver_may).await?;
            }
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
        let Some(resolver) = resolver else { return Ok(false) };
        let request =
            CheckApproverRequest { company_id: ending.company_id.clone(), person_id: resolver.id.clone() };
        Ok(self.as_itself().grants().check_approver(request).await?.into_inner().allowed)
    }
}

async fn apply(tx: &mut Write<'_, Upkeep>, ending: &Ending, resolver_may: bool) -> Result<()> {
    let Some(id) = field::optional_id::<StepId>("step_id", &ending.step_id)? else {
        return issues::wakes::card_ended(tx, ending).await;
    };
    let (run, issue) = steps::store::facts(tx, id).await?;
    if issue.to_string() != ending.issue_id {
        return Ok(());
    }
    runs::store::lock(tx, run).await?;
    let mut step = steps::store::of_run(tx, run, id).await?;
    step.take_answer(ending, resolver_may, Time::now());
    steps::store::save(tx, &step).await
}
