//! Reads a list in pages, in the order of its columns `created_at` and `id`.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use paddock_api::{Error, Result, Time};
use prost::Message;
use sea_query::{Expr, ExprTrait, Order};

use crate::{
    Conn, FromRow, ListQuery, Row,
    list::{Selection, value},
};

const DEFAULT_PAGE_SIZE: usize = 50;
const MAX_PAGE_SIZE: usize = 200;
/// Keeps a response under the 4 MiB that gRPC clients accept by default.
const MAX_PAGE_BYTES: usize = 2 << 20;

/// The `page_size` and `page_token` of a list request.
#[derive(Clone, Copy)]
pub struct PageRequest<'a> {
    pub size: i32,
    pub token: &'a str,
}

pub struct Page<T> {
    pub items: Vec<T>,
    /// Empty on the last page.
    pub next_token: String,
}

crate::row! {
    /// Where a row is in a list.
    #[derive(Clone, Debug, PartialEq)]
    pub(crate) struct Position {
        pub created_at: Time,
        pub id: String,
    }
}

impl<R: FromRow> ListQuery<R> {
    /// Reads one page, with the item that `to_item` makes of each row.
    ///
    /// A row for which it returns `None` is skipped, and no page token ever shows that row's id.
    pub async fn page<T: Message>(
        self,
        conn: &mut Conn,
        request: PageRequest<'_>,
        mut to_item: impl FnMut(R) -> Result<Option<T>>,
    ) -> Result<Page<T>> {
        let mut select = self.select;
        select.max_bytes = Some(MAX_PAGE_BYTES);
        let size = page_size(request.size)?;
        let list_name = std::any::type_name::<R>();
        let tokens = PageTokens::new(&format!("{list_name} {}", select.describe_filters()));

        let mut last_shown = tokens.read(request.token)?;
        let mut last_read = last_shown.clone();
        let mut items = Vec::new();
        let mut bytes = 0;
        // One more than the page holds shows whether another page follows.
        let mut limit = size + 1;
        loop {
            let next_rows = select.clone().after(last_read.as_ref(), limit);
            let rows = next_rows.fetch(conn).await?;
            for row in &rows {
                last_read = Some(row.decode()?);
                let Some(item) = to_item(row.decode()?)? else {
                    continue;
                };
                bytes += item.encoded_len();
                let is_full = items.len() == size || (bytes > MAX_PAGE_BYTES && !items.is_empty());
                if is_full {
                    let next_token = last_shown.map(|last| tokens.write(last));
                    return Ok(Page {
                        items,
                        next_token: next_token.unwrap_or_default(),
                    });
                }
                items.push(item);
                last_shown.clone_from(&last_read);
            }

            let was_cut_short = rows.iter().map(Row::size).sum::<usize>() > MAX_PAGE_BYTES;
            if was_cut_short {
                // These rows are large, so do not ask again for more than would be kept.
                limit = rows.len();
            } else if rows.len() < limit {
                return Ok(Page {
                    items,
                    next_token: String::new(),
                });
            }
        }
    }
}

impl Selection {
    /// Narrows it to the next `limit` rows after `position`, or to the first ones.
    pub(crate) fn after(mut self, position: Option<&Position>, limit: usize) -> Self {
        if let Some(position) = position {
            let row = Expr::tuple([Expr::col("created_at"), Expr::col("id")]);
            let last = Expr::tuple([value(position.created_at), value(&position.id)]);
            let is_beyond = if self.is_newest_first {
                row.lt(last)
            } else {
                row.gt(last)
            };
            self.statement.and_where(is_beyond);
        }
        let order = if self.is_newest_first {
            Order::Desc
        } else {
            Order::Asc
        };
        self.statement
            .order_by("created_at", order.clone())
            .order_by("id", order)
            .limit(limit as u64);
        self
    }
}

/// The number of items to return for a request's `page_size`.
pub(crate) fn page_size(asked: i32) -> Result<usize> {
    match usize::try_from(asked) {
        Ok(0) => Ok(DEFAULT_PAGE_SIZE),
        Ok(size) => Ok(size.min(MAX_PAGE_SIZE)),
        Err(_) => Err(Error::invalid("page_size", "must not be negative")),
    }
}

/// Writes and reads the page tokens of one list with one set of filters.
pub(crate) struct PageTokens {
    list_digest: Vec<u8>,
}

#[derive(Message)]
struct PageToken {
    #[prost(int64, tag = "1")]
    created_at: i64,
    #[prost(string, tag = "2")]
    id: String,
    #[prost(bytes = "vec", tag = "3")]
    list_digest: Vec<u8>,
}

impl PageTokens {
    /// `fingerprint` describes the list and its filters.
    pub fn new(fingerprint: &str) -> Self {
        let digest = paddock_keys::digest(&[fingerprint.as_bytes()]);
        Self {
            list_digest: digest[..8].to_vec(),
        }
    }

    /// The token of the page that starts after `last`.
    pub fn write(&self, last: Position) -> String {
        let token = PageToken {
            created_at: last.created_at.0,
            id: last.id,
            list_digest: self.list_digest.clone(),
        };
        URL_SAFE_NO_PAD.encode(token.encode_to_vec())
    }

    /// The position that a page starts after. The first page has an empty token, and none.
    pub fn read(&self, text: &str) -> Result<Option<Position>> {
        if text.is_empty() {
            return Ok(None);
        }
        let invalid = || Error::invalid("page_token", "does not belong to this list and filter");
        let bytes = URL_SAFE_NO_PAD.decode(text).map_err(|_| invalid())?;
        let token = PageToken::decode(bytes.as_slice()).map_err(|_| invalid())?;
        // PostgreSQL refuses text that holds a NUL.
        if token.list_digest != self.list_digest || token.id.contains('\0') {
            return Err(invalid());
        }
        Ok(Some(Position {
            created_at: Time(token.created_at),
            id: token.id,
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_fits_only_the_list_that_gave_it() {
        let position = Position {
            created_at: Time(7),
            id: "a".into(),
        };
        let open_issues = PageTokens::new("open issues");
        let token = open_issues.write(position.clone());

        assert_eq!(open_issues.read(&token).unwrap(), Some(position));
        assert_eq!(open_issues.read("").unwrap(), None);
        assert!(open_issues.read("not a token").is_err());
        assert!(PageTokens::new("closed issues").read(&token).is_err());
    }

    #[test]
    fn a_page_size_has_a_default_and_a_cap() {
        assert_eq!(page_size(0).unwrap(), 50);
        assert_eq!(page_size(3).unwrap(), 3);
        assert_eq!(page_size(10_000).unwrap(), 200);
        assert!(page_size(-1).is_err());
    }
}
