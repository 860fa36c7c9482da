//! Hostile archives, and the limits on what is downloaded and shown.

use serde_json::json;
use tar::EntryType;

use super::{
    change, host, npm_change,
    registry::{PythonFile, gzip, npm_location, tar_header, zip},
    section, show,
};
use crate::{rig::Answer, run::agent};

const MIB: usize = 1 << 20;

/// A tarball of one file of zeros. Its compressed mebibytes are copies of one another.
fn bomb(mebibytes: usize) -> Vec<u8> {
    let header = tar_header(EntryType::Regular, "package/zeros", mebibytes * MIB);
    let zeros = gzip(&vec![0; MIB]).repeat(mebibytes);
    [gzip(header.as_bytes()), zeros].concat()
}

#[test]
fn links_and_paths_that_lead_out_are_only_text() {
    let (paddock, registries) = host();
    let mut tar = tar::Builder::new(Vec::new());
    let mut link = tar_header(EntryType::Symlink, "package/link", 0);
    link.set_link_name("/etc/passwd").unwrap();
    link.set_cksum();
    tar.append(&link, &b""[..]).unwrap();
    for (path, content) in [
        ("package/../../INDEX.txt", "up\n"),
        ("/tmp/absolute", "root\n"),
        ("package/a.js", "first\n"),
        ("other/./a.js", "last\n"),
    ] {
        let header = tar_header(EntryType::Regular, path, content.len());
        tar.append(&header, content.as_bytes()).unwrap();
    }
    let archive = gzip(&tar.into_inner().unwrap());
    let entry = registries.publish_npm_archive("a", "1.0.0", archive);
    let output = show(&paddock, &npm_change(json!({}), json!({"a": entry})), &[]);
    let expected = "npm a 1.0.0: \"link\" is a link or a special file; \
                    \"package/../../INDEX.txt\" leads out of the package; \
                    \"/tmp/absolute\" leads out of the package; \
                    \"a.js\" is in the archive twice, and only the last is shown";
    assert_eq!(section(&output, "Unusual archives"), [expected]);
    output.says("+/etc/passwd\n").says("+last\n");
}

#[test]
fn a_package_that_is_too_large_is_named_and_the_others_are_compared() {
    let (paddock, registries) = host();
    let empty_file = tar_header(EntryType::Regular, "package/a", 0);
    let crowd = gzip(&empty_file.as_bytes().repeat(1_000)).repeat(21);
    let entries = json!({
        "bomb": registries.publish_npm_archive("bomb", "1.0.0", bomb(129)),
        "crowd": registries.publish_npm_archive("crowd", "1.0.0", crowd),
        "junk": registries.publish_npm_archive("junk", "1.0.0", b"junk".into()),
        "long": registries.publish_npm_archive("long", "1.0.0", vec![0; 33 * MIB]),
        "small": registries.publish_npm("small", "1.0.0", &[("a.js", "a\n"), ("b.node", "\0")]),
    });
    let output = show(&paddock, &npm_change(json!({}), entries), &[]);
    let expected = [
        "npm bomb 1.0.0: it unpacks to more than 128 MiB",
        "npm crowd 1.0.0: its archive has more than 20000 entries",
        "npm junk 1.0.0: its archive is damaged",
        "npm long 1.0.0: its download is larger than 32 MiB",
    ];
    assert_eq!(section(&output, "Not compared"), expected);
    let partly = "npm small 1.0.0: 1 file left out, named at the top of 001.diff";
    assert_eq!(section(&output, "Compared in part"), [partly]);
    output.says("\"b.node\": binary").says("+a\n");
}

#[test]
fn the_entries_of_a_wheel_count_together_even_if_they_share_their_bytes() {
    let (paddock, registries) = host();
    let one_entry = zip(&[("zeros", &"\0".repeat(MIB))]);
    let layout = rawzip::ZipArchive::from_slice(&one_entry).unwrap();
    let (rest, end) = one_entry.split_at(layout.eocd_offset() as usize);
    let (data, record) = rest.split_at(layout.directory_offset() as usize);
    let directory = record.repeat(129);
    // The end record has the number of entries twice, and then the directory's size.
    let mut end = end.to_vec();
    end[8..12].copy_from_slice(&[129, 0, 129, 0]);
    end[12..16].copy_from_slice(&(directory.len() as u32).to_le_bytes());
    let wheel = PythonFile {
        name: "a-1-py3-none-any.whl",
        content: [data, &directory, &end].concat(),
    };
    registries.publish_pypi("a", &[&wheel]);
    let repo = change(&[], &[("requirements.txt", "a==1")]);
    let expected = "pypi a 1: it unpacks to more than 128 MiB";
    let output = show(&paddock, &repo, &[]);
    assert_eq!(section(&output, "Not compared"), [expected]);
}

#[test]
fn only_so_many_packages_are_asked_for_and_the_rest_are_named() {
    let (paddock, registries) = host();
    let mut entries = json!({});
    for number in 0..=200 {
        entries[format!("p{number:03}")] = json!({"version": "1.0.0"});
    }
    let output = show(&paddock, &npm_change(json!({}), entries), &[]);
    let missing = section(&output, "Not compared");
    assert_eq!(missing[0], "npm p000 1.0.0: the registry does not have it");
    let last = "npm p200 1.0.0: only 200 packages are compared";
    assert_eq!(missing[200], last);
    assert_eq!(registries.requests().len(), 200);
}

#[test]
fn only_so_many_lockfiles_of_such_a_size_are_read() {
    let (paddock, _registries) = host();
    let repo = change(&[], &[("Cargo.lock", &"\0".repeat(32 * MIB + 1))]);
    repo.commit((100..200).map(|number| (format!("{number}/uv.lock"), "")));
    let expected = [
        r#"Cargo.lock: cannot be read: "it is larger than 32 MiB""#,
        "199/uv.lock: only 100 lockfiles are read",
    ];
    let output = show(&paddock, &repo, &[]);
    assert_eq!(section(&output, "Not compared"), expected);
}

#[test]
fn a_registry_that_stalls_does_not_use_up_the_run() {
    let (paddock, registries) = host();
    let stalled = Answer {
        hang: true,
        ..Answer::plain(200, "start")
    };
    registries.serve(&npm_location("a", "1.0.0"), stalled);
    let repo = npm_change(json!({}), json!({"a": {"version": "1.0.0"}}));
    let output = show(&paddock, &repo, &["--timeout", "24s"]);
    let expected = "npm a 1.0.0: the time limit was reached";
    assert_eq!(section(&output, "Not compared"), [expected]);
}

#[test]
fn if_the_sandbox_fails_the_run_goes_on_and_both_user_and_agent_are_told() {
    let (paddock, registries) = host();
    let entry = registries.publish_npm_archive("a", "1.0.0", bomb(127));
    let repo = npm_change(json!({}), json!({"a": entry}));
    let script = r#"test -z "${PADDOCK_DEPENDENCIES_DIR:-}"; cat "$PADDOCK_TASK_DIR/brief.md" >&2"#;
    let options = ["--base", "main", "--memory", "64MiB"];
    agent(&paddock, &repo, &options, script)
        .exits(0)
        .says("its packages could not be compared")
        .says("packages  could not be compared: it went past its memory limit");
}
