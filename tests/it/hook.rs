//! `paddock hook`, fed what the agents send.

use std::{fs, net::TcpListener, os::unix::fs::PermissionsExt};

use serde_json::{Value, json};

use crate::rig::{Output, Paddock, Text, World, eventually};

const SHELLS: [(&str, &str, &str); 4] = [
    ("claude-code", "PreToolUse", "Bash"),
    ("codex", "PreToolUse", "Bash"),
    ("gemini", "BeforeTool", "run_shell_command"),
    ("pi", "PreToolUse", "bash"),
];

fn hook(paddock: &Paddock, (agent, event, tool): (&str, &str, &str), input: Value) -> Output {
    let cwd = paddock.home.path().join("project");
    let said = json!({"session_id": "s", "cwd": cwd, "hook_event_name": event, "tool_name": tool, "tool_input": input});
    paddock.pipe(said.to_string(), &["hook", agent])
}

/// `ask`, `deny`, or nothing for no objection.
fn decision(output: Output) -> String {
    let answer: Value = serde_json::from_str(&output.exits(0).stdout).unwrap_or_default();
    answer["decision"]
        .as_str()
        .or(answer["hookSpecificOutput"]["permissionDecision"].as_str())
        .unwrap_or_default()
        .into()
}

#[test]
fn with_no_server_it_applies_the_guardrails_in_each_agents_language() {
    let paddock = Paddock::new();
    for (shell, held) in SHELLS.into_iter().zip(["ask", "deny", "deny", "ask"]) {
        assert_eq!(
            decision(hook(
                &paddock,
                shell,
                json!({"command": "cd api && git status | head"})
            )),
            ""
        );
        assert_eq!(
            decision(hook(
                &paddock,
                shell,
                json!({"command": "git push --force"})
            )),
            held
        );
    }
    let patch = |file| json!({"command": format!("*** Begin Patch\n*** Add File: a\n+a\n*** Update File: {file}\n*** End Patch")});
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
        assert_eq!(
            decision(hook(&paddock, (agent, "PreToolUse", tool), input.clone())),
            expected,
            "{tool} {input}"
        );
    }
    assert!(!paddock.data().exists());

    paddock
        .pipe(
            "guardrails: [{name: no-make, decision: deny, command: make}]",
            &["apply", "-f", "-"],
        )
        .exits(0);
    assert_eq!(
        decision(hook(&paddock, SHELLS[0], json!({"command": "make all"}))),
        "deny"
    );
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
        assert_eq!(
            paddock
                .pipe(input, &["hook", "codex"])
                .exits(2)
                .says("paddock: ")
                .stdout,
            ""
        );
    }

    let mute = TcpListener::bind("127.0.0.1:0").unwrap();
    let dead = format!("unix:{}/gone", paddock.home.path().display());
    let addresses = [
        mute.local_addr().unwrap().to_string(),
        dead,
        "not an address".into(),
    ];
    std::thread::scope(|scope| {
        for (address, shell) in addresses
            .iter()
            .flat_map(|address| SHELLS.map(|shell| (address, shell)))
        {
            scope.spawn(move || {
                let mut paddock = Paddock::new();
                paddock
                    .set("PADDOCK_ADDR", address)
                    .set("PADDOCK_TOKEN", "any");
                hook(&paddock, shell, json!({"command": "ls"}))
                    .exits(2)
                    .says("paddock: ");
            });
        }
    });
}

#[tokio::test(flavor = "multi_thread")]
async fn in_a_run_each_call_is_a_step_and_a_held_one_waits_for_its_card() {
    let world = World::new().await;
    let (lead, _) = world.review().await;
    let mut paddock = Paddock::new();
    paddock.env.clone_from(&world.cli.env);
    let list = json!({"command": "ls"});
    let push = json!({"command": "git push --force"});
    // As the operator, who is no run.
    assert_eq!(decision(hook(&paddock, SHELLS[1], push.clone())), "deny");
    assert_eq!(decision(hook(&paddock, SHELLS[1], list.clone())), "");

    paddock.set("PADDOCK_TOKEN", &lead.token);
    assert_eq!(decision(hook(&paddock, SHELLS[2], list.clone())), "");
    assert_eq!(
        decision(hook(
            &paddock,
            ("gemini", "AfterTool", "run_shell_command"),
            list
        )),
        ""
    );
    assert_eq!(
        decision(hook(
            &paddock,
            ("claude-code", "PreToolUse", "WebFetch"),
            json!({})
        )),
        "deny"
    );
    assert_eq!(decision(hook(&paddock, SHELLS[0], push.clone())), "ask");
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
        decision(hook(&paddock, SHELLS[1], json!({"command": "git push -f"})))
    });
    let card = eventually("its card opens", async || {
        world
            .admin
            .list("ListCards", json!({}))
            .await
            .unwrap()
            .get(1)
            .cloned()
    })
    .await;
    assert!(!waiting.is_finished());
    world
        .admin
        .ok(
            "AcceptCard",
            json!({"card_id": card["id"], "target_digest": card["target_digest"]}),
        )
        .await;
    assert_eq!(waiting.await.unwrap(), "");
}

