//! The table of companies.

use paddock_api::{Error, Result, Time, policy as pb};
use paddock_guard::Permit;
use paddock_store::{
    Conn, ListQuery, Page, PageRequest, Transaction, check_lists, list::equals, row, statements,
};
use paddock_trust::{CompanyId, table::ListCompanies};

use crate::rules::Company;

row! {
    struct CompanyRow {
        name: String,
        is_operators: bool,
    }

    struct ListedCompanyRow {
        id: CompanyId,
        name: String,
    }
}

statements! {
    fn insert_company(id: CompanyId, name: &str, now: Time) -> Write {
        "INSERT INTO companies (id, name, revision, created_at) VALUES ({id}, {name}, 0, {now})
         ON CONFLICT DO NOTHING"
    }

    fn raise_revision(id: CompanyId) -> Write {
        "UPDATE companies SET revision = revision + 1 WHERE id = {id}"
    }

    fn select_company(id: CompanyId) -> Read<CompanyRow> {
        "SELECT c.name,
                EXISTS (SELECT 1 FROM people p WHERE p.company_id = c.id AND p.operator)
                    AS is_operators
         FROM companies c WHERE c.id = {id}"
    }
}

/// Adds a company. Returns false, and adds nothing, if its name or its id is taken.
pub async fn insert(tx: &mut Transaction, id: CompanyId, name: &str) -> Result<bool> {
    let inserted = insert_company(id, name, Time::now()).execute(tx).await?;
    Ok(inserted == 1)
}

/// Orders this transaction after every other administrative write in the company.
pub async fn lock(tx: &mut Transaction, id: CompanyId) -> Result<()> {
    raise_revision(id).execute(tx).await?;
    Ok(())
}

pub async fn get(conn: &mut Conn, id: CompanyId) -> Result<Company> {
    let Some(row) = select_company(id).optional(conn).await? else {
        return Err(Error::not_found("company"));
    };
    Ok(Company {
        name: row.name,
        is_operators: row.is_operators,
    })
}

fn companies(name: Option<&str>) -> ListQuery<ListedCompanyRow> {
    ListQuery::table("companies").filter(name.map(|name| equals("name", name)))
}

check_lists!(companies(Some("name")));

/// Lists all companies or, for a runner, those that it may serve.
pub async fn list(
    permit: &Permit<ListCompanies>,
    name: Option<&str>,
    page: PageRequest<'_>,
) -> Result<Page<pb::Company>> {
    let scope = permit.standing().runner_scope();
    companies(name)
        .page(&mut permit.reader(), page, |row| {
            if scope.is_some_and(|scope| !scope.allows(row.id)) {
                return Ok(None);
            }
            Ok(Some(pb::Company {
                id: row.id.to_string(),
                name: row.name,
            }))
        })
        .await
}
