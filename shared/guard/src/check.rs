//! Identifies a caller, runs the decision table and records the outcome.

use std::{ops::Deref, sync::Arc};

use paddock_api::{Error, Result, ServiceName};
use paddock_keys::Keyring;
use paddock_store::{
    Conn, Db,
    audit::{Log, Slot, Summary},
};
use paddock_trust::{
    Action, Actor, ActorKind, Case, CompanyId, IssueId, Reason, Refusal, Standing, decide,
};
use tracing::{Instrument, Span};

use crate::{
    Authority, Call, Identified, Permit, Setup, call::Arrival, memory::Memory, permit::Record,
    quota::Quotas, rate::Rates,
};

/// A service's guard. It owns the service's database.
#[derive(Clone)]
pub struct Guard(Arc<Parts>);

pub struct Parts {
    pub(crate) memory: Memory,
    pub(crate) db: Db,
    keys: Keyring,
    log: Log,
    rates: Rates,
    pub(crate) quotas: Quotas,
}

impl Deref for Guard {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}

/// A verified caller on whom nothing has been decided yet.
pub struct Caller {
    arrival: Arrival,
    guard: Guard,
    identified: Identified,
    slot: Slot,
    span: Span,
}

const INTERNAL: Refusal = Refusal::new(
    Reason::ServiceCredentialRequired,
    "this method is for Paddock's own services",
    "use the public methods",
);

impl Guard {
    pub async fn new(
        room: ServiceName,
        authority: impl Authority + 'static,
        db: Db,
        setup: &Setup,
    ) -> anyhow::Result<Self> {
        let keys = setup.keyring(room, &db).await?;
        let log = Log::start(db.clone(), keys.clone(), setup.audit_retention);
        let parts = Parts {
            memory: Memory::new(authority),
            db,
            keys,
            log,
            rates: Rates::new(setup.rate_limit, setup.storage_quota),
            quotas: Quotas::new(setup.storage_quota),
        };
        Ok(Self(parts.into()))
    }

    /// Checks a call whose decision has its record already: one that is being held open, or a look-up for
    /// another service. Only a refusal is recorded.
    pub async fn recheck<A: Action>(&self, call: &Call, action: A) -> Result<Permit<A>> {
        self.identify_again(call, action.issue())
            .await?
            .recheck(action)
    }

    /// The first half of [`Guard::recheck`].
    pub async fn identify_again(&self, call: &Call, issue: Option<IssueId>) -> Result<Caller> {
        self.identify_within(call, issue, Span::none()).await
    }

    /// Seals the payloads that the service stores.
    pub fn keys(&self) -> &Keyring {
        &self.keys
    }

    pub async fn check<A: Action>(&self, call: &Call, action: A) -> Result<Permit<A>> {
        self.identify(call, action.issue()).await?.check(action)
    }

    /// The first half of [`Guard::check`], for an action whose facts depend on who is calling.
    pub async fn identify(&self, call: &Call, issue: Option<IssueId>) -> Result<Caller> {
        let caller = self
            .identify_within(call, issue, Summary::span(call.arrival.info.method.action))
            .await?;
        self.rates.admit(&caller.identified).map(|()| caller)
    }

    async fn identify_within(
        &self,
        call: &Call,
        issue: Option<IssueId>,
        span: Span,
    ) -> Result<Caller> {
        let slot = self.log.reserve().await?;
        match self
            .memory
            .greet(&call.credentials, issue)
            .instrument(span.clone())
            .await
        {
            Ok(identified) => Ok(Caller {
                arrival: call.arrival.clone(),
                guard: self.clone(),
                identified,
                slot,
                span,
            }),
            Err(error) => {
                let (company, caller) = error.bearer.unzip();
                let run = caller
                    .filter(|caller| caller.kind == ActorKind::Run)
                    .and_then(|run| run.id.to_string().parse().ok());
                let summary = Summary {
                    reason: Some(error.reason),
                    company,
                    caller,
                    run,
                    ..outline(&call.arrival, call.arrival.info.method.action)
                };
                drop(Record::new(slot, summary, span));
                Err(if error.is_refusal() {
                    error.next(
                        "use a live key or run token: set PADDOCK_TOKEN, or run `paddock login`",
                    )
                } else {
                    error
                })
            }
        }
    }

