//! A policy service in memory, and a guard on SQLite, for this crate's unit tests.

use std::{
    num::NonZeroU32,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use paddock_api::{Error, Result, ServiceName, Time, policy::ChangeCursor};
use paddock_keys::KeyDir;
use paddock_store::Location;
use paddock_trust::{
    AnyId, CompanyId, Id, Identity, IssueId, Lineage, PersonId, Reason, Resolution, Role, Standing,
    table::ChangeConfig,
};
use tempfile::TempDir;

use crate::{
    Authority, Call, Changes, Credentials, Fact, Guard, Housekeeping, Identified, Permit, Setup,
    key_file,
};

/// Identifies every caller as one admin, and counts what it is asked.
#[derive(Clone)]
pub struct FakePolicy {
    pub admin: PersonId,
    company: CompanyId,
    state: Arc<Mutex<PolicyState>>,
}

#[derive(Default)]
pub struct PolicyState {
    /// The changes that no guard has read yet.
    pub unread_changes: Vec<AnyId>,
    pub is_revoked: bool,
    pub is_unreachable: bool,
    pub identify_calls: usize,
    pub lineage_calls: usize,
    pub log_reads: usize,
}

impl FakePolicy {
    pub fn new() -> Self {
        Self {
            admin: Id::generate(),
            company: Id::generate(),
            state: Arc::default(),
        }
    }

    pub fn state(&self) -> MutexGuard<'_, PolicyState> {
        self.state.lock().unwrap()
    }
}

#[tonic::async_trait]
impl Authority for FakePolicy {
    async fn identify(&self, _: &Credentials) -> Result<Fact<Identified>> {
        let mut state = self.state();
        state.identify_calls += 1;
        if state.is_revoked {
            return Err(Error::plain(Reason::CredentialInvalid));
        }
        let standing = Standing {
            company: Some(self.company),
            identity: Identity::Person {
                id: self.admin,
                role: Role::Admin,
                operator: false,
            },
            resolution: Resolution::Standard,
        };
        let identified = Identified {
            standing: Arc::new(standing),
            via: None,
            target: None,
        };
        Ok(Fact {
            value: identified,
            depends_on: vec![self.admin.any()],
            good_until: Time(i64::MAX),
            bytes: 0,
        })
    }

    async fn lineage(&self, _: &Credentials, _: IssueId) -> Result<Option<Lineage>> {
        self.state().lineage_calls += 1;
        Ok(None)
    }

    async fn changes(&self, cursor: ChangeCursor) -> Result<Changes> {
        let subjects = {
            let mut state = self.state();
            state.log_reads += 1;
            if state.is_unreachable {
                return Err(Error::plain(Reason::Unavailable));
            }
            std::mem::take(&mut state.unread_changes)
        };
        // The answer is on its way for a while, as one over a network is.
        tokio::task::yield_now().await;
        Ok(Changes { cursor, subjects })
    }
}

/// A service with one table, `numbers`.
pub struct TestService {
    pub guard: Guard,
    pub database: Housekeeping,
    _directory: TempDir,
}

impl TestService {
    pub async fn start() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let service = ServiceName::Runs;
        let keys = KeyDir::new(directory.path());
        keys.ensure(&key_file(service)).unwrap();
        let setup = Setup {
            location: Location::Sqlite(directory.path().into()),
            keys,
            console_url: String::new(),
            audit_retention: Duration::from_secs(3600),
            rate_limit: NonZeroU32::MAX,
            storage_quota: 1 << 20,
        };
        let tables = ["CREATE TABLE numbers (n BIGINT)"];
        let database = setup.open_database(service, &tables).await.unwrap();
        let guard = Guard::start(service, FakePolicy::new(), &database, &setup).await;
        Self {
            guard: guard.unwrap(),
            database,
            _directory: directory,
        }
    }

    pub async fn permit(&self) -> Permit<ChangeConfig> {
        let path = "/paddock.runs.v1.IssueService/CreateIssue";
        let call = Call::background(path, &"token".into()).unwrap();
        self.guard.check(&call, ChangeConfig).await.unwrap()
    }
}
