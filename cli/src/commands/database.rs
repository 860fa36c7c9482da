//! `paddock database`.

use anyhow::Result;
use paddock_api::{ServiceName, field};
use strum::VariantArray;

use crate::{member::Patience, print::line, session::Options};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Give each service a PostgreSQL role that can read only its own tables. It is safe to repeat
    ///
    /// Each role's password is the file SERVICE.password in the key directory, which is made if it is not there.
    Setup {
        /// For a role that owns the database, and may create roles
        #[arg(
            long,
            env = "PADDOCK_DATABASE_URL",
            value_name = "URL",
            hide_env_values = true
        )]
        database_url: String,
        /// The roles are PREFIX_policy and so on
        #[arg(long, value_name = "PREFIX", default_value = "paddock")]
        role_prefix: String,
        #[command(flatten)]
        patience: Patience,
    },
}

impl Command {
    pub async fn execute(self, options: &Options) -> Result<i32> {
        let Self::Setup {
            database_url,
            role_prefix,
            patience,
        } = self;
        let keys = options.keys()?;
        // PostgreSQL would cut a longer name short, and so make two services one.
        field::name(
            "--role-prefix",
            field::text("--role-prefix", &role_prefix, 50)?,
        )?;
        let password = |room: &ServiceName| {
            let file = format!("{room}.password");
            keys.ensure(&file)
                .and_then(|()| keys.token(&file))
                .map(|password| (*room, password))
        };
        let url = database_url.into();
        let passwords = ServiceName::VARIANTS
            .iter()
            .map(password)
            .collect::<Result<Vec<_>, _>>()?;
        patience
            .retry(async || Ok(paddock_store::set_up_roles(&url, &role_prefix, &passwords).await?))
            .await?;
        ServiceName::VARIANTS
            .iter()
            .try_for_each(|room| line(format_args!("{role_prefix}_{room} owns the schema {room}")))
            .map(|()| 0)
    }
}
