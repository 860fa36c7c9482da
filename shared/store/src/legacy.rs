//! Untyped queries, for the services that have not moved to `statements!` yet.
#![allow(missing_docs)]

use std::{borrow::Cow, str::FromStr};

use paddock_api::{Error, Result, Time};
use paddock_trust::CompanyId;
use prost::Message;
use serde::de::DeserializeOwned;

use crate::{
    Conn, FromColumn, Json, Page, Proto, Row, ToColumn, Value,
    bound::{BoundStatement, Source},
    page::{PageTokens, Position, page_size},
    parameter::{Argument, Dialect, Placeholders, Rows},
    statement::Access,
};

pub type Work = crate::WorkLimit;

#[macro_export]
macro_rules! sql {
    ($text:expr $(, $param:expr)* $(,)?) => {
        $crate::Query::new($text, vec![$($crate::Value::from($param)),*])
    };
}

macro_rules! from {
    ($($type:ty),*) => {$(
        impl From<$type> for Value { fn from(value: $type) -> Self { value.into_value() } }
        impl From<Option<$type>> for Value { fn from(value: Option<$type>) -> Self { value.into_value() } }
    )*};
}
use paddock_trust as t;
from!(
    String,
    &str,
    &String,
    t::AnyId,
    t::AgentId,
    t::BindingId,
    t::CardId,
    t::CompanyId,
    t::EnvironmentId,
    t::IssueId,
    t::KeyId,
    t::PersonId,
    t::ProjectId,
    t::RunId,
    t::SecretId,
    t::StepId,
    i64,
    i32,
    u32,
    Time,
    bool,
    Vec<u8>,
    &[u8],
    [u8; 32]
);
impl<T: serde::Serialize> From<Json<T>> for Value {
    fn from(value: Json<T>) -> Self {
        value.into_value()
    }
}
impl<T: Message> From<Proto<&T>> for Value {
    fn from(value: Proto<&T>) -> Self {
        value.0.encode_to_vec().into()
    }
}

pub fn row_bytes(values: &[Value]) -> u64 {
    crate::row::estimate_size(values, 1)
}

impl Row {
    pub fn get<T: FromColumn>(&self, column: &str) -> Result<T> {
        T::from_cell(self.cell(Some(column), T::SQL_TYPE)?)
            .ok_or_else(|| Error::internal(format_args!("column `{column}`")))
    }
    pub fn maybe<T: FromColumn>(&self, column: &str) -> Result<Option<T>> {
        self.get(column)
    }
    pub fn parse<T: FromStr>(&self, column: &str) -> Result<T> {
        Ok(self.get::<crate::Text<T>>(column)?.0)
    }
    pub fn maybe_parse<T: FromStr>(&self, column: &str) -> Result<Option<T>> {
        Ok(self.maybe::<crate::Text<T>>(column)?.map(|text| text.0))
    }
    pub fn json<T: DeserializeOwned>(&self, column: &str) -> Result<T> {
        Ok(self.get::<Json<T>>(column)?.0)
    }
    pub fn proto<T: Message + Default>(&self, column: &str) -> Result<T> {
        Ok(self.get::<Proto<T>>(column)?.0)
    }
    pub fn text(&self, column: &str) -> Result<String> {
        Ok(self.maybe(column)?.unwrap_or_default())
    }
    pub fn timestamp(&self, column: &str) -> Result<Option<prost_types::Timestamp>> {
        Ok(self.maybe::<Time>(column)?.map(Into::into))
    }
}

#[derive(Clone)]
pub(crate) struct Sql {
    pub text: Cow<'static, str>,
    width: usize,
    list: usize,
    locks: bool,
}

