//! The table that holds every kind of configured resource, such as projects, agents and tools.
//!
//! Whoever writes here must record in the [change log](super::changes) what changed.

use paddock_api::{Error, Result, Time, policy::AgentConfig};
use paddock_guard::{Permit, Write};
use paddock_store::{
    Conn, In, Json, ListQuery, Page, PageRequest, check_lists, list::equals, row, statements,
};
use paddock_trust::{
    AgentId, AnyId, CompanyId, Id, Policy,
    table::{ChangeConfig, Upkeep},
};

use super::policies::{self, PolicyColumn};
use crate::rules::{Resource, ResourceSpec, StoredResource};

row! {
    struct ResourceRow {
        id: AnyId,
        name: String,
        version: i64,
        policy: PolicyColumn,
        /// The resource's message, without its header.
        config: Vec<u8>,
    }
}

impl ResourceRow {
    fn into_stored<R: Resource>(self) -> Result<StoredResource<R>> {
        let body = R::decode(self.config.as_slice())
            .map_err(|_| Error::internal("a resource's configuration cannot be read"))?;
        Ok(StoredResource {
            id: self.id,
            name: self.name,
            version: self.version,
            policy: policies::from_column(self.policy),
            body,
        })
    }

    fn into_message<R: Resource>(self) -> Result<R> {
        Ok(self.into_stored()?.into_message())
    }
}

statements! {
    fn select_by_id(company: CompanyId, kind: &str, id: AnyId) -> Read<ResourceRow> {
        "SELECT * FROM resources WHERE company_id = {company} AND kind = {kind} AND id = {id}"
    }

    fn select_by_name(company: CompanyId, kind: &str, name: &str) -> Read<ResourceRow> {
        "SELECT * FROM resources WHERE company_id = {company} AND kind = {kind} AND name = {name}"
    }

    fn select_by_names(company: CompanyId, kind: &str, in_names: In<&str>) -> Read<ResourceRow> {
        "SELECT * FROM resources WHERE company_id = {company} AND kind = {kind} AND name {in_names}
         ORDER BY name"
    }

    fn select_of_kind(company: CompanyId, kind: &str) -> Read<ResourceRow> {
        "SELECT * FROM resources WHERE company_id = {company} AND kind = {kind} ORDER BY name"
    }

    fn select_agents(in_ids: In<AgentId>) -> Read<ResourceRow> {
        "SELECT * FROM resources WHERE kind = 'agent' AND id {in_ids}"
    }

    fn insert_resource(
        id: AnyId,
        company: CompanyId,
        kind: &str,
        name: &str,
        policy: Json<Option<&Policy>>,
        disabled: bool,
        config: Vec<u8>,
        now: Time,
    ) -> Write {
        "INSERT INTO resources
             (id, company_id, kind, name, policy, disabled, config, version, created_at)
         VALUES ({id}, {company}, {kind}, {name}, {policy}, {disabled}, {config}, 1, {now})"
    }

    fn update_resource(
        id: AnyId,
        policy: Json<Option<&Policy>>,
        disabled: bool,
        config: Vec<u8>,
    ) -> Write {
        "UPDATE resources
         SET policy = {policy}, disabled = {disabled}, config = {config}, version = version + 1
         WHERE id = {id}"
    }

    fn delete_resource(company: CompanyId, id: AnyId) -> Write {
        "DELETE FROM resources
         WHERE id = {id} AND company_id = {company}
           AND kind IN ('tool', 'guardrail', 'price', 'model_feature')"
    }
}

/// The company's resource of kind `R` with `id`. It is an error if there is none.
pub async fn get<R: Resource>(conn: &mut Conn, company: CompanyId, id: AnyId) -> Result<R> {
    match select_by_id(company, R::KIND, id).optional(conn).await? {
        Some(row) => row.into_message(),
        None => Err(Error::not_found(R::KIND)),
    }
}

