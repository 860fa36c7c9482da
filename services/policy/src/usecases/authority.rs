//! Answers the questions of every service's guard: who is calling, where an issue is, and what has
//! changed.
//!
//! Policy's own guard asks [`LocalAuthority`]. The other services' guards call `Identify`, which is
//! answered from that guard's cache.

use paddock_api::{
    Error, Result, Time, common, convert, field,
    policy::{self as pb, ChangeCursor, IdentifyResponse},
};
use paddock_guard::{Authority, Changes, Credentials, Fact, Identified, Permit};
use paddock_store::ReadPool;
use paddock_trust::{Identity, IssueId, Lineage, Reason, Service, Standing, table::Identify};
use prost::Message;
use secrecy::ExposeSecret;

use super::standings;
use crate::{
    rules::Dependencies,
    store::{changes, issues},
};

/// Answers from policy's own database.
pub struct LocalAuthority {
    pool: ReadPool,
}

impl LocalAuthority {
    pub fn new(pool: ReadPool) -> Self {
        Self { pool }
    }
}

#[tonic::async_trait]
impl Authority for LocalAuthority {
    async fn identify(&self, credentials: &Credentials) -> Result<Fact<Identified>> {
        let Some(token) = &credentials.caller else {
            return Err(Error::plain(Reason::CredentialMissing));
        };
        let conn = &mut self.pool.reader();
        let mut dependencies = Dependencies::none();
        let standing = standings::of_token(conn, token, &mut dependencies).await?;
        let via = match &credentials.service {
            None => None,
            Some(service_token) if service_token.expose_secret() == token.expose_secret() => {
                Some(forwarding_service(&standing.identity, &standing)?)
            }
            Some(service_token) => {
                let forwarder = standings::of_key(conn, service_token, &mut dependencies).await?;
                Some(forwarding_service(&forwarder.identity, &standing)?)
            }
        };
        let bytes = pb::Resolution::from(&standing.resolution).encoded_len();
        Ok(Fact {
            value: Identified {
                standing: standing.into(),
                via,
                target: None,
            },
            depends_on: dependencies.ids,
            good_until: dependencies.good_until,
            bytes,
        })
    }

    async fn lineage(&self, _: &Credentials, issue: IssueId) -> Result<Option<Lineage>> {
        issues::lineage(&mut self.pool.reader(), issue).await
    }

    async fn changes(&self, after: ChangeCursor) -> Result<Changes> {
        changes::since(&mut self.pool.reader(), after).await
    }
}

/// The service that `forwarder` is, if it may pass on the calls of `caller`. Only a service may,
/// and a runner only for a company that it can serve.
fn forwarding_service(forwarder: &Identity, caller: &Standing) -> Result<Service> {
    let Identity::Service { service, scope, .. } = forwarder else {
        return Err(Error::plain(Reason::CredentialInvalid));
    };
    if *service == Service::Runner
        && let Some(company) = caller.company
        && !scope.allows(company)
    {
        return Err(Error::plain(Reason::CredentialInvalid));
    }
    Ok(*service)
}

/// Identifies another service's caller. A bad credential is an answer, not an error.
pub async fn identify_for_service(
    permit: &Permit<Identify>,
    credentials: &Credentials,
    issue: Option<IssueId>,
) -> Result<IdentifyResponse> {
    match permit.identify(credentials, issue, identified).await {
        Err(refusal) if refusal.is_refusal() => Ok(refused(&refusal)),
        result => result,
    }
}

fn identified(found: Identified, fact: &Fact<Identified>) -> IdentifyResponse {
    let via = found.via.map(common::Service::from).unwrap_or_default();
    let good_for = fact.good_until.since(Time::now());
    IdentifyResponse {
        identity: Some(convert::write_identity(&found.standing)),
        resolution: Some((&found.standing.resolution).into()),
        via: via.into(),
        target: found.target.as_ref().map(Into::into),
        good_for: good_for.try_into().ok(),
        depends_on: field::strings(&fact.depends_on),
        ..IdentifyResponse::default()
    }
}

fn refused(refusal: &Error) -> IdentifyResponse {
    let mut response = IdentifyResponse {
        refusal_reason: refusal.reason.to_string(),
        ..IdentifyResponse::default()
    };
    if let Some((company, bearer)) = refusal.bearer {
        response.bearer = Some(bearer.into());
        response.bearer_company_id = company.to_string();
    }
    response
}
