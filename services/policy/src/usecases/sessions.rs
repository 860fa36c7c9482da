//! Signs people in, with a sign-in code or through an identity provider, and signs them out.

use paddock_api::{Error, Result, Time, policy::ProviderCode};
use paddock_guard::{Housekeeping, Permit};
use paddock_store::Transaction;
use paddock_trust::{Id, PersonId, Reason, Role, table::ManageSession};
use secrecy::SecretString;

use crate::{
    oidc::{OidcClient, OidcUser},
    rules::{
        KeyOwner, NewKey, PersonRef,
        sessions::{CODE_LIFETIME, CodeMaker, Session, bad_code, session_expiry},
    },
    store::{companies, people, sessions},
};

/// Opens sessions. Someone who signs in has no credential yet, and so no permit, which is why this
/// writes as housekeeping.
pub struct SignIn {
    housekeeping: Housekeeping,
    oidc: Option<OidcClient>,
}

impl SignIn {
    pub fn new(housekeeping: Housekeeping, oidc: Option<OidcClient>) -> Self {
        Self { housekeeping, oidc }
    }

    /// Where to send a browser to sign in, if there is an identity provider.
    pub async fn authorization_url(&self) -> Result<Option<String>> {
        match &self.oidc {
            Some(oidc) => Ok(Some(oidc.authorization_url().await?)),
            None => Ok(None),
        }
    }

    /// Uses up a code that [`create_code`] made.
    pub async fn with_code(&self, code: &SecretString) -> Result<Session> {
        let mut tx = self.housekeeping.begin_write().await?;
        let company = sessions::company_of_code(&mut tx, code).await?;
        let company = company.ok_or_else(bad_code)?;
        // Or the maker could be revoked between the look at it and the commit, and its revocation
        // would miss this session.
        companies::lock(&mut tx, company).await?;
        let code = sessions::take_code(&mut tx, code).await?;
        let code = code.ok_or_else(bad_code)?;
        let maker = sessions::find_maker(&mut tx, code.maker).await?;
        let maker = maker.ok_or_else(bad_code)?;
        maker.check_may_sign_in(code.person, Time::now())?;

        let person = PersonRef {
            company,
            id: code.person,
        };
        let session = open_session(&mut tx, person, Some(&maker)).await?;
        tx.commit().await?;
        Ok(session)
    }

    /// Exchanges a code of the identity provider. Someone whose groups give no role any more is
    /// refused, and also loses the sessions that they have.
    pub async fn with_provider(&self, code: ProviderCode) -> Result<Session> {
        let Some(oidc) = &self.oidc else {
            let message = "there is no identity provider";
            return Err(Error::new(Reason::SignInRefused, message));
        };
        let user = oidc.identify(code).await?;

        let mut tx = self.housekeeping.begin_write().await?;
        let Some(role) = user.role else {
            end_sessions_of(&mut tx, &user).await?;
            tx.commit().await?;
            let message = "none of your groups has a role in Paddock";
            let refusal = Error::new(Reason::SignInRefused, message);
            return Err(refusal.next("ask an admin to add you to one"));
        };
        let person = enrol(&mut tx, &user, role).await?;
        let session = open_session(&mut tx, person, None).await?;
        tx.commit().await?;
        Ok(session)
    }
}

/// Finds or adds the user's person in the operator's company, and gives them `role`.
///
/// Only the subject leads to someone who exists already. A name never does, because people can
/// often choose their own names at a provider.
async fn enrol(tx: &mut Transaction, user: &OidcUser, role: Role) -> Result<PersonRef> {
    let company = people::operator(tx).await?.company;
    companies::lock(tx, company).await?;
    if let Some(id) = people::set_role_by_subject(tx, &user.subject, role).await? {
        return Ok(PersonRef { company, id });
    }

    let id = PersonId::generate();
    let person = PersonRef { company, id };
    // The last eight digits of an id are random.
    let with_suffix = format!("{}-{}", user.name, &id.to_string()[28..]);
    for name in [&user.name, &with_suffix] {
        if people::insert_with_subject(tx, person, name, role, &user.subject).await? {
            return Ok(person);
        }
    }
    Err(Error::plain(Reason::AlreadyExists))
}

async fn end_sessions_of(tx: &mut Transaction, user: &OidcUser) -> Result<()> {
    if let Some(person) = people::find_by_subject(tx, &user.subject).await? {
        companies::lock(tx, person.company).await?;
        sessions::end_all(tx, person.id).await?;
    }
    Ok(())
}

async fn open_session(
    tx: &mut Transaction,
    who: PersonRef,
    maker: Option<&CodeMaker>,
) -> Result<Session> {
    let person = people::get(tx, who).await?;
    person.check_may_sign_in()?;

    let token = paddock_keys::new_token().map_err(Error::internal)?;
    // The person's name is cut so that the whole is a valid name, of at most 64 characters.
    let name = format!("session.{:.56}", person.name);
    let key = NewKey {
        expires: Some(session_expiry(maker, Time::now())),
        ..NewKey::new(who.company, &name, KeyOwner::Person(who.id))
    };
    let key = sessions::insert(tx, &key, &token, maker.map(|maker| maker.key)).await?;
    Ok(Session {
        company: who.company,
        person,
        key,
        token,
    })
}

/// Makes a code that signs in the person with `id`. `caller_token` is the key that makes it.
pub async fn create_code(
    permit: &Permit<ManageSession>,
    id: PersonId,
    caller_token: &SecretString,
) -> Result<SecretString> {
    let company = permit.company();
    let person = PersonRef { company, id };
    permit.record_subject(id.any());
    let code = paddock_keys::new_token().map_err(Error::internal)?;

    let mut tx = permit.begin_write().await?;
    let expires = Time::now() + CODE_LIFETIME;
    // Or the person or the maker could be disabled meanwhile, and this code would outlast that.
    companies::lock(&mut tx, company).await?;
    people::get(&mut tx, person).await?.check_may_sign_in()?;
    sessions::insert_code(&mut tx, &code, person, caller_token, expires).await?;
    tx.commit().await?;
    Ok(code)
}

/// Ends the caller's session. A key that is not a session goes on working.
pub async fn sign_out(permit: &Permit<ManageSession>, caller_token: &SecretString) -> Result<()> {
    let mut tx = permit.begin_write().await?;
    sessions::end(&mut tx, caller_token).await?;
    tx.commit().await
}
