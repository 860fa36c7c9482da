//! The security page lists every way in which text or an effect leaves a run.

use std::{collections::BTreeSet, fs};

use paddock_api::{DESCRIPTORS, gate::GATEWAY_ACTIONS};
use prost_reflect::DescriptorPool;

use super::rows::rows;
use crate::rig::{Client, ROOT};

/// The callers that can carry something out of a run: each kind of run, and the runner, which
/// reports for one.
const CARRIERS: [&str; 6] = [
    "standard",
    "tainted",
    "contained",
    "skill-test",
    "watchdog",
    "runner",
];

/// The messages in which a run's holder passes on what the sandbox produced.
const REPORTS: [&str; 2] = [
    "paddock.runs.v1.FinishRunRequest",
    "paddock.runs.v1.RunResult",
];

/// Each way that the code has, by the name under which the page must list it.
fn ways_in_the_code() -> BTreeSet<String> {
    let mut ways = BTreeSet::new();
    for row in rows() {
        let is_open_to_a_run = row.allowed.iter().any(|caller| CARRIERS.contains(caller));
        if is_open_to_a_run && !Client::only_reads(row.method) {
            ways.insert(row.method.to_owned());
        }
    }
    ways.extend(GATEWAY_ACTIONS.map(str::to_owned));

    let protos = DescriptorPool::decode(DESCRIPTORS).unwrap();
    for report in REPORTS {
        let report = protos.get_message_by_name(report).unwrap();
        ways.extend(report.fields().map(|field| field.name().to_owned()));
    }
    ways.remove("run_id");
    let parcels = protos.get_enum_by_name("paddock.runs.v1.Parcel").unwrap();
    for parcel in parcels.values().filter(|parcel| parcel.number() > 0) {
        ways.insert(parcel.name().to_owned());
    }
    ways
}

/// The names in the last column of the page's table.
fn ways_on_the_page() -> BTreeSet<String> {
    let page = fs::read_to_string(format!("{ROOT}/docs/security.md")).unwrap();
    let section = page
        .split("\n## ")
        .find(|section| section.starts_with("Ways out of a run"))
        .unwrap();
    let mut ways = BTreeSet::new();
    for row in section.lines().filter(|line| line.starts_with('|')) {
        let cells: Vec<_> = row.trim_matches('|').split('|').collect();
        assert!(
            cells.len() == 3 && !cells[1].trim().is_empty(),
            "each way needs what bounds it: {row}"
        );
        ways.extend(cells[2].split('`').skip(1).step_by(2).map(str::to_owned));
    }
    ways
}

#[test]
fn every_way_out_of_a_run_has_its_row_in_the_security_page() {
    let in_the_code = ways_in_the_code();
    let on_the_page = ways_on_the_page();
    let unlisted: Vec<_> = in_the_code.difference(&on_the_page).collect();
    let gone: Vec<_> = on_the_page.difference(&in_the_code).collect();
    assert!(
        unlisted.is_empty() && gone.is_empty(),
        "docs/security.md lacks {unlisted:?}, and still has {gone:?}"
    );
}
