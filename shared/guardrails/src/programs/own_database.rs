//! Tells a change to a sandbox's own database from one to a database elsewhere.
//!
//! Only HTTP leaves a sandbox, so a client with a protocol of its own reaches nothing but the
//! sandbox's database, wherever its settings point. A command that names another host was meant
//! for that host, and is still held.

use super::is_local_host;
use crate::Concern;
use crate::shell::Shell;
use crate::text::{after_last, before_first, in_list, is_unknown};

/// Clients that speak HTTP, to a server that their own settings choose.
const HTTP_CLIENTS: &str = "bq influx snowsql trino turso wrangler";
const HOST_OPTIONS: [&str; 3] = ["--hostname", "--host", "-h"];
const HOST_VARIABLES: [&str; 7] = [
    "PGHOST",
    "PGHOSTADDR",
    "MYSQL_HOST",
    "DB_HOST",
    "DATABASE_URL",
    "MONGODB_URI",
    "REDIS_URL",
];

/// Flags the current command's change to a database, unless that is a sandbox's own.
pub fn flag_unless_own(shell: &mut Shell, concern: Concern) {
    let is_own = shell.is_in_sandbox() && !may_reach_another_host(shell);
    shell.flag_if(!is_own, concern);
}

fn may_reach_another_host(shell: &mut Shell) -> bool {
    // One command can hold many statements, and its words are read again for each.
    let length = shell.current_words().iter().map(|word| word.len() / 8 + 1);
    if !shell.charge(length.sum()) {
        return true;
    }
    let Some((program, arguments)) = shell.current_words().split_first() else {
        return false;
    };
    // `npx` and its like take `name@version`.
    let program = before_first(program, '@');
    let mut variables = HOST_VARIABLES.iter().map(|name| shell.variable(name));
    in_list(HTTP_CLIENTS, program)
        || addresses(arguments).into_iter().any(is_another_host)
        || variables.any(|value| is_another_host(&value))
}

/// The hosts and URLs among a client's arguments.
fn addresses(arguments: &[String]) -> Vec<&str> {
    let mut addresses = Vec::new();
    for (index, word) in arguments.iter().enumerate() {
        let attached = HOST_OPTIONS
            .iter()
            .find_map(|option| word.strip_prefix(option));
        match attached {
            Some("") => addresses.extend(arguments.get(index + 1).map(String::as_str)),
            Some(host) => addresses.push(host.trim_start_matches('=')),
            // A URL in a statement is data.
            None if word.contains("://") && !word.contains(' ') => addresses.push(word),
            None => {
                let parameters = word.split(' ');
                addresses.extend(parameters.filter_map(|pair| pair.strip_prefix("host=")));
            }
        }
    }
    addresses
}

/// Whether a host or a URL is known to be on another machine.
fn is_another_host(address: &str) -> bool {
    let rest = address.split_once("://").map_or(address, |(_, rest)| rest);
    let after_user = after_last(rest, '@');
    let is_file = after_user.is_empty() || after_user.starts_with(['/', '.']);
    let is_local = is_file
        || address.starts_with("file:")
        || address.starts_with("sqlite:")
        || after_user == "::1"
        || is_local_host(address);
    !is_local && !after_user.starts_with(is_unknown)
}