    /// Records how a call that takes no credential came out: refused, or with whom it signed in, if anyone.
    pub async fn note_sign_in(
        &self,
        call: &Call,
        outcome: Result<Option<(CompanyId, Actor)>, Reason>,
    ) -> Result<()> {
        if !call.arrival.info.method.is_for_signing_in() {
            return Err(Error::plain(Reason::CredentialMissing));
        }
        call.arrival.info.mark_decided();
        let (company, caller) = outcome.ok().flatten().unzip();
        let reason = outcome.err();
        let summary = Summary {
            company,
            caller,
            reason,
            ..outline(&call.arrival, call.arrival.info.method.action)
        };
        self.log.reserve().await.map(|slot| {
            drop(Record::new(
                slot,
                summary,
                Summary::span(call.arrival.info.method.action),
            ))
        })
    }

    /// For looking up the facts that a decision needs. Nothing read here may go into a response.
    pub fn facts(&self) -> Conn {
        self.db.reader()
    }

    /// For records that are kept whatever was decided, and for the service's own upkeep.
    pub async fn housekeeping(&self) -> Result<Conn> {
        self.db.begin().await
    }

    /// Stores the audit records that are still queued.
    pub async fn flush(&self) -> Result<()> {
        self.log.flush().await
    }
}

fn outline(arrival: &Arrival, action: &'static str) -> Summary {
    Summary {
        method: arrival.info.method.path.into(),
        action: action.into(),
        micros: arrival
            .time
            .elapsed()
            .as_micros()
            .try_into()
            .unwrap_or(u64::MAX),
        trace_id: arrival.info.trace_id.clone(),
        ..Summary::default()
    }
}

fn about_caller(
    arrival: &Arrival,
    action: &'static str,
    Identified { standing, via, .. }: &Identified,
) -> Summary {
    Summary {
        caller: Some(standing.actor()),
        via: *via,
        preset: standing.agent().and(standing.resolution.preset()),
        company: standing.company,
        agent: standing.agent(),
        run: standing.run().map(|run| run.id),
        ..outline(arrival, action)
    }
}

impl Caller {
    pub fn standing(&self) -> &Arc<Standing> {
        &self.identified.standing
    }

    /// Records a call that ends before it could be decided.
    pub fn give_up(self) {
        let about = about_caller(
            &self.arrival,
            self.arrival.info.method.action,
            &self.identified,
        );
        let summary = Summary {
            reason: Some(Reason::Unavailable),
            ..about
        };
        drop(Record::new(self.slot, summary, self.span));
    }

    pub fn check<A: Action>(self, action: A) -> Result<Permit<A>> {
        self.decide(action)
            .map_err(|refusal| Error::from(refusal).during(A::NAME))
    }

    pub fn recheck<A: Action>(self, action: A) -> Result<Permit<A>> {
        self.check(action).inspect(Permit::forget_record)
    }

    /// As [`Caller::check`], for a handler to which a refusal is an answer.
    pub fn decide<A: Action>(self, action: A) -> Result<Permit<A>, Refusal> {
        let Self {
            arrival,
            guard,
            mut identified,
            slot,
            span,
        } = self;
        identified
            .target
            .take_if(|target| Some(target.issue) != action.issue());
        let Identified {
            standing,
            via,
            target,
        } = &identified;
        let ruling = if arrival.info.method.admits(*via) {
            decide(
                Case {
                    standing,
                    via: *via,
                    target: target.as_ref(),
                },
                &action,
            )
        } else {
            Err(INTERNAL)
        };
        arrival.info.mark_decided();

        let target = target
            .as_ref()
            .filter(|target| standing.company.is_none_or(|own| own == target.company));
        let summary = Summary {
            reason: ruling.err().map(|refusal| refusal.reason),
            source: ruling
                .err()
                .and_then(|refusal| refusal.source)
                .or(standing.resolution.containment().map(|c| c.ceiling)),
            company: standing.company.or(target.map(|target| target.company)),
            issue: target.map(|target| target.issue),
            ..about_caller(&arrival, A::NAME, &identified)
        };
        match ruling {
            Ok(()) => Ok(Permit::new(
                action,
                identified,
                guard,
                arrival.info.method.path,
                Record::new(slot, summary, span),
            )),
            Err(refusal) => {
                drop(Record::new(slot, summary, span));
                Err(refusal)
            }
        }
    }
}
