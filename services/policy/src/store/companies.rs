//! Looks companies up.

use paddock_api::{Error, Result, policy::Company};
use paddock_guard::Permit;
use paddock_store::{Conn, Page, Row, Select, sql};
use paddock_trust::{CompanyId, table::ListCompanies};

pub async fn of_operator(conn: &mut Conn) -> Result<CompanyId> {
    sql!("SELECT company_id FROM people WHERE operator")
        .one(conn)
        .await?
        .parse("company_id")
}

pub struct Found {
    pub name: String,
    pub is_operators: bool,
}

pub async fn find(conn: &mut Conn, id: CompanyId) -> Result<Found> {
    let query = "
        SELECT c.name, EXISTS (SELECT 1 FROM people p WHERE p.company_id = c.id AND p.operator) AS is_operators
        FROM companies c WHERE c.id = $1";
    let row = sql!(query, id)
        .optional(conn)
        .await?
        .ok_or_else(|| Error::not_found("company"))?;
    Ok(Found {
        name: row.get("name")?,
        is_operators: row.get("is_operators")?,
    })
}

pub async fn list(
    permit: &Permit<ListCompanies>,
    name: Option<&str>,
    size: i32,
    token: &str,
) -> Result<Page<Company>> {
    let scope = permit.standing().runner_scope();
    let show = |row: &Row| {
        let id: CompanyId = row.parse("id")?;
        let company = Company {
            id: id.to_string(),
            name: row.get("name")?,
        };
        Ok(scope
            .is_none_or(|scope| scope.allows(id))
            .then_some(company))
    };
    let companies =
        Select::new(sql!("SELECT * FROM companies WHERE TRUE")).filter("name = ?", name);
    companies
        .page(&mut permit.reader(), size, token, show)
        .await
}
