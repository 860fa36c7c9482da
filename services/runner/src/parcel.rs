//! Sends and fetches what travels between `paddock run` and a runner elsewhere.

use std::io::{BufRead, Read, Seek, Write};

use anyhow::{Context, Result, anyhow};
use paddock_api::{
    Channel,
    bounds::PARCEL_PIECE,
    runs::{Parcel, PutParcelRequest, ReadParcelRequest, Run},
};
use paddock_gateway::Traffic;

use crate::{Report, patiently, supervise::Ended};

pub async fn put(api: &Channel, run_id: &str, parcel: Parcel, mut from: impl Read) -> Result<()> {
    for number in 0.. {
        let mut content = Vec::new();
        if from
            .by_ref()
            .take(PARCEL_PIECE as u64)
            .read_to_end(&mut content)?
            == 0
        {
            break;
        }
        let request = PutParcelRequest {
            run_id: run_id.into(),
            parcel: parcel.into(),
            number,
            content,
        };
        patiently(|| {
            let mut runs = api.runs();
            let request = request.clone();
            async move { runs.put_parcel(request).await }
        })
        .await?;
    }
    Ok(())
}

pub async fn put_diff(api: &Channel, run_id: &str, diff: Option<std::fs::File>) -> Result<()> {
    let Some(diff) = diff else { return Ok(()) };
    put(api, run_id, Parcel::Diff, diff.take(PARCEL_PIECE as u64)).await
}

/// Into a file with no name, which is empty if there is no such parcel.
pub async fn fetch(api: &Channel, run_id: &str, parcel: Parcel) -> Result<std::fs::File> {
    let mut file = tempfile::tempfile()?;
    for number in 0.. {
        let request = ReadParcelRequest {
            run_id: run_id.into(),
            parcel: parcel.into(),
            number,
        };
        let piece = patiently(|| {
            let mut runs = api.runs();
            let request = request.clone();
            async move { runs.read_parcel(request).await }
        })
        .await?;
        file.write_all(&piece.content)?;
        if piece.content.len() < PARCEL_PIECE {
            break;
        }
    }
    file.rewind()?;
    Ok(file)
}

/// One line of JSON, and then the patch.
pub async fn put_output(api: &Channel, run_id: &str, ended: &Ended) -> Result<()> {
    let head = serde_json::to_vec(&(
        &ended.traffic,
        ended.problem.as_ref().map(|problem| format!("{problem:#}")),
        ended.patch.content.len(),
    ))?;
    put(
        api,
        run_id,
        Parcel::Output,
        (&head[..])
            .chain(&b"\n"[..])
            .chain(&ended.patch.content[..]),
    )
    .await
}

pub async fn fetch_output(api: &Channel, run: Run) -> Result<Report> {
    let mut file = std::io::BufReader::new(fetch(api, &run.id, Parcel::Output).await?);
    let mut head = String::new();
    let mut patch = Vec::new();
    if file.read_line(&mut head)? == 0 {
        let problem = Some(anyhow!(
            "the run ended as `{}`, with no report from a runner",
            run.stop_reason()
        ));
        return Ok(Report {
            run,
            patch,
            problem,
            ..Report::default()
        });
    }
    let (traffic, problem, length): (Traffic, Option<String>, usize) =
        serde_json::from_str(&head).context("the runner's report cannot be read")?;
    anyhow::ensure!(
        file.read_to_end(&mut patch)? == length,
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