impl Sql {
    pub fn render(&self, at: &mut Placeholders) -> String {
        let numbers = |prefix: &str, from: usize| {
            (1..=self.width)
                .map(|n| format!("{prefix}{}", n + from))
                .collect::<Vec<_>>()
                .join(",")
        };
        if at.dialect == Dialect::Sqlite {
            let with = if self.width > 0 {
                format!("({})", numbers("$", 0))
            } else {
                format!("SELECT value FROM json_each(${})", self.list)
            };
            return self.text.replace('?', &with).replace('$', "?");
        }
        let text = self
            .text
            .replace(
                "VALUES ?",
                &format!(
                    "SELECT * FROM unnest({}) AS t({})",
                    numbers("$", at.count),
                    numbers("column", 0)
                ),
            )
            .replace("IN (?)", &format!("= ANY(${})", self.list));
        at.count += self.width;
        if self.locks {
            text + " FOR NO KEY UPDATE"
        } else {
            text
        }
    }
}

#[derive(Clone)]
pub struct Query {
    sql: Sql,
    params: Vec<Argument>,
    max_bytes: Option<usize>,
}

impl Query {
    pub fn new(text: &'static str, params: Vec<Value>) -> Self {
        Self {
            sql: Sql {
                text: text.into(),
                width: 0,
                list: 0,
                locks: false,
            },
            params: params.into_iter().map(Argument::One).collect(),
            max_bytes: None,
        }
    }
    pub fn with_rows<const N: usize>(text: &'static str, rows: Vec<[Value; N]>) -> Self {
        let mut query = Self::new(text, Vec::new());
        query.sql.width = N;
        query.params.push(Argument::Rows(Rows {
            count: rows.len(),
            values: rows.into_iter().flatten().collect(),
        }));
        query
    }
    pub fn among(mut self, texts: impl IntoIterator<Item = impl ToString>) -> Self {
        self.params.push(Argument::List(
            texts.into_iter().map(|text| text.to_string()).collect(),
        ));
        self.sql.list = self.params.len();
        self
    }
    pub fn locking(mut self) -> Self {
        self.sql.locks = true;
        self
    }
    pub fn up_to_bytes(mut self, max_bytes: usize) -> Self {
        self.max_bytes = Some(max_bytes);
        self
    }
    fn bound(self) -> BoundStatement {
        let access = if self.sql.locks {
            Access::Lock
        } else if self.sql.text.trim_start().starts_with("SELECT") {
            Access::Read
        } else {
            Access::Write
        };
        BoundStatement {
            source: Source::Legacy(self.sql),
            access,
            arguments: self.params,
            max_bytes: self.max_bytes,
        }
    }
    pub fn defer(self, tx: &mut Conn) -> Result<()> {
        tx.defer(self.bound())
    }
    pub async fn execute(self, conn: &mut Conn) -> Result<u64> {
        conn.execute(self.bound()).await
    }
    pub async fn all(self, conn: &mut Conn) -> Result<Vec<Row>> {
        conn.fetch(self.bound()).await
    }
    pub async fn optional(self, conn: &mut Conn) -> Result<Option<Row>> {
        Ok(self.all(conn).await?.into_iter().next())
    }
    pub async fn one(self, conn: &mut Conn) -> Result<Row> {
        self.optional(conn)
            .await?
            .ok_or_else(|| Error::internal("a row that must exist is missing"))
    }
}

#[derive(Clone)]
pub struct Select {
    query: Query,
    filters: String,
    is_reversed: bool,
}

