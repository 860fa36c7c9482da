//! Names that other crates have yet to stop using. Delete this file with its last caller.

use std::sync::Arc;

use paddock_api::{Error, policy::Launch};
use secrecy::SecretString;

pub use crate::{ApiProxy as Door, GatewayClient as Link};
use crate::{ApiProxy, Proxy, Settings};

impl ApiProxy {
    pub async fn news(&self) {
        self.run_changed().await;
    }

    pub async fn note_turned_away(self: Arc<Self>, error: Error) {
        self.record_listener_refusal(error).await;
    }
}

impl Proxy {
    pub async fn new(
        api_proxy: Arc<ApiProxy>,
        credential: Option<SecretString>,
        (issue_id, launch): (&str, &Launch),
        settings: Settings,
    ) -> anyhow::Result<Arc<Self>> {
        Self::for_run(api_proxy, credential, issue_id, launch, settings).await
    }
}
