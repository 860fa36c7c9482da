//! A statement together with its arguments, as the engines take it.

use std::borrow::Cow;

use crate::{
    parameter::{Argument, Dialect, Placeholders},
    row::{ROW_OVERHEAD, estimate_size},
    statement::{Access, Statement},
};

pub(crate) struct BoundStatement {
    pub source: Source,
    pub access: Access,
    pub arguments: Vec<Argument>,
    /// Reading stops after the row that takes the total past this.
    pub max_bytes: Option<usize>,
}

/// Where the SQL comes from.
pub(crate) enum Source {
    Declared(&'static Statement),
    /// A [`crate::ListQuery`] built it, for the engine that it runs on.
    Built(String),
}

impl BoundStatement {
    pub fn new(statement: &'static Statement, arguments: Vec<Argument>) -> Self {
        Self {
            source: Source::Declared(statement),
            access: statement.access,
            arguments,
            max_bytes: None,
        }
    }

    pub fn sql(&self, dialect: Dialect) -> Cow<'static, str> {
        match &self.source {
            Source::Declared(statement) => statement.sql(dialect).into(),
            Source::Built(sql) => sql.clone().into(),
        }
    }

    /// Its SQL as one part of a longer text.
    pub fn render(&self, placeholders: &mut Placeholders) -> String {
        match &self.source {
            Source::Declared(statement) => statement.render(placeholders),
            Source::Built(sql) => sql.clone(),
        }
    }

    /// Whether it has an empty list or no rows, so that there is no need to run it.
    pub fn is_empty(&self) -> bool {
        self.arguments.iter().any(|argument| match argument {
            Argument::One(_) => false,
            Argument::List(list) => list.is_empty(),
            Argument::Rows(rows) => rows.count == 0,
        })
    }

    pub fn takes_rows(&self) -> bool {
        matches!(self.arguments[..], [Argument::Rows(_)])
    }

    pub fn is_same_statement(&self, other: &Self) -> bool {
        match (&self.source, &other.source) {
            (Source::Declared(own), Source::Declared(others)) => std::ptr::eq(*own, *others),
            _ => false,
        }
    }

    /// Takes over the rows of another call of the same statement.
    pub fn append_rows(&mut self, mut other: Self) {
        if let [Argument::Rows(rows)] = &mut self.arguments[..]
            && let [Argument::Rows(more)] = &mut other.arguments[..]
        {
            rows.values.append(&mut more.values);
            rows.count += more.count;
        }
    }

    /// Estimates the space that it takes up if it writes: its values, and an overhead for each row.
    pub fn stored_bytes(&self) -> u64 {
        if self.access != Access::Write {
            return 0;
        }
        let mut bytes = 0;
        let mut row_count = 1;
        for argument in &self.arguments {
            match argument {
                Argument::One(value) => bytes += value.size(),
                Argument::List(list) => {
                    bytes += list.iter().map(String::len).sum::<usize>();
                    row_count = list.len();
                }
                Argument::Rows(rows) => return estimate_size(&rows.values, rows.count),
            }
        }
        (bytes + row_count * ROW_OVERHEAD) as u64
    }
}
