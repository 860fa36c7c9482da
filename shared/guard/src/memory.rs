//! What policy has said, for as long as it is still true.
//!
//! Policy logs the id of everything whose change can bear on trust, in the change's own transaction. Each call first waits for
//! a read of that log which began after the call arrived, and calls that arrive together share one read. So a change that has
//! returned binds the very next call on every replica, with no lease and no clock, and with policy away nothing is admitted.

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
use paddock_trust::{AnyId, Id, IssueId, Lineage};
use quick_cache::{Weighter, sync::Cache};
use secrecy::ExposeSecret;

use crate::{Authority, Credentials, Identified, authority::Changes};

const KEPT_FOR: Duration = Duration::from_secs(300);
const KEPT_BYTES: u64 = 32 << 20;
const KEPT_ISSUES: usize = 20_000;
/// Past this many changed ids, all is forgotten and learnt again.
const MAX_CHANGED: usize = 100_000;

/// An answer, and what would make it untrue.
pub struct Fact<V> {
    pub value: V,
    pub depends_on: Vec<AnyId>,
    pub good_until: Time,
    /// About how much memory it takes.
    pub bytes: usize,
}

struct Kept<V> {
    fact: Fact<V>,
    /// The version of the news at which it was last known to be true.
    as_of: AtomicU64,
}

#[derive(Clone)]
struct BySize;

impl<K, V> Weighter<K, Arc<Kept<V>>> for BySize {
    fn weight(&self, _: &K, kept: &Arc<Kept<V>>) -> u64 {
        (kept.fact.bytes + 512) as u64
    }
}

/// FactCache of one kind.
pub struct FactCache<K, V>(Cache<K, Arc<Kept<V>>, BySize>);

impl<K: Eq + Hash, V> Default for FactCache<K, V> {
    fn default() -> Self {
        Self(Cache::with_weighter(32_768, KEPT_BYTES, BySize))
    }
}

#[derive(Default)]
struct News {
    cursor: ChangeCursor,
    /// It rises with each read that finds something.
    version: u64,
    /// What happened before this version is not known.
    floor: u64,
    changed_at: HashMap<AnyId, u64>,
}

pub(crate) struct Memory {
    authority: Box<dyn Authority>,
    news: RwLock<News>,
    reads_begun: AtomicU64,
    /// The number of the last read that ended, and how it did.
    last_read: tokio::sync::Mutex<(u64, Result<()>)>,
    callers: FactCache<[u8; 32], Identified>,
    /// A lineage never changes.
    lineages: Cache<IssueId, Lineage>,
}

impl Memory {
    pub fn new(authority: impl Authority + 'static) -> Self {
        Self {
            authority: Box::new(authority),
            news: RwLock::default(),
            reads_begun: AtomicU64::new(0),
            last_read: tokio::sync::Mutex::new((0, Ok(()))),
            callers: FactCache::default(),
            lineages: Cache::new(KEPT_ISSUES),
        }
    }

    fn news(&self) -> RwLockReadGuard<'_, News> {
        self.news.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns once every change that had committed when this was called is known.
    async fn catch_up(&self) -> Result<()> {
        let too_early = self.reads_begun.load(Ordering::SeqCst);
        let mut last = self.last_read.lock().await;
        if last.0 <= too_early {
            // The calls that arrived with this one have yet to be polled, and could not share a read that had begun.
            tokio::task::yield_now().await;
            let number = self.reads_begun.fetch_add(1, Ordering::SeqCst) + 1;
            let cursor = self.news().cursor;
            *last = (
                number,
                self.authority
                    .changes(cursor)
                    .await
                    .map(|changes| self.note(changes)),
            );
        }
        last.1.clone()
    }

    fn note(&self, Changes { cursor, subjects }: Changes) {
        if subjects.is_empty() {
            return;
        }
        let news = &mut *self.news.write().unwrap_or_else(PoisonError::into_inner);
        (news.cursor, news.version) = (cursor, news.version + 1);
        if subjects.contains(&AnyId::UNKNOWN) || news.changed_at.len() > MAX_CHANGED {
            news.floor = news.version;
            news.changed_at = HashMap::new();
        }
        news.changed_at
            .extend(subjects.into_iter().map(|subject| (subject, news.version)));
    }

