//! `paddock logs`.

use std::io::{ErrorKind, Write, stdout};

use anyhow::Result;
use paddock_api::{
    Channel, Error, all,
    common::Disposition,
    field::MAX_WAIT,
    runs::{GetRunRequest, ListRunsRequest, ReadLogRequest, Run, StopReason},
};
use paddock_text::inert;

use crate::{input, print::note, session::Session};

#[derive(clap::Args)]
pub struct Args {
    /// A run, or an issue for its latest run
    id: String,
    /// Go on until the run has ended
    #[arg(short, long)]
    follow: bool,
}

pub async fn run_of(api: &Channel, id: String) -> Result<Run> {
    if let Ok(found) = api
        .runs()
        .get_run(GetRunRequest { run_id: id.clone() })
        .await
    {
        return Ok(found.into_inner().run.unwrap_or_default());
    }
    let runs = all!(
        api.runs(),
        list_runs,
        ListRunsRequest {
            issue_id: id,
            ..Default::default()
        },
        runs
    );
    let has_a_log =
        |run: &&Run| run.start_time.is_some() || run.stop_reason() == StopReason::AdmissionRefused;
    let latest = runs.iter().rfind(has_a_log).or(runs.last());
    Ok(latest
        .ok_or_else(|| Error::not_found("run, or issue with a run"))?
        .clone())
}

pub async fn execute(
    Args { id, follow }: Args,
    Session { api, print, .. }: &Session,
) -> Result<()> {
    let wait = input::wire(follow.then_some(MAX_WAIT))?;
    let mut request = ReadLogRequest {
        run_id: run_of(api, id).await?.id,
        wait,
        ..Default::default()
    };
    let mut has_warned = false;
    loop {
        let part = api.runs().read_log(request.clone()).await?.into_inner();
        request.offset = part.next_offset;
        let Some(text) = &part.text else {
            if follow && part.ended && !print.json {
                let run = api
                    .runs()
                    .get_run(GetRunRequest {
                        run_id: request.run_id.clone(),
                    })
                    .await?
                    .into_inner()
                    .run
                    .unwrap_or_default();
                note(format_args!(
                    "paddock: run {} {} ({})",
                    run.id,
                    run.status(),
                    run.stop_reason()
                ));
            }
            if part.ended || !follow {
                return Ok(());
            }
            continue;
        };
        if print.json {
            print.details(Some(part))?;
            continue;
        }
        if text
            .source_trust
            .as_ref()
            .is_some_and(|stamp| stamp.disposition() == Disposition::Quarantined)
            && !std::mem::replace(&mut has_warned, true)
        {
            note("paddock: this run read an outsider's text, so its log is untrusted");
        }
        if part.skipped > 0 {
            note(format_args!(
                "paddock: {} bytes here were not kept",
                part.skipped
            ));
        }
        match stdout()
            .write_all(inert(&text.text).as_bytes())
            .and_then(|()| stdout().flush())
        {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => return Ok(()),
            written => written?,
        }
    }
}
