//! Keeps the manual true.

use std::fs;

use paddock_api::Error;
use paddock_trust::Reason;
use strum::IntoEnumIterator;

use crate::rig::assert_current;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

#[test]
fn every_reason_is_in_the_manual() {
    let page = fs::read_to_string(format!("{ROOT}/docs/errors.md")).unwrap();
    let preface = page.split("| Reason |").next().unwrap();
    let row = |reason| {
        format!(
            "| `{reason}` | {:?} | {} |\n",
            tonic::Status::from(Error::plain(reason)).code(),
            Reason::meaning(reason)
        )
    };
    assert_current(
        "docs/errors.md",
        &format!(
            "{preface}| Reason | Code | Meaning |\n|---|---|---|\n{}",
            Reason::iter().map(row).collect::<String>()
        ),
    );
}
