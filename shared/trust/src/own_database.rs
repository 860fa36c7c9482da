//! Tells the password of a database inside the sandbox from a credential that is worth stealing.

use std::net::IpAddr;

use crate::{
    admit::{EnvValue, EnvVar},
    sensitive::{holds_key, is_sensitive},
};

/// The words that stand for a database in a variable's name, or as a URL's scheme.
const DATABASES: &[&str] = &[
    "amqp",
    "clickhouse",
    "database",
    "db",
    "mariadb",
    "mongo",
    "mongodb",
    "mssql",
    "mysql",
    "pg",
    "postgis",
    "postgres",
    "postgresql",
    "rabbitmq",
    "redis",
    "rediscli",
    "rediss",
    "sqlserver",
    "valkey",
];
/// The other words that the name of such a password may have, as in `MYSQL_ROOT_PASSWORD`.
const QUALIFIERS: &[&str] = &["default", "initdb", "local", "root", "sa", "test", "user"];
const PASSWORD_WORDS: &[&str] = &["auth", "pass", "passwd", "password", "pwd"];

/// How the name of a variable or a connection parameter ends, if its value chooses a server.
const HOST_ENDINGS: &[&str] = &["host", "hosts", "hostname", "addr", "server", "pgservice"];
const URL_ENDINGS: &[&str] = &["url", "uri", "dsn"];

/// The passwords that people give a throwaway database.
const STOCK_PASSWORDS: &[&str] = &[
    "admin", "changeme", "mysql", "password", "postgres", "redis", "root", "secret", "test",
];
const MAX_TRIVIAL_LENGTH: usize = 4;

/// Hosted databases start the passwords that they issue with these.
const ISSUED_PREFIXES: &[&str] = &["AVNS_", "npg_", "pscale_pw_"];
/// Nobody makes up this many letters and digits in a row for a throwaway database.
const GENERATED_LENGTH: usize = 20;

/// Whether an inline variable looks like a credential for anything but the sandbox's own database.
/// `env` is all of the run's variables.
pub(crate) fn is_outside_credential(name: &str, value: &str, env: &[EnvVar]) -> bool {
    if let Some(url) = DatabaseUrl::parse(value)
        && url.is_local()
    {
        return looks_real(url.password) || is_sensitive("", url.rest) || holds_key(value);
    }
    if is_database_password(name) {
        let is_for_own = is_stock_password(value) || env.iter().any(names_own_database);
        return !is_for_own || looks_real(value) || env.iter().any(may_name_another_host);
    }
    is_sensitive(name, value)
}

fn is_database_password(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let words: Vec<_> = name.split('_').collect();
    let Some((last, others)) = words.split_last() else {
        return false;
    };
    let is_database = |word: &&str| DATABASES.contains(word);
    let is_usual = |word: &&str| is_database(word) || QUALIFIERS.contains(word);
    name == "pgpassword"
        || (PASSWORD_WORDS.contains(last)
            && others.iter().any(is_database)
            && others.iter().all(is_usual))
}

/// Whether a password looks as if a service had issued it, or a program had generated it.
fn looks_real(password: &str) -> bool {
    let is_generated = |run: &str| {
        run.len() >= GENERATED_LENGTH
            && run.contains(|c: char| c.is_ascii_digit())
            && run.contains(|c: char| c.is_ascii_alphabetic())
    };
    let mut runs = password.split(|c: char| !c.is_ascii_alphanumeric() && !"+/".contains(c));
    let is_issued = ISSUED_PREFIXES
        .iter()
        .any(|prefix| password.starts_with(prefix));
    is_issued || is_sensitive("", password) || runs.any(is_generated)
}

/// Such a password is worth nothing, even if a file that is not seen here names another host.
fn is_stock_password(password: &str) -> bool {
    password.len() <= MAX_TRIVIAL_LENGTH || STOCK_PASSWORDS.contains(&password)
}

fn names_own_database(variable: &EnvVar) -> bool {
    let EnvValue::Inline(value) = &variable.value else {
        return false;
    };
    match DatabaseUrl::parse(value) {
        Some(url) => url.is_local(),
        None => ends_with_any(&variable.name, HOST_ENDINGS) && is_local_address(value),
    }
}

fn may_name_another_host(variable: &EnvVar) -> bool {
    let is_host = ends_with_any(&variable.name, HOST_ENDINGS);
    let EnvValue::Inline(value) = &variable.value else {
        // A secret's value is not known here.
        return is_host || ends_with_any(&variable.name, URL_ENDINGS);
    };
    match DatabaseUrl::parse(value) {
        Some(url) => !url.is_local(),
        None => (is_host && !is_local_address(value)) || has_remote_parameter(value),
    }
}

fn ends_with_any(name: &str, endings: &[&str]) -> bool {
    let name = name.to_ascii_lowercase();
    endings.iter().any(|ending| name.ends_with(ending))
}

/// Whether a query or a connection string has a parameter such as `host=db.example.com`.
fn has_remote_parameter(text: &str) -> bool {
    text.split(['?', '&', ';', ' '])
        .filter_map(|parameter| parameter.split_once('='))
        .any(|(name, value)| ends_with_any(name, HOST_ENDINGS) && !is_local_address(value))
}

