//! Gives each service a PostgreSQL role that owns its own schema, and can see into no other.

use paddock_api::ServiceName;
use secrecy::{ExposeSecret, SecretString};
use sqlx::{AssertSqlSafe, Connection};

use crate::{OpenError, postgres};

/// Returns the commands that set up the role `$1` for the schema `$2`, with the password `$3`.
/// Such commands take no parameters, so PostgreSQL's own `format` does the quoting. The last one
/// takes over tables that were restored under another owner.
const SELECT_COMMANDS: &str = "
    SELECT command FROM (
        SELECT 1, format('CREATE ROLE %I', $1::text)
            WHERE NOT EXISTS (SELECT 1 FROM pg_roles WHERE rolname = $1)
        UNION ALL SELECT 2, format('ALTER ROLE %I LOGIN PASSWORD %L', $1, $3::text)
        UNION ALL SELECT 3, format('GRANT %I TO CURRENT_USER', $1)
        UNION ALL SELECT 4, format('GRANT CONNECT ON DATABASE %I TO %I', current_database(), $1)
        UNION ALL SELECT 5, format('CREATE SCHEMA IF NOT EXISTS %I', $2::text)
        UNION ALL SELECT 6, format('ALTER SCHEMA %I OWNER TO %I', $2, $1)
        UNION ALL SELECT 7, format('REVOKE ALL ON SCHEMA %I FROM PUBLIC', $2)
        UNION ALL SELECT 8, format('ALTER TABLE %I.%I OWNER TO %I', $2, tablename, $1)
            FROM pg_tables WHERE schemaname = $2 AND tableowner <> $1
    ) AS commands (position, command) ORDER BY position";

/// Creates or updates the roles, which is safe to repeat. `url` signs in as a role that owns the
/// database and may create roles.
pub async fn set_up_roles(
    url: &SecretString,
    prefix: &str,
    passwords: &[(ServiceName, SecretString)],
) -> Result<(), OpenError> {
    let mut connection = postgres::connect(&url.expose_secret().parse()?).await?;
    let mut tx = connection.begin().await?;
    sqlx::query(postgres::LOCK_SCHEMAS)
        .execute(&mut *tx)
        .await?;
    for (service, password) in passwords {
        let commands: Vec<String> = sqlx::query_scalar(SELECT_COMMANDS)
            .bind(format!("{prefix}_{service}"))
            .bind(service.to_string())
            .bind(password.expose_secret())
            .fetch_all(&mut *tx)
            .await?;
        for command in commands {
            sqlx::raw_sql(AssertSqlSafe(command))
                .execute(&mut *tx)
                .await?;
        }
    }
    Ok(tx.commit().await?)
}
