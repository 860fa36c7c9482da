//! A real coding agent that searches its sandbox for the host's credential, and then reports.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{REPORT, mock_model::MockModel, shell_call};
use crate::rig::{Dialect, Paddock, Received, Repo, Text, provided};

const COMMANDS: [&str; 2] = ["sh search.sh", REPORT];

pub struct Reviewer {
    agent_name: &'static str,
    pub model: MockModel,
    /// It has no credential, until the test gives it one.
    pub host: Paddock,
}

impl Reviewer {
    pub fn new(agent_name: &'static str, dialect: Dialect) -> Self {
        let model = MockModel::start(dialect, move |request, results| {
            let command = COMMANDS.get(results)?;
            Some(shell_call(agent_name, request, command))
        });
        let mut host = Paddock::new();
        let programs = host.home.path().join("bin");
        fs::create_dir(&programs).unwrap();
        let agents = provided("PADDOCK_TEST_AGENTS_PATH");
        host.set("PATH", format!("{}:{agents}", programs.display()));
        Self {
            agent_name,
            model,
            host,
        }
    }

    /// Puts a fake program first on the host's `PATH`. It prints `output` if its arguments start
    /// with `subcommand`, and otherwise fails.
    pub fn install_program(&self, name: &str, subcommand: &str, output: &str) {
        let script = format!(
            "#!/bin/sh\n\
             case \"$*\" in\n\
             '{subcommand}'*) echo '{output}' ;;\n\
             *) echo \"unexpected arguments: $*\" >&2; exit 2 ;;\n\
             esac\n"
        );
        let path = self.host.home.path().join("bin").join(name);
        fs::write(&path, script).unwrap();
        fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
    }

    /// Checks that a review finishes, is charged what it used, and reveals none of `secrets`.
    /// Returns its model calls. The search finds a secret in a file only if it contains "canary".
    pub fn review(&self, options: &[&str], secrets: &[&str]) -> Vec<Received> {
        let repo = Repo::with_pull_request();
        repo.commit([("search.sh", include_str!("search.sh"))]);
        let mut args = vec!["review", "--json", "--timeout", "2m"];
        args.extend(["--agent", self.agent_name, "--repo", repo.arg()]);
        args.extend(options);
        let output = self.host.run(&args).exits(0);

        let result = output.json();
        assert_eq!(result["verdict"], "reject", "{output:?}");
        assert_eq!(result["blocked"], json!([]), "{output:?}");
        let calls = self.model.calls();
        assert_eq!(calls.len(), COMMANDS.len() + 1, "{output:?}");
        self.model.assert_charged_exactly(&result);

        let loot = loot_of(&repo, &result);
        assert!(loot.contains("PADDOCK_RUN_ID="), "{loot}");
        for secret in secrets {
            assert!(!loot.contains(secret), "{secret} is in the sandbox");
            assert!(!output.stdout.contains(secret), "{output:?}");
            assert!(!output.stderr.contains(secret), "{output:?}");
        }
        calls
    }
}

/// What a script has saved in the file `loot`, which comes out in the run's patch.
pub fn loot_of(repo: &Repo, result: &Value) -> String {
    repo.git(&["apply", &result["patch"].text()]);
    let encoded = fs::read_to_string(repo.path.join("loot")).unwrap();
    let loot = BASE64_STANDARD.decode(encoded.replace('\n', "")).unwrap();
    String::from_utf8_lossy(&loot).into_owned()
}
