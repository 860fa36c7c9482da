//! Where a guard learns about its caller. Nothing is cached, so a revocation binds the very next call.

use paddock_api::{
    Channel, Error, Result, convert,
    field::{self, or_empty},
    policy::IdentifyRequest,
};
use paddock_trust::{IssueId, Lineage, Reason, Service, Standing};
use secrecy::{ExposeSecret, SecretString};

use crate::Credentials;

/// What policy says about a call whose credentials are good.
#[derive(Clone, Debug)]
pub struct Identified {
    pub standing: Standing,
    pub via: Option<Service>,
    pub target: Option<Lineage>,
}

#[tonic::async_trait]
pub trait Authority: Send + Sync {
    /// Verifies the credentials and looks up `issue`. A bad credential is an error of the unauthenticated class.
    async fn identify(&self, credentials: &Credentials, issue: Option<IssueId>) -> Result<Identified>;
}

/// Asks the policy service.
pub struct RemotePolicy(Channel);

impl RemotePolicy {
    pub fn new(policy: &Channel, service_token: &SecretString) -> Self {
        Self(policy.as_caller(service_token).via(service_token))
    }
}

#[tonic::async_trait]
impl Authority for RemotePolicy {
    async fn identify(&self, credentials: &Credentials, issue: Option<IssueId>) -> Result<Identified> {
        let expose = |token: &Option<SecretString>| or_empty(token.as_ref().map(ExposeSecret::expose_secret));
        let request = IdentifyRequest {
            credential: expose(&credentials.caller),
            service_credential: expose(&credentials.service),
            issue_id: or_empty(issue),
        };
        // Whatever goes wrong here is not the caller's fault, and admits nobody.
        let answer = self.0.grants().identify(request).await.map_err(|status| {
            tracing::warn!(error = %Error::from(status), "policy did not identify a caller");
            Error::new(Reason::Unavailable, "the policy service cannot be reached, so no call is admitted")
        })?;
        let answer = answer.into_inner();
        if let Some(reason) = field::given(&answer.refusal_reason) {
            return Err(Error::plain(reason.parse().unwrap_or(Reason::CredentialInvalid)));
        }
        let read = || -> Result<_> {
            Ok(Identified {
                via: answer.via().known(),
                standing: convert::read_standing(answer.identity, answer.resolution)?,
                target: answer.target.map(Lineage::try_from).transpose()?,
            })
        };
        read().map_err(Error::internal)
    }
}
