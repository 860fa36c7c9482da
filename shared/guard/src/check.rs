//! Identifies a caller, runs the decision table and records the outcome.

use std::{ops::Deref, sync::Arc};

use paddock_api::{Error, Result, ServiceName};
use paddock_keys::Keyring;
use paddock_store::{
    Conn, Db,
    audit::{AuditLog, QueueSlot, Summary},
};
use paddock_trust::{
    Action, Actor, ActorKind, Case, CompanyId, IssueId, Reason, Refusal, Standing, decide,
    table::Ruling,
};
use tracing::{Instrument, Span};

use crate::{
    Authority, Call, Housekeeping, Identified, Permit, Setup, call::Arrival,
    rate_limit::RateLimits, record::PendingRecord, storage_quota::StorageQuotas,
    trust_cache::TrustCache,
};

const ONLY_FOR_SERVICES: Refusal = Refusal::new(
    Reason::ServiceCredentialRequired,
    "this method is for Paddock's own services",
    "use the public methods",
);

/// Checks every call to one service, and keeps that service's database and audit log.
#[derive(Clone)]
pub struct Guard(Arc<GuardState>);

pub struct GuardState {
    pub(crate) trust: TrustCache,
    pub(crate) db: Db,
    pub(crate) quotas: StorageQuotas,
    keys: Keyring,
    audit_log: AuditLog,
    rate_limits: RateLimits,
}

impl Deref for Guard {
    type Target = GuardState;

    fn deref(&self) -> &GuardState {
        &self.0
    }
}

/// A verified caller, for whom nothing has been decided yet.
pub struct Caller {
    arrival: Arrival,
    guard: Guard,
    identified: Identified,
    slot: QueueSlot,
    span: Span,
}

/// How a call that takes no credential came out.
#[derive(Clone, Copy)]
pub enum SignInResult {
    Refused(Reason),
    /// It was answered, and nobody signed in.
    Anonymous,
    SignedIn {
        company: CompanyId,
        person: Actor,
    },
}

impl Guard {
    /// Starts the guard of `service`, whose database [`Setup::open_database`] has opened.
    pub async fn start(
        service: ServiceName,
        authority: impl Authority + 'static,
        database: &Housekeeping,
        setup: &Setup,
    ) -> anyhow::Result<Self> {
        let db = database.db.clone();
        let keys = setup.keyring(service, &db).await?;
        let state = GuardState {
            trust: TrustCache::new(authority),
            audit_log: AuditLog::start(db.clone(), keys.clone(), setup.audit_retention),
            db,
            keys,
            rate_limits: RateLimits::new(setup.rate_limit, setup.storage_quota),
            quotas: StorageQuotas::new(setup.storage_quota),
        };
        Ok(Self(Arc::new(state)))
    }

    /// Identifies the caller, and decides whether it may take `action`.
    pub async fn check<A: Action>(&self, call: &Call, action: A) -> Result<Permit<A>> {
        self.identify(call, action.issue()).await?.check(action)
    }

    /// The first half of [`Guard::check`], for an action that depends on who is calling.
    pub async fn identify(&self, call: &Call, issue: Option<IssueId>) -> Result<Caller> {
        let span = Summary::span(call.arrival.declared_action());
        let caller = self.identify_in_span(call, issue, span).await?;
        self.rate_limits.admit(&caller.identified)?;
        Ok(caller)
    }

    /// Checks a call whose decision has its record already, and records only a refusal. Use it for
    /// a call that is being held open, or a look-up for another service.
    pub async fn recheck<A: Action>(&self, call: &Call, action: A) -> Result<Permit<A>> {
        let caller = self.identify_again(call, action.issue()).await?;
        caller.recheck(action)
    }

    /// The first half of [`Guard::recheck`].
    pub async fn identify_again(&self, call: &Call, issue: Option<IssueId>) -> Result<Caller> {
        self.identify_in_span(call, issue, Span::none()).await
    }

    async fn identify_in_span(
        &self,
        call: &Call,
        issue: Option<IssueId>,
        span: Span,
    ) -> Result<Caller> {
        let slot = self.audit_log.reserve().await?;
        let identifying = self.trust.identify_caller(&call.credentials, issue);
        match identifying.instrument(span.clone()).await {
            Ok(identified) => Ok(Caller {
                arrival: call.arrival.clone(),
                guard: self.clone(),
                identified,
                slot,
                span,
            }),
            Err(error) => {
                let summary = summarize_bad_credential(&call.arrival, &error);
                PendingRecord::new(slot, summary, span).enqueue();
                if error.is_refusal() {
                    return Err(error.next(
                        "use a live key or run token: set PADDOCK_TOKEN, or run `paddock login`",
                    ));
                }
                Err(error)
            }
        }
    }

