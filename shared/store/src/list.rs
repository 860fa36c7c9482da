//! Lists whose filters vary from call to call, built with `sea-query`.
//!
//! ```
//! use paddock_store::{ListQuery, check_lists, list::equals, row};
//! use paddock_trust::{CompanyId, Id};
//!
//! row! {
//!     struct PersonRow {
//!         name: String,
//!     }
//! }
//!
//! fn people(company: CompanyId, name: Option<&str>) -> ListQuery<PersonRow> {
//!     ListQuery::table("people")
//!         .in_company(company)
//!         .filter(name.map(|name| equals("name", name)))
//! }
//!
//! check_lists!(people(CompanyId::generate(), Some("ada")));
//! ```

use std::{marker::PhantomData, panic::Location};

use paddock_api::{Error, Result};
use paddock_trust::CompanyId;
use sea_query::{
    Asterisk, Expr, ExprTrait, IntoColumnRef, Order, PostgresQueryBuilder, Query, SelectStatement,
    SqliteQueryBuilder,
};

use crate::{
    Conn, FromRow, Row, ToColumn, Value,
    bound::{BoundStatement, Source},
    column::Data,
    parameter::{Argument, Dialect},
    statement::Access,
};

/// A `SELECT` whose rows are `R`, and the conditions that narrow it.
///
/// Give [`check_lists!`](crate::check_lists) an example of each, with every filter set. A test
/// fails for a list that has none.
pub struct ListQuery<R> {
    pub(crate) select: Selection,
    row: PhantomData<fn() -> R>,
}

/// The part of a [`ListQuery`] that does not depend on its row type.
#[derive(Clone)]
pub(crate) struct Selection {
    pub statement: SelectStatement,
    company: Option<CompanyId>,
    use_company_index: bool,
    pub is_newest_first: bool,
    pub has_own_order: bool,
    pub max_bytes: Option<usize>,
    /// The conditions that the caller asked for. They join `statement` when it is built.
    filters: Vec<Expr>,
    /// The place in the code that made it.
    pub origin: &'static Location<'static>,
}

/// A bound value, for use in a `sea-query` expression.
pub fn value(value: impl ToColumn) -> Expr {
    match value.into_value().0 {
        Data::Text(text) => Expr::val(text),
        Data::Integer(number) => Expr::val(number),
        Data::Boolean(flag) => Expr::val(flag),
        Data::Bytes(bytes) => Expr::val(bytes),
    }
}

/// The condition `column = expected`.
pub fn equals(column: impl IntoColumnRef, expected: impl ToColumn) -> Expr {
    Expr::col(column).eq(value(expected))
}

/// The condition `column IN (...)`. With no values it matches nothing.
pub fn is_in(column: impl IntoColumnRef, values: impl IntoIterator<Item: ToColumn>) -> Expr {
    Expr::col(column).is_in(values.into_iter().map(value))
}

/// A condition with no parameters, as it is written. An engine uses a partial index only if the
/// query spells out the index's condition, such as `state = 'unknown'`.
pub fn literal(sql: &'static str) -> Expr {
    Expr::cust(sql)
}

/// The condition `a OR b OR ...`. With no alternatives it matches nothing.
pub fn any_of(alternatives: impl IntoIterator<Item = Expr>) -> Expr {
    let any = alternatives.into_iter().reduce(Expr::or);
    any.unwrap_or_else(|| literal("FALSE"))
}

impl<R> ListQuery<R> {
    /// Lists the rows of `SELECT * FROM table`.
    #[track_caller]
    pub fn table(table: &'static str) -> Self {
        Self::new(Query::select().column(Asterisk).from(table).take())
    }

    /// Lists the rows of any `SELECT`, such as one with a join or a computed column.
    #[track_caller]
    pub fn new(statement: SelectStatement) -> Self {
        let select = Selection {
            statement,
            company: None,
            use_company_index: true,
            is_newest_first: false,
            has_own_order: false,
            max_bytes: None,
            filters: Vec::new(),
            origin: Location::caller(),
        };
        Self {
            select,
            row: PhantomData,
        }
    }

    /// Keeps to the rows whose `company_id` is `company`.
    pub fn in_company(mut self, company: CompanyId) -> Self {
        self.select.company = Some(company);
        self
    }

    /// Keeps the engines from using the index on `company_id`. Use it when the other conditions
    /// leave few rows. Both engines would otherwise scan the whole company to save a sort.
    pub fn avoid_company_index(mut self) -> Self {
        self.select.use_company_index = false;
        self
    }

    /// Adds a condition that the server imposes, such as what the caller may see. It may change
    /// between one page and the next.
    pub fn require(mut self, condition: Expr) -> Self {
        self.select.statement.and_where(condition);
        self
    }

    /// Adds a condition that the caller asked for, if there is one. A page token is valid only for
    /// a list with the same filters.
    pub fn filter(mut self, condition: impl Into<Option<Expr>>) -> Self {
        self.select.filters.extend(condition.into());
        self
    }

