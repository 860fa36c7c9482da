//! Works out who presents a token and how far they are trusted, from what is stored now.
//!
//! Each function adds what it has read to the [`Dependencies`] that it is given. Services cache a
//! standing until one of those changes, so one that is left out would survive its revocation.

use paddock_api::{Error, Result, Time};
use paddock_store::Conn;
use paddock_trust::{
    Actor, ActorKind, AgentId, CompanyId, Containment, Identity, IssueId, KeyId, Reason,
    Resolution, RunId, RunnerScope, Service, Standing,
};
use secrecy::{ExposeSecret, SecretString};

use crate::{
    rules::{self, Dependencies, KeyCredential, KeyOwner, LiveGrant},
    store::{grants, keys, people, policies, signing_keys},
    tokens,
};

/// The standing of whoever presents `token`, which is a run token or a key.
pub async fn of_token(
    conn: &mut Conn,
    token: &SecretString,
    dependencies: &mut Dependencies,
) -> Result<Standing> {
    match tokens::claimed_key(token.expose_secret()) {
        Some(signing_key) => of_run_token(conn, token, signing_key, dependencies).await,
        None => of_key(conn, token, dependencies).await,
    }
}

async fn of_run_token(
    conn: &mut Conn,
    token: &SecretString,
    signing_key: KeyId,
    dependencies: &mut Dependencies,
) -> Result<Standing> {
    let Some(public_key) = signing_keys::public_key(conn, signing_key).await? else {
        return Err(Error::plain(Reason::CredentialInvalid));
    };
    let verified = tokens::verify(token.expose_secret(), &public_key, Time::now());
    let verified = verified.map_err(Error::plain)?;
    dependencies.expire_by(verified.expires);

    match live_grant(conn, verified.run, dependencies).await {
        Ok(grant) => Ok(grant.standing),
        Err(refusal) if refusal.is_refusal() => {
            // The token is genuine, so the refusal's audit record can say whose it was.
            let company = grants::find_company(conn, verified.run).await?;
            let run = Actor {
                kind: ActorKind::Run,
                id: verified.run.any(),
            };
            Err(refusal.with_bearer(company.map(|company| (company, run))))
        }
        Err(error) => Err(error),
    }
}

/// The standing of whoever presents `token`, which must be a key's.
pub async fn of_key(
    conn: &mut Conn,
    token: &SecretString,
    dependencies: &mut Dependencies,
) -> Result<Standing> {
    let Some(key) = keys::find_by_token(conn, token).await? else {
        return Err(Error::plain(Reason::CredentialInvalid));
    };
    key.add_to(dependencies);
    let status = key.status;
    let company = key.company;
    let resolution = match key.owner {
        KeyOwner::Agent(agent) => {
            let company =
                company.ok_or_else(|| Error::internal("an agent's key has no company"))?;
            resolve(conn, company, agent, None, &[]).await?
        }
        _ => Resolution::Standard,
    };
    let standing = Standing {
        company,
        identity: identity_of(conn, key).await?,
        resolution,
    };
    if let Err(refusal) = status.check_live(Time::now()) {
        // The key is known, so the refusal's audit record can say whose it was.
        return Err(refusal.with_bearer(company.map(|company| (company, standing.actor()))));
    }
    Ok(standing)
}

async fn identity_of(conn: &mut Conn, credential: KeyCredential) -> Result<Identity> {
    let key = credential.id;
    Ok(match credential.owner {
        KeyOwner::Person(id) => {
            let role = credential.role;
            Identity::Person {
                id,
                role: role.ok_or_else(|| Error::internal("a key's person is missing"))?,
                operator: credential.operator,
            }
        }
        KeyOwner::Agent(agent) => Identity::AgentKey { key, agent },
        KeyOwner::Bridge(scope) => Identity::Bridge { key, scope },
        KeyOwner::Service(Service::Runner) => Identity::Service {
            key,
            service: Service::Runner,
            scope: RunnerScope {
                companies: [people::operator(conn).await?.company].into(),
                is_open: true,
            },
        },
        KeyOwner::RunnerOf(companies) => Identity::Service {
            key,
            service: Service::Runner,
            scope: RunnerScope {
                companies,
                is_open: false,
            },
        },
        KeyOwner::Service(service) => Identity::Service {
            key,
            service,
            scope: RunnerScope::default(),
        },
    })
}

/// The run's grant and its standing now. It is a refusal if the grant is not live.
pub async fn live_grant(
    conn: &mut Conn,
    run: RunId,
    dependencies: &mut Dependencies,
) -> Result<LiveGrant> {
    let Some(grant) = grants::find_unexpired(conn, run).await? else {
        return Err(Error::plain(Reason::RunEnded));
    };
    grant.status.check_live(Time::now())?;
    grant.add_to(dependencies);

    let run = grant.run;
    let snapshots = grant.snapshot.as_slice();
    let resolution = resolve(conn, grant.company, run.agent, Some(run.issue), snapshots).await?;
    Ok(LiveGrant {
        standing: Standing {
            company: Some(grant.company),
            identity: Identity::Run(run),
            resolution,
        },
        holder: grant.holder,
        sandboxed: grant.sandboxed,
    })
}

/// The trust that `agent` has on `issue` now, within all of `snapshots`.
pub async fn resolve(
    conn: &mut Conn,
    company: CompanyId,
    agent: AgentId,
    issue: Option<IssueId>,
    snapshots: &[Containment],
) -> Result<Resolution> {
    let sources = policies::sources(conn, agent, issue).await?;
    Ok(rules::policies::resolve(company, &sources, snapshots))
}
