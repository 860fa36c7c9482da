//! One query text, and what each engine is given for it.

use std::{borrow::Cow, fmt::Write, ops::Range};

use paddock_api::{Error, Result};
use sqlx::{Arguments, AssertSqlSafe, postgres::PgArguments};

use crate::{
    Json, Value,
    postgres::Statement,
    value::{ROW_OVERHEAD, Typed},
};

#[derive(Clone)]
pub struct Query {
    pub(crate) text: Cow<'static, str>,
    pub(crate) params: Vec<Value>,
    shape: Shape,
    locks: bool,
    pub(crate) max_bytes: Option<usize>,
}

/// Whatever the number of values, the text that an engine gets is the same, so it is prepared once.
#[derive(Clone, Copy)]
enum Shape {
    Plain,
    /// The parameters are rows of this width.
    Rows(usize),
    /// The parameters from this place on are one list.
    List(usize),
}

/// `$1,$2` for `0..2`.
fn numbers(prefix: &str, places: Range<usize>) -> String {
    places.fold(String::new(), |mut all, place| {
        let _ = write!(
            all,
            "{}{prefix}{}",
            if all.is_empty() { "" } else { "," },
            place + 1
        );
        all
    })
}

impl Query {
    pub fn new(text: &'static str, params: Vec<Value>) -> Self {
        Self {
            text: text.into(),
            params,
            shape: Shape::Plain,
            locks: false,
            max_bytes: None,
        }
    }

    /// The `VALUES ?` in `text` stands for the rows. With none, it does nothing.
    pub fn with_rows<const N: usize>(text: &'static str, rows: Vec<[Value; N]>) -> Self {
        Self {
            shape: Shape::Rows(N),
            ..Self::new(text, rows.into_iter().flatten().collect())
        }
    }

    /// The `IN (?)` in the text stands for `texts`. With none, it does nothing.
    pub fn among(mut self, texts: impl IntoIterator<Item = impl ToString>) -> Self {
        self.shape = Shape::List(self.params.len());
        self.params
            .extend(texts.into_iter().map(|text| text.to_string().into()));
        self
    }

    /// Keeps every other writer off the rows that it reads, until the transaction ends.
    pub fn locking(self) -> Self {
        Self {
            locks: true,
            ..self
        }
    }

    /// For a read outside a transaction. Its last row is the one that takes their size past `max_bytes`.
    pub fn up_to_bytes(self, max_bytes: usize) -> Self {
        Self {
            max_bytes: Some(max_bytes),
            ..self
        }
    }

    pub(crate) fn has_rows(&self) -> bool {
        matches!(self.shape, Shape::Rows(_))
    }

    pub(crate) fn only_reads(&self) -> bool {
        !self.locks && self.text.trim_start().starts_with("SELECT")
    }

    /// An estimate of the space that it takes up, if it writes: its values, and the overhead of each row.
    pub(crate) fn stored_bytes(&self) -> u64 {
        if self.locks || self.only_reads() {
            return 0;
        }
        let rows = match self.shape {
            Shape::Plain => 1,
            Shape::Rows(width) => self.params.len() / width,
            Shape::List(from) => self.params.len() - from,
        };
        let values: usize = self.params.iter().map(|value| value.0.size()).sum();
        (values + rows * ROW_OVERHEAD) as u64
    }

    pub(crate) fn is_void(&self) -> bool {
        matches!(self.shape, Shape::Rows(_) if self.params.is_empty())
            || matches!(self.shape, Shape::List(from) if from == self.params.len())
    }

    /// The text, and how many of the parameters each run of it takes. Only one transaction writes, so it needs no lock.
    pub(crate) fn for_sqlite(mut self) -> (Cow<'static, str>, Vec<Value>, usize) {
        match self.shape {
            Shape::Plain => {}
            Shape::Rows(width) => {
                return (
                    self.text
                        .replace('?', &format!("({})", numbers("$", 0..width)))
                        .into(),
                    self.params,
                    width,
                );
            }
            Shape::List(from) => {
                let list: Vec<_> = self
                    .params
                    .drain(from..)
                    .map(|value| value.0.text())
                    .collect();
                self.params.push(Json(list).into());
                self.text = self
                    .text
                    .replace('?', &format!("SELECT value FROM json_each(${})", from + 1))
                    .into();
            }
        }
        let count = self.params.len();
        (self.text, self.params, count)
    }

    /// One statement that does what each does. If there are several, they are writes of rows.
    pub(crate) fn for_postgres(all: Vec<Self>) -> Result<Statement> {
        let mut text = String::new();
        let mut arguments = PgArguments::default();
        let count = all.len();
        for (number, query) in (1..).zip(all) {
            let part = query.bind(&mut arguments).map_err(Error::internal)?;
            let _ = match number {
                _ if number == count => write!(text, "{part}"),
                1 => write!(text, "WITH w1 AS ({part}) "),
                _ => write!(text, ", w{number} AS ({part}) "),
            };
        }
        // The text is made of literals only: see `Query::new` and `Select`.
        Ok(sqlx::query_with(AssertSqlSafe(text), arguments))
    }

    /// Adds its parameters to `arguments`, and gives its text.
    fn bind(
        mut self,
        arguments: &mut PgArguments,
    ) -> Result<Cow<'static, str>, sqlx::error::BoxDynError> {
        let mut arrays = Vec::new();
        match self.shape {
            Shape::Plain => {}
            Shape::Rows(width) => {
                arrays.resize_with(width, || Vec::with_capacity(self.params.len() / width));
                self.params
                    .drain(..)
                    .enumerate()
                    .for_each(|(place, value)| arrays[place % width].push(value.0));
                let values = numbers("$", arguments.len()..arguments.len() + width);
                let names = numbers("column", 0..width);
                self.text = self
                    .text
                    .replace(
                        "VALUES ?",
                        &format!("SELECT * FROM unnest({values}) AS t({names})"),
                    )
                    .into();
            }
            Shape::List(from) => {
                arrays.push(self.params.drain(from..).map(|value| value.0).collect());
                self.text = self
                    .text
                    .replace("IN (?)", &format!("= ANY(${})", from + 1))
                    .into();
            }
        }
        if self.locks {
            self.text.to_mut().push_str(" FOR NO KEY UPDATE");
        }
        macro_rules! add {
            ($($kind:ident),*) => {
                for value in self.params {
                    match value.0 { $(Typed::$kind(value) => arguments.add(value)?,)* }
                }
                for values in arrays {
                    match values[0] {$(
                        Typed::$kind(_) => {
                            let each = values.into_iter().map(|value| if let Typed::$kind(value) = value { value } else { None });
                            arguments.add(each.collect::<Vec<_>>())?
                        }
                    )*}
                }
            };
        }
        add!(Text, Integer, Boolean, Bytes);
        Ok(self.text)
    }
}
