//! What most use cases need: the guard, the other services, and the signals for those who wait.

use std::time::Duration;

use paddock_api::{Channel, Result};
use paddock_guard::{Call, Guard, Housekeeping, Permit, Reply, Write};
use paddock_server::trace::untraced;
use paddock_store::{ChangeNotifier, Conn, ReadPool};
use paddock_trust::table::Upkeep;
use secrecy::SecretString;
use tokio::sync::watch;

use super::outbox::Outbox;
use crate::store;

/// How often a dispatcher looks for work that another replica has queued.
const POLL_FOR_WORK_EVERY: Duration = Duration::from_millis(25);
/// The method that the service's own upkeep is checked as.
const UPKEEP_METHOD: &str = "/paddock.interactions.v1.CardService/FollowEndings";

pub struct Context {
    pub guard: Guard,
    pub outbox: Outbox,
    /// It is notified when a run may have become ready, or has ended.
    pub work: ChangeNotifier,
    /// The operator has a file of webhooks, so the opening of a card is worth a notice.
    pub has_webhooks: bool,
    database: ReadPool,
    /// The services that this one calls, under its own credential and no caller's.
    onward: Channel,
    token: SecretString,
    /// It changes when a step that waits may have its answer, and is false during shutdown.
    is_serving: watch::Sender<bool>,
}

impl Context {
    pub fn new(
        guard: Guard,
        housekeeping: &Housekeeping,
        onward: &Channel,
        token: SecretString,
        has_webhooks: bool,
    ) -> Self {
        let onward = onward.via(&token);
        Self {
            guard,
            outbox: Outbox::new(housekeeping.clone(), onward.as_caller(&token)),
            work: ChangeNotifier::start(
                housekeeping.read_pool(),
                store::queue::change_counter,
                POLL_FOR_WORK_EVERY,
            ),
            has_webhooks,
            database: housekeeping.read_pool(),
            onward,
            token,
            is_serving: watch::Sender::new(true),
        }
    }

    /// The other services, with the rights of the caller of `call`.
    pub fn as_caller(&self, call: &Call) -> Channel {
        call.forward(&self.onward)
    }

    /// The other services, with this one as the caller.
    pub fn as_itself(&self) -> Channel {
        self.onward.as_caller(&self.token)
    }

    /// A reader for work that no caller asked for. A handler reads through its permit.
    pub fn background_reader(&self) -> Conn {
        self.database.reader()
    }

    /// A call by this service itself, which is checked and recorded like one to `method`.
    pub fn background_call(&self, method: &str) -> Result<Call> {
        Call::background(method, &self.token)
    }

    /// The permit for changes to issues that no caller asked for.
    pub async fn upkeep_permit(&self) -> Result<Permit<Upkeep>> {
        let call = self.background_call(UPKEEP_METHOD)?;
        untraced(self.guard.recheck(&call, Upkeep)).await
    }

    /// Commits a change that may have queued a run, and tells the dispatchers.
    pub async fn reply_and_notify<A, R: prost::Message>(
        &self,
        tx: Write<'_, A>,
        response: R,
    ) -> Reply<R> {
        let reply = tx.reply(response).await?;
        self.work.notify();
        Ok(reply)
    }

    /// Tells the dispatchers, and the steps that wait for a person, to look again.
    pub fn notify_all(&self) {
        self.is_serving.send_modify(|_| ());
        self.work.notify();
    }

    /// Hears of each [`Context::notify_all`]. Its value is false once the server is shutting down.
    pub fn subscribe(&self) -> watch::Receiver<bool> {
        self.is_serving.subscribe()
    }

    pub fn is_shutting_down(&self) -> bool {
        !*self.is_serving.borrow()
    }

    /// Ends every wait.
    pub fn close(&self) {
        self.is_serving.send_replace(false);
        self.work.close();
    }
}
