//! Each fixture was written by its package manager. Its name has the version of its format.

use super::*;
use crate::package::Source;

const NPM_1: &str = include_str!("../../fixtures/npm-1.json");
const NPM_2: &str = include_str!("../../fixtures/npm-2.json");
const NPM_3: &str = include_str!("../../fixtures/npm-3.json");
const PNPM_5: &str = include_str!("../../fixtures/pnpm-5.yaml");
const PNPM_6: &str = include_str!("../../fixtures/pnpm-6.yaml");
const PNPM_9: &str = include_str!("../../fixtures/pnpm-9.yaml");
const YARN_1: &str = include_str!("../../fixtures/yarn-1.txt");
const YARN_4: &str = include_str!("../../fixtures/yarn-4.yaml");
const UV: &str = include_str!("../../fixtures/uv-1.toml");
const POETRY: &str = include_str!("../../fixtures/poetry-2.toml");
const REQUIREMENTS: &str = include_str!("../../fixtures/uv-export.txt");
const CARGO: &str = include_str!("../../fixtures/cargo-4.toml");

/// One line for each package that is not in a directory, and for each directive.
fn lines(format: Format, content: impl AsRef<[u8]>) -> Vec<String> {
    let lockfile = format.parse(content.as_ref()).unwrap();
    let mut lines = Vec::new();
    for package in lockfile.packages {
        let mut line = format!("{} {}", package.name, package.version);
        if let Some(alias) = package.alias {
            line += &format!(" as {alias}");
        }
        match package.source {
            Source::Directory(_) => continue,
            Source::Other(place) => line += &format!(" from {place}"),
            Source::Registry => {}
        }
        lines.push(line);
    }
    lines.extend(lockfile.directives);
    lines
}

#[track_caller]
fn assert_reads(format: Format, text: &str, expected: &[&str]) {
    assert_eq!(lines(format, text), expected);
    let lockfile = format.parse(text.as_bytes()).unwrap();
    for package in &lockfile.packages {
        assert!(package.source != Source::Registry || !package.hashes.is_empty());
    }
    let from_windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    assert_eq!(format.parse(from_windows.as_bytes()).unwrap(), lockfile);
    let utf16 = from_windows.encode_utf16().flat_map(u16::to_le_bytes);
    assert_eq!(format.parse(&Vec::from_iter(utf16)).unwrap(), lockfile);
}

#[track_caller]
fn assert_has(format: Format, text: &str, expected: &str) {
    let lines = lines(format, text);
    assert!(lines.iter().any(|line| line == expected), "{lines:#?}");
}

#[test]
fn npm_and_yarn_give_an_alias_its_published_name() {
    let expected = ["@types/ms 0.7.34", "cookie 0.7.0 as biscuit", "ms 2.1.3"];
    for text in [NPM_1, NPM_2, NPM_3] {
        assert_reads(Format::Npm, text, &expected);
    }
    assert_reads(Format::Yarn, YARN_1, &expected);
    let local = "local 1.0.0 from file:./local#./local::hash=cb25a5&locator=app%40workspace%3A.";
    let with_local = [expected[0], expected[1], local, expected[2]];
    assert_reads(Format::Yarn, YARN_4, &with_local);
}

#[test]
fn pnpm_is_read_in_each_version_and_without_peers() {
    let expected = ["@types/ms 0.7.34", "cookie 0.7.0", "ms 2.1.3"];
    for text in [PNPM_5, PNPM_6, PNPM_9] {
        assert_reads(Format::Pnpm, text, &expected);
    }
    let with_peer = PNPM_5.replace("/ms/2.1.3:", "/ms/2.1.3_@a+b@1.0.0:");
    assert_reads(Format::Pnpm, &with_peer, &expected);
    let with_peer = PNPM_6.replace("/ms@2.1.3:", "/ms@2.1.3(@a/b@1.0.0):");
    assert_reads(Format::Pnpm, &with_peer, &expected);
}

#[test]
fn pythons_three_formats_agree() {
    let expected = ["six 1.16.0", "typing-extensions 4.12.2"];
    assert_reads(Format::Uv, UV, &expected);
    assert_reads(Format::Poetry, POETRY, &expected);
    assert_reads(Format::Requirements, REQUIREMENTS, &expected);
    let poetry = Format::Poetry.parse(POETRY.as_bytes()).unwrap();
    let exported = Format::Requirements.parse(REQUIREMENTS.as_bytes());
    assert_eq!(poetry.packages, exported.unwrap().packages);
}

#[test]
fn cargo_has_one_public_registry() {
    assert_reads(Format::Cargo, CARGO, &["itoa 1.0.10"]);
    let git = "git+https://a.example/itoa#00";
    let moved = CARGO.replace("registry+https://github.com/rust-lang/crates.io-index", git);
    assert_has(Format::Cargo, &moved, &format!("itoa 1.0.10 from {git}"));
}

