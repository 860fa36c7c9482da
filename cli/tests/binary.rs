//! Cargo builds a package's binary for `cargo test` only if the package has an integration test.
//! The `tests` crate runs the binary that this one causes to be built.

use std::process::Command;

#[test]
fn the_binary_reports_its_version() {
    let output = Command::new(env!("CARGO_BIN_EXE_paddock"))
        .arg("--version")
        .output()
        .unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    assert_eq!(
        printed.trim(),
        concat!("paddock ", env!("CARGO_PKG_VERSION"))
    );
}
