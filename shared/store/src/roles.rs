//! Gives each service a PostgreSQL role that owns its own schema, and can see into no other.

use paddock_api::ServiceName;
use secrecy::{ExposeSecret, SecretString};
use sqlx::{AssertSqlSafe, Connection};

use crate::{OpenError, db};

/// PostgreSQL does the quoting. Tables that were restored under another owner are taken over.
const STATEMENTS: &str = "
    SELECT statement FROM (
        SELECT 1, format('CREATE ROLE %I', $1::text) WHERE NOT EXISTS (SELECT 1 FROM pg_roles WHERE rolname = $1)
        UNION ALL SELECT 2, format('ALTER ROLE %I LOGIN PASSWORD %L', $1, $3::text)
        UNION ALL SELECT 3, format('GRANT %I TO CURRENT_USER', $1)
        UNION ALL SELECT 4, format('GRANT CONNECT ON DATABASE %I TO %I', current_database(), $1)
        UNION ALL SELECT 5, format('CREATE SCHEMA IF NOT EXISTS %I', $2::text)
        UNION ALL SELECT 6, format('ALTER SCHEMA %I OWNER TO %I', $2, $1)
        UNION ALL SELECT 7, format('REVOKE ALL ON SCHEMA %I FROM PUBLIC', $2)
        UNION ALL SELECT 8, format('ALTER TABLE %I.%I OWNER TO %I', $2, tablename, $1) FROM pg_tables WHERE schemaname = $2 AND tableowner <> $1
    ) AS steps (place, statement) ORDER BY place";

/// `url` is that of a role that owns the database and may create roles. It can be repeated.
pub async fn set_up_roles(
    url: &SecretString,
    prefix: &str,
    passwords: &[(ServiceName, SecretString)],
) -> Result<(), OpenError> {
    let mut connection = db::connect(&url.expose_secret().parse()?).await?;
    let mut tx = connection.begin().await?;
    sqlx::query(db::LOCK_SCHEMAS).execute(&mut *tx).await?;
    for (room, password) in passwords {
        let query = sqlx::query_scalar::<_, String>(STATEMENTS)
            .bind(format!("{prefix}_{room}"))
            .bind(room.to_string());
        for statement in query
            .bind(password.expose_secret())
            .fetch_all(&mut *tx)
            .await?
        {
            sqlx::raw_sql(AssertSqlSafe(statement))
                .execute(&mut *tx)
                .await?;
        }
    }
    Ok(tx.commit().await?)
}
