//! Tells the tests where Cargo puts the `paddock` binary, which belongs to another package.
//! `rig/binary.rs` checks that the binary is there and up to date.

use std::{env, error::Error, path::PathBuf};

fn main() -> Result<(), Box<dyn Error>> {
    // As in `target/debug/build/paddock-tests-HASH/out`.
    let out_dir = PathBuf::from(env::var("OUT_DIR")?);
    let profile_dir = out_dir
        .ancestors()
        .nth(3)
        .ok_or("OUT_DIR is not inside a target directory")?;
    let binary = profile_dir.join("paddock");
    println!("cargo::rustc-env=PADDOCK_BINARY={}", binary.display());
    println!("cargo::rerun-if-changed=build.rs");
    Ok(())
}
