//! Chooses the next run, and claims it.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use paddock_api::{
    Error, Result, Time, field,
    policy::DescribeAgentsRequest,
    runs::{ClaimRunRequest, ClaimRunResponse, StopReason},
};
use paddock_guard::{Call, Permit};
use paddock_store::{Json, Row, sql};
use paddock_trust::{AgentId, Class, CompanyId, Reason, RunId, table::Dispatch};
use tracing::Instrument;

use crate::{
    RunsServer,
    issues::{graph, rules::Details},
    runs,
};

const DEFAULT_CONCURRENCY: u32 = 4;
/// A claim that failed, or whose replica died, is tried again after this.
const TAKEN_FOR: Duration = Duration::from_secs(5);
const LONGEST_REST: Duration = Duration::from_secs(10 * 60);

/// The first run of each agent that could start now. The company with the fewest runs going comes first, and of
/// equals, the one that has waited longest. Within a company, priority decides, and then age.
const READY: &str = "
    SELECT head.*, (SELECT COUNT(*) FROM runs WHERE agent_id = head.agent_id AND lease_expires_at IS NOT NULL) AS running
    FROM (
        SELECT q.run_id, q.company_id, q.agent_id, q.created_at, q.submitted, i.priority, i.details, i.repository,
               ROW_NUMBER() OVER (PARTITION BY i.repository, q.agent_id, q.submitted ORDER BY i.priority, q.created_at) AS place
        FROM queue q JOIN issues i ON i.id = q.issue_id
        WHERE q.taken_until <= $1 AND q.agent_id = COALESCE($2, q.agent_id) AND q.company_id IN (?)
          AND (q.submitted OR NOT EXISTS (
              SELECT 1 FROM pauses p WHERE p.id IN (q.agent_id, q.company_id, i.project_id) AND p.company_id = q.company_id))
          AND (q.is_watchdog OR q.submitted OR (i.checkout_run_id IS NULL AND i.rest_until <= $1 AND (q.urgent OR NOT i.handed_on AND NOT EXISTS (
              SELECT 1 FROM blockers b JOIN issues x ON x.id = b.blocker_id WHERE b.issue_id = i.id AND x.status <> 'done'))))
    ) head
    LEFT JOIN graphs g ON g.company_id = head.company_id
    LEFT JOIN (SELECT company_id, COUNT(*) AS going FROM runs WHERE lease_expires_at IS NOT NULL GROUP BY company_id) c
           ON c.company_id = head.company_id
    WHERE head.place = 1
    ORDER BY COALESCE(c.going, 0), COALESCE(g.served_at, 0), head.priority, head.created_at";

/// The work that a caller can take.
pub struct Offer<'a> {
    pub companies: BTreeSet<CompanyId>,
    pub repositories: &'a [String],
}

/// An adapter makes its own workspaces. A runner is given none that is in a repository that it does not have.
async fn ready(permit: &Permit<Dispatch>, by: Time, offer: &Offer<'_>) -> Result<Vec<Row>> {
    let own = permit.standing().agent();
    let mut ready = sql!(READY, by, own)
        .among(&offer.companies)
        .all(&mut permit.reader())
        .await?;
    let is_here = |name: String| {
        own.is_some()
            || ["", field::NO_REPOSITORY].contains(&&*name)
            || offer.repositories.contains(&name)
    };
    ready.retain(|row| {
        row.text("repository").is_ok_and(is_here) || row.get("submitted").unwrap_or(false)
    });
    Ok(ready)
}

impl RunsServer {
    /// `None` when there is nothing for this caller.
    pub(super) async fn claim_next(
        &self,
        call: &Call,
        permit: &Permit<Dispatch>,
        claim: &ClaimRunRequest,
        offer: &Offer<'_>,
    ) -> Result<Option<ClaimRunResponse>> {
        let own = permit.standing().agent();
        loop {
            let ready = ready(permit, Time::now(), offer).await?;
            let Some(run) = self.take_one(&ready, own.is_none()).await? else {
                return Ok(None);
            };
            let claimed = self
                .claim_taken(call, run, claim)
                .instrument(tracing::info_span!(parent: None, "dispatch"))
                .await?;
            if claimed.is_some() {
                return Ok(claimed);
            }
        }
    }

