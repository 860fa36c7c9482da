//! Runs the commands that the manual shows after a `$`, a page at a time. `scenes.sh` gives each page what it takes for granted.

use std::{fs::File, path::Path};

use crate::{
    agents::reporting_model,
    rig::{PADDOCK, Paddock, ROOT, Repo, provided},
};

fn commands(page: &str) -> Vec<String> {
    let blocks = page
        .split("```console\n")
        .skip(1)
        .filter_map(|rest| rest.split("```").next());
    let joined = blocks.map(|block| block.replace("\\\n", "").replace("\n  do ", "; do "));
    joined
        .flat_map(|block| {
            block
                .lines()
                .filter_map(|line| Some(line.strip_prefix("$ ")?.to_owned()))
                .collect::<Vec<_>>()
        })
        .collect()
}

#[test]
#[ignore = "run with `tests/run manual`"]
fn every_command_in_the_manual_works() {
    let model = reporting_model();
    let mut failures = Vec::new();
    let mut count = 0;
    let path = format!(
        "{}:{}",
        Path::new(PADDOCK).parent().unwrap().display(),
        provided("PADDOCK_TEST_AGENTS_PATH")
    );
    for (page, text) in super::pages() {
        let commands = commands(&text);
        let paddock = Paddock::new();
        let repo = Repo::with_pull_request();
        let name = page.file_stem().unwrap().to_str().unwrap();
        let log = paddock.home.path().join("log");
        if commands.is_empty() || std::env::var("PADDOCK_TEST_PAGE").is_ok_and(|only| only != name)
        {
            continue;
        }
        let mut bash = paddock.program("timeout");
        bash.args([
            "3m",
            "bash",
            &format!("{ROOT}/tests/it/manual/scenes.sh"),
            name,
        ])
        .args(&commands)
        .current_dir(&repo.path);
        bash.envs(std::env::vars().filter(|(name, _)| name.starts_with("PADDOCK_TEST_")))
            .env_remove("PADDOCK_DATA_DIR");
        bash.env("PATH", &path)
            .env("ROOT", ROOT)
            .env("OPENAI_BASE_URL", model.url() + "/v1")
            .env("ANTHROPIC_BASE_URL", model.url());
        let file = File::create(&log).unwrap();
        if !bash
            .stdout(file.try_clone().unwrap())
            .stderr(file)
            .status()
            .unwrap()
            .success()
        {
            failures.push(format!(
                "== {name}\n{}",
                std::fs::read_to_string(log).unwrap()
            ));
        }
        count += commands.len();
    }
    assert!(failures.is_empty() && count > 0, "{}", failures.join("\n"));
}
