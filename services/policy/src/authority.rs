//! Turns a credential into a standing, from what is stored now.

use paddock_api::{Error, Result};
use paddock_guard::{Authority, Credentials, Identified};
use paddock_store::{Conn, Db};
use paddock_trust::{Identity, IssueId, Reason, Standing};
use secrecy::{ExposeSecret, SecretString};

use crate::{
    store::{grants, issues, keys},
    tokens,
};

#[derive(Clone)]
pub struct LocalAuthority(pub Db);

#[tonic::async_trait]
impl Authority for LocalAuthority {
    async fn identify(&self, credentials: &Credentials, issue: Option<IssueId>) -> Result<Identified> {
        let caller = credentials.caller.as_ref().ok_or_else(|| Error::plain(Reason::CredentialMissing))?;
        let conn = &mut self.0.hold_reader().await?;
        let standing = standing(conn, caller).await?;

        let passer = match &credentials.service {
            Some(token) if token.expose_secret() == caller.expose_secret() => Some(standing.identity.clone()),
            Some(token) => Some(keys::standing(conn, token).await?.identity),
            None => None,
        };
        let via = match passer {
            Some(Identity::Service { service, .. }) => Some(service),
            Some(_) => return Err(Error::plain(Reason::CredentialInvalid)),
            None => None,
        };
        let target = match issue {
            Some(issue) => issues::lineage(conn, issue).await?,
            None => None,
        };
        Ok(Identified { standing, via, target })
    }
}

async fn standing(conn: &mut Conn, token: &SecretString) -> Result<Standing> {
    match tokens::claimed_key(token.expose_secret()) {
        Some(key) => {
            let run = tokens::verify(conn, token.expose_secret(), key).await?;
            grants::live(conn, run).await.map(|grant| grant.standing)
        }
        None => keys::standing(conn, token).await,
    }
}