    /// Records a call to one of the methods for signing in, which take no credential.
    pub async fn record_sign_in(&self, call: &Call, result: SignInResult) -> Result<()> {
        let arrival = &call.arrival;
        if !arrival.info.method.is_for_signing_in() {
            return Err(Error::plain(Reason::CredentialMissing));
        }
        arrival.info.mark_decided();

        let mut summary = summarize_call(arrival, arrival.declared_action());
        match result {
            SignInResult::Refused(reason) => summary.reason = Some(reason),
            SignInResult::Anonymous => {}
            SignInResult::SignedIn { company, person } => {
                summary.company = Some(company);
                summary.caller = Some(person);
            }
        }
        let slot = self.audit_log.reserve().await?;
        let span = Summary::span(arrival.declared_action());
        PendingRecord::new(slot, summary, span).enqueue();
        Ok(())
    }

    /// The keys that seal the payloads which the service stores.
    pub fn keys(&self) -> &Keyring {
        &self.keys
    }

    /// A reader for what a decision needs to know, such as a card's audience. Nobody has been
    /// allowed anything yet, so nothing that is read with it may go into a response.
    pub fn reader_before_check(&self) -> Conn {
        self.db.reader()
    }

    /// Stores the audit records that are still queued.
    pub async fn flush(&self) -> Result<()> {
        self.audit_log.flush().await
    }
}

fn summarize_call(arrival: &Arrival, action: &'static str) -> Summary {
    let micros = arrival.time.elapsed().as_micros();
    Summary {
        method: arrival.info.method.path.into(),
        action: action.into(),
        micros: micros.try_into().unwrap_or(u64::MAX),
        trace_id: arrival.info.trace_id.clone(),
        ..Summary::default()
    }
}

/// A credential that was once good, such as an ended run's, still says whose it was.
fn summarize_bad_credential(arrival: &Arrival, error: &Error) -> Summary {
    let mut summary = summarize_call(arrival, arrival.declared_action());
    summary.reason = Some(error.reason);
    if let Some((company, actor)) = error.bearer {
        summary.company = Some(company);
        summary.caller = Some(actor);
        if actor.kind == ActorKind::Run {
            summary.run = actor.id.to_string().parse().ok();
        }
    }
    summary
}

impl Caller {
    /// Who the caller is, and how far it is trusted.
    pub fn standing(&self) -> &Arc<Standing> {
        &self.identified.standing
    }

    /// Decides whether the caller may take `action`, and records the decision.
    pub fn check<A: Action>(self, action: A) -> Result<Permit<A>> {
        self.decide(action)
            .map_err(|refusal| Error::from(refusal).during(A::NAME))
    }

    /// As [`Caller::check`], but it records only a refusal. See [`Guard::recheck`].
    pub fn recheck<A: Action>(self, action: A) -> Result<Permit<A>> {
        let permit = self.check(action)?;
        if let Some(record) = permit.take_record() {
            record.discard();
        }
        Ok(permit)
    }

    /// As [`Caller::check`], for a handler whose response can be a refusal.
    pub fn decide<A: Action>(mut self, action: A) -> Result<Permit<A>, Refusal> {
        // A lineage that was looked up for another issue says nothing about this action.
        let target = self.identified.target.take();
        self.identified.target = target.filter(|target| Some(target.issue) == action.issue());

        let ruling = self.rule(&action);
        self.arrival.info.mark_decided();
        let summary = self.summarize_decision(A::NAME, ruling);
        let record = PendingRecord::new(self.slot, summary, self.span);
        if let Err(refusal) = ruling {
            record.enqueue();
            return Err(refusal);
        }
        let method = self.arrival.info.method.path;
        Ok(Permit::new(
            action,
            self.identified,
            self.guard,
            method,
            record,
        ))
    }

    /// Records a call that ends before it could be decided.
    pub fn record_undecided(self) {
        let mut summary = self.summarize_caller(self.arrival.declared_action());
        summary.reason = Some(Reason::Unavailable);
        PendingRecord::new(self.slot, summary, self.span).enqueue();
    }

    fn rule(&self, action: &impl Action) -> Ruling {
        if !self.arrival.info.method.admits(self.identified.via) {
            return Err(ONLY_FOR_SERVICES);
        }
        let case = Case {
            standing: &self.identified.standing,
            via: self.identified.via,
            target: self.identified.target.as_ref(),
        };
        decide(case, action)
    }

    fn summarize_caller(&self, action: &'static str) -> Summary {
        let standing = self.standing();
        Summary {
            caller: Some(standing.actor()),
            via: self.identified.via,
            preset: standing.agent().and(standing.resolution.preset()),
            company: standing.company,
            agent: standing.agent(),
            run: standing.run().map(|run| run.id),
            ..summarize_call(&self.arrival, action)
        }
    }

    fn summarize_decision(&self, action: &'static str, ruling: Ruling) -> Summary {
        let standing = self.standing();
        let mut summary = self.summarize_caller(action);
        if let Err(refusal) = ruling {
            summary.reason = Some(refusal.reason);
            summary.source = refusal.source;
        }
        if summary.source.is_none() {
            let containment = standing.resolution.containment();
            summary.source = containment.map(|containment| containment.ceiling);
        }
        // The record must not show that an id belongs to another company's issue.
        if let Some(target) = &self.identified.target
            && standing.company.is_none_or(|own| own == target.company)
        {
            summary.company = Some(target.company);
            summary.issue = Some(target.issue);
        }
        summary
    }
}
