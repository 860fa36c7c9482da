//! Filtered lists, in pages that are keyed by `(created_at, id)`.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use paddock_api::{Error, Result};
use paddock_trust::CompanyId;
use prost::Message;

use crate::{Conn, Query, Row, Value};

const OF_COMPANY: &str = "company_id = $1";
const DEFAULT_SIZE: usize = 50;
const MAX_SIZE: usize = 200;
/// Keeps a response under the 4 MiB that gRPC clients accept by default.
const MAX_BYTES: usize = 2 << 20;

/// A `SELECT` and the conditions that narrow it.
#[derive(Clone)]
pub struct Select {
    query: Query,
    /// Describes the caller's own filters, so that a page token fits no other list.
    filters: String,
    is_reversed: bool,
}

/// A place in a list.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Token {
    #[prost(int64, tag = "1")]
    pub created_at: i64,
    #[prost(string, tag = "2")]
    pub id: String,
    #[prost(bytes = "vec", tag = "3")]
    filters: Vec<u8>,
}

pub struct Page<T> {
    pub items: Vec<T>,
    pub next_token: String,
}

impl Select {
    /// `query` ends in a `WHERE` clause, and its rows have the columns `created_at` and `id`.
    pub fn new(query: Query) -> Self {
        Self {
            filters: query.text.to_string(),
            query,
            is_reversed: false,
        }
    }

    /// One company's rows of `table`.
    pub fn of_company(table: &'static str, company: CompanyId) -> Self {
        let mut query = crate::sql!("", company);
        query.text = format!("SELECT * FROM {table} WHERE {OF_COMPANY}").into();
        Self::new(query)
    }

    pub fn newest_first(mut self, is_wanted: bool) -> Self {
        self.is_reversed = is_wanted;
        self.filters += if is_wanted { "reversed" } else { "" };
        self
    }

    /// For a list [`Select::of_company`] whose other conditions leave few rows. Both engines would else go through the whole company's, to save a sort.
    pub fn narrow_first(mut self, is_wanted: bool) -> Self {
        if is_wanted {
            self.query.text = self
                .query
                .text
                .replace(OF_COMPANY, "company_id || '' = $1")
                .into();
        }
        self
    }

    /// Adds `AND condition` if it is wanted.
    pub fn only(mut self, condition: &'static str, is_wanted: bool) -> Self {
        if is_wanted {
            self.filters += condition;
            self.query
                .text
                .to_mut()
                .push_str(&format!(" AND {condition}"));
        }
        self
    }

    /// Adds `AND condition` if the caller gave a value. `?` stands for the value.
    pub fn filter<T: Into<Value>>(mut self, condition: &'static str, value: Option<T>) -> Self {
        let Some(value) = value.map(Into::into) else {
            return self;
        };
        self.filters += &format!("{condition}{:?}", value.0);
        self.require_any([(condition, vec![value])])
    }

    /// Adds `AND (a OR b ...)`. Each `?` stands for its values as a list, and an empty list matches nothing.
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
            self.query.params.extend(values);
        }
        let any = if alternatives.is_empty() {
            "FALSE".to_owned()
        } else {
            alternatives.join(" OR ")
        };
        self.query.text.to_mut().push_str(&format!(" AND ({any})"));
        self
    }

    /// For [`Select::all`]. See [`Query::up_to_bytes`].
    pub fn up_to_bytes(self, max_bytes: usize) -> Self {
        Self {
            query: self.query.up_to_bytes(max_bytes),
            ..self
        }
    }

    pub async fn all(mut self, conn: &mut Conn, order_and_limit: &'static str) -> Result<Vec<Row>> {
        self.query.text = format!("{} {order_and_limit}", self.query.text).into();
        self.query.all(conn).await
    }

    pub async fn first(self, conn: &mut Conn) -> Result<Option<Row>> {
        self.query.optional(conn).await
    }

    /// One page of what `item` makes of the rows. A row that it makes nothing of is skipped, and never shows
    /// in a token.
    pub async fn page<T: Message>(
        self,
        conn: &mut Conn,
        size: i32,
        token: &str,
        mut item: impl FnMut(&Row) -> Result<Option<T>>,
    ) -> Result<Page<T>> {
        let size = page_size(size)?;
        let mut shown = Token::read(token, &self.filters)?;
        let mut scanned = shown.clone();
        let mut items = Vec::new();
        let mut bytes = 0;
        let mut wanted = size + 1;
        loop {
            let rows = self
                .clone()
                .after(&scanned, wanted)
                .up_to_bytes(MAX_BYTES)
                .all(conn)
                .await?;
            for row in &rows {
                scanned.created_at = row.get("created_at")?;
                scanned.id = row.get("id")?;
                let Some(item) = item(row)? else { continue };
                bytes += item.encoded_len();
                if items.len() == size || (bytes > MAX_BYTES && !items.is_empty()) {
                    return Ok(Page {
                        items,
                        next_token: shown.write(),
                    });
                }
                items.push(item);
                shown.clone_from(&scanned);
            }
            if rows.iter().map(Row::size).sum::<usize>() > MAX_BYTES {
                // These rows are large, so the database is not asked again for more than are kept.
                wanted = rows.len();
            } else if rows.len() < wanted {
                return Ok(Page {
                    items,
                    next_token: String::new(),
                });
            }
        }
    }

    pub(crate) fn after(self, position: &Token, limit: usize) -> Query {
        let (beyond, order) = if self.is_reversed {
            ("(created_at, id) < (?)", "DESC")
        } else {
            ("(created_at, id) > (?)", "")
        };
        let mut query = match position.id.as_str() {
            "" => self.query,
            id => {
                self.require_any([(beyond, vec![position.created_at.into(), id.into()])])
                    .query
            }
        };
        query.text.to_mut().push_str(&format!(
            " ORDER BY created_at {order}, id {order} LIMIT {limit}"
        ));
        query
    }
}

pub(crate) fn page_size(asked: i32) -> Result<usize> {
    Ok(
        match usize::try_from(asked)
            .map_err(|_| Error::invalid("page_size", "must not be negative"))?
        {
            0 => DEFAULT_SIZE,
            size => size.min(MAX_SIZE),
        },
    )
}

impl Token {
    pub fn write(&self) -> String {
        URL_SAFE_NO_PAD.encode(self.encode_to_vec())
    }

    pub fn read(text: &str, filters: &str) -> Result<Self> {
        let filters = paddock_keys::digest(&[filters.as_bytes()])[..8].to_vec();
        if text.is_empty() {
            return Ok(Self {
                filters,
                ..Self::default()
            });
        }
        let token = URL_SAFE_NO_PAD
            .decode(text)
            .ok()
            .and_then(|bytes| Self::decode(bytes.as_slice()).ok());
        token
            .filter(|token| token.filters == filters && !token.id.contains('\0'))
            .ok_or_else(|| Error::invalid("page_token", "does not belong to this list and filter"))
    }
}
