//! Uploads and downloads a run's files through the runs service, whose API calls them parcels.
//!
//! | File | From | Holds |
//! |---|---|---|
//! | Input | the client that submits a run | the workspace |
//! | Diff | the runner | the start of the change under review, for the console |
//! | Output | the runner | one line of JSON, and then the patch |

use std::{
    fs::File,
    io::{BufRead, BufReader, Read, Seek, Write},
};

use anyhow::{Context, Result, anyhow, ensure};
use paddock_api::{
    Channel,
    bounds::TRANSFER_PIECE_BYTES,
    runs::{Parcel, PutParcelRequest, ReadParcelRequest, Run},
};
use paddock_gateway::Traffic;

use crate::{Report, retry::with_retries};

/// The first line of the output: the traffic, the problem and the patch's length. It is stored as
/// a JSON array.
type OutputHeader = (Traffic, Option<String>, usize);

pub(crate) async fn upload(
    api: &Channel,
    run_id: &str,
    file: Parcel,
    mut from: impl Read,
) -> Result<()> {
    for number in 0.. {
        let mut content = Vec::new();
        from.by_ref()
            .take(TRANSFER_PIECE_BYTES as u64)
            .read_to_end(&mut content)?;
        if content.is_empty() {
            break;
        }
        let request = PutParcelRequest {
            run_id: run_id.into(),
            parcel: file.into(),
            number,
            content,
        };
        with_retries(|| async { api.runs().put_parcel(request.clone()).await }).await?;
    }
    Ok(())
}

/// Downloads into a temporary file with no name, which is empty if the run has no such file.
pub(crate) async fn download(api: &Channel, run_id: &str, file: Parcel) -> Result<File> {
    let mut copy = tempfile::tempfile()?;
    for number in 0.. {
        let request = ReadParcelRequest {
            run_id: run_id.into(),
            parcel: file.into(),
            number,
        };
        let read = || async { api.runs().read_parcel(request.clone()).await };
        let piece = with_retries(read).await?;
        copy.write_all(&piece.content)?;
        if piece.content.len() < TRANSFER_PIECE_BYTES {
            break;
        }
    }
    copy.rewind()?;
    Ok(copy)
}

/// Uploads as much of the diff as fits in one piece.
pub(crate) async fn upload_diff(api: &Channel, run_id: &str, diff: Option<File>) -> Result<()> {
    match diff {
        Some(diff) => {
            upload(
                api,
                run_id,
                Parcel::Diff,
                diff.take(TRANSFER_PIECE_BYTES as u64),
            )
            .await
        }
        None => Ok(()),
    }
}

pub(crate) async fn upload_output(
    api: &Channel,
    run_id: &str,
    traffic: &Traffic,
    problem: Option<&anyhow::Error>,
    patch: &[u8],
) -> Result<()> {
    let problem = problem.map(|problem| format!("{problem:#}"));
    let mut header = serde_json::to_vec(&(traffic, problem, patch.len()))?;
    header.push(b'\n');
    upload(api, run_id, Parcel::Output, header.as_slice().chain(patch)).await
}

/// Downloads the report that a runner stored for an ended run.
pub async fn fetch_output(api: &Channel, run: Run) -> Result<Report> {
    let mut output = BufReader::new(download(api, &run.id, Parcel::Output).await?);
    let mut header = String::new();
    if output.read_line(&mut header)? == 0 {
        let reason = run.stop_reason();
        let problem = anyhow!("the run ended as `{reason}`, with no report from a runner");
        return Ok(Report {
            run,
            problem: Some(problem),
            ..Report::default()
        });
    }
    let (traffic, problem, patch_length): OutputHeader =
        serde_json::from_str(&header).context("the runner's report cannot be read")?;
    let mut patch = Vec::new();
    output.read_to_end(&mut patch)?;
    ensure!(
        patch.len() == patch_length,
        "only part of the run's patch arrived"
    );
    Ok(Report {
        run,
        patch,
        traffic,
        problem: problem.map(anyhow::Error::msg),
        ..Report::default()
    })
}