impl Select {
    pub fn new(query: Query) -> Self {
        Self {
            filters: query.sql.text.to_string(),
            query,
            is_reversed: false,
        }
    }
    pub fn of_company(table: &'static str, company: CompanyId) -> Self {
        let mut query = crate::sql!("", company);
        query.sql.text = format!("SELECT * FROM {table} WHERE company_id = $1").into();
        Self::new(query)
    }
    pub fn newest_first(mut self, is_wanted: bool) -> Self {
        self.is_reversed = is_wanted;
        self.filters += if is_wanted { "reversed" } else { "" };
        self
    }
    pub fn narrow_first(mut self, is_wanted: bool) -> Self {
        if is_wanted {
            self.query.sql.text = self
                .query
                .sql
                .text
                .replace("company_id = $1", "company_id || '' = $1")
                .into();
        }
        self
    }
    pub fn only(mut self, condition: &'static str, is_wanted: bool) -> Self {
        if is_wanted {
            self.filters += condition;
            self.query
                .sql
                .text
                .to_mut()
                .push_str(&format!(" AND {condition}"));
        }
        self
    }
    pub fn filter<T: Into<Value>>(mut self, condition: &'static str, value: Option<T>) -> Self {
        let Some(value) = value.map(Into::into) else {
            return self;
        };
        self.filters += &format!("{condition}{:?}", value.0);
        self.require_any([(condition, vec![value])])
    }
    pub fn require_any(
        mut self,
        options: impl IntoIterator<Item = (&'static str, Vec<Value>)>,
    ) -> Self {
        let mut alternatives = Vec::new();
        for (condition, values) in options.into_iter().filter(|(_, values)| !values.is_empty()) {
            let first = self.query.params.len() + 1;
            let numbers: Vec<_> = (first..first + values.len())
                .map(|number| format!("${number}"))
                .collect();
            alternatives.push(condition.replace('?', &numbers.join(",")));
            self.query
                .params
                .extend(values.into_iter().map(Argument::One));
        }
        let any = if alternatives.is_empty() {
            "FALSE".to_owned()
        } else {
            alternatives.join(" OR ")
        };
        self.query
            .sql
            .text
            .to_mut()
            .push_str(&format!(" AND ({any})"));
        self
    }
    pub fn up_to_bytes(self, max_bytes: usize) -> Self {
        Self {
            query: self.query.up_to_bytes(max_bytes),
            ..self
        }
    }
    pub async fn all(mut self, conn: &mut Conn, order_and_limit: &'static str) -> Result<Vec<Row>> {
        self.query.sql.text = format!("{} {order_and_limit}", self.query.sql.text).into();
        self.query.all(conn).await
    }
    pub async fn first(self, conn: &mut Conn) -> Result<Option<Row>> {
        self.query.optional(conn).await
    }
    pub async fn page<T: Message>(
        self,
        conn: &mut Conn,
        size: i32,
        token: &str,
        mut item: impl FnMut(&Row) -> Result<Option<T>>,
    ) -> Result<Page<T>> {
        const MAX_BYTES: usize = 2 << 20;
        let size = page_size(size)?;
        let tokens = PageTokens::new(&self.filters);
        let mut shown = tokens.read(token)?;
        let mut scanned = shown.clone();
        let (mut items, mut bytes) = (Vec::new(), 0);
        let mut wanted = size + 1;
        loop {
            let rows = self
                .clone()
                .after(&scanned, wanted)
                .up_to_bytes(MAX_BYTES)
                .all(conn)
                .await?;
            for row in &rows {
                scanned = Some(row.decode()?);
                let Some(item) = item(row)? else { continue };
                bytes += item.encoded_len();
                if items.len() == size || (bytes > MAX_BYTES && !items.is_empty()) {
                    return Ok(Page {
                        items,
                        next_token: shown.map(|shown| tokens.write(shown)).unwrap_or_default(),
                    });
                }
                items.push(item);
                shown.clone_from(&scanned);
            }
            if rows.iter().map(Row::size).sum::<usize>() > MAX_BYTES {
                wanted = rows.len();
            } else if rows.len() < wanted {
                return Ok(Page {
                    items,
                    next_token: String::new(),
                });
            }
        }
    }
    fn after(self, position: &Option<Position>, limit: usize) -> Query {
        let (beyond, order) = if self.is_reversed {
            ("(created_at, id) < (?)", "DESC")
        } else {
            ("(created_at, id) > (?)", "")
        };
        let mut query = match position {
            None => self.query,
            Some(at) => {
                self.require_any([(beyond, vec![at.created_at.into(), (&at.id).into()])])
                    .query
            }
        };
        query.sql.text.to_mut().push_str(&format!(
            " ORDER BY created_at {order}, id {order} LIMIT {limit}"
        ));
        query
    }
}

impl crate::ChangeNotifier {
    pub fn new(db: crate::Db, query: &'static str, every: std::time::Duration) -> Self {
        Self::spawn(db.read_pool(), move || sql!(query).bound(), every)
    }
    pub fn ring(&self) {
        self.notify()
    }
    pub fn listen(&self) -> tokio::sync::watch::Receiver<Option<i64>> {
        self.subscribe()
    }
}
