//! Sign-in codes, and the short-lived keys that signing in gives.

use std::time::Duration;

use paddock_api::{Error, Result, Time, policy::SignInResponse};
use paddock_guard::{Permit, Write};
use paddock_store::{Conn, sql};
use paddock_trust::{CompanyId, Id, KeyId, PersonId, Reason, Role, table::ManageSession};
use secrecy::{ExposeSecret, SecretString};

use super::{
    changes,
    keys::{self, NewKey, Owner},
    lock_company, people,
};

const CODE_LASTS: Duration = Duration::from_secs(10 * 60);
const SESSION_LASTS: Duration = Duration::from_secs(12 * 60 * 60);

pub struct Session {
    pub company: CompanyId,
    pub person: PersonId,
    pub response: SignInResponse,
}

/// `maker` is the caller's token.
pub async fn add_code(
    tx: &mut Write<'_, ManageSession>,
    person: PersonId,
    maker: &SecretString,
) -> Result<SecretString> {
    let code = paddock_keys::new_token().map_err(Error::internal)?;
    let company = tx.permit().company();
    let now = Time::now();
    // Or the person or the maker could be disabled meanwhile, and this code would outlast that.
    lock_company(tx, company).await?;
    if people::find(tx, company, person).await?.disabled {
        return Err(disabled());
    }
    sql!("DELETE FROM sign_in_codes WHERE expires_at < $1", now)
        .execute(tx)
        .await?;
    let insert = "
        INSERT INTO sign_in_codes (digest, company_id, person_id, maker_id, expires_at)
        SELECT $1, $2, $3, k.id, $4 FROM keys k JOIN people p ON p.id = k.person_id
        WHERE k.digest = $5 AND NOT p.disabled";
    sql!(
        insert,
        keys::digest(&code),
        company,
        person,
        now + CODE_LASTS,
        keys::digest(maker)
    )
    .execute(tx)
    .await?;
    Ok(code)
}

fn disabled() -> Error {
    Error::new(Reason::SignInRefused, "this person is disabled").next("have an admin enable them")
}

pub async fn redeem(tx: &mut Conn, code: &SecretString) -> Result<Session> {
    let spent = || {
        Error::new(
            Reason::SignInRefused,
            "that code is wrong, has been used, or is too old",
        )
        .next("make another with `paddock console`")
    };
    let find = sql!(
        "SELECT company_id FROM sign_in_codes WHERE digest = $1",
        keys::digest(code)
    );
    let company: CompanyId = find
        .optional(tx)
        .await?
        .ok_or_else(spent)?
        .parse("company_id")?;
    // Or the maker could be revoked between the look at it and the commit, and miss this session.
    lock_company(tx, company).await?;
    let take = "DELETE FROM sign_in_codes WHERE digest = $1 AND expires_at > $2 RETURNING *";
    let code = sql!(take, keys::digest(code), Time::now())
        .optional(tx)
        .await?
        .ok_or_else(spent)?;
    let maker: KeyId = code.parse("maker_id")?;
    let person: PersonId = code.parse("person_id")?;
    let query = "SELECT k.revoked_at, k.expires_at, k.person_id, p.role, p.disabled FROM keys k JOIN people p ON p.id = k.person_id WHERE k.id = $1";
    let made_by = sql!(query, maker).optional(tx).await?.ok_or_else(spent)?;
    keys::check_live(
        made_by.maybe("revoked_at")?,
        made_by.maybe("expires_at")?,
        made_by.get("disabled")?,
    )
    .map_err(|_| spent())?;
    if made_by.parse::<PersonId>("person_id")? != person
        && made_by.parse::<Role>("role")? != Role::Admin
    {
        return Err(spent());
    }
    open(
        tx,
        (company, person),
        Some(maker),
        made_by.maybe("expires_at")?,
    )
    .await
}

pub async fn open(
    tx: &mut Conn,
    (company, person): (CompanyId, PersonId),
    maker: Option<KeyId>,
    not_after: Option<Time>,
) -> Result<Session> {
    let who = people::find(tx, company, person).await?;
    if who.disabled {
        return Err(disabled());
    }
    let now = Time::now();
    let token = paddock_keys::new_token().map_err(Error::internal)?;
    sql!("DELETE FROM keys WHERE is_session AND expires_at < $1", now)
        .execute(tx)
        .await?;
    let expires = not_after.into_iter().chain([now + SESSION_LASTS]).min();
    let name = format!("session.{:.56}", who.name);
    let key = NewKey {
        id: KeyId::generate(),
        company,
        name: &name,
        owner: Owner::Person(person),
        expires,
    };
    keys::insert(tx, &key, &token).await?;
    let stored = sql!(
        "UPDATE keys SET is_session = TRUE, maker_id = $2 WHERE id = $1 RETURNING *",
        key.id,
        maker
    )
    .one(tx)
    .await?;
    let response = SignInResponse {
        person: Some(who),
        key: Some(keys::message(&stored)?),
        token: token.expose_secret().into(),
    };
    Ok(Session {
        company,
        person,
        response,
    })
}

pub async fn close(permit: &Permit<ManageSession>, token: &SecretString) -> Result<()> {
    let mut tx = permit.write().await?;
    let revoke = "UPDATE keys SET revoked_at = $2 WHERE digest = $1 AND is_session RETURNING id";
    changes::apply(&mut tx, sql!(revoke, keys::digest(token), Time::now())).await?;
    tx.commit().await
}

/// Ends every session of the person whom a provider knows as `subject`.
pub async fn close_all(tx: &mut Conn, subject: &str) -> Result<()> {
    let known = sql!(
        "SELECT id, company_id FROM people WHERE subject = $1",
        subject
    )
    .optional(tx)
    .await?;
    let Some(person) = known else { return Ok(()) };
    lock_company(tx, person.parse("company_id")?).await?;
    end_all(tx, person.parse("id")?).await
}

/// Ends for good the sessions and codes of `person`, and those that came from any key of theirs. The caller holds the
/// company's lock.
pub async fn end_all(tx: &mut Conn, person: PersonId) -> Result<()> {
    let forget = "
        DELETE FROM sign_in_codes WHERE person_id = $1 OR maker_id IN (SELECT id FROM keys WHERE person_id = $1)";
    sql!(forget, person).execute(tx).await?;
    let revoke = "
        WITH RECURSIVE family AS (
            SELECT id FROM keys WHERE person_id = $1 UNION SELECT k.id FROM keys k JOIN family ON k.maker_id = family.id)
        UPDATE keys SET revoked_at = $2 WHERE id IN (SELECT id FROM family) AND is_session AND revoked_at IS NULL RETURNING id";
    changes::apply(tx, sql!(revoke, person, Time::now())).await
}
