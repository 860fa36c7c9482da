//! `paddock hook`, fed the events that each coding agent sends.

use std::{fs, net::TcpListener, os::unix::fs::PermissionsExt};

use serde_json::{Value, json};

use crate::{
    cards::answer,
    rig::{Fixture, Output, Paddock, Text, eventually},
    run::read_file,
};

/// A kind of event that a coding agent sends to its hook.
#[derive(Clone, Copy)]
struct ToolEvent {
    agent: &'static str,
    event: &'static str,
    tool: &'static str,
}

const fn pre_tool_use(agent: &'static str, tool: &'static str) -> ToolEvent {
    ToolEvent {
        agent,
        event: "PreToolUse",
        tool,
    }
}

/// Gemini CLI has names of its own for events.
const fn gemini(event: &'static str, tool: &'static str) -> ToolEvent {
    ToolEvent {
        agent: "gemini",
        event,
        tool,
    }
}

const CLAUDE_SHELL: ToolEvent = pre_tool_use("claude-code", "Bash");
const CODEX_SHELL: ToolEvent = pre_tool_use("codex", "Bash");
const GEMINI_SHELL: ToolEvent = gemini("BeforeTool", "run_shell_command");
const PI_SHELL: ToolEvent = pre_tool_use("pi", "bash");

fn hook(paddock: &Paddock, kind: ToolEvent, input: Value) -> Output {
    let event = json!({
        "session_id": "s",
        "cwd": paddock.home.path().join("project"),
        "hook_event_name": kind.event,
        "tool_name": kind.tool,
        "tool_input": input,
    });
    paddock.pipe(event.to_string(), &["hook", kind.agent])
}

/// The hook's decision: `ask`, `deny`, or nothing for no objection.
fn decision(paddock: &Paddock, kind: ToolEvent, input: Value) -> String {
    let output = hook(paddock, kind, input).exits(0);
    if output.stdout.trim().is_empty() {
        return String::new();
    }
    let answer = output.json();
    answer["decision"]
        .as_str()
        .or(answer["hookSpecificOutput"]["permissionDecision"].as_str())
        .unwrap_or_default()
        .into()
}

/// The input of Codex's `apply_patch`, for a patch that adds one file and updates `file`.
fn patch(file: &str) -> Value {
    let patch =
        format!("*** Begin Patch\n*** Add File: a\n+a\n*** Update File: {file}\n*** End Patch");
    json!({"command": patch})
}

#[test]
fn with_no_server_it_applies_the_guardrails_in_each_agents_language() {
    let paddock = Paddock::new();
    // A coding agent that cannot ask its user is told to deny.
    for (shell, when_held) in [
        (CLAUDE_SHELL, "ask"),
        (CODEX_SHELL, "deny"),
        (GEMINI_SHELL, "deny"),
        (PI_SHELL, "ask"),
    ] {
        let harmless = json!({"command": "cd api && git status | head"});
        assert_eq!(decision(&paddock, shell, harmless), "");
        let dangerous = json!({"command": "git push --force"});
        assert_eq!(decision(&paddock, shell, dangerous), when_held);
    }
    for (agent, tool, input, expected) in [
        ("claude-code", "Read", json!({"file_path": ".env"}), "ask"),
        (
            "claude-code",
            "Read",
            json!({"file_path": ".env.example"}),
            "",
        ),
        ("claude-code", "Grep", json!({"pattern": "rm -rf /"}), ""),
        ("claude-code", "mcp__other__tool", json!({}), ""),
        ("codex", "apply_patch", patch("src/main.rs"), ""),
        ("codex", "apply_patch", patch("../.bashrc"), "deny"),
        (
            "codex",
            "Bash",
            json!({"command": ["bash", "-lc", "git reset --hard"]}),
            "deny",
        ),
        (
            "gemini",
            "run_shell_command",
            json!({"command": "rm -rf *", "dir_path": ".."}),
            "deny",
        ),
        (
            "pi",
            "write",
            json!({"path": "@~/.ssh/authorized_keys"}),
            "ask",
        ),
    ] {
        let decided = decision(&paddock, pre_tool_use(agent, tool), input.clone());
        assert_eq!(decided, expected, "{tool} {input}");
    }
    assert!(!paddock.data().exists());

    let guardrail = "guardrails: [{name: no-make, decision: deny, command: make}]";
    paddock.pipe(guardrail, &["apply", "-f", "-"]).exits(0);
    let make = json!({"command": "make all"});
    assert_eq!(decision(&paddock, CLAUDE_SHELL, make), "deny");
}

