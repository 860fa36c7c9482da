//! Makes the call to `paddock_launch::launch` for `paddock run` and `paddock review`.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use paddock_api::Channel;
use paddock_host::data_dir::Part;
use paddock_launch::{JobBuild, KeySource, Placement, RunRequest, StagedWorkspace, Staging, Work};
use paddock_setup::RepositoryBuild;
use paddock_workspace::SourceRepository;

use super::{CommonArgs, frontend::TerminalFrontend, summary::Summary};
use crate::{files, names, options::Options, print::note, progress, session::Session};

/// One run as the command line asks for it, from the moment that its commits are known.
pub struct Invocation<'a> {
    /// Where it wants an id, it may still hold the name that the person typed.
    pub request: RunRequest,
    pub source: SourceRepository,
    /// What the repository says about building it, if the command has read that already.
    pub repository: Option<RepositoryBuild>,
    pub args: &'a CommonArgs,
    pub options: &'a Options,
}

impl Invocation<'_> {
    /// Launches the run and fills in `summary`. If the run has ended, `afterwards` is then called
    /// while the API can still be reached.
    pub async fn launch(
        self,
        summary: &mut Summary,
        afterwards: impl AsyncFnOnce(&Channel, &mut Summary) -> Result<()>,
    ) -> Result<()> {
        let Self {
            mut request,
            source,
            repository,
            args,
            options,
        } = self;
        if let Some(path) = &args.patch {
            files::check(path)?;
        }
        let staging = Staging {
            directory: options.data_dir()?.part(Part::Staging)?,
            base_instructions: args.base_instructions,
        };
        if options.address().is_none() {
            request.check_local_program(&source)?;
        }

        // Git, the databases and the MCP servers work at the same time.
        let reading = job_build(source.clone(), repository, args, options);
        let copying = StagedWorkspace::stage(source, staging);
        let copying = progress::of("copying the repository", copying);
        let starting = args.sandbox.start_mcp_servers();
        let starting = progress::of("starting the MCP servers", starting);
        let (build, workspace, session, mcp_servers) = tokio::join!(
            reading,
            request.stop.run_until_cancelled(copying),
            Session::open(options),
            request.stop.run_until_cancelled(starting),
        );
        let session = session?;
        let work = async {
            let workspace = workspace.context("interrupted")??;
            request.build = build?;
            request.sandbox.mcp = mcp_servers.context("interrupted")??;
            launch_in_session(&session, request, workspace, args, options, summary).await?;
            afterwards(&session.api, summary).await
        };
        let outcome = session.with_background_jobs(work).await;
        summary.warn_on_error("the audit log is incomplete", session.close().await);
        outcome
    }
}

/// What the run needs for its set-up, unless it is to have none.
async fn job_build(
    source: SourceRepository,
    already_read: Option<RepositoryBuild>,
    args: &CommonArgs,
    options: &Options,
) -> Result<Option<Arc<JobBuild>>> {
    if args.no_setup {
        return Ok(None);
    }
    let repository = match already_read {
        Some(repository) => repository,
        None => RepositoryBuild::read(&source, &options.user_config()?).await?,
    };
    if let Some(text) = repository.note_on_working_tree(&source.root) {
        note(format_args!("paddock: note: {text}"));
    }
    Ok(Some(Arc::new(JobBuild {
        repository,
        cache: options.setup_cache()?,
        staging_directory: options.data_dir()?.part(Part::Staging)?,
    })))
}

async fn launch_in_session(
    session: &Session,
    mut request: RunRequest,
    workspace: StagedWorkspace,
    args: &CommonArgs,
    options: &Options,
    summary: &mut Summary,
) -> Result<()> {
    let api = &session.api;
    let placement = placement(session, args, options)?;
    resolve_names(api, &mut request).await?;
    let patch_file = args.patch.as_deref();
    let frontend = TerminalFrontend::new(api, &request, options.data_dir()?, patch_file, summary);
    match paddock_launch::launch(api, placement, request, workspace, &frontend).await {
        Ok(report) => summary.add_report(report),
        Err(error) => {
            summary.run = error.run;
            return Err(error.cause);
        }
    }
    let loaded = summary.load_records(api).await;
    summary.warn_on_error("the counts of findings and steps may be missing", loaded);
    Ok(())
}

fn placement(session: &Session, args: &CommonArgs, options: &Options) -> Result<Placement> {
    let wants_server = args.on_server || args.image.is_some();
    if session.is_embedded() {
        ensure!(
            !wants_server,
            "--on-server and --image need a server; give --server"
        );
        return Ok(Placement::Here(super::runner(&session.bare, options)?));
    }
    if !wants_server && let Ok(runner) = super::runner(&session.bare, options) {
        return Ok(Placement::HereIfAccepted(runner));
    }
    let image = args.image.clone();
    Ok(Placement::Server { image })
}

/// Replaces each name in the request with the id that it stands for.
async fn resolve_names(api: &Channel, request: &mut RunRequest) -> Result<()> {
    if let Some(agent) = &mut request.agent_id {
        *agent = names::agent(api, agent.clone()).await?;
    }
    for secret in &mut request.secrets {
        secret.secret_id = names::secret(api, secret.secret_id.clone()).await?;
    }
    for key in &mut request.model_keys {
        if let KeySource::Secret(secret) = &mut key.source {
            *secret = names::secret(api, secret.clone()).await?;
        }
    }
    if let Work::NewIssue(issue) = &mut request.work
        && let Some(project) = &mut issue.project_id
    {
        *project = names::project(api, project.clone()).await?;
    }
    Ok(())
}
