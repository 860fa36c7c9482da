//! Holds the budget for one model call, as a step.
//!
//! A call reserves the most that it can cost, or else all that its budgets have left. In that case
//! the gateway has the provider count the input, and lowers the limit on output to fit. Only a call
//! that does not fit even then halts the run.

use std::{sync::Arc, time::Duration};

use paddock_api::{
    Error, Result,
    gate::{self, MODEL_TOOL, WhenHeld},
    runs::{Decision, FinishStepRequest, Proposal, StepState, Usage},
};
use paddock_trust::{Action, Reason, table::TakeStep};
use tokio::time::{sleep, timeout};

use super::{
    call::Outgoing,
    cost_bound::{CostBound, covers},
    endpoint::Endpoint,
    request::{self, CountRequest},
};
use crate::proxy::{Proxy, Target};

/// How long to wait between attempts to reserve, while other calls hold the budget. After the last,
/// the client is told to try later.
const RESERVE_BACKOFF_MS: [u64; 5] = [10, 50, 250, 1_000, 3_000];
const COUNT_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_COUNT_ANSWER: usize = 64 << 10;

/// A step that has begun. It must be finished, however its call ends.
pub struct Reservation {
    step_id: String,
    reserved: Usage,
    /// What the run's budgets had not spent when it began.
    pub unspent: Usage,
}

/// Builds the step for a call. If a count could lower its cost, it takes whatever is free.
pub fn first_proposal(bound: &CostBound) -> Proposal {
    let least = if bound.is_worth_counting() {
        Usage::default()
    } else {
        bound.least()
    };
    proposal(bound, least)
}

fn proposal(bound: &CostBound, least: Usage) -> Proposal {
    Proposal {
        tool: MODEL_TOOL.into(),
        most: Some(bound.most()),
        least: Some(least),
        unpriced: !bound.quote.is_priced(),
        ..Proposal::default()
    }
}

impl Reservation {
    pub async fn begin(proxy: Arc<Proxy>, proposal: Proposal) -> Result<Self> {
        let mut backoff = RESERVE_BACKOFF_MS.into_iter();
        loop {
            let begun = gate::begin(&proxy.client.api(), proposal.clone(), WhenHeld::Deny).await?;
            let ruling = begun.ruling.unwrap_or_default();
            if ruling.decision() == Decision::Proceed {
                return Ok(Self {
                    step_id: begun.step_id,
                    reserved: begun.reserved.unwrap_or_default(),
                    unspent: begun.unspent.unwrap_or_default(),
                });
            }
            if !ruling.retryable {
                return Err(ruling.into_error().during(TakeStep::NAME));
            }
            let Some(millis) = backoff.next() else {
                return Err(Error::new(Reason::Overloaded, ruling.message));
            };
            sleep(Duration::from_millis(millis)).await;
        }
    }

    /// Changes `outgoing` and its `bound` so that a reservation covers them, and returns that one.
    ///
    /// After an error, no step is left to finish.
    pub async fn fit(
        mut self,
        proxy: &Arc<Proxy>,
        endpoint: &Endpoint,
        outgoing: &mut Outgoing,
        bound: &mut CostBound,
    ) -> Result<Self> {
        if covers(self.reserved, bound.most()) {
            return Ok(self);
        }
        if bound.is_worth_counting()
            && let Ok(Some(count)) = timeout(COUNT_TIMEOUT, count(proxy, endpoint, outgoing)).await
        {
            bound.input.tighten(count);
        }
        if !self.suits(bound) {
            // Now that the call's real need is known, the gate reserves that, or halts the run.
            self.release(proxy).await;
            self = Self::begin(proxy.clone(), proposal(bound, bound.least())).await?;
        }
        match self.lower_output(endpoint, outgoing, bound) {
            Ok(()) => Ok(self),
            Err(error) => {
                self.release(proxy).await;
                Err(error)
            }
        }
    }

    /// Whether it is the right amount for a call with this `bound`, as far as the budgets allow.
    fn suits(&self, bound: &CostBound) -> bool {
        let most = bound.most();
        let available = Usage {
            tokens: most.tokens.min(self.unspent.tokens),
            money_micros: most.money_micros.min(self.unspent.money_micros),
            ..most
        };
        // An amount that is far too high would keep the run's other calls waiting.
        let is_excessive = self.reserved.tokens / 2 > most.tokens;
        covers(self.reserved, available) && covers(self.reserved, bound.least()) && !is_excessive
    }

    fn lower_output(
        &self,
        endpoint: &Endpoint,
        outgoing: &mut Outgoing,
        bound: &mut CostBound,
    ) -> Result<()> {
        let Some(tokens) = bound.affordable_output(self.reserved) else {
            return Err(Error::internal(
                "the gate reserved too little for a model call",
            ));
        };
        if tokens < bound.output.tokens {
            let lowered = request::with_lower_output(endpoint.format, &outgoing.body, tokens)?;
            outgoing.replace_body(lowered);
            bound.output.tokens = tokens;
        }
        Ok(())
    }

    /// Finishes the step of a call that was never sent.
    pub async fn release(self, proxy: &Proxy) {
        self.finish(proxy, StepState::Failed, Usage::default())
            .await;
    }

    /// Reports a call's cost. If that is lost, the end of the run charges the whole reservation.
    pub async fn finish(self, proxy: &Proxy, state: StepState, charged: Usage) {
        let request = FinishStepRequest {
            step_id: self.step_id,
            state: state.into(),
            used: Some(charged),
            ..Default::default()
        };
        let _ = gate::finish(&proxy.client.api(), request).await;
    }
}

/// Has the provider count the input of `outgoing`. Returns `None` if it cannot or may not.
async fn count(proxy: &Proxy, endpoint: &Endpoint, outgoing: &Outgoing) -> Option<u64> {
    let request = CountRequest::new(endpoint, &outgoing.target.path, &outgoing.body)?;
    let route = outgoing.target.route();
    if !route.covers(&route.host, "POST", &request.path) {
        return None;
    }
    let query = outgoing.target.query.clone();
    let target = Target {
        path: request.path,
        query: query.filter(|query| query != "alt=sse"),
        ..outgoing.target.clone()
    };
    let credential = proxy.authorize(&target).await.ok()?;
    let headers = outgoing.headers.clone();
    let sending = proxy
        .upstream
        .send(&target, headers, request.body, credential.as_ref());
    let mut response = sending.await.ok()?.error_for_status().ok()?;
    let mut answer = Vec::new();
    while let Some(chunk) = response.chunk().await.ok()? {
        answer.extend_from_slice(&chunk);
        if answer.len() > MAX_COUNT_ANSWER {
            return None;
        }
    }
    CountRequest::read_answer(&answer)
}