fn assert_blocks_when_server_is(address: &str, shell: ToolEvent) {
    let mut paddock = Paddock::new();
    paddock
        .set("PADDOCK_ADDR", address)
        .set("PADDOCK_TOKEN", "any");
    hook(&paddock, shell, json!({"command": "ls"}))
        .exits(2)
        .says("paddock: ");
}

#[test]
fn it_blocks_on_broken_input_and_on_a_dead_or_mute_server() {
    let paddock = Paddock::new();
    let broken: [&[u8]; 8] = [
        b"",
        b"{",
        b"[]",
        b"{}",
        b"\xff\xfe",
        br#"{"hook_event_name": "PreToolUse", "tool_name": "Bash"}"#,
        br#"{"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": 7}}"#,
        br#"{"hook_event_name": "Other", "tool_name": "Bash", "tool_input": {"command": "ls"}}"#,
    ];
    for input in broken {
        let output = paddock.pipe(input, &["hook", "codex"]);
        assert_eq!(output.exits(2).says("paddock: ").stdout, "");
    }

    let mute = TcpListener::bind("127.0.0.1:0").unwrap();
    let dead = format!("unix:{}/gone", paddock.home.path().display());
    let addresses = [
        mute.local_addr().unwrap().to_string(),
        dead,
        "not an address".into(),
    ];
    std::thread::scope(|scope| {
        for address in &addresses {
            for shell in [CLAUDE_SHELL, CODEX_SHELL, GEMINI_SHELL, PI_SHELL] {
                scope.spawn(move || assert_blocks_when_server_is(address, shell));
            }
        }
    });
}

#[tokio::test(flavor = "multi_thread")]
async fn in_a_run_each_call_is_a_step_and_a_held_one_waits_for_its_card() {
    let fixture = Fixture::new().await;
    let (lead, _) = fixture.review().await;
    let mut paddock = Paddock::new();
    paddock.env.clone_from(&fixture.cli.env);
    let list = json!({"command": "ls"});
    let push = json!({"command": "git push --force"});
    // As the operator, who is no run.
    assert_eq!(decision(&paddock, CODEX_SHELL, push.clone()), "deny");
    assert_eq!(decision(&paddock, CODEX_SHELL, list.clone()), "");

    paddock.set("PADDOCK_TOKEN", &lead.token);
    assert_eq!(decision(&paddock, GEMINI_SHELL, list.clone()), "");
    let finished = gemini("AfterTool", "run_shell_command");
    assert_eq!(decision(&paddock, finished, list), "");
    let undeclared = pre_tool_use("claude-code", "WebFetch");
    assert_eq!(decision(&paddock, undeclared, json!({})), "deny");
    assert_eq!(decision(&paddock, CLAUDE_SHELL, push), "ask");
    let steps = lead.list("ListSteps", json!({})).await.unwrap();
    let states: Vec<_> = steps.iter().map(|step| step["state"].text()).collect();
    assert_eq!(
        states,
        [
            "STEP_STATE_SUCCEEDED",
            "STEP_STATE_DENIED",
            "STEP_STATE_AWAITING_APPROVAL"
        ]
    );

    let waiting = tokio::task::spawn_blocking(move || {
        decision(&paddock, CODEX_SHELL, json!({"command": "git push -f"}))
    });
    let card = eventually("its card opens", async || {
        let cards = fixture.admin.list("ListCards", json!({})).await.unwrap();
        cards.get(1).cloned()
    })
    .await;
    assert!(!waiting.is_finished());
    fixture.admin.ok("AcceptCard", answer(&card)).await;
    assert_eq!(waiting.await.unwrap(), "");
}

