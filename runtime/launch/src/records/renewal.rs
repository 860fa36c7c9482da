//! Replaces a run's short-lived credentials before they expire, for as long as the run lasts.

use std::{
    convert::Infallible,
    future::pending,
    time::{Duration, SystemTime},
};

use anyhow::Result;
use futures_util::future::join_all;
use paddock_api::{Channel, secrets::RotateSecretRequest};
use paddock_credentials::Credential;
use paddock_text::inert_line;
use secrecy::ExposeSecret;
use tokio::time::sleep;

use super::keys::{KeyValue, ReadyKey};
use crate::{FoundCli, Frontend};

/// A tool may go on printing its cached credential until that has nearly expired.
const SHORTEST_SLEEP: Duration = Duration::from_secs(1);
/// Timers stop while a laptop is suspended, so the clock is read at least this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(15);
const RETRY_AFTER: Duration = Duration::from_secs(10);

/// A model key, and the secret that holds it.
pub struct StoredKey<'a> {
    pub ready: &'a ReadyKey<'a>,
    pub secret_id: String,
}

/// Renews each of `keys` that expires. Drop the future once the run has ended.
pub async fn renew_keys(
    api: &Channel,
    keys: &[StoredKey<'_>],
    frontend: &impl Frontend,
) -> Infallible {
    join_all(keys.iter().map(|key| key.keep_fresh(api, frontend))).await;
    pending().await
}

impl StoredKey<'_> {
    /// Returns only if the key does not expire. After a failure it tries again, because the person
    /// may log in meanwhile, and the stored credential usually has minutes left.
    async fn keep_fresh(&self, api: &Channel, frontend: &impl Frontend) {
        let KeyValue::Expiring { cli, first } = &self.ready.value else {
            return;
        };
        let mut current = first.clone();
        let mut is_failing = false;
        loop {
            sleep_until(current.refresh_at).await;
            match self.renew(api, cli, &current).await {
                Ok(next) => {
                    current = next;
                    is_failing = false;
                }
                Err(error) => {
                    if !is_failing {
                        let note = format!("the credential is not renewed yet: {error:#}");
                        frontend.note(&inert_line(&note));
                    }
                    is_failing = true;
                    sleep(RETRY_AFTER).await;
                }
            }
        }
    }

    /// Runs the tool again, and rotates the secret if it prints another value.
    async fn renew(
        &self,
        api: &Channel,
        cli: &FoundCli,
        current: &Credential,
    ) -> Result<Credential> {
        let next = cli.credential().await?;
        if next.value.expose_secret() != current.value.expose_secret() {
            let request = RotateSecretRequest {
                secret_id: self.secret_id.clone(),
                material: Some(self.ready.material(&next.value)),
                ..Default::default()
            };
            api.secrets().rotate_secret(request).await?;
        }
        Ok(next)
    }
}

/// Sleeps at least once, and until the system's clock shows `time`.
async fn sleep_until(time: SystemTime) {
    loop {
        let left = time.duration_since(SystemTime::now()).unwrap_or_default();
        sleep(left.clamp(SHORTEST_SLEEP, LONGEST_SLEEP)).await;
        if SystemTime::now() >= time {
            return;
        }
    }
}
