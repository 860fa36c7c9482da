//! Checks the operator's file of webhooks.

use std::collections::BTreeSet;

use anyhow::{Context, Result, anyhow, bail, ensure};
use aws_lc_rs::hmac;
use base64::{Engine, engine::general_purpose::STANDARD};
use paddock_api::field;
use paddock_server::web;
use paddock_trust::CompanyId;
use reqwest::Url;
use serde::Deserialize;
use strum::VariantArray;

use super::notices::{Event, WebhookFormat};

const MAX_WEBHOOKS: usize = 100;
const SHORTEST_SECRET: usize = 24;
const SECRET_RULE: &str = "`secret` must be `whsec_` and at least 24 random bytes in base64, \
    as from `openssl rand -base64 32`";

pub struct Webhook {
    pub name: String,
    pub url: Url,
    pub format: WebhookFormat,
    key: Option<hmac::Key>,
    events: Vec<Event>,
    company: Option<CompanyId>,
}

/// One webhook's wish to hear of one event. With no company, it hears of every company's.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Subscription {
    pub webhook: String,
    pub event: String,
    pub company: Option<CompanyId>,
}

/// One entry of the file.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Declared {
    name: String,
    url: String,
    format: Option<String>,
    secret: Option<String>,
    events: Option<Vec<String>>,
    company: Option<CompanyId>,
}

impl Webhook {
    /// The value of the `webhook-signature` header, if the webhook has a secret.
    pub fn signature(&self, id: &str, timestamp: u64, body: &str) -> Option<String> {
        let signed = format!("{id}.{timestamp}.{body}");
        let tag = hmac::sign(self.key.as_ref()?, signed.as_bytes());
        Some(format!("v1,{}", STANDARD.encode(tag)))
    }
}

pub fn subscriptions(webhooks: &[Webhook]) -> BTreeSet<Subscription> {
    let mut all = BTreeSet::new();
    for webhook in webhooks {
        for event in &webhook.events {
            all.insert(Subscription {
                webhook: webhook.name.clone(),
                event: event.to_string(),
                company: webhook.company,
            });
        }
    }
    all
}

/// Reads the text of the file.
pub fn parse(text: &str) -> Result<Vec<Webhook>> {
    let text = text.trim_start_matches('\u{feff}').trim_end();
    if text.is_empty() {
        return Ok(Vec::new());
    }
    let declared: Vec<Declared> = serde_json::from_str(text).map_err(without_values)?;
    ensure!(
        declared.len() <= MAX_WEBHOOKS,
        "it has more than {MAX_WEBHOOKS} webhooks"
    );
    let names: BTreeSet<_> = declared.iter().map(|one| &one.name).collect();
    ensure!(
        names.len() == declared.len(),
        "two webhooks have the same `name`"
    );

    let mut webhooks = Vec::new();
    for (number, one) in (1..).zip(declared) {
        webhooks.push(check(one).with_context(|| format!("webhook {number}"))?);
    }
    Ok(webhooks)
}

/// Serde's complaint about a value's type quotes the value, which may be a secret.
fn without_values(error: serde_json::Error) -> anyhow::Error {
    let message = error.to_string();
    if message.starts_with("invalid") {
        let line = error.line();
        return anyhow!("line {line} has a value of the wrong kind; the file is a list of objects");
    }
    anyhow!(message)
}

fn check(declared: Declared) -> Result<Webhook> {
    field::name("name", &declared.name).map_err(|error| anyhow!("{}", error.message))?;
    let format = match declared.format.map(|name| name.to_lowercase()).as_deref() {
        None | Some("standard") => WebhookFormat::Standard,
        Some("slack") => WebhookFormat::Slack,
        Some(_) => bail!("`format` must be `standard` or `slack`"),
    };
    let key = match declared.secret {
        Some(secret) => Some(signing_key(&secret).context(SECRET_RULE)?),
        None if format == WebhookFormat::Slack => None,
        None => bail!(SECRET_RULE),
    };
    let url = web::private_url(&declared.url).context("cannot use `url`")?;
    let events = match declared.events {
        Some(names) => names
            .iter()
            .map(|name| event(name))
            .collect::<Result<_>>()?,
        None => Event::VARIANTS.into(),
    };
    Ok(Webhook {
        name: declared.name,
        url,
        format,
        key,
        events,
        company: declared.company,
    })
}

fn signing_key(secret: &str) -> Option<hmac::Key> {
    let encoded = secret.trim().strip_prefix("whsec_")?;
    let bytes = STANDARD.decode(encoded).ok()?;
    if bytes.len() < SHORTEST_SECRET {
        return None;
    }
    Some(hmac::Key::new(hmac::HMAC_SHA256, &bytes))
}

fn event(name: &str) -> Result<Event> {
    name.parse().map_err(|_| {
        let known = field::strings(Event::VARIANTS).join(", ");
        anyhow!("{name:?} is none of the events {known}")
    })
}
