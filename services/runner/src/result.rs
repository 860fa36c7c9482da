//! Builds the result that the runs service keeps of a run, within its limits.

use paddock_api::runs::{FileList, ModelFailure, ModelSpend, Provenance, RunResult};
use paddock_gateway::{Spend, Traffic};
use paddock_text::{Secrets, inert_line};
use paddock_workspace::Workspace;

use crate::supervise::Ended;

const MAX_NAMES: usize = 100;
const MAX_NAME: usize = 256;
/// The longest path that Linux has.
const MAX_PLACE: usize = 4096;

/// Untrusted text as one inert line of bounded length. The end of a path says most, so the middle goes.
pub(crate) fn shorten(text: &str) -> String {
    const GAP: &str = "…";
    const HALF: usize = (MAX_NAME - GAP.len()) / 2;
    let line = inert_line(text);
    if line.len() <= MAX_NAME {
        return line.into_owned();
    }
    let start = &line[..line.floor_char_boundary(HALF)];
    let end = &line[line.ceil_char_boundary(line.len() - HALF)..];
    format!("{start}{GAP}{end}")
}

/// The first of `count` paths, masked. `None` if there are none.
pub(crate) fn file_list(
    paths: &[impl AsRef<[u8]>],
    count: u64,
    secrets: &Secrets,
) -> Option<FileList> {
    let names = paths.iter().take(MAX_NAMES);
    let names = names.map(|path| shorten(&String::from_utf8_lossy(&secrets.mask(path.as_ref()))));
    (count > 0).then(|| FileList {
        names: names.collect(),
        count,
    })
}

/// The API's form of a workspace's provenance.
pub fn provenance(of: &paddock_workspace::Provenance) -> Provenance {
    let bounded = |text: &str| text[..text.floor_char_boundary(MAX_PLACE)].to_owned();
    Provenance {
        repository: bounded(&of.repository),
        directory: bounded(&of.directory),
        commit: bounded(&of.commit),
        base: bounded(of.base.as_deref().unwrap_or_default()),
        merge_base: bounded(of.merge_base.as_deref().unwrap_or_default()),
    }
}

/// What is known before the agent starts.
pub(crate) fn at_start(workspace: &Workspace) -> RunResult {
    let withheld = &workspace.withheld_files;
    RunResult {
        provenance: Some(provenance(&workspace.provenance)),
        withheld_files: file_list(withheld, withheld.len() as u64, &Secrets::default()),
        ..RunResult::default()
    }
}

pub(crate) fn at_end(start: RunResult, ended: &Ended) -> RunResult {
    let spend = |spend: &Spend| ModelSpend {
        model: shorten(&spend.model),
        priced: spend.priced,
        calls: spend.calls,
        unmetered_calls: spend.unmetered_calls,
        input_tokens: spend.input_tokens,
        cached_tokens: spend.cached_tokens,
        output_tokens: spend.output_tokens,
        tokens: spend.tokens,
        money_micros: spend.money_micros,
    };
    let failure = |(failure, count): (&String, &u64)| ModelFailure {
        failure: shorten(failure),
        count: *count,
    };
    let Traffic {
        spend: all_spend,
        failures,
        ..
    } = &ended.traffic;
    RunResult {
        spend: all_spend.iter().map(spend).collect(),
        model_failures: failures.iter().map(failure).collect(),
        patch_bytes: ended.patch.content.len() as u64,
        patch_notes: Some(ended.patch.notes.clone()),
        ..start
    }
}