#[test]
fn the_url_of_another_package_on_the_registry_is_another_source() {
    let own = "https://registry.npmjs.org/ms/-/ms-2.1.3.tgz";
    let other = "https://registry.npmjs.org/evil/-/evil-2.1.3.tgz";
    let expected = format!("ms 2.1.3 from {other}");
    assert_has(Format::Npm, &NPM_2.replace(own, other), &expected);
    let with_hash = format!("{own}#574c8138ce1d2b5861f0b44579dbadd60c6615b2");
    assert_has(Format::Yarn, &YARN_1.replace(&with_hash, other), &expected);
    let tarball = format!("{{tarball: '{other}', integrity:");
    let pnpm = PNPM_9.replace("{integrity:", &tarball);
    assert_has(Format::Pnpm, &pnpm, &expected);

    let uv = UV.replace("six-1.16.0-py2", "evil-1.16.0-py2");
    assert!(lines(Format::Uv, uv)[0].ends_with("/evil-1.16.0-py2.py3-none-any.whl"));
}

#[test]
fn other_registries_and_repositories_are_other_sources() {
    let outside = r#"{"packages": {"lib": {"version": "1", "resolved": "u"}}}"#;
    assert_has(Format::Npm, outside, "lib 1 from u");
    let bundled = r#"{"dependencies": {"a": {"version": "1", "resolved": false}}}"#;
    assert_has(Format::Npm, bundled, "a 1");
    let disguised = "packages: {a@1: {resolution: {tarball: 'file:logo.png'}}}";
    assert_has(Format::Pnpm, disguised, "a 1 from file:logo.png");
    let uv = UV.replace("pypi.org", "a.example");
    assert_has(Format::Uv, &uv, "six 1.16.0 from https://a.example/simple");
    let git = "[package.source]\ntype = 'git'\nurl = 'u'\nresolved_reference = '00'\n[metadata]";
    let poetry = POETRY.replace("[metadata]", git);
    assert_has(
        Format::Poetry,
        &poetry,
        "typing-extensions 4.12.2 from u#00",
    );
    let archive = "npm:2.1.3::__archiveUrl=u";
    let yarn = YARN_4.replace("n: \"ms@npm:2.1.3", &format!("n: \"ms@{archive}"));
    assert_has(Format::Yarn, &yarn, &format!("ms 2.1.3 from {archive}"));
}

#[test]
fn a_yarn_file_that_could_be_read_in_two_ways_is_refused() {
    let run_together = YARN_1.replace("\n\nms@", "\nms@");
    let second_url = format!("{YARN_1}  resolved u\n");
    let yaml_for_yarn_1 = format!("{YARN_4}  resolved: u\n");
    let no_metadata = "a@1: {version: '1', resolution: 'a@npm:1'}".to_owned();
    let indented = format!("# no yarn lockfile v1\n {no_metadata}");
    for text in [
        run_together,
        second_url,
        yaml_for_yarn_1,
        no_metadata,
        indented,
    ] {
        assert!(Format::Yarn.parse(text.as_bytes()).is_err(), "{text}");
    }
}

#[test]
fn no_line_of_a_requirements_file_is_passed_over() {
    let text = "A_b[x]==1.0 # pinned\nc>=2\nd @ https://a.example/d.zip\n# note\re==3\n\
                # note \\\nf==4\n--extra-index-url https://a.example\ng==5 --global-option x\n";
    let expected = [
        "a-b 1.0",
        "c >=2",
        "d  from https://a.example/d.zip",
        "e 3",
        "f 4",
        "--extra-index-url https://a.example",
        "g==5 --global-option x",
    ];
    assert_eq!(lines(Format::Requirements, text), expected);
    assert_has(Format::Requirements, "a==1\n-i u", "a 1 from u");
    let hidden = b"# coding: utf-7\n# +AAo-a==1";
    assert!(Format::Requirements.parse(hidden).is_err());
}

#[test]
fn lockfiles_are_known_by_their_names_at_any_depth() {
    for (path, expected) in [
        ("a/b/npm-shrinkwrap.json", Some(Format::Npm)),
        ("fuzz/Cargo.lock", Some(Format::Cargo)),
        ("requirements-dev.txt", Some(Format::Requirements)),
        ("requirements/test.txt", Some(Format::Requirements)),
        ("requirements.md", None),
        ("my-yarn.lock", None),
    ] {
        assert_eq!(Format::of(path), expected, "{path}");
    }
}

#[test]
fn a_file_with_no_hash_makes_an_entry_another() {
    let url = "https://files.pythonhosted.org/packages/00/six-1.16.0-py3-none-any.whl";
    let added = UV.replacen("wheels = [", &format!("wheels = [{{ url = '{url}' }},"), 1);
    let parse = |text: &str| Format::Uv.parse(text.as_bytes()).unwrap();
    assert_ne!(parse(&added), parse(UV));
}