#[test]
fn installing_keeps_everything_else_and_can_be_repeated_and_undone() {
    let paddock = Paddock::new();
    let home = paddock.home.path();
    for folder in [".claude", ".codex", ".gemini"] {
        fs::create_dir(home.join(folder)).unwrap();
    }
    let their_hook = json!({"matcher": "Bash", "hooks": [{"type": "command", "command": "lint"}]});
    let theirs = json!({"model": "opus", "hooks": {"PreToolUse": [their_hook]}});
    let saved_on_windows = format!("\u{feff}{theirs:#}").replace('\n', "\r\n");
    paddock.file("dotfile.json", saved_on_windows);
    fs::set_permissions(home.join("dotfile.json"), PermissionsExt::from_mode(0o640)).unwrap();
    std::os::unix::fs::symlink("../dotfile.json", home.join(".claude/settings.json")).unwrap();
    let codex_config = "# mine\nmodel = \"m\"\n";
    paddock.file(".codex/config.toml", codex_config);
    let install_all = ["hook", "install", "claude-code", "codex", "gemini", "pi"];
    let uninstall_all = ["hook", "uninstall", "claude-code", "codex", "gemini", "pi"];

    // If one coding agent's settings cannot be changed, none are.
    paddock.file(".gemini/settings.json", "{\n  // mine\n}");
    paddock
        .run(&install_all)
        .exits(1)
        .says("left as it is")
        .says("line 2");
    assert!(!read_file(&paddock, "dotfile.json").contains("paddock"));
    paddock.run(&["hook", "uninstall"]).exits(0);
    let hooks_turned_off = r#"{"hooksConfig": {"enabled": false}}"#;
    paddock.file(".gemini/settings.json", hooks_turned_off);
    paddock
        .run(&["hook", "install", "gemini"])
        .exits(1)
        .says("`hooksConfig.enabled`");
    paddock.file(".gemini/settings.json", "");

    let installed = paddock.json(&install_all);
    assert_eq!(installed["changed"].as_array().unwrap().len(), 5);
    assert_eq!(paddock.json(&install_all)["changed"], json!([]));
    let settings: Value = read_file(&paddock, "dotfile.json").parse().unwrap();
    let groups = &settings["hooks"]["PreToolUse"];
    assert_eq!(groups[0], their_hook);
    assert_eq!(groups[1]["hooks"][0]["onFailure"], "block");
    let metadata = fs::metadata(home.join("dotfile.json")).unwrap();
    assert_eq!(metadata.permissions().mode() & 0o777, 0o640);
    assert!(read_file(&paddock, ".codex/config.toml").starts_with(codex_config));

    paddock.json(&uninstall_all);
    let settings: Value = read_file(&paddock, "dotfile.json").parse().unwrap();
    assert_eq!(settings, theirs);
    assert_eq!(read_file(&paddock, ".codex/config.toml"), codex_config);
    assert!(!home.join(".pi/agent/extensions/paddock.ts").exists());
    assert!(!read_file(&paddock, ".codex/hooks.json").contains("paddock"));
}

#[test]
fn a_path_is_judged_as_the_agent_will_take_it() {
    let paddock = Paddock::new();
    let guardrail =
        "guardrails: [{name: prod, decision: deny, path: 'infra/prod/**', access: [write]}]";
    paddock.pipe(guardrail, &["apply", "-f", "-"]).exits(0);
    let write_file = gemini("BeforeTool", "write_file");
    for path in [
        "infra/prod/a",
        "@infra/prod/a",
        "@/infra/prod/a",
        "infra/%70rod/a",
    ] {
        let input = json!({"file_path": path});
        assert_eq!(decision(&paddock, write_file, input), "deny", "{path}");
    }
    let elsewhere = json!({"file_path": "infra/test/a"});
    assert_eq!(decision(&paddock, write_file, elsewhere), "");

    let partial_path = json!({"file_path": "a", "old_string": "x"});
    hook(&paddock, gemini("BeforeTool", "replace"), partial_path)
        .exits(2)
        .says("whole path");

    let home = paddock.home.path().display();
    let url = json!({"path": format!("file://{home}/project/infra/%70rod/a")});
    assert_eq!(decision(&paddock, pre_tool_use("pi", "write"), url), "deny");
}
