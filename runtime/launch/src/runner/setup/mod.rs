//! Runs a repository's set-up before its agent starts, or finds the result in the cache.
//!
//! Each set-up has a sandbox of its own, and comes before any secret is decrypted. One that fails
//! does not fail the run: the agent starts with whatever there is, and is told.

mod dependencies;
mod prepared;
mod sandbox;

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use anyhow::Result;
use paddock_agents::load_guard;
use paddock_api::{
    common::{BuildConfig, variable::Source},
    policy::{Action, Answer, AuthorizeRequest, Question},
    runs::{SetupResult, SetupState},
};
use paddock_gateway::{ApiProxy, Proxy, ProxyClient, Settings};
use paddock_sandbox::{SandboxSpec, inside};
use paddock_setup::{
    CacheKey, EntryLabel, InputsDigest, RepositoryBuild, SetupCache, Snapshot, SnapshotDraft,
    TrustedCommit, toolchain_programs,
};
use paddock_text::inert;
use paddock_workspace::{SourceRepository, TargetTip, Workspace};
use tokio::{task::spawn_blocking, time::Instant};

pub use self::prepared::PreparedBuild;
use self::sandbox::{Failure, SetupSandbox};
use super::{ClaimedRun, Job, RunLog, Runner, ending::Stop, environment, result::shorten};
use crate::driver::ProgramSource;

/// It fetches whatever path it is asked for from any host, so an outsider's code could send text
/// through it.
const ONLY_FOR_TRUSTED: &str = "go";

/// What a job needs in order to set its repository up.
pub struct JobBuild {
    pub repository: RepositoryBuild,
    pub cache: SetupCache,
    /// Where the trusted commit is staged.
    pub staging_directory: PathBuf,
}

/// The set-up of one claimed run.
pub struct RunSetup<'a> {
    pub runner: &'a Runner,
    pub job: &'a Job,
    pub claimed: &'a ClaimedRun,
    pub log: &'a RunLog,
    pub api_proxy: &'a Arc<ApiProxy>,
    /// The end of the run's timeout.
    pub deadline: Instant,
}

/// What both of a run's set-ups have in common.
struct SetupPlan<'a> {
    build: &'a JobBuild,
    config: &'a BuildConfig,
    /// The sandbox, without a workspace or a way to the gateway.
    spec: SandboxSpec,
    variables: Vec<String>,
    /// Those that the repository names, if the run's boundary grants them.
    registries: Vec<String>,
}

/// A set-up's snapshot, and whether it had to run.
struct Completed {
    snapshot: Snapshot,
    state: SetupState,
}

