//! Database clients, judged by the statements that they are given.

use super::lexer::{self, CodeToken, Language};
use super::own_database::flag_unless_own;
use super::{Invocation, KnownOutput};
use crate::Concern;
use crate::shell::Shell;
use crate::text::{after_last, in_glob_list, in_list};

pub const SQL_CLIENTS: &str = "psql pgcli mysql mariadb mycli sqlite3 sqlite duckdb sqlcmd sqlplus \
    cqlsh clickhouse clickhouse-client cockroach snowsql usql bq trino turso wrangler influx \
    cypher-shell";

pub fn sql_client(shell: &mut Shell, call: Invocation) -> KnownOutput {
    if in_list("sqlite3 sqlite duckdb", call.name) {
        let file = call.args("-cmd -c -separator").operand(0);
        let is_temporary = matches!(file, "" | ":memory:") || file.starts_with("/tmp/");
        if shell.is_in_sandbox() || is_temporary {
            return None;
        }
    }
    // Clients differ in which option carries the statement, but no other argument reads like one.
    for word in call.words {
        let value = without_option_name(word);
        match shell.written_content(value) {
            Some(file_content) => follow_sql(shell, &file_content),
            None => follow_sql(shell, value),
        }
    }
    follow_sql(shell, call.input);
    None
}

/// The value in `--name=value`, `-cvalue` or `-evalue`, or else the whole word.
fn without_option_name(word: &str) -> &str {
    if word.starts_with("--")
        && let Some((_, value)) = word.split_once('=')
    {
        return value;
    }
    word.strip_prefix("-c")
        .or(word.strip_prefix("-e"))
        .unwrap_or(word)
}

/// Flags each statement in `text` that destroys data or changes access.
pub fn follow_sql(shell: &mut Shell, text: &str) {
    let text = text.to_ascii_lowercase();
    let tokens = lexer::tokens(&text, Language::Sql);
    for statement in tokens.split(|token| *token == CodeToken::Symbol(';')) {
        if let Some(concern) = statement_concern(statement) {
            flag_unless_own(shell, concern);
        }
    }
}

fn statement_concern(statement: &[CodeToken]) -> Option<Concern> {
    let words: Vec<_> = statement.iter().filter_map(CodeToken::name).collect();
    let deletes = match words[..] {
        ["grant" | "revoke", _, ..] | ["alter", "user" | "role", ..] => {
            return Some(Concern::ChangeAccess);
        }
        ["drop" | "truncate", ..] => statement.len() > 1,
        ["with" | "begin" | "do" | "match" | "delete", _, ..] => {
            words.contains(&"delete") || words.contains(&"drop")
        }
        ["explain", "analyze", "delete", ..] => true,
        ["update", ..] => words.contains(&"set") && !words.contains(&"where"),
        ["alter", "table", ..] => words
            .windows(2)
            .any(|pair| pair[0] == "drop" && !in_list("not default constraint", pair[1])),
        _ => false,
    };
    deletes.then_some(Concern::DeleteData)
}

/// Whether a method of a MongoDB or Redis driver, or of an ORM, deletes in bulk.
pub fn is_bulk_delete(method: &str) -> bool {
    in_glob_list(
        "dropDatabase drop_database drop_collection drop_all deleteMany delete_many delete_all \
         destroy_all flushall flushdb",
        method,
    )
}

pub fn mongo(shell: &mut Shell, call: Invocation) -> KnownOutput {
    let mut scripts = call.words.iter().map(String::as_str).chain([call.input]);
    if scripts.any(is_mongo_deletion) {
        flag_unless_own(shell, Concern::DeleteData);
    }
    None
}

fn is_mongo_deletion(script: &str) -> bool {
    let tokens = lexer::tokens(script, Language::Script);
    tokens.windows(2).any(|pair| {
        let [CodeToken::Name(name), CodeToken::Symbol('(')] = pair else {
            return false;
        };
        let method = after_last(name, '.');
        is_bulk_delete(method) || in_list("drop remove deleteOne dropUser", method)
    })
}
