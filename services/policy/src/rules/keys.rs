//! The keys with which people, agents, task bridges and services call, and those that sign run
//! tokens.

use std::{collections::BTreeSet, ops::RangeInclusive, time::Duration};

use paddock_api::{
    Error, Result, Time,
    common::{self, ActorKind},
    field,
    policy::{self as pb, key_owner::Kind},
};
use paddock_trust::{AgentId, BridgeScope, CompanyId, Id, KeyId, PersonId, Reason, Role, Service};
use secrecy::{ExposeSecret, SecretString};

use super::Dependencies;

const LIFETIMES: RangeInclusive<Duration> =
    Duration::from_secs(1)..=Duration::from_secs(10 * 366 * 86_400);

/// The form in which a token is stored. A token has 256 random bits, so a plain digest is safe.
pub fn token_digest(token: &SecretString) -> [u8; 32] {
    paddock_keys::digest(&[token.expose_secret().as_bytes()])
}

/// Whom a key stands for.
#[derive(Debug, PartialEq, Eq)]
pub enum KeyOwner {
    Person(PersonId),
    Agent(AgentId),
    Bridge(BridgeScope),
    Service(Service),
    /// A runner that can serve these companies and no others.
    RunnerOf(BTreeSet<CompanyId>),
}

impl KeyOwner {
    fn parse(message: Option<&pb::KeyOwner>) -> Result<Self> {
        let message = field::required("owner", message)?;
        let companies = field::ids("owner.company_ids", &message.company_ids)?;
        let owner = match field::required("owner", message.kind.as_ref())? {
            Kind::PersonId(id) => Self::Person(field::id("owner.person_id", id)?),
            Kind::AgentId(id) => Self::Agent(field::id("owner.agent_id", id)?),
            Kind::Bridge(scope) => Self::Bridge(scope.try_into()?),
            Kind::Service(number) => {
                let service = field::choice("owner.service", *number)?;
                let service = service.and_then(common::Service::known);
                Self::Service(field::required("owner.service", service)?)
            }
        };
        if companies.is_empty() {
            return Ok(owner);
        }
        if owner != Self::Service(Service::Runner) {
            return Err(Error::invalid(
                "owner.company_ids",
                "is only for a runner's key",
            ));
        }
        Ok(Self::RunnerOf(companies))
    }

    pub fn kind(&self) -> ActorKind {
        match self {
            Self::Person(_) => ActorKind::Person,
            Self::Agent(_) => ActorKind::AgentKey,
            Self::Bridge(_) => ActorKind::Bridge,
            Self::Service(_) | Self::RunnerOf(_) => ActorKind::Service,
        }
    }

    fn to_message(&self) -> pb::KeyOwner {
        let mut company_ids = Vec::new();
        let kind = match self {
            Self::Person(person) => Kind::PersonId(person.to_string()),
            Self::Agent(agent) => Kind::AgentId(agent.to_string()),
            Self::Bridge(scope) => Kind::Bridge(scope.into()),
            Self::Service(service) => Kind::Service(common::Service::from(*service).into()),
            Self::RunnerOf(companies) => {
                company_ids = field::strings(companies);
                Kind::Service(common::Service::Runner.into())
            }
        };
        pb::KeyOwner {
            kind: Some(kind),
            company_ids,
        }
    }
}

/// A key that is to be stored.
pub struct NewKey<'a> {
    pub id: KeyId,
    /// A service's key belongs to no company, so for one of those this is not stored.
    pub company: CompanyId,
    pub name: &'a str,
    pub owner: KeyOwner,
    pub expires: Option<Time>,
}

impl<'a> NewKey<'a> {
    /// A key that never expires.
    pub fn new(company: CompanyId, name: &'a str, owner: KeyOwner) -> Self {
        Self {
            id: KeyId::generate(),
            company,
            name,
            owner,
            expires: None,
        }
    }

    pub fn parse(company: CompanyId, request: &'a pb::CreateKeyRequest, now: Time) -> Result<Self> {
        let name = field::name("name", &request.name)?;
        let owner = KeyOwner::parse(request.owner.as_ref())?;
        let ttl = field::duration("ttl", request.ttl, LIFETIMES)?;
        Ok(Self {
            expires: ttl.map(|ttl| now + ttl),
            ..Self::new(company, name, owner)
        })
    }
}

