//! Decides whether a run is carried out on this host, and says how to start one that is not.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use paddock_api::{
    Channel, Error,
    policy::{GetCallerRequest, Identity},
    runs::Submission,
};
use paddock_runner::{Job, Runner};

use super::Args;
use crate::session::{Options, Session};

async fn identity(api: &Channel) -> Result<Identity, Error> {
    Ok(api
        .policy()
        .get_caller(GetCallerRequest {})
        .await?
        .into_inner()
        .identity
        .unwrap_or_default())
}

/// Whoever starts a run on their own host is its runner's operator, and it serves their company.
async fn for_callers_company(runner: Runner, session: &Session) -> Result<Runner> {
    Ok(Runner {
        company_ids: vec![identity(&session.api).await?.company_id],
        ..runner
    })
}

/// `None` leaves the run to the server's own runners.
pub async fn own_runner(
    args: &Args,
    session: &Session,
    options: &Options,
) -> Result<Option<Runner>> {
    if session.is_embedded() {
        ensure!(
            !args.on_server && args.image.is_none(),
            "--on-server and --image need a server; give --server"
        );
        return for_callers_company(super::runner(&session.bare, options)?, session)
            .await
            .map(Some);
    }
    // A laptop has a runner's credential for its own data directory, which means nothing to a cluster.
    if let Some(runner) = super::runner(&session.bare, options)
        .ok()
        .filter(|_| !args.on_server && args.image.is_none())
    {
        let runner = for_callers_company(runner, session).await?;
        match identity(&runner.api.as_caller(&runner.token)).await {
            Err(error) if error.is_refusal() => {}
            known => {
                let scope = known?.runner_scope.unwrap_or_default();
                if scope.open
                    || runner
                        .company_ids
                        .iter()
                        .all(|company| scope.company_ids.contains(company))
                {
                    return Ok(Some(runner));
                }
            }
        }
    }
    let own = &args.sandbox;
    let only_here = [
        ("--mount-ro", own.mount_ro.is_empty()),
        ("--mcp", own.mcp.is_none()),
        ("--allow-feature", own.allow_feature.is_empty()),
        ("--max-processes", own.max_processes.is_none()),
    ];
    for (option, is_unused) in only_here {
        ensure!(
            is_unused,
            "this run goes to one of the server's runners, whose operator decides {option}; leave it out"
        );
    }
    Ok(None)
}

pub fn submission(args: &Args, job: &Job) -> Result<Submission> {
    let words = job
        .spec
        .command
        .iter()
        .filter(|_| job.agent.is_none())
        .map(|word| word.to_str().map(str::to_owned));
    let mut command: Vec<_> = words
        .collect::<Option<_>>()
        .context("for a server, the command must be UTF-8")?;
    // A bare name, or the absolute path of a binary, is looked up where the run is.
    let is_own = |program: &Path| {
        let mut start = [0; 2];
        let was_read = std::fs::File::open(program)
            .and_then(|mut file| std::io::Read::read_exact(&mut file, &mut start))
            .is_ok();
        was_read && program.components().count() > 1 && (program.is_relative() || start == *b"#!")
    };
    if let Some(program) = command
        .first_mut()
        .filter(|program| is_own(program.as_ref()))
    {
        *program = job.workspace.supply_program(program.as_ref())?;
    }
    let own = &args.sandbox;
    let bytes = |size: ByteSize| size.as_u64();
    Ok(Submission {
        command,
        client: paddock_api::field::or_empty(job.agent.as_ref().map(|setup| setup.client)),
        model: job
            .agent
            .as_ref()
            .and_then(|setup| setup.model.clone())
            .unwrap_or_default(),
        no_hooks: job.agent.as_ref().is_some_and(|setup| setup.hook.is_none()),
        image: args.image.clone().unwrap_or_default(),
        egress: own.egress.clone(),
        memory_bytes: own.memory.map(bytes),
        disk_bytes: own.disk.map(bytes),
        output_bytes: Some(bytes(own.max_output)),
        trace_parent: String::new(),
    })
}