    /// For a call that has caught up.
    pub async fn changes_since(&self, cursor: ChangeCursor) -> Result<Changes> {
        let is_current = self.news().cursor == cursor;
        if is_current {
            Ok(Changes {
                cursor,
                subjects: Vec::new(),
            })
        } else {
            self.authority.changes(cursor).await
        }
    }

    fn is_true<V>(&self, Kept { fact, as_of }: &Kept<V>) -> bool {
        let news = self.news();
        let then = as_of.load(Ordering::Relaxed);
        if then != news.version {
            if then < news.floor
                || fact
                    .depends_on
                    .iter()
                    .any(|id| news.changed_at.get(id).is_some_and(|at| *at > then))
            {
                return false;
            }
            as_of.store(news.version, Ordering::Relaxed);
        }
        Time::now() < fact.good_until
    }

    async fn kept<K: Eq + Hash, V>(
        &self,
        facts: &FactCache<K, V>,
        key: K,
        learn: impl Future<Output = Result<Fact<V>>>,
    ) -> Result<Arc<Kept<V>>> {
        if let Some(kept) = facts.0.get(&key).filter(|kept| self.is_true(kept)) {
            return Ok(kept);
        }
        // Taken first, so that whatever changes while it is being learnt counts as a change since.
        let as_of = self.news().version.into();
        let until = Time::now() + KEPT_FOR;
        let fact = learn.await?;
        let kept = Arc::new(Kept {
            fact: Fact {
                good_until: fact.good_until.min(until),
                ..fact
            },
            as_of,
        });
        facts.0.insert(key, kept.clone());
        Ok(kept)
    }

    /// For a call that has caught up.
    pub async fn recall<K: Eq + Hash, V: Clone>(
        &self,
        facts: &FactCache<K, V>,
        key: K,
        learn: impl Future<Output = Result<Fact<V>>>,
    ) -> Result<V> {
        Ok(self.kept(facts, key, learn).await?.fact.value.clone())
    }

    async fn caller(
        &self,
        key: [u8; 32],
        credentials: &Credentials,
    ) -> Result<Arc<Kept<Identified>>> {
        self.kept(&self.callers, key, async {
            self.authority.identify(credentials).await
        })
        .await
    }

    async fn lineage(
        &self,
        asker: &Credentials,
        issue: Option<IssueId>,
    ) -> Result<Option<Lineage>> {
        let Some(issue) = issue else { return Ok(None) };
        if let Some(known) = self.lineages.get(&issue) {
            return Ok(Some(known));
        }
        Ok(self
            .authority
            .lineage(asker, issue)
            .await?
            .inspect(|found| self.lineages.insert(issue, found.clone())))
    }

    /// For a call that has caught up. `finish` is given the caller, and what that answer depends on.
    pub async fn identify<T>(
        &self,
        credentials: &Credentials,
        issue: Option<IssueId>,
        finish: impl FnOnce(Identified, &Fact<Identified>) -> T,
    ) -> Result<T> {
        let kept = self.caller(key_of(credentials), credentials).await?;
        let target = self.lineage(credentials, issue).await?;
        Ok(finish(
            Identified {
                target,
                ..kept.fact.value.clone()
            },
            &kept.fact,
        ))
    }

    /// For a call that has just arrived. No change bears on a lineage, so it is looked up while the changes are read,
    /// unless the caller is a stranger.
    pub async fn greet(
        &self,
        credentials: &Credentials,
        issue: Option<IssueId>,
    ) -> Result<Identified> {
        let key = key_of(credentials);
        let early = issue.filter(|_| self.callers.0.contains_key(&key));
        let (caught_up, target) = tokio::join!(self.catch_up(), self.lineage(credentials, early));
        caught_up?;
        let kept = self.caller(key, credentials).await?;
        let target = if early.is_some() {
            target
        } else {
            self.lineage(credentials, issue).await
        };
        Ok(Identified {
            target: target?,
            ..kept.fact.value.clone()
        })
    }
}

fn key_of(credentials: &Credentials) -> [u8; 32] {
    let tokens = [&credentials.caller, &credentials.service];
    paddock_keys::digest(&tokens.map(|token| {
        token
            .as_ref()
            .map_or(&[][..], |token| token.expose_secret().as_bytes())
    }))
}
