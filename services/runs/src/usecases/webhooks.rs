//! Sends notices to the operator's webhooks. Any number of replicas may do this at once.

use std::time::Duration;

use futures_util::future::try_join_all;
use paddock_api::{Result, Time, field, policy::DescribeAgentsRequest};
use paddock_guard::{Housekeeping, Setup};
use paddock_server::web;
use reqwest::Client;

use super::context::Context;
use crate::{
    rules::{
        notices::Delivery,
        webhooks::{self, Webhook},
    },
    store,
};

/// A URL is often a secret in itself, so this file is kept with the keys.
const FILE: &str = "webhooks.json";
const TIMEOUT: Duration = Duration::from_secs(10);

pub struct WebhookSender {
    housekeeping: Housekeeping,
    webhooks: Vec<Webhook>,
    /// There is one only if there are webhooks, since making it takes time.
    client: Option<Client>,
    console_url: String,
    /// What is wrong with the file. Notices are then queued as it last said, and none is sent.
    file_error: Option<String>,
}

impl WebhookSender {
    /// Reads the operator's file, and stores which events its webhooks want.
    pub async fn load(setup: &Setup, housekeeping: Housekeeping) -> anyhow::Result<Self> {
        let mut sender = Self {
            housekeeping,
            webhooks: Vec::new(),
            client: None,
            console_url: setup.console_url.clone(),
            file_error: None,
        };
        match read_file(setup) {
            Ok(webhooks) => sender.webhooks = webhooks,
            Err(cause) => {
                let path = setup.keys.path(FILE);
                sender.file_error = Some(format!("cannot use `{}`: {cause:#}", path.display()));
                return Ok(sender);
            }
        }
        if !sender.webhooks.is_empty() {
            sender.client = Some(web::client(TIMEOUT, None)?);
        }
        sender.store_subscriptions().await?;
        Ok(sender)
    }

    /// Whether the operator wants notices, even if the file cannot be used at present.
    pub fn is_configured(&self) -> bool {
        !self.webhooks.is_empty() || self.file_error.is_some()
    }

    pub fn file_error(&self) -> Option<&str> {
        self.file_error.as_deref()
    }

    pub async fn send_due(&self, context: &Context) -> Result<()> {
        let Some(client) = &self.client else {
            return Ok(());
        };
        let rounds = self
            .webhooks
            .iter()
            .map(|webhook| self.send_due_to(context, client, webhook));
        try_join_all(rounds).await?;
        Ok(())
    }

    async fn store_subscriptions(&self) -> Result<()> {
        let wanted = webhooks::subscriptions(&self.webhooks);
        if store::notices::subscriptions(&mut self.housekeeping.reader()).await? == wanted {
            return Ok(());
        }
        let mut tx = self.housekeeping.begin_write().await?;
        store::notices::replace_subscriptions(&mut tx, wanted).await?;
        tx.commit().await
    }

    async fn send_due_to(
        &self,
        context: &Context,
        client: &Client,
        webhook: &Webhook,
    ) -> Result<()> {
        while let Some(mut delivery) =
            store::notices::next_due(&mut self.housekeeping.reader(), &webhook.name).await?
        {
            let agent_name = agent_name(context, &delivery).await?;
            let body = delivery.body(webhook.format, &self.console_url, agent_name.as_deref());
            // Postponing it keeps other replicas off it for as long as this attempt can take.
            if !self
                .postpone(&mut delivery, Time::now() + TIMEOUT * 2)
                .await?
            {
                continue;
            }
            let result = post(client, webhook, &delivery, body.to_string()).await;
            let outcome = if result.is_ok() { "sent" } else { "failed" };
            metrics::counter!("paddock_notices_total", "outcome" => outcome).increment(1);

            if let Err(error) = result {
                let retry_time = delivery.retry_time(Time::now());
                tracing::warn!(
                    webhook = webhook.name,
                    is_last = retry_time.is_none(),
                    "a notification was not taken: {error:#}"
                );
                if let Some(retry_time) = retry_time {
                    self.postpone(&mut delivery, retry_time).await?;
                    // The rest would fail too, so they wait for the next round.
                    return Ok(());
                }
            }
            let mut tx = self.housekeeping.begin_write().await?;
            store::notices::remove(&mut tx, &delivery).await?;
            tx.commit().await?;
        }
        Ok(())
    }

    /// Returns false if another replica has taken the notice.
    async fn postpone(&self, delivery: &mut Delivery, until: Time) -> Result<bool> {
        let mut tx = self.housekeeping.begin_write().await?;
        let is_ours = store::notices::postpone(&mut tx, delivery, until).await?;
        tx.commit().await?;
        delivery.due = until;
        Ok(is_ours)
    }
}

fn read_file(setup: &Setup) -> anyhow::Result<Vec<Webhook>> {
    if !setup.keys.has(FILE) {
        return Ok(Vec::new());
    }
    webhooks::parse(&std::fs::read_to_string(setup.keys.path(FILE))?)
}

async fn agent_name(context: &Context, delivery: &Delivery) -> Result<Option<String>> {
    let request = DescribeAgentsRequest {
        agent_ids: field::strings(&delivery.notice.agent()),
    };
    let described = context
        .as_itself()
        .grants()
        .describe_agents(request)
        .await?;
    Ok(described.into_inner().agents.pop().map(|agent| agent.name))
}

async fn post(
    client: &Client,
    webhook: &Webhook,
    delivery: &Delivery,
    body: String,
) -> anyhow::Result<()> {
    let id = delivery.id.to_string();
    let timestamp = Time::now().since(Time(0)).as_secs();
    let mut request = client
        .post(webhook.url.clone())
        .header("content-type", "application/json");
    if let Some(signature) = webhook.signature(&id, timestamp, &body) {
        request = request
            .header("webhook-id", id)
            .header("webhook-timestamp", timestamp)
            .header("webhook-signature", signature);
    }
    let response = request.body(body).send().await;
    let status = response.map_err(reqwest::Error::without_url)?.status();
    anyhow::ensure!(status.is_success(), "it answered {status}");
    Ok(())
}
