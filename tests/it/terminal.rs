//! How the command line behaves for a person.

use std::os::unix::fs::PermissionsExt;

use crate::rig::{Output, PADDOCK, Paddock, Repo, Terminal};

fn help_on_a_terminal(paddock: &Paddock) -> String {
    let command = paddock.command(&["card", "accept", "--help"]);
    Terminal::start(command).until("paddock card accept ID")
}

#[test]
fn help_has_examples_and_has_colour_only_where_it_is_wanted() {
    let mut paddock = Paddock::new();
    paddock.set("TERM", "xterm");
    assert!(help_on_a_terminal(&paddock).contains('\x1b'));
    assert!(!paddock.run(&["--help"]).exits(0).stdout.contains('\x1b'));
    paddock.set("NO_COLOR", 1);
    assert!(!help_on_a_terminal(&paddock).contains('\x1b'));
    paddock.run(&["card", "acept"]).exits(2).says("'accept'");
}

#[test]
fn bash_completes_commands_and_options() {
    let complete = r#"eval "$("$0" completions bash)"; COMP_WORDS=(paddock "$@") COMP_CWORD=$#
        _paddock paddock "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}""#;
    let paddock = Paddock::new();
    for (typed, offered) in [
        (&["rev"][..], "review\n"),
        (&["issue", "done", "--verd"], "--verdict\n"),
    ] {
        let output = paddock
            .program("bash")
            .args(["-c", complete, PADDOCK])
            .args(typed)
            .output()
            .unwrap();
        assert_eq!(Output::from(output).exits(0).stdout, offered);
    }
}

#[test]
fn slow_work_says_what_it_is() {
    let paddock = Paddock::new();
    let repo = Repo::with_pull_request();
    let server = paddock.file("slow", "#!/bin/sh\nexec sleep 5\n");
    let server = paddock.home.path().join(server);
    std::fs::set_permissions(&server, std::fs::Permissions::from_mode(0o755)).unwrap();
    let config = serde_json::json!({"mcpServers": {"slow": {"command": server}}});
    let config = paddock.file("mcp.json", config.to_string());
    let command = paddock.command(&["run", "--repo", repo.arg(), "--mcp", config, "--", "true"]);
    Terminal::start(command).until("starting the MCP servers…");
}
