//! Files in the repository that are made from the code. With `PADDOCK_BLESS=1`, they are rewritten.

use std::fs;

pub const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const MARK: &str = "<!-- The rest is generated. -->\n";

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

/// For a page whose beginning is written by hand.
#[track_caller]
pub fn assert_rest_current(path: &str, rest: &str) {
    let page = fs::read_to_string(format!("{ROOT}/{path}")).unwrap();
    assert_current(
        path,
        &format!("{}{MARK}\n{rest}", page.split_once(MARK).unwrap().0),
    );
}
