//! `paddock shell`: `paddock run` with a terminal, on a copy of the working tree.

mod args;
mod changes;
mod grants;
mod saved;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use paddock_agents::CodingAgent;
use paddock_api::{
    field,
    runs::{GetRunRequest, Run},
};
use paddock_launch::{Commit, RunRequest};
use paddock_terminal::{HOW_TO_QUIT, Keyboard};
use paddock_workspace::SourceRepository;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

pub use self::args::Args;
use self::{
    grants::Grants,
    saved::{SavedSessions, SessionRecord},
};
use super::{
    run::{self, Invocation, summary::Summary, terminal::Terminal},
    with_session,
};
use crate::{
    options::Options,
    print::{line, note},
};

/// What is needed of a session once its run has ended.
struct Started {
    repository: PathBuf,
    agent: Option<CodingAgent>,
    grants: Grants,
}

pub async fn execute(mut args: Args, options: &Options) -> Result<i32> {
    let mut terminal = Terminal::attached().context(
        "`paddock shell` needs a terminal as its standard input and standard error; \
         without one, use `paddock run`",
    )?;
    let interrupted = on_any_signal()?;
    let mut summary = Summary::default();
    let mut started = None;
    let outcome = async {
        let source = open_source(&args, options).await?;
        summary.set_source(&source);
        // Quitting stops only the run, and the person is still asked about its changes.
        let request = request(&mut args, &source, options, interrupted.child_token()).await?;
        started = Some(Started {
            repository: source.root.clone(),
            agent: args.agent,
            grants: Grants::of(&request, &args.common.sandbox),
        });
        note(format_args!(
            "paddock: starting a sandbox. To end it, press {HOW_TO_QUIT}."
        ));
        let invocation = Invocation {
            request,
            source,
            repository: None,
            args: &args.common,
            options,
        };
        invocation.launch(&mut summary, async |_, _| Ok(())).await
    };
    let outcome = outcome.await;

    let mut code = summary.conclude(outcome, &args.common.fail_on);
    summary.print();
    summary.print_problem();
    if let Some(started) = started {
        let saved = save_conversation(&started, &summary, options);
        summary.warn_on_error("this conversation cannot be resumed", saved);
        if let Some(patch) = &summary.patch
            && let Err(error) =
                changes::offer(patch, &started.repository, &mut terminal, &interrupted).await
        {
            crate::failure::report(&error);
            code = run::STOPPED;
        }
    }
    Keyboard::discard_pending();
    if options.json {
        line(summary.json()?)?;
    }
    Ok(code)
}

/// Also catches SIGQUIT, which would otherwise leave the terminal raw.
fn on_any_signal() -> Result<CancellationToken> {
    let interrupted = paddock_server::shutdown_signal()?;
    let mut quits = signal(SignalKind::quit())?;
    let token = interrupted.clone();
    tokio::spawn(async move {
        quits.recv().await;
        token.cancel();
    });
    Ok(interrupted)
}

/// The working tree, unless --ref names a commit.
async fn open_source(args: &Args, options: &Options) -> Result<SourceRepository> {
    let mut revision = args.common.revision(options)?;
    if revision.commit == Commit::Ref("HEAD".into()) {
        revision.commit = run::working_tree(options)?;
    }
    revision.open().await
}

/// The request for a new session, or for the one that --resume names.
async fn request(
    args: &mut Args,
    source: &SourceRepository,
    options: &Options,
    stop: CancellationToken,
) -> Result<RunRequest> {
    let defaults = options.user_config()?.defaults_for(source)?;
    let Some(which) = args.resume.clone() else {
        return args.request(None, source, &defaults, options, stop);
    };
    let sessions = SavedSessions::open(&options.data_dir()?)?;
    let record = sessions.find(&source.root, which.as_deref())?;
    let agent = record.agent()?;
    ensure!(
        args.agent.is_none_or(|asked| asked == agent),
        "that conversation is with {agent}; leave out --agent"
    );
    args.agent = Some(agent);
    args.common.sandbox.mcp = record.grants.mcp_file()?;

    let earlier = get_run(&record.run_id, options).await;
    let earlier = earlier.context("cannot learn how far that conversation is trusted")?;
    let transcript = sessions.transcript(&record)?;
    let mut request = args.request(Some(transcript), source, &defaults, options, stop)?;
    record.grants.restore(&earlier, &mut request)?;
    Ok(request)
}

async fn get_run(run_id: &str, options: &Options) -> Result<Run> {
    with_session(options, async |session| {
        let run_id = run_id.into();
        let reply = session.api.runs().get_run(GetRunRequest { run_id }).await?;
        Ok(field::required("run", reply.into_inner().run)?)
    })
    .await
}

fn save_conversation(started: &Started, summary: &Summary, options: &Options) -> Result<()> {
    let (Some(agent), Some(run), Some(transcript)) =
        (started.agent, &summary.run, &summary.transcript)
    else {
        return Ok(());
    };
    let record = SessionRecord {
        run_id: run.id.clone(),
        repository: started.repository.clone().into(),
        agent: agent.name().into(),
        transcript_path: transcript.path().into(),
        grants: started.grants.clone(),
    };
    SavedSessions::open(&options.data_dir()?)?.save(&record, transcript)?;
    note(format_args!("resume    paddock shell --resume {}", run.id));
    Ok(())
}
