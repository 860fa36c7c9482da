//! Has a runner elsewhere carry a run out, and follows it from here.

use std::time::Duration;

use anyhow::Result;
use paddock_api::{
    Channel, field,
    runs::{CancelRunRequest, GetRunRequest, Parcel, ReadLogRequest, Submission, SubmitRunRequest},
};
use paddock_server::trace::untraced;
use tokio::io::AsyncWriteExt;

use crate::{Job, Report, parcel, patiently};

static LOST: std::sync::Once = std::sync::Once::new();
const SAY_WAITING_AFTER: Duration = Duration::from_secs(10);

/// Of `job`, only the workspace, and how to show output and to stop, count here.
pub async fn submit(
    api: &Channel,
    run_id: &str,
    submission: Submission,
    job: Job,
) -> Result<Report> {
    let get = async || {
        field::required(
            "run",
            patiently(async || {
                api.runs()
                    .get_run(GetRunRequest {
                        run_id: run_id.into(),
                    })
                    .await
            })
            .await?
            .run,
        )
    };
    let work = async {
        parcel::put(api, run_id, Parcel::Input, job.workspace.send()?).await?;
        let request = SubmitRunRequest {
            run_id: run_id.into(),
            submission: Some(submission),
        };
        patiently(async || api.runs().submit_run(request.clone()).await).await?;
        follow(api, run_id, &job).await?;
        parcel::fetch_output(api, get().await?).await
    };
    let beside = async {
        let waiting = async {
            tokio::time::sleep(SAY_WAITING_AFTER).await;
            if get().await.is_ok_and(|run| run.start_time.is_none()) {
                tracing::warn!("no runner has taken the run yet; still waiting");
            }
            std::future::pending::<()>().await
        };
        job.stop.run_until_cancelled(waiting).await;
        patiently(async || {
            api.runs()
                .cancel_run(CancelRunRequest {
                    run_id: run_id.into(),
                })
                .await
        })
        .await?;
        std::future::pending().await
    };
    tokio::select! { report = work => report, failed = beside => failed }
}

async fn follow(api: &Channel, run_id: &str, job: &Job) -> Result<()> {
    let (mut out, _) = job.echo.streams();
    let mut request = ReadLogRequest {
        run_id: run_id.into(),
        wait: field::MAX_WAIT.try_into().ok(),
        ..Default::default()
    };
    loop {
        let read = async || {
            let read = api.runs().read_log(request.clone()).await;
            if read
                .as_ref()
                .is_err_and(|status| status.code() == tonic::Code::Unavailable)
            {
                LOST.call_once(|| {
                    tracing::warn!(
                        "lost the server; the run goes on there, and this tries again for a minute"
                    )
                });
            }
            read
        };
        let part = untraced(patiently(read)).await?;
        if part.ended {
            return Ok(());
        }
        if part.skipped > 0 {
            tracing::warn!("{} bytes of output came too fast to be shown", part.skipped);
        }
        request.offset = part.next_offset;
        let _turn = job.hush.turn().await;
        // With nobody reading, the run still has its verdict to give.
        let _ = out
            .write_all(paddock_text::inert(&part.text.unwrap_or_default().text).as_bytes())
            .await
            .and(out.flush().await);
    }
}
