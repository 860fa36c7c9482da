//! The runner service, which `paddock runner` starts.
//!
//! It takes runs from the queue as they become ready (`dispatch`), and decides each one's
//! workspace, load guard and program (`job`, `program`). `paddock_launch` then carries the run out.

mod dispatch;
mod job;
mod program;
mod repositories;
mod slots;

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::Result;
use paddock_api::runs::Run;
pub use paddock_launch::fetch_output;
use paddock_launch::{Report, Runner, SandboxOptions, driver::SandboxDriver};
use paddock_setup::{SetupCache, UserConfig};
use paddock_workspace::remove_abandoned;
use tokio_util::sync::CancellationToken;

use crate::{dispatch::Dispatcher, repositories::Repositories};
pub use crate::{repositories::RepositoryLocation, slots::Slots};

/// What the runner's operator has decided.
pub struct RunnerSettings {
    pub driver: Arc<dyn SandboxDriver>,
    /// A submitted run can lower these limits, and never raise them.
    pub sandbox: SandboxOptions,
    /// With none, workspaces are empty.
    pub repositories: Vec<RepositoryLocation>,
    /// Where workspaces are staged, and remote repositories are mirrored.
    pub staging_directory: PathBuf,
    pub setup_cache: SetupCache,
    /// It has the copies of `.paddock.yaml` that the operator has saved.
    pub user_config: UserConfig,
    /// Whether standard, untainted runs on a repository's own HEAD load its agent files.
    pub load_agent_files: bool,
    /// The most runs at one time.
    pub slots: u32,
    /// Whether to exit once all work is done or waits for a person.
    pub until_idle: bool,
    /// How long runs may go on after a shutdown begins. The rest are stopped, and retried.
    pub shutdown_grace: Duration,
}

/// Is told of each run that the service carries out.
pub trait RunObserver: Send + Sync + 'static {
    fn started(&self, run: &Run);

    /// The report has a patch only if this host is the place to keep it.
    fn ended(&self, report: Report);
}

/// A runner that has passed its checks, and is ready to take runs.
pub struct RunnerService {
    settings: RunnerSettings,
    repositories: Repositories,
}

impl RunnerService {
    /// Checks the driver and the repositories. It calls no service.
    pub async fn open(settings: RunnerSettings) -> Result<Self> {
        settings.driver.check(&settings.sandbox).await?;
        let staging = &settings.staging_directory;
        remove_abandoned(staging)?;
        let repositories = Repositories::open(&settings.repositories, staging).await?;
        Ok(Self {
            settings,
            repositories,
        })
    }

    /// Gives every run these MCP servers, which have been started.
    pub fn set_mcp_servers(&mut self, servers: Option<paddock_mcp::Servers>) {
        self.settings.sandbox.mcp = servers;
    }

    /// Takes runs until `shutdown` is cancelled, or with `until_idle` until there are none. It
    /// outlasts any outage, and fails only if the runner itself is refused.
    pub async fn serve(
        self,
        runner: Runner,
        observer: impl RunObserver,
        shutdown: CancellationToken,
    ) -> Result<()> {
        let service = Arc::new(self);
        let dispatcher = Dispatcher::new(service.clone(), runner, Arc::new(observer));
        let outcome = dispatcher.run(shutdown).await;
        service.settings.driver.close().await;
        outcome?;
        Ok(remove_abandoned(&service.settings.staging_directory)?)
    }
}