/// A stored key, as an admin sees it.
pub struct ApiKey {
    pub id: KeyId,
    pub name: String,
    pub owner: KeyOwner,
    pub created: Time,
    pub expires: Option<Time>,
    pub revoked: Option<Time>,
}

impl From<ApiKey> for pb::Key {
    fn from(key: ApiKey) -> Self {
        Self {
            id: key.id.to_string(),
            name: key.name,
            kind: key.owner.kind().into(),
            owner: Some(key.owner.to_message()),
            create_time: Some(key.created.into()),
            expire_time: key.expires.map(Into::into),
            revoke_time: key.revoked.map(Into::into),
        }
    }
}

/// What decides whether a key still works.
#[derive(Clone, Copy, Default)]
pub struct KeyStatus {
    pub revoked: Option<Time>,
    pub expires: Option<Time>,
    /// Whether the person or agent that acts through the key is disabled.
    pub user_disabled: bool,
}

impl KeyStatus {
    pub fn check_live(self, now: Time) -> Result<()> {
        if self.revoked.is_some() || self.user_disabled {
            return Err(Error::plain(Reason::CredentialRevoked));
        }
        if self.expires.is_some_and(|expires| expires <= now) {
            return Err(Error::plain(Reason::CredentialExpired));
        }
        Ok(())
    }
}

/// A stored key, with what it takes to identify a caller who presents it.
pub struct KeyCredential {
    pub id: KeyId,
    /// `None` for a service's key.
    pub company: Option<CompanyId>,
    pub owner: KeyOwner,
    pub status: KeyStatus,
    /// The owner's role, if the owner is a person.
    pub role: Option<Role>,
    /// Whether the owner is the operator.
    pub operator: bool,
}

impl KeyCredential {
    /// Adds what a standing that comes from this key depends on.
    pub fn add_to(&self, dependencies: &mut Dependencies) {
        dependencies.add(self.id.any());
        match &self.owner {
            KeyOwner::Person(person) => dependencies.add(person.any()),
            KeyOwner::Agent(agent) => dependencies.add(agent.any()),
            KeyOwner::Bridge(_) | KeyOwner::Service(_) | KeyOwner::RunnerOf(_) => {}
        }
        if let Some(expires) = self.status.expires {
            dependencies.expire_by(expires);
        }
    }
}

/// An Ed25519 key that signs run tokens.
pub struct SigningKey {
    pub id: KeyId,
    pub public_key: Vec<u8>,
    /// The private half, sealed under the service's key file.
    pub sealed_seed: Vec<u8>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_works_until_it_expires_is_revoked_or_its_user_is_disabled() {
        let refusal = |status: KeyStatus, now| {
            let outcome = status.check_live(Time(now));
            outcome.err().map(|error| error.reason)
        };
        let live = KeyStatus {
            expires: Some(Time(10)),
            ..KeyStatus::default()
        };
        assert_eq!(refusal(live, 9), None);
        assert_eq!(refusal(live, 10), Some(Reason::CredentialExpired));

        let mut revoked = live;
        revoked.revoked = Some(Time(1));
        assert_eq!(refusal(revoked, 9), Some(Reason::CredentialRevoked));
        let mut disabled = live;
        disabled.user_disabled = true;
        assert_eq!(refusal(disabled, 9), Some(Reason::CredentialRevoked));
    }

    #[test]
    fn only_the_key_of_a_runner_lists_companies() {
        let runner = KeyOwner::RunnerOf([CompanyId::generate()].into());
        let mut message = runner.to_message();
        assert_eq!(KeyOwner::parse(Some(&message)).unwrap(), runner);

        message.kind = Some(Kind::Service(common::Service::Gateway.into()));
        assert!(KeyOwner::parse(Some(&message)).is_err());
        message.company_ids.clear();
        let gateway = KeyOwner::parse(Some(&message)).unwrap();
        assert_eq!(gateway, KeyOwner::Service(Service::Gateway));
    }
}