#[test]
fn installing_keeps_everything_else_and_can_be_repeated_and_undone() {
    let paddock = Paddock::new();
    let home = paddock.home.path();
    [".claude", ".codex", ".gemini"]
        .iter()
        .for_each(|folder| fs::create_dir(home.join(folder)).unwrap());
    let theirs = json!({"model": "opus", "hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "lint"}]}]}});
    paddock.file(
        "dotfile.json",
        format!("\u{feff}{theirs:#}").replace('\n', "\r\n"),
    );
    fs::set_permissions(home.join("dotfile.json"), PermissionsExt::from_mode(0o640)).unwrap();
    std::os::unix::fs::symlink("../dotfile.json", home.join(".claude/settings.json")).unwrap();
    paddock.file(".codex/config.toml", "# mine\nmodel = \"m\"\n");
    let read = |name: &str| fs::read_to_string(home.join(name)).unwrap();
    let all = ["claude-code", "codex", "gemini", "pi"];

    paddock.file(".gemini/settings.json", "{\n  // mine\n}");
    paddock
        .run(&[&["hook", "install"], &all[..]].concat())
        .exits(1)
        .says("left as it is")
        .says("line 2");
    assert!(!read("dotfile.json").contains("paddock"));
    paddock.run(&["hook", "uninstall"]).exits(0);
    paddock.file(
        ".gemini/settings.json",
        r#"{"hooksConfig": {"enabled": false}}"#,
    );
    paddock
        .run(&["hook", "install", "gemini"])
        .exits(1)
        .says("`hooksConfig.enabled`");
    paddock.file(".gemini/settings.json", "");

    assert_eq!(
        paddock.json(&[&["hook", "install"], &all[..]].concat())["changed"]
            .as_array()
            .unwrap()
            .len(),
        5
    );
    assert_eq!(
        paddock.json(&[&["hook", "install"], &all[..]].concat())["changed"],
        json!([])
    );
    let groups =
        serde_json::from_str::<Value>(&read("dotfile.json")).unwrap()["hooks"]["PreToolUse"].take();
    assert_eq!(
        (&groups[0], &groups[1]["hooks"][0]["onFailure"]),
        (&theirs["hooks"]["PreToolUse"][0], &json!("block"))
    );
    assert_eq!(
        fs::metadata(home.join("dotfile.json"))
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o640
    );
    assert!(read(".codex/config.toml").starts_with("# mine\nmodel = \"m\"\n"));

    paddock.json(&[&["hook", "uninstall"], &all[..]].concat());
    assert_eq!(
        serde_json::from_str::<Value>(&read("dotfile.json")).unwrap(),
        theirs
    );
    assert_eq!(read(".codex/config.toml"), "# mine\nmodel = \"m\"\n");
    assert!(
        !home.join(".pi/agent/extensions/paddock.ts").exists()
            && !read(".codex/hooks.json").contains("paddock")
    );
}

#[test]
fn a_path_is_judged_as_the_agent_will_take_it() {
    let paddock = Paddock::new();
    paddock
        .pipe(
            "guardrails: [{name: prod, decision: deny, path: 'infra/prod/**', access: [write]}]",
            &["apply", "-f", "-"],
        )
        .exits(0);
    let gemini = |tool, input| hook(&paddock, ("gemini", "BeforeTool", tool), input);
    for path in [
        "infra/prod/a",
        "@infra/prod/a",
        "@/infra/prod/a",
        "infra/%70rod/a",
    ] {
        assert_eq!(
            decision(gemini("write_file", json!({"file_path": path}))),
            "deny",
            "{path}"
        );
    }
    assert_eq!(
        decision(gemini("write_file", json!({"file_path": "infra/test/a"}))),
        ""
    );
    gemini("replace", json!({"file_path": "a", "old_string": "x"}))
        .exits(2)
        .says("whole path");
    let url = format!(
        "file://{}/project/infra/%70rod/a",
        paddock.home.path().display()
    );
    assert_eq!(
        decision(hook(
            &paddock,
            ("pi", "PreToolUse", "write"),
            json!({"path": url})
        )),
        "deny"
    );
}
