//! Runs the commands that the manual shows after a `$`, one page at a time.
//!
//! `scenes.sh` sets up whatever each page assumes. `PADDOCK_TEST_PAGE=NAME` runs only that page.

use std::{
    env,
    fs::{self, File},
    path::Path,
};

use super::pages::Page;
use crate::{
    agents::reporting_model,
    rig::{PADDOCK, Paddock, ROOT, Repo, provided},
};

/// The commands in a page's `console` blocks, each joined into one line.
fn commands_of(page: &Page) -> Vec<String> {
    let mut commands = Vec::new();
    for block in page.code_blocks("console") {
        let joined = block.replace("\\\n", "").replace("\n  do ", "; do ");
        for line in joined.lines() {
            if let Some(command) = line.strip_prefix("$ ") {
                commands.push(command.to_owned());
            }
        }
    }
    commands
}

/// Runs a page's commands in a fresh home directory and repository. The error is their output.
fn run_page(name: &str, commands: &[String], model_url: &str) -> Result<(), String> {
    let paddock = Paddock::new();
    let repo = Repo::with_pull_request();
    let search_path = format!(
        "{}:{}",
        Path::new(PADDOCK).parent().unwrap().display(),
        provided("PADDOCK_TEST_AGENTS_PATH")
    );
    let script = format!("{ROOT}/tests/it/manual/scenes.sh");
    let log_path = paddock.home.path().join("log");
    let log = File::create(&log_path).unwrap();

    let status = paddock
        .program("timeout")
        .args(["3m", "bash", &script, name])
        .args(commands)
        .current_dir(&repo.path)
        .envs(env::vars().filter(|(variable, _)| variable.starts_with("PADDOCK_TEST_")))
        .env_remove("PADDOCK_DATA_DIR")
        .env("PATH", search_path)
        .env("ROOT", ROOT)
        .env("OPENAI_BASE_URL", format!("{model_url}/v1"))
        .env("ANTHROPIC_BASE_URL", model_url)
        .stdout(log.try_clone().unwrap())
        .stderr(log)
        .status()
        .unwrap();
    if status.success() {
        Ok(())
    } else {
        Err(fs::read_to_string(log_path).unwrap())
    }
}

#[test]
#[ignore = "run with `tests/run manual`"]
fn every_command_in_the_manual_works() {
    let model = reporting_model();
    let only_page = env::var("PADDOCK_TEST_PAGE").ok();
    let mut failures = Vec::new();
    let mut commands_run = 0;
    for page in Page::all() {
        let commands = commands_of(&page);
        let is_selected = only_page.as_ref().is_none_or(|only| only == page.name());
        if commands.is_empty() || !is_selected {
            continue;
        }
        if let Err(output) = run_page(page.name(), &commands, &model.url()) {
            failures.push(format!("== {}\n{output}", page.name()));
        }
        commands_run += commands.len();
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(commands_run > 0, "no page with commands was selected");
}
