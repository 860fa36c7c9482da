//! Tells interactions which cards can no longer be answered. Each message commits with its cause.

use paddock_api::{
    Result, Time,
    interactions::{ExpireCardsRequest, Expiry},
};
use paddock_guard::Write;
use paddock_store::{Select, sql};
use paddock_trust::{AnyId, Id, IssueId, RunId};

use crate::RunsServer;

pub async fn post<A>(
    tx: &mut Write<'_, A>,
    issue: IssueId,
    expiry: Expiry,
    run: Option<RunId>,
) -> Result<()> {
    let insert =
        "INSERT INTO outbox (id, issue_id, expiry, run_id, created_at) VALUES ($1, $2, $3, $4, $5)";
    sql!(
        insert,
        AnyId::generate(),
        issue,
        expiry.to_string(),
        run,
        Time::now()
    )
    .execute(tx)
    .await
    .map(drop)
}

impl RunsServer {
    /// Delivers an issue's messages before its caller gets a reply. If that fails, a sweep does it.
    pub(crate) async fn hurry_outbox(&self, issue: IssueId) {
        if let Err(error) = self.deliver_outbox(Some(issue)).await {
            tracing::warn!(%error, "some cards will expire later");
        }
    }

    pub(crate) async fn deliver_outbox(&self, issue: Option<IssueId>) -> Result<()> {
        let messages =
            Select::new(sql!("SELECT * FROM outbox WHERE TRUE")).filter("issue_id = ?", issue);
        for row in messages
            .all(&mut self.guard.facts(), "ORDER BY created_at LIMIT 1000")
            .await?
        {
            let request = ExpireCardsRequest {
                issue_id: row.get("issue_id")?,
                expiry: row.parse::<Expiry>("expiry")?.into(),
                run_id: row.text("run_id")?,
                before: row.timestamp("created_at")?,
            };
            self.as_itself().cards().expire_cards(request).await?;
            let mut tx = self.guard.housekeeping().await?;
            sql!("DELETE FROM outbox WHERE id = $1", row.text("id")?)
                .execute(&mut tx)
                .await?;
            tx.commit().await?;
        }
        Ok(())
    }
}
