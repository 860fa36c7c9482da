//! `paddock database`: prepares PostgreSQL for a deployment.

use anyhow::Result;
use paddock_api::{ServiceName, field};
use strum::VariantArray;

use crate::{deployment::StartTimeout, options::Options, print::line};

/// PostgreSQL truncates long role names, which could give two services the same role.
const MAX_ROLE_PREFIX: usize = 50;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Give each service a PostgreSQL role that can read only its own tables. It is safe to repeat
    ///
    /// Each role's password is read from the file SERVICE.password in the key directory. The file
    /// is created if it is missing.
    Setup {
        /// The database's URL, for a role that owns the database and may create roles
        #[arg(long, env = "PADDOCK_DATABASE_URL", value_name = "URL")]
        #[arg(hide_env_values = true)]
        database_url: String,
        /// Name the roles PREFIX_policy, PREFIX_secrets and so on
        #[arg(long, value_name = "PREFIX", default_value = "paddock")]
        role_prefix: String,
        #[command(flatten)]
        timeout: StartTimeout,
    },
}

impl Command {
    pub async fn execute(self, options: &Options) -> Result<()> {
        let Self::Setup {
            database_url,
            role_prefix,
            timeout,
        } = self;
        let keys = options.keys()?;
        let checked_prefix = field::text("--role-prefix", &role_prefix, MAX_ROLE_PREFIX)?;
        field::name("--role-prefix", checked_prefix)?;

        let url = database_url.into();
        paddock_host::set_up_database_roles(&url, &role_prefix, &keys, timeout.duration()).await?;
        for service in ServiceName::VARIANTS {
            line(format_args!(
                "{role_prefix}_{service} owns the schema {service}"
            ))?;
        }
        Ok(())
    }
}
