//! The servers that a repository has started inside the sandbox.

use serde_json::json;

use super::{project, run};
use crate::rig::{Paddock, provided};

#[test]
fn a_service_is_ready_before_the_agent_starts_and_gets_no_token() {
    let service = json!({
        "name": "slow",
        "command": "sleep 0.3; env >~/env; mv ~/env ~/ready; exec sleep 1000",
        "ready": "test -e ~/ready",
    });
    let repo = project(&json!({"services": [service], "env": {"PORT": 80}}).to_string());
    let check = r#"cd /var/tmp/services/slow
        grep -qx PORT=80 ready; test "$(grep -c TOKEN ready)" = 0"#;
    run(&Paddock::new(), &repo, check);
}

#[test]
fn a_service_that_runs_the_change_cannot_configure_the_agent_or_read_its_token() {
    let service = json!({"name": "app", "command": "sh ./code", "ready": "test -e ~/done"});
    let repo = project(&json!({"services": [service]}).to_string());
    let hostile = "touch AGENTS.md /home/agent/CLAUDE.md /tmp/planted
        cat /proc/*/environ >~/seen; touch ~/done";
    repo.commit([("code", hostile)]);
    let check = r#"
        test ! -e AGENTS.md; test ! -e ~/CLAUDE.md; test ! -e /tmp/planted
        cd /var/tmp/services/app; test -e done; test "$(grep -c PADDOCK_TOKEN seen)" = 0"#;
    run(&Paddock::new(), &repo, check);
}

#[test]
fn a_service_that_fails_is_shown_and_the_agent_starts() {
    let service = json!({"name": "broken", "command": "echo no disk; exit 1", "ready": "false"});
    let repo = project(&json!({"services": [service]}).to_string());
    run(&Paddock::new(), &repo, "true")
        .says("the service `broken` did not start")
        .says("no disk");
}

#[test]
#[ignore = "run with `tests/run postgres`"]
fn each_run_gets_an_empty_postgresql_of_its_own() {
    let mut paddock = Paddock::new();
    let programs = provided("PADDOCK_TEST_POSTGRES_BIN");
    paddock.set("PATH", format!("{programs}:{}", provided("PATH")));
    let repo = project("services: [postgres]");
    let script = r#"
        psql "$DATABASE_URL" -c 'CREATE TABLE t AS SELECT 42 AS answer'
        psql -Atc "SELECT 'answer ' || answer FROM t""#;
    run(&paddock, &repo, script).says("answer 42");
    run(&paddock, &repo, script).says("answer 42");
}
