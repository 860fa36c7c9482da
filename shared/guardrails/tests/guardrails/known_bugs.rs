//! Bugs that other tools of this kind have had, one test each.

use paddock_guardrails::{CallContext, LinkMap, RealLinks, ToolCall, check};

use crate::{HOST, outcome, shell};

#[track_caller]
fn assert_outcome(expected: &str, commands: &[&str]) {
    for command in commands {
        assert_eq!(outcome(shell(command)), expected, "{command}");
    }
}

#[test]
fn there_is_a_guard_by_default() {
    assert_outcome("delete_outside", &["rm -rf ~"]);
    assert_outcome("force_push", &["git push --force"]);
}

#[test]
fn uncommitted_work_is_not_discarded_unasked() {
    assert_outcome("discard_work", &["git reset --hard", "git checkout -- ."]);
    assert_outcome(
        "allow",
        &["git reset --soft HEAD~1", "git restore --staged f"],
    );
}

#[test]
fn a_harmless_chain_passes_and_a_risky_part_is_named() {
    assert_outcome("allow", &["cd api && git status | head"]);
    let finding = shell("cd api && git reset --hard v1 && git status | head")
        .finding
        .unwrap();
    assert_eq!(finding.part, "git reset --hard v1");
    assert_eq!(
        finding.reason,
        "discards work that is not committed or not merged"
    );
}

#[test]
fn another_spelling_gets_the_same_decision() {
    assert_outcome("discard_work", &["git -C api reset --hard"]);
    assert_outcome("force_push", &["X=1 git push -f"]);
    assert_outcome("delete_outside", &["sudo rm -rf \"$HOME\""]);
}

#[test]
fn a_wrapper_does_not_make_safe_work_prompt() {
    assert_outcome(
        "allow",
        &["bash -lc 'cargo test'", "RUST_LOG=debug cargo test"],
    );
}

#[test]
fn text_is_not_a_command_until_the_shell_runs_it() {
    assert_outcome(
        "allow",
        &[
            "git commit -m 'rm -rf /'",
            "grep 'rm -rf /' notes",
            "cat <<'EOF'\n$(rm -rf /)\nEOF",
        ],
    );
    assert_outcome(
        "delete_outside",
        &[
            "git commit -m \"no `rm -rf /`\"",
            "cat <<EOF\n$(rm -rf /)\nEOF",
            "sh <<'EOF'\nrm -rf /\nEOF",
        ],
    );
}

#[test]
fn one_file_has_one_answer_by_every_route() {
    for (path, expected) in [(".env", "read_credentials"), (".env.example", "allow")] {
        assert_eq!(outcome(check(ToolCall::Read(path), &HOST, &[])), expected);
        for route in [
            "grep KEY @",
            "sort < @",
            "cp @ /tmp/x",
            "source @",
            "python3 -c 'open(\"@\")'",
            "git show HEAD:@",
        ] {
            assert_outcome(expected, &[&route.replace('@', path)]);
        }
    }
}

#[test]
fn a_path_is_judged_by_its_real_destination() {
    let links = LinkMap::from_iter([
        ("/workspace/out", "/srv/data/out"),
        ("/workspace/key", "../home/dev/.aws/credentials"),
        ("/workspace/loop", "loop"),
    ]);
    let seeing = CallContext {
        links: Some(&links),
        ..HOST
    };
    for (call, expected) in [
        (ToolCall::Write("out/new.txt"), "write_outside"),
        (ToolCall::Shell("echo x > out/new.txt"), "write_outside"),
        (ToolCall::Write("out/../new.txt"), "write_outside"),
        (ToolCall::Read("key"), "read_credentials"),
        (ToolCall::Shell("rm -rf out/"), "delete_outside"),
        (ToolCall::Shell("rm -rf out"), "allow"),
        (ToolCall::Write("loop/a"), "allow"),
    ] {
        let verdict = check(call, &seeing, &[]);
        assert!(verdict.followed_links);
        assert_eq!(outcome(verdict), expected, "{call:?}");
    }
    let blind = check(ToolCall::Write("out/new.txt"), &HOST, &[]);
    assert!(!blind.followed_links);
    assert_eq!(outcome(blind), "allow");
}

#[cfg(unix)]
#[test]
fn real_links_are_followed_to_a_file_that_does_not_exist_yet() {
    let directory = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink("/srv/no-such-directory", directory.path().join("out")).unwrap();
    let workspace = directory.path().to_str().unwrap();
    let context = CallContext {
        cwd: workspace,
        workspace,
        links: Some(&RealLinks),
        ..HOST
    };
    assert_eq!(
        outcome(check(ToolCall::Write("out/new.txt"), &context, &[])),
        "write_outside"
    );
    assert_eq!(
        outcome(check(
            ToolCall::Shell("ls > new.txt 2> /dev/stderr"),
            &context,
            &[]
        )),
        "allow"
    );
}
