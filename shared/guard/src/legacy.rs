//! Earlier names, for the services that have not moved on yet.
use crate::*;
use paddock_api::{Result, ServiceName};
use paddock_store::{Conn, Db, OpenError, Transaction};
use paddock_trust::{Actor, AnyId, CompanyId, Reason};
use std::hash::Hash;

impl Guard {
    pub async fn new(
        service: ServiceName,
        authority: impl Authority + 'static,
        db: Db,
        setup: &Setup,
    ) -> anyhow::Result<Self> {
        Self::start(service, authority, &Housekeeping { db }, setup).await
    }
    pub fn facts(&self) -> Conn {
        self.db.reader()
    }
    pub async fn housekeeping(&self) -> Result<Transaction> {
        self.db.begin().await
    }
    pub async fn note_sign_in(
        &self,
        call: &Call,
        outcome: Result<Option<(CompanyId, Actor)>, Reason>,
    ) -> Result<()> {
        self.record_sign_in(
            call,
            match outcome {
                Err(reason) => SignInResult::Refused(reason),
                Ok(None) => SignInResult::Anonymous,
                Ok(Some((company, person))) => SignInResult::SignedIn { company, person },
            },
        )
        .await
    }
}
impl Caller {
    pub fn give_up(self) {
        self.record_undecided()
    }
}
impl Setup {
    pub async fn database(
        &self,
        service: ServiceName,
        migrations: &[&'static str],
    ) -> Result<Db, OpenError> {
        Db::open(&self.location, service, migrations).await
    }
}
impl<A> Permit<A> {
    pub fn for_any_action(self) -> Permit<()> {
        self.with_action(())
    }
    pub fn concerns(&self, subject: AnyId) {
        self.record_subject(subject)
    }
    pub fn once(&self, id: &str, request: &impl prost::Message) -> Result<Option<RequestKey>> {
        self.key_of_request(id, request)
    }
    pub fn request_key(&self, id: &str) -> Result<Option<[u8; 32]>> {
        self.scoped_request_id(id)
    }
    pub async fn recall<K: Eq + Hash, V: Clone>(
        &self,
        cache: &FactCache<K, V>,
        key: K,
        fetch: impl Future<Output = Result<Fact<V>>>,
    ) -> Result<V> {
        self.cached(cache, key, fetch).await
    }
}
impl<T: Content> From<&Stamped<T>> for paddock_store::Value {
    fn from(stamped: &Stamped<T>) -> Self {
        paddock_store::ToColumn::into_value(stamped)
    }
}
impl<T: Content> Stamped<T> {
    pub fn seal(
        &self,
        keys: &paddock_keys::Keyring,
        holder: AnyId,
    ) -> Result<paddock_store::Value> {
        Ok(self.seal_to_bytes(keys, holder)?.into())
    }
}