impl RunSetup<'_> {
    pub async fn run(&self) -> Result<PreparedBuild, Stop> {
        let dependencies = self.compare_dependencies().await?;
        Ok(PreparedBuild {
            dependencies,
            ..self.set_up().await?
        })
    }

    /// What the agent and the project declare, over the repository's file.
    fn config(&self, build: &JobBuild) -> BuildConfig {
        let declared = self.claimed.launch.build.clone().unwrap_or_default();
        declared.over(build.repository.file.build.clone())
    }

    async fn set_up(&self) -> Result<PreparedBuild, Stop> {
        let Some(build) = &self.job.build else {
            return Ok(PreparedBuild::default());
        };
        let mut prepared = PreparedBuild {
            config: self.config(build),
            env: build.repository.file.env.clone(),
            ..PreparedBuild::default()
        };
        if prepared.config == BuildConfig::default() {
            return Ok(prepared);
        }

        let files = self.job.workspace.files().map_err(anyhow::Error::from)?;
        let trusted_files = match &build.repository.trusted {
            Some(trusted) => Some(trusted.files().await?),
            None => None,
        };
        let config = prepared.config.clone();
        prepared.toolchains = toolchain_programs(&config, trusted_files.as_ref().unwrap_or(&files));
        if config.setup.is_empty() {
            return Ok(prepared);
        }

        let began = Instant::now();
        let plan = self.plan(build, &config, &prepared).await?;
        let mut result = SetupResult::default();
        let mut trusted_inputs = None;
        if let (Some(trusted), Some(files)) = (&build.repository.trusted, &trusted_files) {
            let inputs = InputsDigest::of(files, &config.inputs)?;
            let outcome = self.on_trusted_commit(&plan, trusted, &inputs).await;
            let state = self.record(outcome, &mut prepared, &mut result).await?;
            result.set_on_base(state);
            trusted_inputs = Some(inputs);
        }
        if trusted_inputs != Some(InputsDigest::of(&files, &config.inputs)?) {
            let outcome = self.on_change(&plan, prepared.snapshot.clone()).await;
            let state = self.record(outcome, &mut prepared, &mut result).await?;
            result.set_on_change(state);
        }
        result.millis = u64::try_from(began.elapsed().as_millis()).unwrap_or(u64::MAX);
        prepared.result = Some(result);
        Ok(prepared)
    }

    async fn plan<'a>(
        &self,
        build: &'a JobBuild,
        config: &'a BuildConfig,
        prepared: &PreparedBuild,
    ) -> Result<SetupPlan<'a>> {
        let mut env: BTreeMap<_, _> = prepared.env.clone();
        for variable in &self.claimed.launch.env {
            if let Some(Source::Value(value)) = &variable.source {
                env.insert(variable.name.clone(), value.clone());
            }
        }

        let mut spec = self.helper_spec(&["setup", "--", &config.setup]);
        spec.toolchains = prepared.toolchains.iter().map(Into::into).collect();
        spec.mounts_ro.clone_from(&self.job.spec.mounts_ro);
        let mut variables = Vec::new();
        for (name, value) in env {
            variables.push(format!("{name}={value}"));
            spec.set_env(name, value);
        }
        Ok(SetupPlan {
            build,
            config,
            spec,
            variables,
            registries: self.granted_registries(config).await?,
        })
    }

    /// A sandbox with the run's limits, in which `paddock inside` gets these arguments.
    fn helper_spec(&self, arguments: &[&str]) -> SandboxSpec {
        let program = match self.job.driver.programs() {
            ProgramSource::Host => "paddock",
            ProgramSource::Image => inside::PADDOCK,
        };
        let mut spec = SandboxSpec::new([&[program, "inside"], arguments].concat());
        spec.hidden.clone_from(&self.job.spec.hidden);
        spec.hidden
            .extend_from_slice(self.job.workspace.hidden_paths());
        spec.search_path = spec.search_path_outside_hidden();
        spec.limits = self.job.spec.limits;
        spec
    }

    /// The gateway asks policy again for each download. This only spares a set-up that could not
    /// succeed its many refusals, and says why.
    async fn granted_registries(&self, config: &BuildConfig) -> Result<Vec<String>> {
        if config.registries.is_empty() {
            return Ok(Vec::new());
        }
        let answer = self.ask_for_registries().await?;
        if answer.allowed {
            return Ok(config.registries.clone());
        }
        let line = format!("set-up gets no registry: {}; {}", answer.rule, answer.next);
        self.say(&line).await;
        Ok(Vec::new())
    }

    async fn ask_for_registries(&self) -> Result<Answer> {
        let mut question = Question::default();
        question.set_action(Action::Registries);
        let request = AuthorizeRequest {
            question: Some(question),
        };
        let reply = self.api_proxy.as_run().policy().authorize(request).await?;
        Ok(reply.into_inner().answer.unwrap_or_default())
    }

    async fn on_trusted_commit(
        &self,
        plan: &SetupPlan<'_>,
        trusted: &TrustedCommit,
        inputs: &InputsDigest,
    ) -> Result<Completed, Failure> {
        let proxy = self.proxy(plan.registries.clone()).await?;
        let (source, tip) = match trusted {
            TrustedCommit::Local { source, tip } => (source, tip),
            TrustedCommit::Sent(workspace) => {
                let draft = self.run_trusted(plan, workspace, proxy).await?;
                return Ok(Completed::for_one_run(draft));
            }
        };
        let cache = plan.build.cache.clone();
        let slot = self.cache_slot(plan, source, tip, inputs, &proxy);
        if let Some(snapshot) = slot.as_deref().and_then(SetupCache::find) {
            let state = SetupState::Cached;
            return Ok(Completed { snapshot, state });
        }

        let staging = &plan.build.staging_directory;
        let workspace = TrustedCommit::stage(source, staging, load_guard()).await?;
        let draft = self.run_trusted(plan, &workspace, proxy).await?;
        let Some(slot) = slot else {
            return Ok(Completed::for_one_run(draft));
        };
        if !cache.has_room_for(&draft) {
            let line = "what set-up made is larger than the cache, so it will run again next \
                        time; raise `cacheSize` in your config.yaml";
            self.say(line).await;
            return Ok(Completed::for_one_run(draft));
        }
        let label = EntryLabel {
            company: self.claimed.launch.company_name.clone(),
            repository: workspace.provenance.repository.clone(),
            commit: tip.commit.clone(),
        };
        let inserting = spawn_blocking(move || cache.insert(&slot, label, draft));
        let snapshot = inserting.await.map_err(anyhow::Error::from)??;
        let state = SetupState::Ran;
        Ok(Completed { snapshot, state })
    }

    /// Where the cache has, or would have, this set-up's result. An image's name does not say which
    /// toolchains are in it today, so there is no place for a set-up in one.
    fn cache_slot(
        &self,
        plan: &SetupPlan<'_>,
        source: &SourceRepository,
        tip: &TargetTip,
        inputs: &InputsDigest,
        proxy: &Proxy,
    ) -> Option<PathBuf> {
        if self.job.driver.programs() == ProgramSource::Image {
            return None;
        }
        Some(plan.build.cache.slot(&CacheKey {
            company_id: &self.claimed.launch.company_id,
            repository: &source.provenance().repository,
            other_commit: (!tip.is_on_default_branch).then_some(&tip.commit),
            toolchains: &plan.spec.toolchain_identity(),
            script: &plan.config.setup,
            inputs,
            variables: &plan.variables,
            routes: &proxy.describe_routes(),
        }))
    }

    async fn run_trusted(
        &self,
        plan: &SetupPlan<'_>,
        workspace: &Workspace,
        proxy: Arc<Proxy>,
    ) -> Result<SnapshotDraft, Failure> {
        let commit = &workspace.provenance.commit;
        self.say(&format!("setting up on {commit:.12}")).await;
        let sandbox = SetupSandbox {
            name: format!("setup-{}", self.claimed.run.id),
            spec: plan.spec.clone(),
            workspace,
            proxy,
            below: None,
        };
        sandbox.run(self, &plan.build.cache).await
    }

    /// This is an outsider's code, so its result is for this run alone.
    async fn on_change(
        &self,
        plan: &SetupPlan<'_>,
        below: Option<Arc<Snapshot>>,
    ) -> Result<Completed, Failure> {
        let reason = match plan.build.repository.trusted {
            Some(_) => "which alters the inputs",
            None => "since no base is known",
        };
        let line = format!("setting up on the change, {reason}. What it prints is untrusted.");
        self.say(&line).await;
        let mut registries = plan.registries.clone();
        registries.retain(|name| name != ONLY_FOR_TRUSTED);
        let sandbox = SetupSandbox {
            name: format!("change-setup-{}", self.claimed.run.id),
            spec: plan.spec.clone(),
            workspace: &self.job.workspace,
            proxy: self.proxy(registries).await?,
            below,
        };
        let draft = sandbox.run(self, &plan.build.cache).await?;
        Ok(Completed::for_one_run(draft))
    }

    async fn proxy(&self, registries: Vec<String>) -> Result<Arc<Proxy>> {
        self.proxy_for(ProxyClient::Setup { registries }).await
    }

    async fn proxy_for(&self, client: ProxyClient) -> Result<Arc<Proxy>> {
        let settings = Settings {
            client,
            ..environment::network_settings(self.job, self.claimed)
        };
        Proxy::for_run(
            self.api_proxy.clone(),
            self.runner.gateway.clone(),
            &self.claimed.issue.id,
            &self.claimed.launch,
            settings,
        )
        .await
    }

    /// Takes in how one set-up went. After a failure, the snapshot from before it stays.
    async fn record(
        &self,
        outcome: Result<Completed, Failure>,
        prepared: &mut PreparedBuild,
        result: &mut SetupResult,
    ) -> Result<SetupState, Stop> {
        match outcome {
            Ok(completed) => {
                prepared.snapshot = Some(Arc::new(completed.snapshot));
                result.failure.clear();
                Ok(completed.state)
            }
            Err(Failure::Setup { cause, output }) => {
                result.failure = shorten(&format!("{cause:#}"));
                prepared.failed_output = output;
                let line = format!("set-up failed, and the run goes on: {}", result.failure);
                self.say(&line).await;
                Ok(SetupState::Failed)
            }
            Err(Failure::Run(stop)) => Err(stop),
        }
    }

    /// Writes one of Paddock's own lines among the run's output.
    async fn say(&self, line: &str) {
        self.log.note(line);
        let line = format!("paddock: {}\n", inert(line));
        let _ = self.job.output.stderr().write(line.as_bytes()).await;
    }
}

impl Completed {
    fn for_one_run(draft: SnapshotDraft) -> Self {
        Self {
            snapshot: draft.for_one_run(),
            state: SetupState::Ran,
        }
    }
}
