//! Has one of the server's runners carry a run out, and follows it from here.

use std::{fs::File, future::pending, io::Read, path::Path, sync::Once, time::Duration};

use anyhow::{Context, Result};
use paddock_agents::load_guard;
use paddock_api::{
    Channel, field,
    runs::{
        CancelRunRequest, GetRunRequest, Parcel, ReadLogRequest, ReadLogResponse, Run, Submission,
        SubmitRunRequest,
    },
};
use paddock_server::trace::untraced;
use paddock_setup::TrustedCommit;
use paddock_text::inert;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::{Job, Output, Report, retry::with_retries, transfer};

const WARN_IF_UNCLAIMED_AFTER: Duration = Duration::from_secs(10);

/// Submits `job`, shows its output, and returns its report. The server's runner supplies the
/// driver, and an empty `image` leaves that choice to it too.
pub async fn submit(api: &Channel, run_id: &str, image: &str, job: &Job) -> Result<Report> {
    let request = SubmitRunRequest {
        run_id: run_id.into(),
        submission: Some(submission(job, image)?),
    };
    let submit_and_follow = async {
        transfer::upload(api, run_id, Parcel::Input, job.workspace.send()?).await?;
        with_retries(|| async { api.runs().submit_run(request.clone()).await }).await?;
        follow_log(api, run_id, &job.output).await?;
        transfer::fetch_output(api, get_run(api, run_id).await?).await
    };
    tokio::select! {
        report = submit_and_follow => report,
        // After a successful cancellation, the run's log ends and its report is still fetched.
        Err(error) = cancel_on_stop(api, run_id, &job.stop) => Err(error),
    }
}

/// Adds what the server's runner cannot read for itself: the repository's file, and if the run has
/// a set-up, the commit that it runs on.
pub async fn attach_build(job: &Job, has_setup: bool) -> Result<()> {
    let Some(build) = &job.build else {
        return Ok(());
    };
    let mut staged = None;
    if has_setup && let Some(TrustedCommit::Local { source, .. }) = &build.repository.trusted {
        staged = Some(TrustedCommit::stage(source, &build.staging_directory, load_guard()).await?);
    }
    build.repository.attach_to(&job.workspace, staged.as_ref())
}

fn submission(job: &Job, image: &str) -> Result<Submission> {
    let mut submission = Submission {
        image: image.into(),
        egress: job.options.egress.clone(),
        memory_bytes: job.options.memory_bytes,
        disk_bytes: job.options.disk_bytes,
        output_bytes: Some(job.options.max_output_bytes),
        ..Default::default()
    };
    match &job.coding_agent {
        Some(setup) => {
            submission.client = setup.client.name().into();
            submission.model = setup.model.clone().unwrap_or_default();
            submission.no_hooks = setup.hook.is_none();
        }
        None => submission.command = command(job)?,
    }
    Ok(submission)
}

/// The job's command. If its program is the person's own, a copy goes along in the workspace.
fn command(job: &Job) -> Result<Vec<String>> {
    let mut command = Vec::new();
    for word in &job.spec.command {
        let word = word.to_str();
        let word = word.context("for a server, the command must be UTF-8")?;
        command.push(word.to_owned());
    }
    if let Some(program) = command.first_mut()
        && must_be_sent(Path::new(program))
    {
        *program = job.workspace.supply_program(Path::new(program))?;
    }
    Ok(command)
}

/// Whether `program` is a script on this host, or a file at a relative path. A bare name, or the
/// absolute path of a binary, is looked up where the run is.
fn must_be_sent(program: &Path) -> bool {
    let mut start = [0; 2];
    let read = File::open(program).and_then(|mut file| file.read_exact(&mut start));
    let is_path = program.components().count() > 1;
    read.is_ok() && is_path && (program.is_relative() || start == *b"#!")
}

async fn get_run(api: &Channel, run_id: &str) -> paddock_api::Result<Run> {
    let request = GetRunRequest {
        run_id: run_id.into(),
    };
    let reply = with_retries(|| async { api.runs().get_run(request.clone()).await }).await?;
    field::required("run", reply.run)
}

/// Waits for `stop`, and then cancels the run. Meanwhile it warns if no runner takes the run.
async fn cancel_on_stop(api: &Channel, run_id: &str, stop: &CancellationToken) -> Result<()> {
    let warn_if_unclaimed = async {
        sleep(WARN_IF_UNCLAIMED_AFTER).await;
        let run = get_run(api, run_id).await;
        if run.is_ok_and(|run| run.start_time.is_none()) {
            tracing::warn!("no runner has taken the run yet; still waiting");
        }
        pending::<()>().await;
    };
    stop.run_until_cancelled(warn_if_unclaimed).await;

    let request = CancelRunRequest {
        run_id: run_id.into(),
    };
    with_retries(|| async { api.runs().cancel_run(request.clone()).await }).await?;
    Ok(())
}

/// Shows the run's log until the run has ended.
async fn follow_log(api: &Channel, run_id: &str, output: &Output) -> Result<()> {
    let mut stdout = output.stdout();
    let outage_warning = Once::new();
    let mut request = ReadLogRequest {
        run_id: run_id.into(),
        wait: field::MAX_WAIT.try_into().ok(),
        ..Default::default()
    };
    loop {
        let read = || read_log(api, request.clone(), &outage_warning);
        let part = untraced(with_retries(read)).await?;
        if part.ended {
            return Ok(());
        }
        if part.skipped > 0 {
            tracing::warn!("{} bytes of output came too fast to be shown", part.skipped);
        }
        request.offset = part.next_offset;
        let text = part.text.unwrap_or_default().text;
        // Even with nobody reading its output, the run still has a verdict to give.
        let _ = stdout.write(inert(&text).as_bytes()).await;
    }
}

async fn read_log(
    api: &Channel,
    request: ReadLogRequest,
    outage_warning: &Once,
) -> tonic::Result<tonic::Response<ReadLogResponse>> {
    let reply = api.runs().read_log(request).await;
    if let Err(status) = &reply
        && status.code() == tonic::Code::Unavailable
    {
        outage_warning.call_once(|| {
            tracing::warn!(
                "lost the server; the run goes on there, and this tries again for a minute"
            );
        });
    }
    reply
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_is_sent_and_an_installed_program_is_not() {
        let script = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&script, "#!/bin/sh").unwrap();
        assert!(must_be_sent(script.path()));
        assert!(must_be_sent(Path::new("./Cargo.toml")));
        assert!(!must_be_sent(Path::new("Cargo.toml")));
        assert!(!must_be_sent(&std::env::current_exe().unwrap()));
    }
}