/// Whether `address` is a socket's path, or a loopback host with an optional port. An empty one
/// means the default socket.
fn is_local_address(address: &str) -> bool {
    let address = address.to_ascii_lowercase();
    if address.contains(',') {
        return address.split(',').all(is_local_address);
    }
    if address.starts_with('/') || address.starts_with("%2f") || is_local_host(&address) {
        return true;
    }
    address
        .rsplit_once(':')
        .is_some_and(|(host, port)| is_local_host(host) && port.parse::<u16>().is_ok())
}

fn is_local_host(host: &str) -> bool {
    let ip = host.trim_matches(['[', ']']).parse::<IpAddr>();
    matches!(host, "" | "localhost") || ip.is_ok_and(|ip| ip.is_loopback() || ip.is_unspecified())
}

/// A value such as `postgresql+psycopg://user:password@address/rest`.
struct DatabaseUrl<'a> {
    password: &'a str,
    address: &'a str,
    /// The path and the query.
    rest: &'a str,
}

impl<'a> DatabaseUrl<'a> {
    fn parse(value: &'a str) -> Option<Self> {
        let (scheme, after_scheme) = value.split_once("://")?;
        let database = scheme.trim_start_matches("jdbc:").split('+').next()?;
        if !DATABASES.contains(&database) {
            return None;
        }
        let authority_end = after_scheme.find(['/', '?']).unwrap_or(after_scheme.len());
        let (authority, rest) = after_scheme.split_at(authority_end);
        let (user, address) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (_name, password) = user.split_once(':').unwrap_or_default();
        Some(Self {
            password,
            address,
            rest,
        })
    }

    /// Clients disagree on where the host is if a later `@` follows, so that is not plainly local.
    fn is_local(&self) -> bool {
        is_local_address(self.address)
            && !self.rest.contains('@')
            && !has_remote_parameter(self.rest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Id, SecretId, admit::EnvOwner};

    /// Whether the first of some `NAME=VALUE` words is refused. A bare name is set from a secret.
    fn is_refused(assignments: &str) -> bool {
        let mut env = Vec::new();
        for assignment in assignments.split(' ') {
            let (name, value) = match assignment.split_once('=') {
                Some((name, value)) => (name, EnvValue::Inline(value.into())),
                None => (assignment, EnvValue::Secret(SecretId::generate())),
            };
            env.push(EnvVar {
                owner: EnvOwner::Agent,
                name: name.into(),
                value,
            });
        }
        let EnvValue::Inline(value) = &env[0].value else {
            panic!("the first variable must be inline");
        };
        is_outside_credential(&env[0].name, value, &env)
    }

    #[test]
    fn a_password_for_loopback_or_a_socket_is_allowed() {
        for assignments in [
            "DATABASE_URL=postgres://u:pw@localhost/db",
            "DATABASE_DSN=postgresql+psycopg://u:pw@127.0.0.1:5432/db?sslmode=disable",
            "DATABASE_URL=postgres://u:pw@/db?host=/tmp",
            "DATABASE_URL=postgres://u:pw@%2Ftmp/db",
            "REDIS_URL=redis://:pw@[::1]:6379",
            "PGPASSWORD=x",
            "PGPASSWORD=x PGHOST=/tmp PIP_INDEX_URL=https://mirror.example GITHUB_TOKEN",
            "POSTGRES_PASSWORD=postgres DATABASE_URL=postgres://localhost/db",
            "MYSQL_PWD=x MYSQL_HOST=127.0.0.1",
            "MYSQL_ROOT_PASSWORD=my_test_password_12345 MYSQL_HOST=localhost",
        ] {
            assert!(!is_refused(assignments), "{assignments}");
        }
    }

    #[test]
    fn a_password_that_may_be_for_another_host_is_refused() {
        for assignments in [
            "DATABASE_URL=postgres://u:pw@db.example/db",
            "DATABASE_URL=postgres://u:pw@localhost.example/db",
            "DATABASE_URL=postgres://u:pw@localhost:1,db.example:2/db",
            "DATABASE_URL=postgres://u:pw@localhost/db?host=db.example",
            "DATABASE_URL=postgres://u:pw@localhost@db.example/db",
            "DATABASE_URL=postgres://u:pw@localhost?@db.example/db",
            "PROXY=http://u:pw@localhost:3128",
            "PGPASSWORD=x PGHOST=db.example",
            "PGPASSWORD=x PGHOSTADDR=10.0.0.1",
            "PGPASSWORD=x PGSERVICE=production",
            "PGPASSWORD=x PGHOST",
            "PGPASSWORD=x DATABASE_URL",
            "PGPASSWORD=x CONNECTION=host=db.example",
            "DB_PASSWORD=x DB_URL=jdbc:mysql://db.example/db",
            "MYSQL_PWD=x MYSQL_HOST=db",
            "DB_PASSWORD=correct-horse",
            "PROD_DB_PASSWORD=x",
            "SMTP_PASSWORD=x",
        ] {
            assert!(is_refused(assignments), "{assignments}");
        }
    }

    #[test]
    fn a_password_that_looks_real_is_refused_even_for_loopback() {
        let token = format!("ghp_{}", "a".repeat(36));
        for password in [&token, &"a1".repeat(10), "npg_abc"] {
            let plain = format!("PGPASSWORD={password} PGHOST=localhost");
            assert!(is_refused(&plain), "{plain}");
            let url = format!("DATABASE_URL=postgres://u:{password}@localhost/db");
            assert!(is_refused(&url), "{url}");
        }
    }
}