    /// Chooses the order of [`ListQuery::page`], which is oldest first by default.
    pub fn newest_first(mut self, is_newest_first: bool) -> Self {
        self.select.is_newest_first = is_newest_first;
        self
    }

    /// Sorts a list that is not read in pages.
    pub fn order_by(mut self, column: impl IntoColumnRef, order: Order) -> Self {
        self.select.statement.order_by(column, order);
        self.select.has_own_order = true;
        self
    }

    /// Bounds a list that is not read in pages.
    pub fn limit(mut self, rows: u32) -> Self {
        self.select.statement.limit(rows.into());
        self
    }

    /// Stops after the row that takes the rows' total size past `max_bytes`. It is for a read
    /// outside a transaction.
    pub fn up_to_bytes(mut self, max_bytes: usize) -> Self {
        self.select.max_bytes = Some(max_bytes);
        self
    }
}

impl<R: FromRow> ListQuery<R> {
    pub async fn all(self, conn: &mut Conn) -> Result<Vec<R>> {
        let rows = self.select.fetch(conn).await?;
        rows.iter().map(Row::decode).collect()
    }

    /// Returns the first row. It is for a list that a condition has narrowed to one row.
    pub async fn optional(self, conn: &mut Conn) -> Result<Option<R>> {
        let rows = self.select.fetch(conn).await?;
        rows.first().map(Row::decode).transpose()
    }
}

impl<R> Clone for ListQuery<R> {
    fn clone(&self) -> Self {
        Self {
            select: self.select.clone(),
            row: PhantomData,
        }
    }
}

impl Selection {
    pub async fn fetch(self, conn: &mut Conn) -> Result<Vec<Row>> {
        let statement = self.build(conn.dialect())?;
        conn.fetch(statement).await
    }

    /// Describes the caller's filters and order, so that a page token fits no others.
    pub fn describe_filters(&self) -> String {
        let mut description = Query::select();
        description.expr(self.is_newest_first);
        for filter in &self.filters {
            description.and_where(filter.clone());
        }
        description.to_string(SqliteQueryBuilder)
    }

    pub fn build(mut self, dialect: Dialect) -> Result<BoundStatement> {
        for filter in self.filters {
            self.statement.and_where(filter);
        }
        if let Some(company) = self.company {
            let column = if self.use_company_index {
                Expr::col("company_id")
            } else {
                literal("company_id || ''")
            };
            self.statement.and_where(column.eq(value(company)));
        }
        let (sql, values) = match dialect {
            Dialect::Sqlite => self.statement.build(SqliteQueryBuilder),
            Dialect::Postgres => self.statement.build(PostgresQueryBuilder),
        };
        Ok(BoundStatement {
            source: Source::Built(sql),
            access: Access::Read,
            arguments: values.into_iter().map(argument).collect::<Result<_>>()?,
            max_bytes: self.max_bytes,
        })
    }
}

fn argument(value: sea_query::Value) -> Result<Argument> {
    let data = match value {
        sea_query::Value::String(text) => Data::Text(text),
        sea_query::Value::BigInt(number) => Data::Integer(number),
        sea_query::Value::Bool(flag) => Data::Boolean(flag),
        sea_query::Value::Bytes(bytes) => Data::Bytes(bytes),
        // `sea-query` makes these two itself, for an empty `IN` and for a `LIMIT`.
        sea_query::Value::Int(number) => Data::Integer(number.map(i64::from)),
        sea_query::Value::BigUnsigned(number) => Data::Integer(number.map(u64::cast_signed)),
        _ => return Err(Error::internal("a list has a value that no column holds")),
    };
    Ok(Argument::One(Value(data)))
}

#[cfg(test)]
mod tests {
    use paddock_trust::Id;

    use super::*;

    fn sql(list: ListQuery<()>) -> String {
        let built = list.select.build(Dialect::Postgres).unwrap();
        built.sql(Dialect::Postgres).into_owned()
    }

    #[test]
    fn an_alternative_cannot_escape_the_other_conditions() {
        let list = ListQuery::table("runs")
            .in_company(CompanyId::generate())
            .require(literal("a OR b"))
            .require(any_of([equals("c", 1), equals("d", "x' OR TRUE")]));
        let conditions = r#"(a OR b) AND ("c" = $1 OR "d" = $2) AND "company_id" = $3"#;
        assert_eq!(
            sql(list),
            format!(r#"SELECT * FROM "runs" WHERE {conditions}"#)
        );
    }

    #[test]
    fn only_the_callers_filters_and_order_describe_a_list() {
        let describe = |list: ListQuery<()>| list.select.describe_filters();
        let named = |name: &str| ListQuery::table("runs").filter(equals("name", name));
        let plain = describe(named("a"));
        assert_eq!(plain, describe(named("a").require(equals("visible", 1))));
        assert_ne!(plain, describe(named("b")));
        assert_ne!(plain, describe(named("a").newest_first(true)));
    }

    #[test]
    fn no_alternatives_match_no_rows() {
        let list = ListQuery::table("runs").require(any_of([]));
        assert_eq!(sql(list), r#"SELECT * FROM "runs" WHERE FALSE"#);
    }
}