pub async fn find_by_name<R: Resource>(
    conn: &mut Conn,
    company: CompanyId,
    name: &str,
) -> Result<Option<StoredResource<R>>> {
    let row = select_by_name(company, R::KIND, name)
        .optional(conn)
        .await?;
    row.map(ResourceRow::into_stored).transpose()
}

/// The company's resources of kind `R` that have one of `names`, in order of name.
pub async fn with_names<R: Resource>(
    conn: &mut Conn,
    company: CompanyId,
    names: Vec<&str>,
) -> Result<Vec<R>> {
    let rows = select_by_names(company, R::KIND, In(names))
        .all(conn)
        .await?;
    rows.into_iter().map(ResourceRow::into_message).collect()
}

/// All of the company's resources of kind `R`, in order of name.
pub async fn all<R: Resource>(conn: &mut Conn, company: CompanyId) -> Result<Vec<R>> {
    let rows = select_of_kind(company, R::KIND).all(conn).await?;
    rows.into_iter().map(ResourceRow::into_message).collect()
}

/// The agents with `ids`, of any company.
pub async fn agents(permit: &Permit<Upkeep>, ids: Vec<AgentId>) -> Result<Vec<AgentConfig>> {
    let rows = select_agents(In(ids)).all(&mut permit.reader()).await?;
    rows.into_iter().map(ResourceRow::into_message).collect()
}

/// Adds a resource, at version 1.
pub async fn insert<R: Resource>(
    tx: &mut Write<'_, ChangeConfig>,
    id: AnyId,
    spec: &ResourceSpec<R>,
) -> Result<()> {
    let insert = insert_resource(
        id,
        tx.permit().company(),
        R::KIND,
        &spec.name,
        policies::to_column(&spec.policy),
        spec.body.disabled(),
        spec.body.encode_to_vec(),
        Time::now(),
    );
    insert.execute(tx).await?;
    Ok(())
}

/// Replaces `stored`, and raises its version by one.
pub async fn update<R: Resource>(
    tx: &mut Write<'_, ChangeConfig>,
    stored: &StoredResource<R>,
    spec: &ResourceSpec<R>,
) -> Result<()> {
    let update = update_resource(
        stored.id,
        policies::to_column(&spec.policy),
        spec.body.disabled(),
        spec.body.encode_to_vec(),
    );
    update.execute(tx).await?;
    Ok(())
}

/// Removes a tool, a guardrail, a price or a model feature. Only those can go, because nothing
/// refers to them.
pub async fn remove(tx: &mut Write<'_, ChangeConfig>, id: AnyId) -> Result<()> {
    let company = tx.permit().company();
    if delete_resource(company, id).execute(tx).await? == 0 {
        let what = format!("tool, guardrail, price or model feature as {id}");
        return Err(Error::not_found(&what));
    }
    Ok(())
}

fn resources(company: CompanyId, kind: &str, name: Option<&str>) -> ListQuery<ResourceRow> {
    ListQuery::table("resources")
        .in_company(company)
        .filter(equals("kind", kind))
        .filter(name.map(|name| equals("name", name)))
}

check_lists!(resources(CompanyId::generate(), "agent", Some("name")));

/// Lists the resources of kind `R` in the caller's company.
pub async fn list<R: Resource, A>(
    permit: &Permit<A>,
    name: Option<&str>,
    page: PageRequest<'_>,
) -> Result<Page<R>> {
    list_as(permit, name, page, Some).await
}

/// As [`list`], with the item that `show` makes of each. Where it makes none, that one is left out.
pub async fn list_as<R: Resource, T: prost::Message, A>(
    permit: &Permit<A>,
    name: Option<&str>,
    page: PageRequest<'_>,
    show: impl Fn(R) -> Option<T>,
) -> Result<Page<T>> {
    resources(permit.company(), R::KIND, name)
        .page(&mut permit.reader(), page, move |row| {
            Ok(show(row.into_message()?))
        })
        .await
}
