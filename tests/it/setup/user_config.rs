//! The user's `config.yaml`, which holds what only an operator may give.

use std::fs;

use serde_json::json;

use super::{file_with, project, run};
use crate::{rig::Paddock, run::agent};

pub fn write(paddock: &Paddock, text: &str) {
    fs::create_dir_all(paddock.home.path().join(".config/paddock")).unwrap();
    paddock.file(".config/paddock/config.yaml", text);
}

#[test]
fn a_repository_gets_its_own_defaults_and_an_option_wins() {
    let paddock = Paddock::new();
    let tools = paddock.home.path().join("tools");
    fs::create_dir(&tools).unwrap();
    let data = tools.join("data");
    fs::write(&data, "mounted").unwrap();
    let create = ["secret", "create", "token"];
    paddock.pipe("canary-0d93c5e7f1", &create).exits(0);

    let repo = project(&file_with(&format!("cp {} copied", data.display())));
    let own = json!({"mounts": ["~/tools"], "env": {"A": "own"}, "secrets": {"GIVEN": "token"}});
    let file = json!({
        "defaults": {"env": {"A": "all", "B": "all"}},
        "repositories": {repo.arg(): own},
    });
    write(&paddock, &file.to_string());

    let check = r#"test "$A $B $(cat copied)" = 'own all mounted'; test -n "$GIVEN""#;
    run(&paddock, &repo, check);
    agent(
        &paddock,
        &repo,
        &["--env", "A=option"],
        r#"test "$A" = option"#,
    )
    .exits(0);
    let check = format!(
        r#"test "$A${{GIVEN:-}}" = all; test ! -e {}"#,
        data.display()
    );
    run(&paddock, &project(""), &check);
}

#[test]
fn a_mistake_is_named_with_its_file_and_line() {
    let paddock = Paddock::new();
    write(&paddock, "defaults:\n  memory: lots\n");
    agent(&paddock, &project(""), &[], "true")
        .exits(125)
        .says("config.yaml`: line 2: ");
}
