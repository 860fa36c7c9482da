//! Caches what policy has said, for exactly as long as it stays true.
//!
//! Policy logs the id of everything whose change can affect trust, in the change's own transaction.
//! Each call first waits for a read of that log which began after the call arrived. Calls that
//! arrive together share one read. So once a change has returned, it binds the very next call on
//! every replica, with no lease and no clock. While policy is unreachable, no call is admitted.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::{
        Arc, PoisonError, RwLock, RwLockReadGuard,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use paddock_api::{Result, Time, policy::ChangeCursor};
use paddock_trust::{AnyId, IssueId, Lineage};
use quick_cache::{Weighter, sync::Cache};
use secrecy::{ExposeSecret, SecretString};

use crate::{Authority, Changes, Credentials, Identified};

const MAX_AGE: Duration = Duration::from_secs(300);
const MAX_CACHE_BYTES: u64 = 32 << 20;
const EXPECTED_ENTRIES: usize = 32_768;
const ENTRY_OVERHEAD_BYTES: usize = 512;
const MAX_LINEAGES: usize = 20_000;
/// Past this many changed ids, the list is dropped, and every fact is fetched again.
const MAX_CHANGED_IDS: usize = 100_000;

/// An answer from policy, and what would make it untrue.
pub struct Fact<V> {
    pub value: V,
    pub depends_on: Vec<AnyId>,
    pub good_until: Time,
    /// About how much memory it takes.
    pub bytes: usize,
}

struct CachedFact<V> {
    fact: Fact<V>,
    /// The version of [`KnownChanges`] at which it was last known to be true.
    valid_at: AtomicU64,
}

#[derive(Clone)]
struct BySize;

impl<K, V> Weighter<K, Arc<CachedFact<V>>> for BySize {
    fn weight(&self, _: &K, cached: &Arc<CachedFact<V>>) -> u64 {
        (cached.fact.bytes + ENTRY_OVERHEAD_BYTES) as u64
    }
}

/// Facts of one kind, by key. Read it with [`crate::Permit::cached`].
pub struct FactCache<K, V>(Cache<K, Arc<CachedFact<V>>, BySize>);

impl<K: Eq + Hash, V> Default for FactCache<K, V> {
    fn default() -> Self {
        let cache = Cache::with_weighter(EXPECTED_ENTRIES, MAX_CACHE_BYTES, BySize);
        Self(cache)
    }
}

/// What this process has read of the change log.
#[derive(Default)]
struct KnownChanges {
    cursor: ChangeCursor,
    /// It rises with each read that finds something.
    version: u64,
    /// What changed before this version is not known.
    oldest_version: u64,
    /// The version at which each id last changed.
    changed_at: HashMap<AnyId, u64>,
}

impl KnownChanges {
    fn add(&mut self, changes: Changes) {
        self.cursor = changes.cursor;
        self.version += 1;
        let everything_changed = changes.subjects.contains(&Changes::EVERYTHING);
        if everything_changed || self.changed_at.len() > MAX_CHANGED_IDS {
            self.oldest_version = self.version;
            self.changed_at = HashMap::new();
        }
        for subject in changes.subjects {
            self.changed_at.insert(subject, self.version);
        }
    }

    /// Whether any of `ids` may have changed after `version`.
    fn any_changed_since(&self, version: u64, ids: &[AnyId]) -> bool {
        let mut changed_at = ids.iter().filter_map(|id| self.changed_at.get(id));
        version < self.oldest_version || changed_at.any(|changed| *changed > version)
    }
}

/// The last read of the change log that has ended.
struct LastRead {
    number: u64,
    result: Result<()>,
}

type CredentialsDigest = [u8; 32];

pub(crate) struct TrustCache {
    authority: Box<dyn Authority>,
    changes: RwLock<KnownChanges>,
    reads_begun: AtomicU64,
    /// Held during a read, so that there is one at a time.
    last_read: tokio::sync::Mutex<LastRead>,
    callers: FactCache<CredentialsDigest, Identified>,
    /// A lineage never changes, so nothing invalidates these.
    lineages: Cache<IssueId, Lineage>,
}

impl TrustCache {
    pub fn new(authority: impl Authority + 'static) -> Self {
        let last_read = LastRead {
            number: 0,
            result: Ok(()),
        };
        Self {
            authority: Box::new(authority),
            changes: RwLock::default(),
            reads_begun: AtomicU64::new(0),
            last_read: tokio::sync::Mutex::new(last_read),
            callers: FactCache::default(),
            lineages: Cache::new(MAX_LINEAGES),
        }
    }

    /// Identifies the caller of a call that has just arrived, and looks up `issue`'s lineage.
    ///
    /// This is what reads the change log for the call. The other methods rely on that, and so only
    /// a [`crate::Permit`] reaches them.
    pub async fn identify_caller(
        &self,
        credentials: &Credentials,
        issue: Option<IssueId>,
    ) -> Result<Identified> {
        let key = digest_of(credentials);
        // No change affects a lineage, so it can be fetched while the log is read. A caller that is
        // not cached must be verified first, so that strangers cannot cause look-ups.
        let early_issue = issue.filter(|_| self.callers.0.contains_key(&key));
        let (caught_up, early_target) =
            tokio::join!(self.catch_up(), self.lineage(credentials, early_issue));
        caught_up?;

        let caller = self.caller(key, credentials).await?;
        let target = match early_issue {
            Some(_) => early_target?,
            None => self.lineage(credentials, issue).await?,
        };
        Ok(Identified {
            target,
            ..caller.fact.value.clone()
        })
    }

