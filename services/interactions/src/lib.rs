//! The interactions service: cards, which are questions on an issue that a person or an agent answers.

mod grpc;
mod rules;
mod store;

use paddock_api::{Room, interactions::card_service_server::CardServiceServer};
use paddock_guard::{Guard, RemotePolicy};
use paddock_store::{Db, Location};
use tonic::service::Routes;

const MIGRATIONS: &[&str] = &[include_str!("../migrations/0001_cards.sql")];

#[derive(Clone)]
pub struct InteractionsRoom {
    pub guard: Guard,
}

impl InteractionsRoom {
    pub async fn open(location: &Location, policy: RemotePolicy) -> anyhow::Result<Self> {
        Ok(Self { guard: Guard::new(policy, Db::open(location, Room::Interactions, MIGRATIONS).await?) })
    }

    pub fn routes(&self) -> Routes {
        Routes::new(CardServiceServer::new(self.clone()))
    }
}
