//! Database clients, judged by the statements that they are given.

use super::scan::{self, Syntax, Token};
use super::{Invocation, Output};
use crate::Concern;
use crate::effect::Site;
use crate::shell::Shell;
use crate::text::{listed, listed_glob};

pub const SQL_CLIENTS: &str = "psql pgcli mysql mariadb mycli sqlite3 sqlite duckdb sqlcmd sqlplus cqlsh clickhouse \
    clickhouse-client cockroach snowsql usql bq trino turso wrangler influx cypher-shell";

pub fn sql_client(shell: &mut Shell, call: Invocation) -> Output {
    if listed("sqlite3 sqlite duckdb", call.name) {
        let file = call.args("-cmd -c -separator").operand(0);
        let confined = shell.context.sandboxed && shell.scope.site == Site::Local;
        if confined || matches!(file, "" | ":memory:") || file.starts_with("/tmp/") {
            return None;
        }
    }
    // Clients differ in which option carries the statement, but no other argument reads like one.
    for word in call.words {
        let attached = word
            .strip_prefix("--")
            .and_then(|rest| Some(rest.split_once('=')?.1));
        let text = attached
            .or(word.strip_prefix("-c"))
            .or(word.strip_prefix("-e"))
            .unwrap_or(word);
        let text = shell.written(text).unwrap_or_else(|| text.to_owned());
        sql(shell, &text);
    }
    sql(shell, call.input);
    None
}

pub fn sql(shell: &mut Shell, text: &str) {
    let text = text.to_ascii_lowercase();
    for statement in scan::tokens(&text, Syntax::Sql).split(|token| *token == Token::Mark(';')) {
        let words: Vec<_> = statement.iter().filter_map(Token::name).collect();
        let has = |word: &str| words.contains(&word);
        let concern = match words[..] {
            ["drop" | "truncate", ..] if statement.len() > 1 => Concern::DeleteData,
            ["delete", "from", ..] => Concern::DeleteData,
            ["with" | "begin" | "do" | "match" | "delete", _, ..]
                if has("delete") || has("drop") =>
            {
                Concern::DeleteData
            }
            ["explain", "analyze", "delete", ..] => Concern::DeleteData,
            ["update", ..] if has("set") && !has("where") => Concern::DeleteData,
            ["alter", "table", ..]
                if words.windows(2).any(|pair| {
                    pair[0] == "drop" && !listed("not default constraint", pair[1])
                }) =>
            {
                Concern::DeleteData
            }
            ["grant" | "revoke", _, ..] | ["alter", "user" | "role", ..] => Concern::ChangeAccess,
            _ => continue,
        };
        shell.hold(concern);
    }
}

/// Whether a method of a MongoDB or Redis driver, or of an ORM, deletes in bulk.
pub fn is_bulk_delete(method: &str) -> bool {
    listed_glob(
        "dropDatabase drop_database drop_collection drop_all deleteMany delete_many delete_all destroy_all flushall flushdb",
        method,
    )
}

pub fn mongo(shell: &mut Shell, call: Invocation) -> Output {
    for text in call.words.iter().map(String::as_str).chain([call.input]) {
        let deletes = scan::tokens(text, Syntax::Script)
            .windows(2)
            .any(|pair| match pair {
                [Token::Name(name), Token::Mark('(')] => {
                    let method = name.rsplit('.').next().unwrap_or(name);
                    is_bulk_delete(method) || listed("drop remove deleteOne dropUser", method)
                }
                _ => false,
            });
        shell.hold_if(deletes, Concern::DeleteData);
    }
    None
}
