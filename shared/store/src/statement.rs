//! Declares a SQL statement once, for both engines.

use std::sync::OnceLock;

use crate::{
    parameter::{Argument, Dialect, Placeholders, Shape},
    row::Column,
};

/// Declares statements, each as a function whose body is its SQL.
///
/// The return type says what the statement does, and what each of its rows is:
///
/// - [`Read<Row>`](crate::Read) only reads, and runs on any [`Conn`](crate::Conn).
/// - [`Lock<Row>`](crate::Lock) reads rows and keeps other writers off them.
/// - [`Write`](crate::Write) changes rows. `Write<Row>` has a `RETURNING` clause.
///
/// In the SQL, `{name}` stands for the parameter `name`, which is always bound and never becomes
/// text. A parameter is a single value, an [`In`](crate::In) list, or rows as
/// [`Values`](crate::Values) or a [`Table`](crate::Table).
///
/// The body is the input of `format!`. So statements can share a fragment: `{FRAGMENT}` names a
/// constant, and `"... {visible}", visible = visible_to(&company)` calls a function with the
/// placeholder of `company`.
#[macro_export]
macro_rules! statements {
    ($(
        $(#[$meta:meta])*
        $visibility:vis fn $name:ident($($parameter:ident: $type:ty),* $(,)?)
            -> $kind:ident $(<$row:ty>)?
        { $($sql:tt)+ }
    )*) => {$(
        $(#[$meta])*
        #[allow(clippy::too_many_arguments, reason = "a statement has as many as its SQL needs")]
        $visibility fn $name($($parameter: $type),*) -> $crate::$kind $(<$row>)? {
            use $crate::__private::{Declaration, DeclaredStatement, Statement};

            static STATEMENT: Statement = Statement::new::<$crate::$kind $(<$row>)?>(
                concat!(module_path!(), "::", stringify!($name)),
                &[$(<$type as $crate::__private::Parameter>::SHAPE),*],
                |_placeholders| {
                    $(let $parameter = _placeholders.next().unwrap_or_default();)*
                    format!($($sql)+)
                },
            );
            $crate::register_for_check!(DeclaredStatement(&STATEMENT));

            let arguments = vec![$($crate::__private::Parameter::into_argument($parameter)),*];
            Declaration::bind(&STATEMENT, arguments)
        }
    )*};
}

/// What a statement does to the database.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Lock,
    Write,
}

/// The return type of a function in [`statements!`].
pub trait Declaration {
    const ACCESS: Access;

    fn columns() -> Vec<Column>;

    fn bind(statement: &'static Statement, arguments: Vec<Argument>) -> Self;
}

/// Writes a statement's SQL, given the SQL that stands for each of its parameters.
type Template = fn(&mut dyn Iterator<Item = String>) -> String;

/// A declared statement.
pub struct Statement {
    /// The path of the function that declares it.
    pub(crate) name: &'static str,
    pub(crate) access: Access,
    pub(crate) parameters: &'static [Shape],
    pub(crate) columns: fn() -> Vec<Column>,
    template: Template,
    for_sqlite: OnceLock<String>,
    for_postgres: OnceLock<String>,
}

impl Statement {
    pub const fn new<D: Declaration>(
        name: &'static str,
        parameters: &'static [Shape],
        template: Template,
    ) -> Self {
        Self {
            name,
            access: D::ACCESS,
            parameters,
            columns: D::columns,
            template,
            for_sqlite: OnceLock::new(),
            for_postgres: OnceLock::new(),
        }
    }

    /// Its SQL for one engine, when it is sent by itself.
    pub(crate) fn sql(&self, dialect: Dialect) -> &str {
        let cached = match dialect {
            Dialect::Sqlite => &self.for_sqlite,
            Dialect::Postgres => &self.for_postgres,
        };
        cached.get_or_init(|| self.render(&mut Placeholders::new(dialect)))
    }

    /// Its SQL as one part of a longer text, whose numbering of placeholders it continues.
    pub(crate) fn render(&self, placeholders: &mut Placeholders) -> String {
        let dialect = placeholders.dialect;
        let shapes = self.parameters.iter();
        let sql = (self.template)(&mut shapes.map(|shape| placeholders.sql_for(*shape)));
        // SQLite needs no row locks, because only one of its transactions writes at a time.
        if self.access == Access::Lock && dialect == Dialect::Postgres {
            format!("{sql} FOR NO KEY UPDATE")
        } else {
            sql
        }
    }
}