    /// Identifies somebody other than the call's own caller. See [`crate::Permit::identify`].
    pub async fn identify_other<T>(
        &self,
        credentials: &Credentials,
        issue: Option<IssueId>,
        respond: impl FnOnce(Identified, &Fact<Identified>) -> T,
    ) -> Result<T> {
        let caller = self.caller(digest_of(credentials), credentials).await?;
        let identified = Identified {
            target: self.lineage(credentials, issue).await?,
            ..caller.fact.value.clone()
        };
        Ok(respond(identified, &caller.fact))
    }

    /// Returns the fact for `key`. See [`crate::Permit::cached`].
    pub async fn get<K: Eq + Hash, V: Clone>(
        &self,
        cache: &FactCache<K, V>,
        key: K,
        fetch: impl Future<Output = Result<Fact<V>>>,
    ) -> Result<V> {
        let cached = self.get_or_fetch(cache, key, fetch).await?;
        Ok(cached.fact.value.clone())
    }

    /// Returns the ids that changed after `cursor`, with no query if that is where the log ends.
    pub async fn changes_since(&self, cursor: ChangeCursor) -> Result<Changes> {
        let is_at_end = self.known_changes().cursor == cursor;
        if is_at_end {
            let subjects = Vec::new();
            return Ok(Changes { cursor, subjects });
        }
        self.authority.changes(cursor).await
    }

    fn known_changes(&self) -> RwLockReadGuard<'_, KnownChanges> {
        self.changes.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns once every change that had committed when this was called is known.
    async fn catch_up(&self) -> Result<()> {
        let begun_before_call = self.reads_begun.load(Ordering::SeqCst);
        let mut last_read = self.last_read.lock().await;
        if last_read.number <= begun_before_call {
            // Let the calls that arrived with this one get here. They could not share a read that
            // had begun already.
            tokio::task::yield_now().await;
            let number = self.reads_begun.fetch_add(1, Ordering::SeqCst) + 1;
            let result = self.read_changes().await;
            *last_read = LastRead { number, result };
        }
        last_read.result.clone()
    }

    async fn read_changes(&self) -> Result<()> {
        let cursor = self.known_changes().cursor;
        let changes = self.authority.changes(cursor).await?;
        if !changes.subjects.is_empty() {
            let mut known = self.changes.write().unwrap_or_else(PoisonError::into_inner);
            known.add(changes);
        }
        Ok(())
    }

    fn is_valid<V>(&self, cached: &CachedFact<V>) -> bool {
        let known = self.known_changes();
        let valid_at = cached.valid_at.load(Ordering::Relaxed);
        if valid_at != known.version {
            if known.any_changed_since(valid_at, &cached.fact.depends_on) {
                return false;
            }
            cached.valid_at.store(known.version, Ordering::Relaxed);
        }
        Time::now() < cached.fact.good_until
    }

    async fn get_or_fetch<K: Eq + Hash, V>(
        &self,
        cache: &FactCache<K, V>,
        key: K,
        fetch: impl Future<Output = Result<Fact<V>>>,
    ) -> Result<Arc<CachedFact<V>>> {
        if let Some(cached) = cache.0.get(&key)
            && self.is_valid(&cached)
        {
            return Ok(cached);
        }
        // Read before the fetch, so that a change during the fetch counts as a later one.
        let version = self.known_changes().version;
        let latest_expiry = Time::now() + MAX_AGE;

        let mut fact = fetch.await?;
        fact.good_until = fact.good_until.min(latest_expiry);
        let valid_at = AtomicU64::new(version);
        let cached = Arc::new(CachedFact { fact, valid_at });
        cache.0.insert(key, cached.clone());
        Ok(cached)
    }

    async fn caller(
        &self,
        key: CredentialsDigest,
        credentials: &Credentials,
    ) -> Result<Arc<CachedFact<Identified>>> {
        let fetch = async { self.authority.identify(credentials).await };
        self.get_or_fetch(&self.callers, key, fetch).await
    }

    async fn lineage(
        &self,
        asker: &Credentials,
        issue: Option<IssueId>,
    ) -> Result<Option<Lineage>> {
        let Some(issue) = issue else { return Ok(None) };
        if let Some(cached) = self.lineages.get(&issue) {
            return Ok(Some(cached));
        }
        let found = self.authority.lineage(asker, issue).await?;
        if let Some(lineage) = &found {
            self.lineages.insert(issue, lineage.clone());
        }
        Ok(found)
    }
}

fn digest_of(credentials: &Credentials) -> CredentialsDigest {
    paddock_keys::digest(&[
        token_bytes(&credentials.caller),
        token_bytes(&credentials.service),
    ])
}

fn token_bytes(token: &Option<SecretString>) -> &[u8] {
    match token {
        Some(token) => token.expose_secret().as_bytes(),
        None => &[],
    }
}

#[cfg(test)]
mod tests;
