//! The table of sign-in codes, and the rows of `keys` that are sessions.
//!
//! Whoever makes a code, uses one or ends a person's sessions must first
//! [lock the company](super::companies::lock). A session could otherwise come from a key in the
//! moment of its revocation, and outlast it.

use paddock_api::{Result, Time};
use paddock_store::{Conn, Text, Transaction, row, statements};
use paddock_trust::{AnyId, CompanyId, KeyId, PersonId, Role};
use secrecy::SecretString;

use super::{
    changes,
    keys::{self, KeyRow, StatusColumns},
};
use crate::rules::{
    ApiKey, NewKey, PersonRef,
    sessions::{CodeMaker, SignInCode},
    token_digest,
};

row! {
    struct CodeRow {
        person_id: PersonId,
        maker_id: KeyId,
    }

    struct MakerRow {
        status: StatusColumns,
        person_id: PersonId,
        role: Text<Role>,
    }
}

statements! {
    fn insert_sign_in_code(
        digest: [u8; 32],
        company: CompanyId,
        person: PersonId,
        expires: Time,
        maker_digest: [u8; 32],
    ) -> Write {
        "INSERT INTO sign_in_codes (digest, company_id, person_id, maker_id, expires_at)
         SELECT {digest}, {company}, {person}, k.id, {expires}
         FROM keys k JOIN people p ON p.id = k.person_id
         WHERE k.digest = {maker_digest} AND NOT p.disabled"
    }

    fn select_company_of_code(digest: [u8; 32]) -> Read<CompanyId> {
        "SELECT company_id FROM sign_in_codes WHERE digest = {digest}"
    }

    fn delete_live_code(digest: [u8; 32], now: Time) -> Write<CodeRow> {
        "DELETE FROM sign_in_codes WHERE digest = {digest} AND expires_at > {now} RETURNING *"
    }

    fn delete_expired_codes(now: Time) -> Write {
        "DELETE FROM sign_in_codes WHERE expires_at < {now}"
    }

    fn delete_codes_of(person: PersonId) -> Write {
        "DELETE FROM sign_in_codes
         WHERE person_id = {person} OR maker_id IN (SELECT id FROM keys WHERE person_id = {person})"
    }

    fn select_maker(key: KeyId) -> Read<MakerRow> {
        "SELECT k.revoked_at, k.expires_at AS key_expires_at, k.person_id, p.role, p.disabled
         FROM keys k JOIN people p ON p.id = k.person_id
         WHERE k.id = {key}"
    }

    fn mark_as_session(key: KeyId, maker: Option<KeyId>) -> Write<KeyRow> {
        "UPDATE keys SET is_session = TRUE, maker_id = {maker} WHERE id = {key} RETURNING *"
    }

    fn delete_expired_sessions(now: Time) -> Write {
        "DELETE FROM keys WHERE is_session AND expires_at < {now}"
    }

    fn revoke_session(digest: [u8; 32], now: Time) -> Write<AnyId> {
        "UPDATE keys SET revoked_at = {now} WHERE digest = {digest} AND is_session RETURNING id"
    }

    fn revoke_sessions_from(person: PersonId, now: Time) -> Write<AnyId> {
        "WITH RECURSIVE family AS (
             SELECT id FROM keys WHERE person_id = {person}
             UNION
             SELECT k.id FROM keys k JOIN family ON k.maker_id = family.id
         )
         UPDATE keys SET revoked_at = {now}
         WHERE id IN (SELECT id FROM family) AND is_session AND revoked_at IS NULL
         RETURNING id"
    }
}

/// Adds a code for `person`, and deletes expired ones. It adds none if the owner of `maker_token`
/// has been disabled since the call was checked.
pub async fn insert_code(
    tx: &mut Transaction,
    code: &SecretString,
    person: PersonRef,
    maker_token: &SecretString,
    expires: Time,
) -> Result<()> {
    delete_expired_codes(Time::now()).execute(tx).await?;
    let digest = token_digest(code);
    let maker_digest = token_digest(maker_token);
    insert_sign_in_code(digest, person.company, person.id, expires, maker_digest)
        .execute(tx)
        .await?;
    Ok(())
}

pub async fn company_of_code(conn: &mut Conn, code: &SecretString) -> Result<Option<CompanyId>> {
    select_company_of_code(token_digest(code))
        .optional(conn)
        .await
}

/// Uses up a code. Returns `None` if it has expired or been used.
pub async fn take_code(tx: &mut Transaction, code: &SecretString) -> Result<Option<SignInCode>> {
    let delete = delete_live_code(token_digest(code), Time::now());
    let row = delete.optional(tx).await?;
    Ok(row.map(|row| SignInCode {
        person: row.person_id,
        maker: row.maker_id,
    }))
}

pub async fn find_maker(conn: &mut Conn, key: KeyId) -> Result<Option<CodeMaker>> {
    let row = select_maker(key).optional(conn).await?;
    Ok(row.map(|row| CodeMaker {
        key,
        status: row.status.into(),
        person: row.person_id,
        role: row.role.0,
    }))
}

/// Adds a session, and deletes expired ones. Revoking `maker` will revoke it too.
pub async fn insert(
    tx: &mut Transaction,
    key: &NewKey<'_>,
    token: &SecretString,
    maker: Option<KeyId>,
) -> Result<ApiKey> {
    delete_expired_sessions(Time::now()).execute(tx).await?;
    keys::insert(tx, key, token).await?;
    mark_as_session(key.id, maker).one(tx).await?.into_key()
}

/// Ends the session whose token is `token`. It does nothing to a key that is not a session.
pub async fn end(tx: &mut Transaction, token: &SecretString) -> Result<()> {
    let revoke = revoke_session(token_digest(token), Time::now());
    let revoked = revoke.all(tx).await?;
    changes::record(tx, revoked).await
}

/// Ends for good the sessions and codes of `person`, and those that came from any key of theirs.
pub async fn end_all(tx: &mut Transaction, person: PersonId) -> Result<()> {
    delete_codes_of(person).execute(tx).await?;
    let revoked = revoke_sessions_from(person, Time::now()).all(tx).await?;
    changes::record(tx, revoked).await
}
