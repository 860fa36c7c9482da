//! The table of notices that webhooks have yet to accept, and that of what each webhook wants.

use std::collections::BTreeSet;

use paddock_api::{Result, Time};
use paddock_store::{Conn, Json, Text, Transaction, Values, row, statements};
use paddock_trust::{AnyId, CompanyId, Id};

use crate::rules::{
    notices::{Delivery, Event, Notice},
    webhooks::Subscription,
};

row! {
    struct NoticeRow {
        id: AnyId,
        webhook: String,
        notice: Json<Notice>,
        attempts: u32,
        due_at: Time,
        created_at: Time,
    }

    struct SubscriptionRow {
        webhook: String,
        event: String,
        company_id: Option<CompanyId>,
    }
}

statements! {
    fn insert_notices(
        id: AnyId,
        notice: Json<&Notice>,
        now: Time,
        event: Text<Event>,
        company: CompanyId,
    ) -> Write {
        "INSERT INTO notices (id, webhook, notice, attempts, due_at, created_at)
         SELECT {id}, webhook, {notice}, 0, {now}, {now} FROM subscriptions
         WHERE event = {event} AND COALESCE(company_id = {company}, TRUE)"
    }

    fn select_due(webhook: &str, now: Time) -> Read<NoticeRow> {
        "SELECT * FROM notices WHERE webhook = {webhook} AND due_at <= {now}
         ORDER BY due_at LIMIT 1"
    }

    fn update_due(id: AnyId, webhook: &str, was_due: Time, due: Time, attempts: u32) -> Write {
        "UPDATE notices SET due_at = {due}, attempts = {attempts}
         WHERE id = {id} AND webhook = {webhook} AND due_at = {was_due}"
    }

    fn delete_notice(id: AnyId, webhook: &str) -> Write {
        "DELETE FROM notices WHERE id = {id} AND webhook = {webhook}"
    }

    fn delete_unwanted_notices() -> Write {
        "DELETE FROM notices WHERE webhook NOT IN (SELECT webhook FROM subscriptions)"
    }

    fn select_subscriptions() -> Read<SubscriptionRow> {
        "SELECT * FROM subscriptions"
    }

    fn insert_subscriptions(rows: Values<SubscriptionRow>) -> Write {
        "INSERT INTO subscriptions {rows} ON CONFLICT DO NOTHING"
    }

    fn delete_subscriptions() -> Write {
        "DELETE FROM subscriptions"
    }
}

/// Queues `notice` for each webhook that wants it.
pub async fn post(tx: &mut Transaction, notice: &Notice) -> Result<()> {
    insert_notices(
        AnyId::generate(),
        Json(notice),
        Time::now(),
        Text(notice.event()),
        notice.company(),
    )
    .execute(tx)
    .await?;
    Ok(())
}

/// The notice that has been due for `webhook` the longest.
pub async fn next_due(conn: &mut Conn, webhook: &str) -> Result<Option<Delivery>> {
    let row = select_due(webhook, Time::now()).optional(conn).await?;
    Ok(row.map(|row| Delivery {
        id: row.id,
        webhook: row.webhook,
        notice: row.notice.0,
        attempts: row.attempts,
        due: row.due_at,
        created: row.created_at,
    }))
}

/// Counts the current attempt, and makes the notice due at a later time. Returns false if another
/// replica has done so since `delivery` was read.
pub async fn postpone(tx: &mut Transaction, delivery: &Delivery, until: Time) -> Result<bool> {
    let update = update_due(
        delivery.id,
        &delivery.webhook,
        delivery.due,
        until,
        delivery.attempts + 1,
    );
    Ok(update.execute(tx).await? > 0)
}

pub async fn remove(tx: &mut Transaction, delivery: &Delivery) -> Result<()> {
    delete_notice(delivery.id, &delivery.webhook)
        .execute(tx)
        .await?;
    Ok(())
}

pub async fn subscriptions(conn: &mut Conn) -> Result<BTreeSet<Subscription>> {
    let rows = select_subscriptions().all(conn).await?;
    let stored = rows.into_iter().map(|row| Subscription {
        webhook: row.webhook,
        event: row.event,
        company: row.company_id,
    });
    Ok(stored.collect())
}

/// Replaces every subscription, and drops the notices of webhooks that have none left.
pub async fn replace_subscriptions(
    tx: &mut Transaction,
    subscriptions: BTreeSet<Subscription>,
) -> Result<()> {
    let rows = subscriptions.into_iter().map(|wanted| SubscriptionRow {
        webhook: wanted.webhook,
        event: wanted.event,
        company_id: wanted.company,
    });
    let insert = insert_subscriptions(Values(rows.collect()));
    delete_subscriptions().execute(tx).await?;
    insert.execute(tx).await?;
    delete_unwanted_notices().execute(tx).await?;
    Ok(())
}
