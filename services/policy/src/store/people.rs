//! Companies and their people.

use paddock_api::{Error, Result, Time, field, policy as pb};
use paddock_guard::{Permit, Write};
use paddock_store::{Conn, Page, Row, Select, sql};
use paddock_trust::{
    CompanyId, Id, PersonId, Reason, Role,
    table::{ManageAccess, ReadPolicy, Upkeep},
};

const FIRST_ADMIN: &str = "admin";

/// Makes a company and returns its first admin, or `None` if the name is taken.
pub async fn create_company(
    tx: &mut Conn,
    id: CompanyId,
    name: &str,
    operator: bool,
) -> Result<Option<PersonId>> {
    let insert = "INSERT INTO companies (id, name, revision, created_at) VALUES ($1, $2, 0, $3) ON CONFLICT DO NOTHING";
    if sql!(insert, id, name, Time::now()).execute(tx).await? == 0 {
        return Ok(None);
    }
    upsert(tx, id, FIRST_ADMIN, Role::Admin, operator, false)
        .await?
        .parse("id")
        .map(Some)
}

async fn upsert(
    tx: &mut Conn,
    company: CompanyId,
    name: &str,
    role: Role,
    operator: bool,
    disabled: bool,
) -> Result<Row> {
    let upsert = "
        INSERT INTO people (id, company_id, name, role, operator, disabled, version, created_at)
        VALUES ($1, $2, $3, $4, $5, $6, 1, $7)
        ON CONFLICT (company_id, name) DO UPDATE
        SET role = excluded.role, disabled = excluded.disabled, version = people.version + 1
        RETURNING *";
    sql!(
        upsert,
        PersonId::generate(),
        company,
        name,
        role.to_string(),
        operator,
        disabled,
        Time::now()
    )
    .one(tx)
    .await
}

pub async fn put(
    tx: &mut Write<'_, ManageAccess>,
    name: &str,
    role: Role,
    disabled: bool,
    etag: &str,
) -> Result<pb::Person> {
    let company = tx.permit().company();
    let row = upsert(tx, company, name, role, false, disabled).await?;
    field::etag(etag, row.get::<i64>("version")? - 1)?;
    tx.permit().concerns(row.parse("id")?);
    super::changes::note(tx, vec![row.parse("id")?]).await?;
    message(&row)
}

pub async fn find(conn: &mut Conn, company: CompanyId, id: PersonId) -> Result<pb::Person> {
    let query = sql!(
        "SELECT * FROM people WHERE id = $1 AND company_id = $2",
        id,
        company
    );
    message(
        &query
            .optional(conn)
            .await?
            .ok_or_else(|| Error::not_found("person"))?,
    )
}

pub async fn is_disabled(conn: &mut Conn, company: CompanyId, name: &str) -> Result<bool> {
    let query = sql!(
        "SELECT id FROM people WHERE company_id = $1 AND name = $2 AND disabled",
        company,
        name
    );
    Ok(query.optional(conn).await?.is_some())
}

/// The person in the operator's company whom a provider knows as `subject`, now with `role`. A name never leads to
/// someone who exists already, since people can often choose their own names at a provider.
pub async fn enrol(
    tx: &mut Conn,
    subject: &str,
    name: &str,
    role: Role,
) -> Result<(CompanyId, PersonId)> {
    let company = super::companies::of_operator(tx).await?;
    super::lock_company(tx, company).await?;
    let update =
        "UPDATE people SET role = $2, version = version + 1 WHERE subject = $1 RETURNING id";
    if let Some(known) = sql!(update, subject, role.to_string()).optional(tx).await? {
        super::changes::note(tx, vec![known.parse("id")?]).await?;
        return Ok((company, known.parse("id")?));
    }
    let id = PersonId::generate();
    let insert = "
        INSERT INTO people (id, company_id, name, role, operator, disabled, version, created_at, subject)
        VALUES ($1, $2, $3, $4, FALSE, FALSE, 1, $5, $6) ON CONFLICT DO NOTHING";
    for name in [name.to_owned(), format!("{name}-{}", &id.to_string()[28..])] {
        if sql!(
            insert,
            id,
            company,
            name,
            role.to_string(),
            Time::now(),
            subject
        )
        .execute(tx)
        .await?
            == 1
        {
            return Ok((company, id));
        }
    }
    Err(Error::plain(Reason::AlreadyExists))
}

pub async fn list(
    permit: &Permit<ReadPolicy>,
    name: Option<&str>,
    size: i32,
    token: &str,
) -> Result<Page<pb::Person>> {
    let people = Select::of_company("people", permit.company()).filter("name = ?", name);
    people
        .page(&mut permit.reader(), size, token, |row| {
            message(row).map(Some)
        })
        .await
}

/// Refuses a write that would lock the company out of its own administration.
pub async fn keep_an_admin(tx: &mut Write<'_, ManageAccess>) -> Result<()> {
    let any = "
        SELECT k.id FROM keys k JOIN people p ON p.id = k.person_id
        WHERE k.company_id = $1 AND p.role = 'admin' AND NOT p.disabled
          AND NOT k.is_session AND k.revoked_at IS NULL AND (k.expires_at IS NULL OR k.expires_at > $2)
        LIMIT 1";
    let found = sql!(any, tx.permit().company(), Time::now())
        .optional(tx)
        .await?;
    found
        .map(drop)
        .ok_or_else(|| Error::plain(Reason::LastAdmin).next("make another admin key first"))
}

fn message(row: &Row) -> Result<pb::Person> {
    Ok(pb::Person {
        id: row.get("id")?,
        name: row.get("name")?,
        role: row.parse::<pb::Role>("role")?.into(),
        disabled: row.get("disabled")?,
        operator: row.get("operator")?,
        etag: row.get::<i64>("version")?.to_string(),
    })
}

/// Whether the person may answer cards now.
pub async fn is_approver(
    permit: &Permit<Upkeep>,
    company: CompanyId,
    person: PersonId,
) -> Result<bool> {
    let query = sql!(
        "SELECT role FROM people WHERE id = $1 AND company_id = $2 AND NOT disabled",
        person,
        company
    );
    Ok(query
        .optional(&mut permit.reader())
        .await?
        .map(|row| row.parse("role"))
        .transpose()?
        >= Some(Role::Approver))
}
