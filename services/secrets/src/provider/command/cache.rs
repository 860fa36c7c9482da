//! Keeps a command's credential in memory, and replaces it before it expires.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant, SystemTime},
};

use paddock_api::{Error, Result};
use paddock_credentials::{Credential, CredentialCommand};
use paddock_trust::Reason;
use secrecy::SecretString;

/// A command that has failed is not run again for this long, however often a run asks.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(2);

pub struct CachedCommand {
    name: String,
    pub command: CredentialCommand,
    credential: Mutex<Option<Credential>>,
    /// It is locked while the command runs, so that it runs once for any number of callers.
    last_failure: Arc<tokio::sync::Mutex<Option<Failure>>>,
}

struct Failure {
    time: Instant,
    error: Error,
}

impl CachedCommand {
    pub fn new(name: &str, command: CredentialCommand) -> Self {
        Self {
            name: name.into(),
            command,
            credential: Mutex::default(),
            last_failure: Arc::default(),
        }
    }

    /// Returns a value that has not expired. It waits for the command only if there is none.
    pub async fn value(self: Arc<Self>) -> Result<SecretString> {
        if let Some(credential) = self.usable_credential() {
            if SystemTime::now() >= credential.refresh_at {
                self.refresh_in_background();
            }
            return Ok(credential.value);
        }
        let mut last_failure = self.last_failure.lock().await;
        match self.usable_credential() {
            Some(credential) => Ok(credential.value),
            None => self.refresh(&mut last_failure).await,
        }
    }

    fn refresh_in_background(self: Arc<Self>) {
        if let Ok(mut last_failure) = self.last_failure.clone().try_lock_owned() {
            // A failure is logged, and the old value serves until it expires.
            tokio::spawn(async move { self.refresh(&mut last_failure).await });
        }
    }

    async fn refresh(&self, last_failure: &mut Option<Failure>) -> Result<SecretString> {
        if let Some(failure) = last_failure
            && failure.time.elapsed() < PAUSE_AFTER_FAILURE
        {
            return Err(failure.error.clone());
        }
        match self.command.run().await {
            Ok(credential) => {
                let value = credential.value.clone();
                *self.lock_credential() = Some(credential);
                Ok(value)
            }
            Err(cause) => {
                tracing::warn!(command = self.name, %cause, "a credential command failed");
                let message = format!("the host's command `{}` {cause}", self.name);
                let error = Error::new(Reason::SecretUnreadable, message)
                    .next("have the operator run it by hand to see why");
                *last_failure = Some(Failure {
                    time: Instant::now(),
                    error: error.clone(),
                });
                Err(error)
            }
        }
    }

    fn usable_credential(&self) -> Option<Credential> {
        let credential = self.lock_credential().clone()?;
        (SystemTime::now() < credential.usable_until).then_some(credential)
    }

    fn lock_credential(&self) -> MutexGuard<'_, Option<Credential>> {
        self.credential
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;
    use tempfile::TempDir;

    use super::*;

    /// A command that prints how often it has run, or fails once the file `broken` exists.
    fn counting(directory: &TempDir) -> Arc<CachedCommand> {
        let script = r#"cd "$0"; echo >> runs; [ ! -e broken ] && wc -l < runs"#;
        let path = directory.path().to_str().unwrap();
        let command = CredentialCommand {
            program: "/bin/sh".into(),
            arguments: vec!["-c".into(), script.into(), path.into()],
            search_path: None,
            lifetime: Duration::from_secs(3_600),
        };
        Arc::new(CachedCommand::new("c", command))
    }

    async fn value_of(cached: &Arc<CachedCommand>) -> Result<String> {
        Ok(cached.clone().value().await?.expose_secret().to_owned())
    }

    async fn wait_for_refresh(cached: &CachedCommand) {
        drop(cached.last_failure.lock().await);
    }

    #[tokio::test]
    async fn callers_share_one_run_and_a_value_is_replaced_while_it_still_serves() {
        let directory = TempDir::new().unwrap();
        let cached = counting(&directory);
        let (first, second) = tokio::join!(value_of(&cached), value_of(&cached));
        assert_eq!([first.unwrap(), second.unwrap()], ["1", "1"]);

        cached.lock_credential().as_mut().unwrap().refresh_at = SystemTime::now();
        assert_eq!(value_of(&cached).await.unwrap(), "1");
        wait_for_refresh(&cached).await;
        assert_eq!(value_of(&cached).await.unwrap(), "2");
    }

    #[tokio::test]
    async fn a_failing_command_leaves_the_old_value_only_until_it_expires() {
        let directory = TempDir::new().unwrap();
        let cached = counting(&directory);
        value_of(&cached).await.unwrap();
        std::fs::write(directory.path().join("broken"), "").unwrap();

        cached.lock_credential().as_mut().unwrap().refresh_at = SystemTime::now();
        value_of(&cached).await.unwrap();
        wait_for_refresh(&cached).await;
        assert_eq!(value_of(&cached).await.unwrap(), "1");

        cached.lock_credential().as_mut().unwrap().usable_until = SystemTime::now();
        let error = value_of(&cached).await.unwrap_err();
        assert_eq!(error.reason, Reason::SecretUnreadable);
    }
}
