//! Decides whether a run is carried out on this host or by one of the server's runners.

use anyhow::{Result, bail};
use paddock_api::{
    Channel, Error,
    policy::{GetCallerRequest, Identity},
};

use crate::{Runner, SandboxOptions};

/// Where a client wants a run to be carried out.
pub enum Placement {
    /// On this host, whose runner's credential is known to be good.
    Here(Runner),
    /// On this host if the server accepts its runner's credential, and otherwise on the server.
    /// A laptop has a credential for its own data directory, which means nothing to a cluster.
    HereIfAccepted(Runner),
    /// By one of the server's runners.
    Server {
        /// On Kubernetes, the image to run in. With `None`, it is the agent's or the runner's.
        image: Option<String>,
    },
}

/// Where the run does go.
pub(crate) enum Destination {
    Here(Runner),
    /// An empty image leaves the choice to the server.
    Server {
        image: String,
    },
}

impl Placement {
    pub(crate) async fn resolve(
        self,
        api: &Channel,
        options: &SandboxOptions,
    ) -> Result<Destination> {
        let image = match self {
            Self::Here(runner) => {
                return Ok(Destination::Here(for_callers_company(runner, api).await?));
            }
            Self::HereIfAccepted(runner) => {
                let runner = for_callers_company(runner, api).await?;
                if is_accepted(&runner).await? {
                    return Ok(Destination::Here(runner));
                }
                String::new()
            }
            Self::Server { image } => image.unwrap_or_default(),
        };
        if let Some(option) = host_only_option(options) {
            bail!(
                "this run goes to one of the server's runners, whose operator decides {option}; \
                 leave it out"
            );
        }
        Ok(Destination::Server { image })
    }
}

async fn identity(api: &Channel) -> Result<Identity, Error> {
    let reply = api.policy().get_caller(GetCallerRequest {}).await?;
    Ok(reply.into_inner().identity.unwrap_or_default())
}

/// Whoever starts a run on their own host is its runner's operator, so it serves their company.
async fn for_callers_company(runner: Runner, api: &Channel) -> Result<Runner> {
    Ok(Runner {
        company_ids: vec![identity(api).await?.company_id],
        ..runner
    })
}

/// Whether the server knows the runner's credential, and lets it serve the runner's companies.
async fn is_accepted(runner: &Runner) -> Result<bool> {
    let scope = match identity(&runner.authenticated()).await {
        Ok(identity) => identity.runner_scope.unwrap_or_default(),
        Err(error) if error.is_refusal() => return Ok(false),
        Err(error) => return Err(error.into()),
    };
    let mut companies = runner.company_ids.iter();
    Ok(scope.open || companies.all(|company| scope.company_ids.contains(company)))
}

/// The first option that is set although a submitted run cannot carry it.
fn host_only_option(options: &SandboxOptions) -> Option<&'static str> {
    if !options.mounts.is_empty() {
        Some("--mount-ro")
    } else if options.mcp.is_some() {
        Some("--mcp")
    } else if !options.model_features.is_empty() {
        Some("--allow-feature")
    } else if options.max_processes.is_some() {
        Some("--max-processes")
    } else {
        None
    }
}
