//! Turns a credential into a standing, from what is stored now.

use paddock_api::{Error, Result, Time, policy::ChangeCursor};
use paddock_guard::{Authority, Changes, Credentials, Fact, Identified};
use paddock_store::{Conn, Db};
use paddock_trust::{
    Actor, ActorKind, AnyId, Identity, IssueId, Lineage, Reason, Service, Standing,
};
use secrecy::{ExposeSecret, SecretString};

use crate::{
    store::{changes, grants, issues, keys},
    tokens,
};

pub struct LocalAuthority(pub Db);

/// What a standing was read from, and when the first of that runs out.
pub struct Basis {
    ids: Vec<AnyId>,
    until: Time,
}

impl Default for Basis {
    fn default() -> Self {
        Self {
            ids: Vec::new(),
            until: Time(i64::MAX),
        }
    }
}

impl Basis {
    pub fn add(&mut self, ids: impl IntoIterator<Item = AnyId>, until: Option<Time>) {
        self.ids.extend(ids);
        self.until = until.map_or(self.until, |until| until.min(self.until));
    }
}

#[tonic::async_trait]
impl Authority for LocalAuthority {
    async fn identify(&self, credentials: &Credentials) -> Result<Fact<Identified>> {
        let caller = credentials
            .caller
            .as_ref()
            .ok_or_else(|| Error::plain(Reason::CredentialMissing))?;
        let conn = &mut self.0.reader();
        let mut basis = Basis::default();
        let standing = standing(conn, caller, &mut basis).await?;
        let passer = match &credentials.service {
            Some(token) if token.expose_secret() == caller.expose_secret() => {
                Some(standing.identity.clone())
            }
            Some(token) => Some(keys::standing(conn, token, &mut basis).await?.identity),
            None => None,
        };
        let via = match passer {
            // A runner's key passes on no call of a company that it cannot serve.
            Some(Identity::Service {
                service: Service::Runner,
                scope,
                ..
            }) if standing
                .company
                .is_some_and(|company| !scope.allows(company)) =>
            {
                return Err(Error::plain(Reason::CredentialInvalid));
            }
            Some(Identity::Service { service, .. }) => Some(service),
            Some(_) => return Err(Error::plain(Reason::CredentialInvalid)),
            None => None,
        };
        let bytes = prost::Message::encoded_len(&paddock_api::policy::Resolution::from(
            &standing.resolution,
        ));
        Ok(Fact {
            value: Identified {
                standing: standing.into(),
                via,
                target: None,
            },
            depends_on: basis.ids,
            good_until: basis.until,
            bytes,
        })
    }

    async fn lineage(&self, _: &Credentials, issue: IssueId) -> Result<Option<Lineage>> {
        issues::lineage(&mut self.0.reader(), issue).await
    }

    async fn changes(&self, after: ChangeCursor) -> Result<Changes> {
        changes::since(&mut self.0.reader(), after).await
    }
}

async fn standing(conn: &mut Conn, token: &SecretString, basis: &mut Basis) -> Result<Standing> {
    let Some(key) = tokens::claimed_key(token.expose_secret()) else {
        return keys::standing(conn, token, basis).await;
    };
    let (run, expires) = tokens::verify(conn, token.expose_secret(), key).await?;
    basis.add([], Some(expires));
    match grants::live(conn, run, basis).await {
        Err(dead) if dead.is_refusal() => {
            let actor = Actor {
                kind: ActorKind::Run,
                id: run.any(),
            };
            Err(dead.borne_by(grants::company(conn, run).await?.zip(Some(actor))))
        }
        live => live.map(|grant| grant.standing),
    }
}