    /// `None` if that run has ended instead, or waits. Others can go on.
    async fn claim_taken(
        &self,
        call: &Call,
        id: RunId,
        claim: &ClaimRunRequest,
    ) -> Result<Option<ClaimRunResponse>> {
        let facts = runs::store::facts(&mut self.guard.facts(), id).await?;
        let permit = self.check_claim(call, &facts, &claim.company_ids).await?;
        let error = match self.claim(call, &permit, facts, claim.clone(), true).await {
            Ok(claimed) => return Ok(Some(claimed)),
            Err(error)
                if matches!(
                    error.reason.class(),
                    Class::Denied | Class::Precondition | Class::Contested
                ) =>
            {
                error
            }
            Err(error) => return Err(error),
        };
        let run = runs::store::get(&permit, id).await?;
        let ending = match error.reason {
            _ if run.started.is_some() || error.reason == Reason::AgentAtCapacity => {
                return Ok(None);
            }
            Reason::BudgetExhausted => StopReason::CostExceeded,
            // Whoever submitted it is waiting to hear.
            _ if run.has_ended() || !run.details.woken => StopReason::AdmissionRefused,
            _ => return Ok(None),
        };
        self.record_refusal(&permit, id, &error).await?;
        self.end_by_itself(id, |run| {
            (run.started.is_none() && !run.has_ended()).then_some(ending)
        })
        .await
        .map(|()| None)
    }

    async fn take_one(&self, ready: &[Row], is_runner: bool) -> Result<Option<RunId>> {
        for (row, limit) in self.suited(ready, is_runner).await? {
            let run = row.parse("run_id")?;
            if row.get::<u32>("running")? < limit
                && self
                    .take(run, row.parse("company_id")?, row.parse("agent_id")?, limit)
                    .await?
            {
                return Ok(Some(run));
            }
        }
        Ok(None)
    }

    /// Those that this kind of caller can run, each with its agent's limit.
    async fn suited<'a>(&self, ready: &'a [Row], is_runner: bool) -> Result<Vec<(&'a Row, u32)>> {
        let mut suited = Vec::new();
        for some in ready.chunks(field::MAX_LIST) {
            let agent_ids = some
                .iter()
                .map(|row| row.text("agent_id"))
                .collect::<Result<_>>()?;
            let agents = self
                .as_itself()
                .grants()
                .describe_agents(DescribeAgentsRequest { agent_ids })
                .await?
                .into_inner()
                .agents;
            let agents: BTreeMap<_, _> = agents
                .into_iter()
                .map(|agent| (agent.id.clone(), agent))
                .collect();
            for row in some {
                let Some(agent) = agents.get(&row.text("agent_id")?) else {
                    continue;
                };
                // An adapter has no sandbox, so it leaves contained work to a runner that can start its agent.
                let (is_ours, usual_limit) = match (row.get("submitted")?, is_runner) {
                    (true, _) => (is_runner, u32::MAX),
                    (false, true) => (agent.startable, DEFAULT_CONCURRENCY),
                    (false, false) => (
                        !(agent.startable && row.proto::<Details>("details")?.contained),
                        DEFAULT_CONCURRENCY,
                    ),
                };
                let limit = if agent.concurrency == 0 {
                    usual_limit
                } else {
                    agent.concurrency
                };
                suited.extend(is_ours.then_some((row, limit)));
            }
        }
        Ok(suited)
    }

    pub(super) async fn is_idle(
        &self,
        permit: &Permit<Dispatch>,
        offer: &Offer<'_>,
    ) -> Result<bool> {
        let own = permit.standing().agent();
        let going = "
            SELECT id FROM runs WHERE lease_expires_at IS NOT NULL AND creator = $1 AND agent_id = COALESCE($2, agent_id)
            AND company_id || '' IN (?) LIMIT 1";
        let is_going = async || {
            Ok::<_, Error>(
                sql!(going, Json(graph::SYSTEM), own)
                    .among(&offer.companies)
                    .optional(&mut permit.reader())
                    .await?
                    .is_some(),
            )
        };
        if is_going().await? {
            return Ok(false);
        }
        self.catch_up_on_cards().await?;
        // The second looks at what the first has changed.
        self.check_liveness().await?;
        self.check_liveness().await?;
        self.check_watchdogs().await?;
        let coming = ready(permit, Time::now() + LONGEST_REST, offer).await?;
        Ok(self.suited(&coming, own.is_none()).await?.is_empty() && !is_going().await?)
    }

    /// Keeps other dispatchers off the run, and off its place within its agent's limit.
    async fn take(
        &self,
        run: RunId,
        company: CompanyId,
        agent: AgentId,
        limit: u32,
    ) -> Result<bool> {
        let mut tx = self.guard.housekeeping().await?;
        let now = Time::now();
        graph::lock(&mut tx, company).await?;
        let take = "
            UPDATE queue SET taken_until = $3 WHERE run_id = $1 AND taken_until <= $2
            AND (SELECT COUNT(*) FROM runs WHERE agent_id = $4 AND lease_expires_at IS NOT NULL)
              + (SELECT COUNT(*) FROM queue WHERE agent_id = $4 AND taken_until > $2) < $5";
        if sql!(take, run, now, now + TAKEN_FOR, agent, limit)
            .execute(&mut tx)
            .await?
            == 0
        {
            return Ok(false);
        }
        sql!(
            "UPDATE graphs SET served_at = $2 WHERE company_id = $1",
            company,
            now
        )
        .execute(&mut tx)
        .await?;
        tx.commit().await.map(|()| true)
    }
}
