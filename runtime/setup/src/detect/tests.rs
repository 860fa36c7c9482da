use paddock_config::RepositoryFile;

use super::*;

const WITH_TESTS: &str = r#"{"scripts": {"test": "vitest"}}"#;

/// What `paddock init` writes for these files, on a host that lacks the `missing` programs.
fn detected(files: &[(&str, &str)], missing: &[&str]) -> RepositoryFile {
    let root = tempfile::tempdir().unwrap();
    for (name, content) in files {
        std::fs::write(root.path().join(name), content).unwrap();
    }
    let project = Project {
        root: root.path(),
        submodules: &[],
        is_installed: &|program| !missing.contains(&program),
    };
    RepositoryFile::parse(&file_text(&project.recipes(), None)).unwrap()
}

#[test]
fn the_lockfile_chooses_the_package_manager() {
    for (lockfile, setup, test) in [
        ("README", "npm install", "npm test"),
        ("package-lock.json", "npm ci", "npm test"),
        (
            "pnpm-lock.yaml",
            "pnpm install --frozen-lockfile",
            "pnpm test",
        ),
        ("yarn.lock", "yarn install --frozen-lockfile", "yarn test"),
    ] {
        let build = detected(&[("package.json", WITH_TESTS), (lockfile, "")], &[]).build;
        let install = format!("\n{setup} || {setup} --ignore-scripts");
        assert!(build.setup.ends_with(&install), "{build:?}");
        assert_eq!(build.test, test);
        assert_eq!(build.registries, ["npm"]);
    }
}

#[test]
fn a_package_manager_that_the_host_lacks_is_installed_or_replaced() {
    let files = [("package.json", WITH_TESTS), ("pnpm-lock.yaml", "")];
    let build = detected(&files, &["pnpm"]).build;
    assert!(build.setup.starts_with("npm install --global"), "{build:?}");

    let manifest = "[project]\nname = 'a'\n[dependency-groups]\ndocs = []\ntest = []\n";
    let files = [
        ("pyproject.toml", manifest),
        ("uv.lock", "name = \"pytest\""),
    ];
    assert_eq!(
        detected(&files, &[]).build.setup,
        "uv sync --frozen --group test"
    );
    let setup = detected(&files, &["uv"]).build.setup;
    assert!(setup.contains("--group test\n"), "{setup}");
    assert!(setup.ends_with("--editable ."), "{setup}");
}

#[test]
fn several_projects_share_one_file() {
    let files = [
        ("Cargo.toml", ""),
        ("go.mod", ""),
        ("package.json", "not JSON"),
    ];
    let build = detected(&files, &[]).build;
    assert_eq!(build.registries, ["npm", "crates", "go"]);
    assert_eq!(
        build.test,
        "cargo test --workspace --offline\ngo test ./..."
    );
}

#[test]
fn settings_alone_make_no_project() {
    let file = detected(&[("pyproject.toml", "[tool.ruff]\n")], &[]);
    assert_eq!(file, RepositoryFile::default());
}

#[test]
fn pytest_leaves_out_the_submodules_whose_paths_are_plain() {
    let root = tempfile::tempdir().unwrap();
    std::fs::write(root.path().join("setup.py"), "").unwrap();
    let project = Project {
        root: root.path(),
        submodules: &["vendor/suite".into(), "a;reboot".into(), "b #c".into()],
        is_installed: &|_| true,
    };
    let test = project.recipes().remove(0).test.unwrap();
    assert_eq!(test, ".venv/bin/python -m pytest --ignore=vendor/suite");
}
