//! Asks the services whether a run may make a request, and keeps asking while it is open.
//!
//! The secrets service decides on a brokered route, and policy decides on a download.

use std::time::Duration;

use paddock_api::{
    Error, RECHECK_EVERY, Result,
    policy::{Action, AuthorizeRequest, Question},
    secrets::BrokerSecretRequest,
};
use paddock_trust::{EGRESS, Reason};
use tokio::time::{sleep, timeout};

use super::{Credential, Proxy, Target, target::RouteSource};

/// A stream is closed when the services take longer than this to say that it may stay open.
const RECHECK_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    /// The request is about to be sent, so a brokered secret is used, and that is recorded.
    Send,
    /// Only the decision is wanted.
    Recheck,
}

impl Proxy {
    /// Asks for permission to send a request now. Returns the credential to add, if there is one.
    pub(crate) async fn authorize(&self, target: &Target) -> Result<Option<Credential>> {
        self.ask(target, Purpose::Send).await
    }

    /// Asks whether a request is allowed, without using its secret.
    pub(crate) async fn recheck(&self, target: &Target) -> Result<()> {
        self.ask(target, Purpose::Recheck).await?;
        Ok(())
    }

    /// Does `work` for only as long as the run is known to have the right to reach `target`.
    pub(crate) async fn while_authorized<T>(
        &self,
        target: &Target,
        work: impl Future<Output = T>,
    ) -> Result<T> {
        tokio::select! {
            output = work => Ok(output),
            error = self.wait_for_revocation(target) => Err(error),
        }
    }

    async fn wait_for_revocation(&self, target: &Target) -> Error {
        loop {
            sleep(RECHECK_EVERY).await;
            match timeout(RECHECK_TIMEOUT, self.recheck(target)).await {
                Ok(Ok(())) => {}
                Ok(Err(error)) => return error,
                Err(_timed_out) => return Error::plain(Reason::Unavailable),
            }
        }
    }

    async fn ask(&self, target: &Target, purpose: Purpose) -> Result<Option<Credential>> {
        let mut question = Question::default();
        question.set_action(Action::Egress);
        match &target.allowed.source {
            RouteSource::Binding(binding_id) => {
                let credential = self.broker_secret(binding_id, target, purpose).await?;
                return Ok(Some(credential));
            }
            // Given the URL, policy checks that the agent's `egress` still covers it.
            RouteSource::Agent => question.download_url = target.url_without_query(),
            RouteSource::Operator => {}
            RouteSource::Registry => question.set_action(Action::Registries),
        }
        self.authorize_download(question).await?;
        Ok(None)
    }

    async fn broker_secret(
        &self,
        binding_id: &str,
        target: &Target,
        purpose: Purpose,
    ) -> Result<Credential> {
        let request = BrokerSecretRequest {
            binding_id: binding_id.to_owned(),
            host: target.route().host.clone(),
            method: target.listed_method().to_owned(),
            path: target.path.clone(),
            recheck: purpose == Purpose::Recheck,
            route: Some(target.route().clone()),
        };
        let response = self.client.api().secrets().broker_secret(request).await?;
        Ok(response.into_inner().into())
    }

    async fn authorize_download(&self, question: Question) -> Result<()> {
        let request = AuthorizeRequest {
            question: Some(question),
        };
        let response = self.client.api().policy().authorize(request).await?;
        let answer = response.into_inner().answer.unwrap_or_default();
        if answer.allowed {
            return Ok(());
        }
        let reason = answer.reason.parse().unwrap_or(Reason::ActionNotPermitted);
        Err(Error::new(reason, answer.rule).during(EGRESS))
    }
}
