//! The table of people.

use paddock_api::{Error, Result, Time, policy as pb};
use paddock_guard::{Permit, Write};
use paddock_store::{
    Conn, ListQuery, Page, PageRequest, Text, Transaction, check_lists, list::equals, row,
    statements,
};
use paddock_trust::{
    CompanyId, Id, PersonId, Role,
    table::{ManageAccess, ReadPolicy},
};

use super::changes;
use crate::rules::{FIRST_ADMIN, Person, PersonRef, PersonSpec, Tenancy};

row! {
    struct PersonRow {
        id: PersonId,
        name: String,
        role: Text<Role>,
        disabled: bool,
        operator: bool,
        version: i64,
    }

    struct PersonRefRow {
        id: PersonId,
        company_id: CompanyId,
    }
}

impl From<PersonRow> for Person {
    fn from(row: PersonRow) -> Self {
        Self {
            id: row.id,
            name: row.name,
            role: row.role.0,
            disabled: row.disabled,
            operator: row.operator,
            version: row.version,
        }
    }
}

impl From<PersonRefRow> for PersonRef {
    fn from(row: PersonRefRow) -> Self {
        Self {
            company: row.company_id,
            id: row.id,
        }
    }
}

statements! {
    fn select_person(company: CompanyId, id: PersonId) -> Read<PersonRow> {
        "SELECT * FROM people WHERE id = {id} AND company_id = {company}"
    }

    fn select_operator() -> Read<PersonRefRow> {
        "SELECT id, company_id FROM people WHERE operator"
    }

    fn select_by_subject(subject: &str) -> Read<PersonRefRow> {
        "SELECT id, company_id FROM people WHERE subject = {subject}"
    }

    fn select_disabled(company: CompanyId, name: &str) -> Read<PersonId> {
        "SELECT id FROM people WHERE company_id = {company} AND name = {name} AND disabled"
    }

    fn select_enabled_role(company: CompanyId, id: PersonId) -> Read<Text<Role>> {
        "SELECT role FROM people WHERE id = {id} AND company_id = {company} AND NOT disabled"
    }

    fn insert_admin(
        id: PersonId,
        company: CompanyId,
        name: &str,
        operator: bool,
        now: Time,
    ) -> Write {
        "INSERT INTO people (id, company_id, name, role, operator, disabled, version, created_at)
         VALUES ({id}, {company}, {name}, 'admin', {operator}, FALSE, 1, {now})"
    }

    fn upsert_person(
        id: PersonId,
        company: CompanyId,
        name: &str,
        role: Text<Role>,
        disabled: bool,
        now: Time,
    ) -> Write<PersonRow> {
        "INSERT INTO people (id, company_id, name, role, operator, disabled, version, created_at)
         VALUES ({id}, {company}, {name}, {role}, FALSE, {disabled}, 1, {now})
         ON CONFLICT (company_id, name) DO UPDATE
         SET role = excluded.role, disabled = excluded.disabled, version = people.version + 1
         RETURNING *"
    }

    fn insert_subject(
        id: PersonId,
        company: CompanyId,
        name: &str,
        role: Text<Role>,
        subject: &str,
        now: Time,
    ) -> Write {
        "INSERT INTO people
             (id, company_id, name, role, operator, disabled, version, created_at, subject)
         VALUES ({id}, {company}, {name}, {role}, FALSE, FALSE, 1, {now}, {subject})
         ON CONFLICT DO NOTHING"
    }

    fn update_role_of_subject(subject: &str, role: Text<Role>) -> Write<PersonId> {
        "UPDATE people SET role = {role}, version = version + 1 WHERE subject = {subject}
         RETURNING id"
    }
}

pub async fn get(conn: &mut Conn, person: PersonRef) -> Result<Person> {
    match select_person(person.company, person.id)
        .optional(conn)
        .await?
    {
        Some(row) => Ok(row.into()),
        None => Err(Error::not_found("person")),
    }
}

/// The operator, unless the installation has never been started.
pub async fn find_operator(conn: &mut Conn) -> Result<Option<PersonRef>> {
    let row = select_operator().optional(conn).await?;
    Ok(row.map(PersonRef::from))
}

/// The operator of an installation that has been started.
pub async fn operator(conn: &mut Conn) -> Result<PersonRef> {
    Ok(select_operator().one(conn).await?.into())
}

/// The person whom an identity provider knows as `subject`.
pub async fn find_by_subject(conn: &mut Conn, subject: &str) -> Result<Option<PersonRef>> {
    let row = select_by_subject(subject).optional(conn).await?;
    Ok(row.map(PersonRef::from))
}

pub async fn is_disabled(conn: &mut Conn, company: CompanyId, name: &str) -> Result<bool> {
    let found = select_disabled(company, name).optional(conn).await?;
    Ok(found.is_some())
}

/// The person's role, unless they are disabled or do not exist.
pub async fn enabled_role(conn: &mut Conn, person: PersonRef) -> Result<Option<Role>> {
    let query = select_enabled_role(person.company, person.id);
    Ok(query.optional(conn).await?.map(|role| role.0))
}

/// Adds the first person of a company that this transaction has made.
pub async fn insert_first_admin(
    tx: &mut Transaction,
    company: CompanyId,
    tenancy: Tenancy,
) -> Result<PersonRef> {
    let id = PersonId::generate();
    let operator = tenancy == Tenancy::Operator;
    insert_admin(id, company, FIRST_ADMIN, operator, Time::now())
        .execute(tx)
        .await?;
    Ok(PersonRef { company, id })
}

/// Adds the person, or changes the one with that name, and returns them as they then are.
pub async fn put(tx: &mut Write<'_, ManageAccess>, spec: &PersonSpec<'_>) -> Result<Person> {
    let upsert = upsert_person(
        PersonId::generate(),
        tx.permit().company(),
        spec.name,
        Text(spec.role),
        spec.disabled,
        Time::now(),
    );
    let row = upsert.one(tx).await?;
    changes::record(tx, vec![row.id.any()]).await?;
    Ok(row.into())
}

/// Adds a person whom an identity provider knows as `subject`. Returns false, and adds nobody, if
/// the name is taken.
pub async fn insert_with_subject(
    tx: &mut Transaction,
    person: PersonRef,
    name: &str,
    role: Role,
    subject: &str,
) -> Result<bool> {
    let now = Time::now();
    let insert = insert_subject(person.id, person.company, name, Text(role), subject, now);
    Ok(insert.execute(tx).await? == 1)
}

/// Sets the role of the person whom an identity provider knows as `subject`, if there is one.
pub async fn set_role_by_subject(
    tx: &mut Transaction,
    subject: &str,
    role: Role,
) -> Result<Option<PersonId>> {
    let update = update_role_of_subject(subject, Text(role));
    let updated = update.optional(tx).await?;
    if let Some(id) = updated {
        changes::record(tx, vec![id.any()]).await?;
    }
    Ok(updated)
}

fn people(company: CompanyId, name: Option<&str>) -> ListQuery<PersonRow> {
    ListQuery::table("people")
        .in_company(company)
        .filter(name.map(|name| equals("name", name)))
}

check_lists!(people(CompanyId::generate(), Some("name")));

pub async fn list(
    permit: &Permit<ReadPolicy>,
    name: Option<&str>,
    page: PageRequest<'_>,
) -> Result<Page<pb::Person>> {
    people(permit.company(), name)
        .page(&mut permit.reader(), page, |row| {
            Ok(Some(Person::from(row).into()))
        })
        .await
}
