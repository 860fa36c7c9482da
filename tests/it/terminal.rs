//! How the command line behaves for a person.

use std::os::unix::fs::PermissionsExt;

use crate::rig::{Output, PADDOCK, Paddock, Repo, Screen};

#[test]
fn help_has_examples_and_has_colour_only_where_it_is_wanted() {
    let mut paddock = Paddock::new();
    paddock.set("TERM", "xterm");
    let help = |paddock: &Paddock| {
        Screen::start(paddock.command(&["card", "accept", "--help"]))
            .until("paddock card accept ID")
    };
    assert!(help(&paddock).contains('\x1b'));
    assert!(!paddock.run(&["--help"]).exits(0).stdout.contains('\x1b'));
    assert!(!help(paddock.set("NO_COLOR", 1)).contains('\x1b'));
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
    let server = paddock
        .home
        .path()
        .join(paddock.file("slow", "#!/bin/sh\nexec sleep 5\n"));
    std::fs::set_permissions(&server, std::fs::Permissions::from_mode(0o755)).unwrap();
    let config = paddock.file(
        "mcp.json",
        serde_json::json!({"mcpServers": {"slow": {"command": server}}}).to_string(),
    );
    Screen::start(paddock.command(&["run", "--repo", repo.arg(), "--mcp", config, "--", "true"]))
        .until("starting the MCP servers…");
}
