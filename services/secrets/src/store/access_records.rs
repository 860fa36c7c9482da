//! The table that has a record of each attempt to use a secret, allowed or refused.

use paddock_api::{
    Result, Time, common,
    field::or_empty,
    secrets::{self as pb, AccessRecord},
};
use paddock_guard::Permit;
use paddock_store::{
    ListQuery, Page, PageRequest, Text, Transaction, Values, check_lists,
    list::{equals, literal},
    row,
    sea_query::{Asterisk, Expr, ExprTrait, Query, SelectStatement, UnionType},
    statements,
};
use paddock_trust::{
    ActorKind, AgentId, AnyId, BindingId, CompanyId, Id, SecretId,
    table::{Mode, ReadSecretUse},
};

use crate::rules::{AccessRecordFilter, SecretUse};

row! {
    struct RecordRow {
        id: AnyId,
        company_id: CompanyId,
        actor_kind: Text<ActorKind>,
        actor_id: AnyId,
        agent_id: Option<AgentId>,
        mode: Text<Mode>,
        secret_id: Option<SecretId>,
        binding_id: Option<BindingId>,
        version: Option<u32>,
        /// Null if the use was allowed.
        reason: Option<String>,
        created_at: Time,
    }

    struct ListedRow {
        record: RecordRow,
        secret_name: Option<String>,
    }
}

impl From<ListedRow> for AccessRecord {
    fn from(row: ListedRow) -> Self {
        let record = row.record;
        Self {
            id: record.id.to_string(),
            time: Some(record.created_at.into()),
            actor: Some(common::Actor {
                kind: common::ActorKind::from(record.actor_kind.0).into(),
                id: record.actor_id.to_string(),
            }),
            agent_id: or_empty(record.agent_id),
            mode: pb::Mode::from(record.mode.0).into(),
            secret_id: or_empty(record.secret_id),
            secret_name: row.secret_name.unwrap_or_default(),
            binding_id: or_empty(record.binding_id),
            version: record.version.unwrap_or_default(),
            allowed: record.reason.is_none(),
            reason: record.reason.unwrap_or_default(),
        }
    }
}

statements! {
    fn insert_records(rows: Values<RecordRow>) -> Write {
        "INSERT INTO access_records {rows}"
    }
}

/// Records an attempt in `company`. The row is written with the transaction's other deferred rows.
pub fn record(tx: &mut Transaction, company: CompanyId, attempt: &SecretUse<'_>) -> Result<()> {
    let actor = attempt.user.actor();
    let binding = attempt.binding;
    let row = RecordRow {
        id: AnyId::generate(),
        company_id: company,
        actor_kind: Text(actor.kind),
        actor_id: actor.id,
        agent_id: attempt.user.agent(),
        mode: Text(attempt.mode),
        secret_id: binding.map(|binding| binding.version.secret),
        binding_id: binding.map(|binding| binding.bound.id),
        version: binding.map(|binding| binding.version.version),
        reason: attempt.refusal.map(|reason| reason.to_string()),
        created_at: Time::now(),
    };
    insert_records(Values(vec![row])).defer(tx)
}

/// The name that the secret of record `r` has, or had when it was deleted.
const SECRET_NAME: &str = "COALESCE((SELECT name FROM secrets s WHERE s.id = r.secret_id),
    (SELECT name FROM deleted_secrets d WHERE d.id = r.secret_id))";

fn records(company: CompanyId, filter: &AccessRecordFilter<'_>) -> ListQuery<ListedRow> {
    let select = Query::select()
        .column(Asterisk)
        .expr_as(literal(SECRET_NAME), "secret_name")
        .from_as("access_records", "r")
        .take();
    ListQuery::new(select)
        .in_company(company)
        .filter(filter.secret_name.map(|name| is_of_name(company, name)))
        .filter(filter.refused_only.then(|| literal("reason IS NOT NULL")))
        .filter(filter.secret.map(|secret| equals("secret_id", secret)))
        .filter(filter.run.map(|run| equals("actor_id", run)))
        .newest_first(filter.newest_first)
}

/// The condition that a record is of a secret that has or had `name`.
fn is_of_name(company: CompanyId, name: &str) -> Expr {
    let deleted = ids_with_name("deleted_secrets", company, name);
    let mut ids = ids_with_name("secrets", company, name);
    ids.union(UnionType::All, deleted);
    Expr::col("secret_id").in_subquery(ids)
}

fn ids_with_name(table: &'static str, company: CompanyId, name: &str) -> SelectStatement {
    Query::select()
        .column("id")
        .from(table)
        .and_where(equals("company_id", company))
        .and_where(equals("name", name))
        .take()
}

check_lists!(records(
    Id::generate(),
    &AccessRecordFilter {
        secret_name: Some("name"),
        secret: Some(Id::generate()),
        run: Some(Id::generate()),
        refused_only: true,
        newest_first: true,
    }
));

pub async fn list(
    permit: &Permit<ReadSecretUse>,
    filter: &AccessRecordFilter<'_>,
    page: PageRequest<'_>,
) -> Result<Page<AccessRecord>> {
    records(permit.company(), filter)
        .page(&mut permit.reader(), page, |row| Ok(Some(row.into())))
        .await
}
