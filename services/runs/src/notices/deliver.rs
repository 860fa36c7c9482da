//! Sends the notices that are due. Any number of replicas may do this at once.

use std::time::Duration;

use aws_lc_rs::hmac;
use base64::{Engine, engine::general_purpose::STANDARD};
use futures_util::future::try_join_all;
use paddock_api::{Result, Time, policy::DescribeAgentsRequest};
use paddock_store::{Row, sql};
use reqwest::Client;
use serde_json::{Value, json};

use super::{
    Notice,
    webhooks::{TIMEOUT, Webhook},
};
use crate::RunsServer;

const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(10 * 60);
const TRIED_FOR: Duration = Duration::from_secs(3 * 86_400);

impl RunsServer {
    pub fn has_webhooks(&self) -> bool {
        self.webhooks.client.is_some() || self.webhooks.fault.is_some()
    }

    pub fn webhook_fault(&self) -> Option<&str> {
        self.webhooks.fault.as_deref()
    }

    pub async fn notify(&self) -> Result<()> {
        let Some(client) = &self.webhooks.client else {
            return Ok(());
        };
        try_join_all(
            self.webhooks
                .all
                .iter()
                .map(|webhook| self.send_due(client, webhook)),
        )
        .await
        .map(drop)
    }

    async fn send_due(&self, client: &Client, webhook: &Webhook) -> Result<()> {
        let due =
            "SELECT * FROM notices WHERE webhook = $1 AND due_at <= $2 ORDER BY due_at LIMIT 1";
        while let Some(row) = sql!(due, &webhook.name, Time::now())
            .optional(&mut self.guard.facts())
            .await?
        {
            let id = row.text("id")?;
            let attempts = row.get::<u32>("attempts")?;
            let created = row.get::<Time>("created_at")?;
            let body = self.body(webhook, &row).await?;
            let taken_until = Time::now() + TIMEOUT * 2;
            let postpone = "UPDATE notices SET due_at = $4, attempts = $5 WHERE id = $1 AND webhook = $2 AND due_at = $3";
            if !self
                .change(sql!(
                    postpone,
                    &id,
                    &webhook.name,
                    row.get::<Time>("due_at")?,
                    taken_until,
                    attempts + 1
                ))
                .await?
            {
                continue;
            }
            let sent = send(client, webhook, &id, body.to_string()).await;
            metrics::counter!("paddock_notices_total", "outcome" => if sent.is_ok() { "sent" } else { "failed" }).increment(1);
            if let Err(error) = sent {
                let is_last = created + TRIED_FOR < Time::now();
                tracing::warn!(
                    webhook = webhook.name,
                    is_last,
                    "a notification was not taken: {error:#}"
                );
                if !is_last {
                    let next =
                        Time::now() + LONGEST_PAUSE.min(FIRST_PAUSE * 2_u32.pow(attempts.min(16)));
                    // The rest would fail too, so they wait for the next round.
                    return self
                        .change(sql!(
                            postpone,
                            &id,
                            &webhook.name,
                            taken_until,
                            next,
                            attempts + 1
                        ))
                        .await
                        .map(drop);
                }
            }
            self.change(sql!(
                "DELETE FROM notices WHERE id = $1 AND webhook = $2",
                id,
                &webhook.name
            ))
            .await?;
        }
        Ok(())
    }

    async fn change(&self, query: paddock_store::Query) -> Result<bool> {
        let mut tx = self.guard.housekeeping().await?;
        let changed = query.execute(&mut tx).await?;
        tx.commit().await.map(|()| changed > 0)
    }

    async fn body(&self, webhook: &Webhook, row: &Row) -> Result<Value> {
        let notice: Notice = row.json("notice")?;
        let request = DescribeAgentsRequest {
            agent_ids: paddock_api::field::strings(&notice.agent),
        };
        let agent = self
            .as_itself()
            .grants()
            .describe_agents(request)
            .await?
            .into_inner()
            .agents
            .pop();
        let summary = notice.summary(agent.as_ref().map(|agent| agent.name.as_str()));
        let url = format!("{}{}", self.webhooks.console_url, notice.path());
        if webhook.is_slack {
            return Ok(
                json!({"text": format!("{summary} <{url}|Open in Paddock>"), "unfurl_links": false}),
            );
        }
        let Notice {
            event,
            company,
            subject,
            issue,
            agent,
            reason,
        } = notice;
        Ok(json!({
            "type": event.to_string(),
            "timestamp": paddock_api::field::or_empty(row.timestamp("created_at")?),
            "data": {"summary": summary, "url": url, "id": subject, "reason": reason, "company_id": company, "issue_id": issue, "agent_id": agent},
        }))
    }
}

async fn send(client: &Client, webhook: &Webhook, id: &str, body: String) -> anyhow::Result<()> {
    let mut request = client
        .post(webhook.url.clone())
        .header("content-type", "application/json");
    if let Some(key) = &webhook.key {
        let now = Time::now().since(Time(0)).as_secs();
        let signature = STANDARD.encode(hmac::sign(key, format!("{id}.{now}.{body}").as_bytes()));
        request = request
            .header("webhook-id", id)
            .header("webhook-timestamp", now)
            .header("webhook-signature", format!("v1,{signature}"));
    }
    let status = request
        .body(body)
        .send()
        .await
        .map_err(reqwest::Error::without_url)?
        .status();
    anyhow::ensure!(status.is_success(), "it answered {status}");
    Ok(())
}
