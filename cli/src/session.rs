//! A command's connection to the API: to a server, or to services that run in this process.

use std::{env, sync::Arc, time::Duration};

use anyhow::{Result, bail, ensure};
use paddock_api::Channel;
use paddock_host::{ADMIN_TOKEN, LocalServices, jobs};
use paddock_text::inert_line;
use secrecy::SecretString;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    failure, logins,
    options::Options,
    print::{Printer, note},
    progress,
};

/// This must be longer than SQLite's wait for another process's write.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(12);

/// What a command needs in order to call the API and print the result.
pub struct Session {
    /// Calls the API with the caller's token.
    pub api: Channel,
    /// Calls the API with no token.
    pub bare: Channel,
    pub token: Option<SecretString>,
    pub print: Printer,
    /// The services, if they run in this process.
    embedded: Option<Arc<LocalServices>>,
}

impl Session {
    /// Connects to the server, or else starts the services on the data directory.
    ///
    /// The caller is whoever PADDOCK_TOKEN names. Without that, it is the saved login for a server,
    /// and the operator for a data directory.
    pub async fn open(options: &Options) -> Result<Self> {
        let given_token = env::var_os("PADDOCK_TOKEN")
            .map(|token| SecretString::from(token.to_string_lossy().trim()));

        if let Some(address) = options.address() {
            let token = given_token.or_else(|| logins::find(options, &address).map(Into::into));
            let bare = paddock_server::connect(&address, &options.tls())?;
            return Ok(Self::new(bare, token, None, options));
        }

        let services = start_embedded(options).await?;
        let token = match given_token {
            Some(token) => token,
            None => options.keys()?.token(ADMIN_TOKEN)?,
        };
        let bare = services.api.clone();
        Ok(Self::new(bare, Some(token), Some(services), options))
    }

    fn new(
        bare: Channel,
        token: Option<SecretString>,
        embedded: Option<LocalServices>,
        options: &Options,
    ) -> Self {
        let api = match &token {
            Some(token) => bare.as_caller(token),
            None => bare.clone(),
        };
        Self {
            api,
            bare,
            token,
            print: Printer { json: options.json },
            embedded: embedded.map(Arc::new),
        }
    }

    pub fn is_embedded(&self) -> bool {
        self.embedded.is_some()
    }

    /// Runs `work`. If the services are embedded, their background jobs run beside it.
    pub async fn with_background_jobs<T>(&self, work: impl Future<Output = T>) -> T {
        let Some(services) = self.embedded.clone() else {
            return work.await;
        };
        // The jobs get their own task, so that they are never left unpolled inside a transaction.
        let task = tokio::spawn(async move { jobs::run_forever(&services).await });
        let _abort_on_return = AbortOnDropHandle::new(task);
        work.await
    }

    /// Lets embedded services send their last notifications and store their last audit records.
    pub async fn close(self) -> Result<()> {
        let Some(services) = self.embedded else {
            return Ok(());
        };
        jobs::send_final_notifications(&services).await;
        if let Err(error) = services.flush_audit_records(FLUSH_TIMEOUT).await {
            // The API's own error would suggest that the command had changed nothing.
            let cause = failure::sentence(&error);
            bail!("that is done, but its last audit records could not be stored: {cause}");
        }
        Ok(())
    }
}

async fn start_embedded(options: &Options) -> Result<LocalServices> {
    ensure!(
        env::var_os("PADDOCK_DATABASE_URL").is_none(),
        "PADDOCK_DATABASE_URL is set, and only `paddock serve` uses it; \
         set PADDOCK_ADDR to that server, or unset it"
    );
    let data_dir = options.data_dir()?;
    let starting = LocalServices::start_all(options.settings(None)?);
    let services = progress::of("opening the data directory", starting)
        .await
        .map_err(|cause| data_dir.unusable(&cause))?;
    // This is only a warning, because a broken webhook must not keep anyone from pausing a run.
    if let Some(error) = services.webhook_error() {
        let error = inert_line(error);
        note(format_args!(
            "paddock: no notification is being sent: {error}"
        ));
    }
    jobs::catch_up(&services).await;
    Ok(services)
}
