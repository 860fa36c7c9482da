//! Checks that the repository's generated files match the code that they are generated from.
//!
//! With `PADDOCK_BLESS=1`, the checks rewrite the files instead of failing.

use std::fs;

/// The root of the repository.
pub const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// The line that separates a page's hand-written introduction from its generated part.
const MARKER: &str = "<!-- The rest is generated. -->\n";

/// Asserts that the file at `path`, relative to the repository's root, has exactly this content.
#[track_caller]
pub fn assert_current(path: &str, content: &str) {
    let path = format!("{ROOT}/{path}");
    if std::env::var_os("PADDOCK_BLESS").is_some() {
        fs::write(&path, content).unwrap();
    }
    assert!(
        fs::read_to_string(&path).unwrap() == content,
        "{path} is out of date: rerun with PADDOCK_BLESS=1, and read the diff"
    );
}

/// Asserts that the part of a page after its hand-written introduction is exactly `generated`.
#[track_caller]
pub fn assert_rest_current(path: &str, generated: &str) {
    let page = fs::read_to_string(format!("{ROOT}/{path}")).unwrap();
    let (introduction, _) = page.split_once(MARKER).unwrap();
    assert_current(path, &format!("{introduction}{MARKER}\n{generated}"));
}
