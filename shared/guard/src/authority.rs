//! Where a guard learns about its caller.

use std::sync::Arc;

use paddock_api::{
    Channel, Error, Result, Time, convert,
    field::{self, or_empty},
    policy::{ChangeCursor, IdentifyRequest, IdentifyResponse, ReadChangesRequest},
};
use paddock_trust::{AnyId, Id, IssueId, Lineage, Reason, Service, Standing};
use prost::Message;
use secrecy::{ExposeSecret, SecretString};

use crate::{Credentials, Fact};

/// What policy says about a call whose credentials are good.
#[derive(Clone, Debug)]
pub struct Identified {
    pub standing: Arc<Standing>,
    pub via: Option<Service>,
    pub target: Option<Lineage>,
}

/// The ids of what has changed, up to `cursor`.
pub struct Changes {
    pub cursor: ChangeCursor,
    pub subjects: Vec<AnyId>,
}

impl Changes {
    /// The subject of a change that may affect any fact, such as a new signing key.
    pub const EVERYTHING: AnyId = AnyId::from_u128(u128::MAX);
}

/// The source of what a guard knows: the policy service, or policy's own database.
#[tonic::async_trait]
pub trait Authority: Send + Sync {
    /// Verifies the credentials. A bad one is an error of the unauthenticated class.
    async fn identify(&self, credentials: &Credentials) -> Result<Fact<Identified>>;

    /// Returns an issue's lineage, or `None` if there is no such issue.
    async fn lineage(&self, asker: &Credentials, issue: IssueId) -> Result<Option<Lineage>>;

    /// Reads the change log after a cursor.
    async fn changes(&self, after: ChangeCursor) -> Result<Changes>;
}

/// Asks the policy service.
pub struct RemotePolicy(Channel);

/// The error for any failure to ask policy. It does not blame the caller, and it admits nobody.
fn policy_unreachable(status: tonic::Status) -> Error {
    tracing::warn!(error = %Error::from(status), "policy did not identify a caller");
    Error::new(
        Reason::Unavailable,
        "the policy service cannot be reached, so no call is admitted",
    )
}

impl RemotePolicy {
    pub fn new(policy: &Channel, service_token: &SecretString) -> Self {
        Self(policy.as_caller(service_token).via(service_token))
    }

    /// Policy, for calls that this service passes on with [`crate::Call::forward`].
    pub fn channel(&self) -> Channel {
        self.0.clone()
    }

    async fn ask(
        &self,
        credentials: &Credentials,
        issue: Option<IssueId>,
    ) -> Result<IdentifyResponse> {
        let expose = |token: &Option<SecretString>| {
            or_empty(token.as_ref().map(ExposeSecret::expose_secret))
        };
        let request = IdentifyRequest {
            credential: expose(&credentials.caller),
            service_credential: expose(&credentials.service),
            issue_id: or_empty(issue),
        };
        let answer = self
            .0
            .grants()
            .identify(request)
            .await
            .map_err(policy_unreachable)?
            .into_inner();
        match field::given(&answer.refusal_reason) {
            Some(reason) => {
                let bearer = answer
                    .bearer_company_id
                    .parse()
                    .ok()
                    .zip(answer.bearer.and_then(|actor| actor.try_into().ok()));
                Err(
                    Error::plain(reason.parse().unwrap_or(Reason::CredentialInvalid))
                        .with_bearer(bearer),
                )
            }
            None => Ok(answer),
        }
    }
}

#[tonic::async_trait]
impl Authority for RemotePolicy {
    async fn identify(&self, credentials: &Credentials) -> Result<Fact<Identified>> {
        let asked = Time::now();
        let answer = self.ask(credentials, None).await?;
        let via = answer.via().known();
        let bytes = answer.encoded_len();
        let standing = convert::read_standing(answer.identity, answer.resolution)
            .map_err(Error::internal)?
            .into();
        Ok(Fact {
            value: Identified {
                standing,
                via,
                target: None,
            },
            depends_on: answer
                .depends_on
                .iter()
                .map(|id| AnyId::target(id))
                .collect(),
            good_until: asked
                + answer
                    .good_for
                    .and_then(|left| left.try_into().ok())
                    .unwrap_or_default(),
            bytes,
        })
    }

    async fn lineage(&self, asker: &Credentials, issue: IssueId) -> Result<Option<Lineage>> {
        self.ask(asker, Some(issue))
            .await?
            .target
            .map(Lineage::try_from)
            .transpose()
            .map_err(Error::internal)
    }

    async fn changes(&self, after: ChangeCursor) -> Result<Changes> {
        let read = self
            .0
            .grants()
            .read_changes(ReadChangesRequest { after: Some(after) })
            .await
            .map_err(policy_unreachable)?
            .into_inner();
        Ok(Changes {
            cursor: read.cursor.unwrap_or_default(),
            subjects: read
                .subject_ids
                .iter()
                .map(|id| AnyId::target(id))
                .collect(),
        })
    }
}
