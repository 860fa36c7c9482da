//! The operator's file of webhooks. A URL is often a secret in itself, so the file is kept with the keys.

use std::{collections::BTreeSet, path::Path, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use aws_lc_rs::hmac;
use base64::{Engine, engine::general_purpose::STANDARD};
use paddock_api::field;
use paddock_guard::Setup;
use paddock_server::web;
use paddock_store::{Conn, sql};
use paddock_trust::CompanyId;
use reqwest::{Client, Url};
use serde::Deserialize;
use strum::VariantArray;

use super::Event;

const FILE: &str = "webhooks.json";
const MAX_WEBHOOKS: usize = 100;
const SHORTEST_SECRET: usize = 24;
pub const TIMEOUT: Duration = Duration::from_secs(10);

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

pub struct Webhook {
    pub name: String,
    pub url: Url,
    pub is_slack: bool,
    pub key: Option<hmac::Key>,
    events: Vec<Event>,
    company: Option<CompanyId>,
}

pub struct Webhooks {
    pub(super) all: Vec<Webhook>,
    pub(super) client: Option<Client>,
    pub(super) console_url: String,
    /// What is wrong with the file. Then notices are still queued, as it last said, and none is sent.
    pub fault: Option<String>,
}

impl Declared {
    fn check(self) -> Result<Webhook> {
        field::name("name", &self.name).map_err(|error| anyhow!("{}", error.message))?;
        let format = self.format.as_deref().unwrap_or("standard").to_lowercase();
        ensure!(
            ["standard", "slack"].contains(&format.as_str()),
            "`format` must be `standard` or `slack`"
        );
        let key = |secret: String| {
            STANDARD
                .decode(secret.trim().strip_prefix("whsec_")?)
                .ok()
                .filter(|key| key.len() >= SHORTEST_SECRET)
        };
        let rule = "`secret` must be `whsec_` and at least 24 random bytes in base64, as from `openssl rand -base64 32`";
        let key = self
            .secret
            .map(|secret| key(secret).context(rule))
            .transpose()?;
        ensure!(key.is_some() || format == "slack", rule);
        let event = |name: &String| {
            name.parse().map_err(|_| {
                anyhow!(
                    "{name:?} is none of the events {}",
                    field::strings(Event::VARIANTS).join(", ")
                )
            })
        };
        Ok(Webhook {
            url: web::private_url(&self.url).context("cannot use `url`")?,
            is_slack: format == "slack",
            key: key.map(|key| hmac::Key::new(hmac::HMAC_SHA256, &key)),
            events: self.events.map_or(Ok(Event::VARIANTS.into()), |names| {
                names.iter().map(event).collect()
            })?,
            company: self.company,
            name: self.name,
        })
    }
}

fn read(path: &Path) -> Result<Vec<Webhook>> {
    let text = std::fs::read_to_string(path)?;
    let text = field::given(text.trim_start_matches('\u{feff}').trim_end()).unwrap_or("[]");
    // A complaint about a value's type quotes the value, which may be a secret.
    let declared: Vec<Declared> =
        serde_json::from_str(text).map_err(|error| match error.to_string() {
            said if said.starts_with("invalid") => {
                anyhow!(
                    "line {} has a value of the wrong kind; the file is a list of objects",
                    error.line()
                )
            }
            said => anyhow!(said),
        })?;
    ensure!(
        declared.len() <= MAX_WEBHOOKS,
        "it has more than {MAX_WEBHOOKS} webhooks"
    );
    ensure!(
        declared
            .iter()
            .map(|one| &one.name)
            .collect::<BTreeSet<_>>()
            .len()
            == declared.len(),
        "two webhooks have the same `name`"
    );
    (1..)
        .zip(declared)
        .map(|(number, one)| one.check().with_context(|| format!("webhook {number}")))
        .collect()
}

impl Webhooks {
    pub fn load(setup: &Setup) -> Result<Self> {
        let path = setup.keys.path(FILE);
        let read = if setup.keys.has(FILE) {
            read(&path)
        } else {
            Ok(Vec::new())
        };
        let fault = read
            .as_ref()
            .err()
            .map(|cause| format!("cannot use `{}`: {cause:#}", path.display()));
        let all = read.unwrap_or_default();
        let client = all
            .first()
            .map(|_| web::client(TIMEOUT, None))
            .transpose()?;
        Ok(Self {
            all,
            client,
            fault,
            console_url: setup.console_url.clone(),
        })
    }

    fn subscriptions(&self) -> BTreeSet<(String, String, Option<CompanyId>)> {
        self.all
            .iter()
            .flat_map(|hook| {
                hook.events
                    .iter()
                    .map(|event| (hook.name.clone(), event.to_string(), hook.company))
            })
            .collect()
    }

    pub async fn are_stored(&self, conn: &mut Conn) -> paddock_api::Result<bool> {
        let rows = sql!("SELECT * FROM subscriptions").all(conn).await?;
        let stored = rows.iter().map(|row| {
            Ok((
                row.get("webhook")?,
                row.get("event")?,
                row.maybe_parse("company_id")?,
            ))
        });
        Ok(stored.collect::<paddock_api::Result<BTreeSet<_>>>()? == self.subscriptions())
    }

    pub async fn store(&self, mut tx: paddock_store::Transaction) -> paddock_api::Result<()> {
        sql!("DELETE FROM subscriptions").execute(&mut tx).await?;
        for (webhook, event, company) in self.subscriptions() {
            let insert = "INSERT INTO subscriptions (webhook, event, company_id) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
            sql!(insert, webhook, event, company)
                .execute(&mut tx)
                .await?;
        }
        sql!("DELETE FROM notices WHERE webhook NOT IN (SELECT webhook FROM subscriptions)")
            .execute(&mut tx)
            .await?;
        tx.commit().await
    }
}
