//! `paddock logs`: prints a run's output.

use std::io::ErrorKind;

use anyhow::Result;
use paddock_api::{
    Channel, Error, all,
    common::SourceTrust,
    field::MAX_WAIT,
    runs::{GetRunRequest, ListRunsRequest, ReadLogRequest, Run, StopReason},
};
use paddock_text::inert;

use crate::{
    input,
    print::{self, note},
    session::Session,
};

#[derive(clap::Args)]
pub struct Args {
    /// A run's id, or an issue's id for that issue's latest run
    id: String,
    /// Keep printing new output until the run has ended
    #[arg(short, long)]
    follow: bool,
}

pub async fn execute(args: Args, Session { api, print, .. }: &Session) -> Result<()> {
    let mut request = ReadLogRequest {
        run_id: find_run(api, args.id).await?.id,
        ..Default::default()
    };
    if args.follow {
        request.wait = input::wire(Some(MAX_WAIT))?;
    }
    let mut has_warned = false;
    loop {
        let chunk = api.runs().read_log(request.clone()).await?.into_inner();
        request.offset = chunk.next_offset;
        let Some(text) = &chunk.text else {
            // Everything that has been logged so far has been printed.
            if !args.follow {
                return Ok(());
            }
            if chunk.ended {
                break;
            }
            continue;
        };
        if print.json {
            print.details(Some(chunk))?;
            continue;
        }

        let stamp = text.source_trust.as_ref();
        if !has_warned && stamp.is_some_and(SourceTrust::is_quarantined) {
            note("paddock: this run read an outsider's text, so its log is untrusted");
            has_warned = true;
        }
        if chunk.skipped > 0 {
            let skipped = chunk.skipped;
            note(format_args!("paddock: {skipped} bytes here were not kept"));
        }
        match print::raw(inert(&text.text).as_bytes()) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => return Ok(()),
            result => result?,
        }
    }

    if !print.json {
        let run = get_run(api, request.run_id).await?;
        let status = run.status();
        let reason = run.stop_reason();
        note(format_args!("paddock: run {} {status} ({reason})", run.id));
    }
    Ok(())
}

/// Returns the run with this id, or else the latest run of the issue with this id.
///
/// A run that is still queued has no output, so an earlier run is preferred to it.
pub async fn find_run(api: &Channel, id: String) -> Result<Run> {
    if let Ok(run) = get_run(api, id.clone()).await {
        return Ok(run);
    }
    let request = ListRunsRequest {
        issue_id: id,
        ..Default::default()
    };
    let runs = all!(api.runs(), list_runs, request, runs);
    match runs.iter().rfind(|run| has_log(run)).or(runs.last()) {
        Some(run) => Ok(run.clone()),
        None => Err(Error::not_found("run, or issue with a run").into()),
    }
}

async fn get_run(api: &Channel, run_id: String) -> Result<Run> {
    let response = api.runs().get_run(GetRunRequest { run_id }).await?;
    Ok(response.into_inner().run.unwrap_or_default())
}

fn has_log(run: &Run) -> bool {
    run.start_time.is_some() || run.stop_reason() == StopReason::AdmissionRefused
}
