//! Proof that one action was allowed.

use std::hash::Hash;
use std::sync::{Mutex, MutexGuard, PoisonError};

use paddock_api::{Error, Result, field, policy::ChangeCursor};
use paddock_keys::Keyring;
use paddock_store::{
    Conn,
    audit::{Slot, Summary},
};
use paddock_trust::{
    Action, Actor, AnyId, Case, CompanyId, Id, IssueId, Lineage, Reader, Service, Standing, decide,
    table::Identify,
};
use tracing::Span;

use crate::{Changes, Credentials, Fact, FactCache, Guard, Identified};

const MAX_REQUEST_ID: usize = 128;

/// Only a check makes one. If no write has stored its audit record, dropping it queues the record.
pub struct Permit<A> {
    action: A,
    identified: Identified,
    method: &'static str,
    pub(crate) guard: Guard,
    record: Mutex<Option<Record>>,
}

/// A decision that is not stored yet. Dropping it queues it.
pub(crate) struct Record {
    slot: Option<Slot>,
    pub summary: Summary,
    span: Span,
}

impl Record {
    pub fn new(slot: Slot, summary: Summary, span: Span) -> Self {
        Self {
            slot: Some(slot),
            summary,
            span,
        }
    }

    /// It has committed with its write.
    pub fn stored(mut self) {
        self.summary.describe(&self.span);
        self.slot.take().into_iter().for_each(Slot::stored);
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        if let Some(slot) = self.slot.take() {
            self.summary.describe(&self.span);
            slot.fill(&self.summary);
        }
    }
}

impl<A> Permit<A> {
    pub(crate) fn new(
        action: A,
        identified: Identified,
        guard: Guard,
        method: &'static str,
        record: Record,
    ) -> Self {
        Self {
            action,
            identified,
            method,
            guard,
            record: Mutex::new(Some(record)),
        }
    }

    pub(crate) fn record(&self) -> MutexGuard<'_, Option<Record>> {
        self.record.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn forget_record(&self) {
        self.record()
            .take()
            .into_iter()
            .for_each(|mut record| record.slot = None);
    }

    /// The same permit, for code that is the same for several actions.
    pub fn for_any_action(self) -> Permit<()> {
        Permit {
            action: (),
            identified: self.identified,
            method: self.method,
            guard: self.guard,
            record: self.record,
        }
    }

    /// A fact from policy, which is learnt again only once something that it depends on has changed.
    pub async fn recall<K: Eq + Hash, V: Clone>(
        &self,
        facts: &FactCache<K, V>,
        key: K,
        learn: impl Future<Output = Result<Fact<V>>>,
    ) -> Result<V> {
        self.guard.memory.recall(facts, key, learn).await
    }

    /// Adds to the audit record and the span what the handler found after the check.
    pub fn amend(&self, edit: impl FnOnce(&mut Summary)) {
        if let Some(record) = self.record().as_mut() {
            edit(&mut record.summary);
        }
    }

    pub fn keys(&self) -> &Keyring {
        self.guard.keys()
    }

    /// The service that passed the call on.
    pub fn via(&self) -> Option<Service> {
        self.identified.via
    }

    pub fn action(&self) -> &A {
        &self.action
    }

    pub fn standing(&self) -> &Standing {
        &self.identified.standing
    }

    /// The caller, as a reader of the text on the action's issue.
    pub fn text_reader(&self) -> Reader<'_> {
        Reader::on(self.standing(), self.lineage())
    }

    pub fn actor(&self) -> Actor {
        self.standing().actor()
    }

    /// The lineage of the action's issue, if it has one.
    pub fn lineage(&self) -> Option<&Lineage> {
        self.identified.target.as_ref()
    }

    pub fn target(&self) -> Result<&Lineage> {
        self.lineage()
            .ok_or_else(|| Error::internal("a permit has no target"))
    }

    /// The company that every query under this permit keeps to. A service acts in its target's.
    pub fn company(&self) -> CompanyId {
        self.standing()
            .company
            .or(self.lineage().map(|target| target.company))
            .unwrap_or(CompanyId::UNKNOWN)
    }

    pub fn reader(&self) -> Conn {
        self.guard.db.reader()
    }

    /// Whether the same caller may also take `action`. Lists use it to show what a get would allow.
    pub fn also_allows(&self, action: &impl Action, target: Option<&Lineage>) -> bool {
        decide(
            Case {
                standing: self.standing(),
                via: self.identified.via,
                target,
            },
            action,
        )
        .is_ok()
    }

    /// Names what the write makes or changes, for its audit record.
    pub fn concerns(&self, subject: AnyId) {
        self.amend(|summary| summary.subject = Some(subject));
    }

    /// The id for what this request creates. A retry gets the same one, so that what was already registered
    /// with another service is found again.
    pub fn new_id<T: Id>(&self, request_id: &str) -> Result<T> {
        Ok(match self.request_key(request_id)? {
            Some(key) => T::derived(paddock_keys::array(&paddock_keys::digest(&[b"id", &key]))),
            None => T::generate(),
        })
    }

    /// A request id belongs to one caller and one method.
    pub fn request_key(&self, request_id: &str) -> Result<Option<[u8; 32]>> {
        let request_id = field::given(field::text("request_id", request_id, MAX_REQUEST_ID)?);
        let actor = self.actor().id.to_string();
        Ok(request_id.map(|id| {
            paddock_keys::digest(&[actor.as_bytes(), self.method.as_bytes(), id.as_bytes()])
        }))
    }
}

/// Policy answers the other services from the same memory as its own callers.
impl Permit<Identify> {
    pub async fn identify<T>(
        &self,
        credentials: &Credentials,
        issue: Option<IssueId>,
        finish: impl FnOnce(Identified, &Fact<Identified>) -> T,
    ) -> Result<T> {
        self.guard.memory.identify(credentials, issue, finish).await
    }

    pub async fn changes_since(&self, cursor: ChangeCursor) -> Result<Changes> {
        self.guard.memory.changes_since(cursor).await
    }
}
