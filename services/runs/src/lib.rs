//! The runs service: issues, the runs that work on them, and what those leave in quarantine.
//!
//! Whatever bears on trust goes to policy first and is committed here second. A transaction that locks both a
//! run and an issue takes the run first, and a child before its parent.

mod issues;
mod quarantine;
mod runs;
mod visibility;

use paddock_api::{
    Channel, Room,
    runs::{
        issue_service_server::IssueServiceServer, quarantine_service_server::QuarantineServiceServer,
        run_service_server::RunServiceServer,
    },
};
use paddock_guard::{Guard, RemotePolicy};
use paddock_store::{Db, Location};
use secrecy::SecretString;
use tonic::service::Routes;

const MIGRATIONS: &[&str] = &[include_str!("../migrations/0001_runs.sql")];

#[derive(Clone)]
pub struct RunsRoom {
    pub guard: Guard,
    /// The services to the right of this one, under this service's credential and no caller's.
    onward: Channel,
    token: SecretString,
}

impl RunsRoom {
    pub async fn open(location: &Location, onward: &Channel, token: SecretString) -> anyhow::Result<Self> {
        let db = Db::open(location, Room::Runs, MIGRATIONS).await?;
        Ok(Self {
            guard: Guard::new(RemotePolicy::new(onward, &token), db),
            onward: onward.via(&token),
            token,
        })
    }

    pub fn routes(&self) -> Routes {
        Routes::new(IssueServiceServer::new(self.clone()))
            .add_service(RunServiceServer::new(self.clone()))
            .add_service(QuarantineServiceServer::new(self.clone()))
    }
}
