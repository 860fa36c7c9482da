//! Chooses the next run for a dispatcher, and claims it.

use std::{collections::BTreeMap, time::Duration};

use paddock_api::{
    Result, Time, field,
    policy::DescribeAgentsRequest,
    runs::{ClaimRunRequest, ClaimRunResponse},
};
use paddock_guard::{Call, Permit};
use paddock_trust::{Class, RunId, table::Dispatch};
use tracing::Instrument;

use crate::{
    rules::{
        dispatch::{self, Offer, ReadyRun},
        runs::lifecycle::Repeat,
    },
    store,
    usecases::{
        cards,
        context::Context,
        liveness,
        runs::{access, claim, ending},
        watchdogs,
    },
};

/// A run that is resting will be ready within this time, unless it waits for a person.
const LONGEST_REST: Duration = Duration::from_secs(10 * 60);

/// Finds work for one dispatcher, under one check of it.
pub struct Picker<'a> {
    pub context: &'a Context,
    pub call: &'a Call,
    pub permit: &'a Permit<Dispatch>,
    pub offer: Offer<'a>,
    /// The terms on which each run is claimed.
    pub claim: &'a ClaimRunRequest,
}

/// A ready run that the dispatcher can carry out.
struct Candidate {
    ready: ReadyRun,
    /// How many runs of its agent may be running.
    limit: u32,
}

impl Picker<'_> {
    /// Returns `None` when there is nothing for this dispatcher.
    pub async fn claim_next(&self) -> Result<Option<ClaimRunResponse>> {
        while let Some(run) = self.take_next().await? {
            let span = tracing::info_span!(parent: None, "dispatch");
            if let Some(claimed) = self.claim_taken(run).instrument(span).await? {
                return Ok(Some(claimed));
            }
        }
        Ok(None)
    }

    /// Whether no work is running or coming that this dispatcher could have a part in.
    pub async fn is_idle(&self) -> Result<bool> {
        if self.is_any_running().await? {
            return Ok(false);
        }
        cards::catch_up(self.context).await?;
        liveness::check_due(self.context).await?;
        // The second check looks at what the first has changed.
        liveness::check_due(self.context).await?;
        watchdogs::check_due(self.context).await?;
        let coming = self.candidates(Time::now() + LONGEST_REST).await?;
        Ok(coming.is_empty() && !self.is_any_running().await?)
    }

    async fn is_any_running(&self) -> Result<bool> {
        store::runs::any_woken_is_running(&mut self.permit.reader(), &self.offer).await
    }

    /// The runs that are ready by the time `by` and that suit this dispatcher, in order.
    async fn candidates(&self, by: Time) -> Result<Vec<Candidate>> {
        let mut all_ready = store::queue::ready(&mut self.permit.reader(), &self.offer, by).await?;
        all_ready.retain(|ready| self.offer.has_workspace_for(ready));

        let mut agents = BTreeMap::new();
        for some in all_ready.chunks(field::MAX_LIST) {
            let agent_ids = some.iter().map(|ready| ready.agent.to_string()).collect();
            let request = DescribeAgentsRequest { agent_ids };
            let described = self
                .context
                .as_itself()
                .grants()
                .describe_agents(request)
                .await?;
            for agent in described.into_inner().agents {
                agents.insert(agent.id.clone(), agent);
            }
        }

        let mut candidates = Vec::new();
        for ready in all_ready {
            if let Some(agent) = agents.get(&ready.agent.to_string())
                && self.offer.can_run(&ready, agent)
            {
                let limit = dispatch::concurrency_limit(&ready, agent);
                candidates.push(Candidate { ready, limit });
            }
        }
        Ok(candidates)
    }

    /// Takes the first candidate that no other dispatcher has, and whose agent is within its limit.
    async fn take_next(&self) -> Result<Option<RunId>> {
        for Candidate { ready, limit } in self.candidates(Time::now()).await? {
            if ready.running >= limit {
                continue;
            }
            let mut tx = self.permit.begin_write().await?;
            let now = Time::now();
            let graph = store::graphs::lock(&mut tx, ready.company).await?;
            if store::queue::take(&mut tx, graph, &ready, limit, now).await? {
                store::graphs::note_served(&mut tx, graph, ready.company, now).await?;
                tx.commit().await?;
                return Ok(Some(ready.run));
            }
        }
        Ok(None)
    }

    /// Returns `None` if the run has ended instead, or waits. Other runs can go on meanwhile.
    async fn claim_taken(&self, id: RunId) -> Result<Option<ClaimRunResponse>> {
        let Self { context, call, .. } = self;
        let target = access::look_up(&context.guard, id).await?;
        let permit =
            access::check_claim(&context.guard, call, &target, &self.claim.company_ids).await?;
        let error =
            match claim::claim(context, call, &permit, target, self.claim, Repeat::Refused).await {
                Ok(claimed) => return Ok(Some(claimed)),
                Err(error) => error,
            };
        let is_about_this_run = matches!(
            error.reason.class(),
            Class::Denied | Class::Precondition | Class::Contested
        );
        if !is_about_this_run {
            return Err(error);
        }

        let run = store::runs::get(&mut permit.reader(), id).await?;
        if let Some(reason) = dispatch::ending_after_refusal(&run, error.reason) {
            claim::record_refusal(&permit, id, &error).await?;
            ending::end_if(context, id, |run| run.is_waiting().then_some(reason)).await?;
        }
        Ok(None)
    }
}
