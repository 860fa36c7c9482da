//! Proof that one action was allowed.

use std::{
    hash::Hash,
    sync::{Mutex, MutexGuard, PoisonError},
};

use paddock_api::{Error, Result, field, policy::ChangeCursor};
use paddock_keys::{Keyring, digest};
use paddock_store::{Conn, audit::Summary, requests::RequestId};
use paddock_trust::{
    Action, Actor, AnyId, Case, CompanyId, Id, IssueId, Lineage, Reader, Service, Standing, decide,
    table::{AnyChange, Changing, Identify},
};
use prost::Message;

use crate::{
    Changes, Credentials, Fact, FactCache, Guard, Identified, RequestKey, record::PendingRecord,
};

const MAX_REQUEST_ID_LENGTH: usize = 128;

/// Proof that a caller was allowed the action `A`. Only a check makes one.
///
/// It holds the decision's audit record. A write commits that record. If there is no write,
/// dropping the permit queues it.
pub struct Permit<A> {
    action: A,
    identified: Identified,
    /// The gRPC path of the method that was called.
    method: &'static str,
    pub(crate) guard: Guard,
    record: Mutex<Option<PendingRecord>>,
}

impl<A> Permit<A> {
    pub(crate) fn new(
        action: A,
        identified: Identified,
        guard: Guard,
        method: &'static str,
        record: PendingRecord,
    ) -> Self {
        Self {
            action,
            identified,
            method,
            guard,
            record: Mutex::new(Some(record)),
        }
    }

    fn record(&self) -> MutexGuard<'_, Option<PendingRecord>> {
        self.record.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn take_record(&self) -> Option<PendingRecord> {
        self.record().take()
    }

    pub(crate) fn restore_record(&self, record: Option<PendingRecord>) {
        *self.record() = record;
    }

    /// Returns a fact about policy's data from `cache`. It runs `fetch` if the fact is not there,
    /// or if something that it depends on has changed.
    pub async fn cached<K: Eq + Hash, V: Clone>(
        &self,
        cache: &FactCache<K, V>,
        key: K,
        fetch: impl Future<Output = Result<Fact<V>>>,
    ) -> Result<V> {
        self.guard.trust.get(cache, key, fetch).await
    }

    /// Adds what the handler found after the check to the audit record and the span.
    pub fn amend(&self, edit: impl FnOnce(&mut Summary)) {
        if let Some(record) = self.record().as_mut() {
            edit(&mut record.summary);
        }
    }

    /// Names what the write makes or changes, in its audit record.
    pub fn record_subject(&self, subject: AnyId) {
        self.amend(|summary| summary.subject = Some(subject));
    }

    /// The keys that seal the payloads which the service stores.
    pub fn keys(&self) -> &Keyring {
        self.guard.keys()
    }

    /// The service that passed the call on, if one did.
    pub fn via(&self) -> Option<Service> {
        self.identified.via
    }

    pub fn action(&self) -> &A {
        &self.action
    }

    /// Who the caller is, and how far it is trusted.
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

    /// The lineage of the action's issue, for an action that always has one.
    pub fn target(&self) -> Result<&Lineage> {
        self.lineage()
            .ok_or_else(|| Error::internal("a permit has no target"))
    }

    /// The company that every query under this permit must keep to.
    ///
    /// A service belongs to no company, and acts in that of its target. With no target either, this
    /// is an id that matches no row.
    pub fn company(&self) -> CompanyId {
        let of_target = self.lineage().map(|target| target.company);
        let company = self.standing().company.or(of_target);
        company.unwrap_or(CompanyId::NONEXISTENT)
    }

    /// A reader for what the action allows the caller to see.
    pub fn reader(&self) -> Conn {
        self.guard.db.reader()
    }

    /// Whether the same caller may also take `action`. Lists use it to show what a get would allow.
    pub fn also_allows(&self, action: &impl Action, target: Option<&Lineage>) -> bool {
        let case = Case {
            standing: self.standing(),
            via: self.identified.via,
            target,
        };
        decide(case, action).is_ok()
    }

    /// The id for what this request creates. A retry gets the same one, so that it finds what the
    /// first attempt registered with another service.
    pub fn new_id<T: Id>(&self, request_id: &str) -> Result<T> {
        let Some(request) = self.scoped_request_id(request_id)? else {
            return Ok(T::generate());
        };
        Ok(T::derived(paddock_keys::array(&digest(&[b"id", &request]))))
    }

    /// Ties a request id to this caller and this method. Returns `None` for an empty one.
    pub fn scoped_request_id(&self, request_id: &str) -> Result<Option<RequestId>> {
        let request_id = field::text("request_id", request_id, MAX_REQUEST_ID_LENGTH)?;
        let Some(request_id) = field::given(request_id) else {
            return Ok(None);
        };
        let actor = self.actor().id.to_string();
        let parts = [&actor, self.method, request_id].map(str::as_bytes);
        Ok(Some(digest(&parts)))
    }

    /// The key by which a retry of `request` is recognised. Returns `None` with no request id.
    pub fn key_of_request(
        &self,
        request_id: &str,
        request: &impl Message,
    ) -> Result<Option<RequestKey>> {
        let Some(id) = self.scoped_request_id(request_id)? else {
            return Ok(None);
        };
        let digest = digest(&[&request.encode_to_vec()]);
        Ok(Some(RequestKey { id, digest }))
    }
}

impl<A: Changing> Permit<A> {
    /// The same permit without its action's type, for code that serves several changing actions.
    pub fn into_any_change(self) -> Permit<AnyChange> {
        Permit {
            action: AnyChange,
            identified: self.identified,
            method: self.method,
            guard: self.guard,
            record: self.record,
        }
    }
}

/// Policy answers the other services from the same cache as it uses for its own callers.
impl Permit<Identify> {
    /// Identifies the holder of `credentials`. `respond` gets the answer, and the cached fact that
    /// says what the answer depends on.
    pub async fn identify<T>(
        &self,
        credentials: &Credentials,
        issue: Option<IssueId>,
        respond: impl FnOnce(Identified, &Fact<Identified>) -> T,
    ) -> Result<T> {
        let cache = &self.guard.trust;
        cache.identify_other(credentials, issue, respond).await
    }

    /// Reads the change log after `cursor`.
    pub async fn changes_since(&self, cursor: ChangeCursor) -> Result<Changes> {
        self.guard.trust.changes_since(cursor).await
    }
}
