//! Expires pending cards: at their deadline, and when the runs service asks.

use paddock_api::{Result, Time, interactions::Expiry};
use paddock_guard::{Housekeeping, Permit};
use paddock_store::{ChangeNotifier, Transaction};
use paddock_trust::{CardId, table::Upkeep};

use crate::{
    rules::ExpiringCards,
    store::{events, expiry},
};

/// Stores that some overdue cards have expired, which tells their watchers. Readers see a card as
/// expired from its deadline on, with or without this.
pub async fn expire_overdue(housekeeping: &Housekeeping, notifier: &ChangeNotifier) -> Result<()> {
    let overdue = expiry::overdue(&mut housekeeping.reader(), Time::now()).await?;
    if overdue.is_empty() {
        return Ok(());
    }
    let mut tx = housekeeping.begin_write().await?;
    expire(&mut tx, overdue, Expiry::Deadline).await?;
    tx.commit().await?;
    notifier.notify();
    Ok(())
}

/// Expires all of `cards`, in as many transactions as it takes.
pub async fn expire_matching(
    permit: &Permit<Upkeep>,
    cards: &ExpiringCards,
    notifier: &ChangeNotifier,
) -> Result<()> {
    loop {
        let found = expiry::matching(&mut permit.reader(), cards).await?;
        if found.is_empty() {
            return Ok(());
        }
        let mut tx = permit.begin_write().await?;
        expire(&mut tx, found, cards.expiry()).await?;
        tx.commit().await?;
        notifier.notify();
    }
}

async fn expire(tx: &mut Transaction, cards: Vec<CardId>, reason: Expiry) -> Result<()> {
    let lock = events::lock(tx).await?;
    let expired = expiry::expire(tx, &lock, cards, reason).await?;
    events::append(tx, &lock, expired).await
}
