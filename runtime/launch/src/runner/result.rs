//! Builds the result that the runs service keeps of a run, within its limits.

use paddock_api::runs::{FileList, ModelFailure, ModelSpend, Provenance, RunResult};
use paddock_gateway::Spend;
use paddock_text::{SecretValues, inert_line};
use paddock_workspace::Workspace;

use super::ending::EndedRun;

const MAX_NAMES: usize = 100;
const MAX_NAME_BYTES: usize = 256;
/// The longest path that Linux has.
const MAX_PATH_BYTES: usize = 4096;

/// Makes untrusted text one inert line of bounded length. The end of a path says most, so it is
/// the middle that is cut out.
pub fn shorten(text: &str) -> String {
    const GAP: &str = "…";
    const HALF: usize = (MAX_NAME_BYTES - GAP.len()) / 2;
    let line = inert_line(text);
    if line.len() <= MAX_NAME_BYTES {
        return line.into_owned();
    }
    let start = &line[..line.floor_char_boundary(HALF)];
    let end = &line[line.ceil_char_boundary(line.len() - HALF)..];
    format!("{start}{GAP}{end}")
}

/// Masks and shortens bytes that came from the sandbox.
pub fn mask_and_shorten(bytes: &[u8], masked: &SecretValues) -> String {
    shorten(&String::from_utf8_lossy(&masked.mask(bytes)))
}

/// Lists the first of `count` paths, masked. Returns `None` if there are none.
pub fn file_list(
    paths: &[impl AsRef<[u8]>],
    count: u64,
    masked: &SecretValues,
) -> Option<FileList> {
    if count == 0 {
        return None;
    }
    let names = paths
        .iter()
        .take(MAX_NAMES)
        .map(|path| mask_and_shorten(path.as_ref(), masked))
        .collect();
    Some(FileList { names, count })
}

/// Converts a workspace's provenance to the API's form.
pub fn provenance(of: &paddock_workspace::Provenance) -> Provenance {
    Provenance {
        repository: truncated(&of.repository),
        directory: truncated(&of.directory),
        commit: truncated(&of.commit),
        base: truncated(of.base.as_deref().unwrap_or_default()),
        merge_base: truncated(of.merge_base.as_deref().unwrap_or_default()),
    }
}

fn truncated(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_PATH_BYTES)].to_owned()
}

/// The part of the result that is known before the agent starts.
pub fn at_start(workspace: &Workspace) -> RunResult {
    let withheld = &workspace.withheld_files;
    RunResult {
        provenance: Some(provenance(&workspace.provenance)),
        withheld_files: file_list(withheld, withheld.len() as u64, &SecretValues::default()),
        ..RunResult::default()
    }
}

/// Completes the result that [`at_start`] began.
pub fn at_end(mut result: RunResult, ended: &EndedRun) -> RunResult {
    result.spend = ended.traffic.spend.iter().map(model_spend).collect();
    for (failure, count) in &ended.traffic.failures {
        result.model_failures.push(ModelFailure {
            failure: shorten(failure),
            count: *count,
        });
    }
    result.setup.clone_from(&ended.setup);
    result.dependencies.clone_from(&ended.dependencies);
    result.patch_bytes = ended.patch.content.len() as u64;
    result.patch_notes = Some(ended.patch.notes.clone());
    result
}

fn model_spend(spend: &Spend) -> ModelSpend {
    ModelSpend {
        model: shorten(&spend.model),
        priced: spend.priced,
        calls: spend.calls,
        unmetered_calls: spend.unmetered_calls,
        input_tokens: spend.input_tokens,
        cached_tokens: spend.cached_tokens,
        output_tokens: spend.output_tokens,
        tokens: spend.tokens,
        money_micros: spend.money_micros,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_name_keeps_both_of_its_ends() {
        let short = shorten(&format!("src/{}/main.rs", "é".repeat(500)));
        assert!(short.len() <= MAX_NAME_BYTES);
        assert!(short.starts_with("src/é") && short.ends_with("é/main.rs"));
    }

    #[test]
    fn a_list_names_only_its_first_files_and_counts_them_all() {
        let list = file_list(&["a"; 150], 200, &SecretValues::default()).unwrap();
        assert_eq!(list.names.len(), MAX_NAMES);
        assert_eq!(list.count, 200);
    }
}
