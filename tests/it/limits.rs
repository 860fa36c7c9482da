//! Input that is far past a limit is refused in plain words, by a process that has little memory
//! and little time.

use crate::rig::{Output, PADDOCK, Paddock, Text};

/// Evaluates a command in which `paddock` has half a gibibyte and thirty seconds of a processor. A
/// debug build on a busy host needs only a few of those seconds.
const CAPPED: &str =
    r#"paddock() { (ulimit -d 524288; ulimit -t 30; exec "$0" "$@"); }; eval "$1""#;

/// YAML whose aliases would expand to 9 to the power of 29 items.
fn billion_laughs() -> String {
    let mut file = "authorizationPolicy:\n  a0: &a0 x\n".to_owned();
    for level in 1..30 {
        let aliases = format!("*a{}, ", level - 1).repeat(9);
        file += &format!("  a{level}: &a{level} [{aliases}]\n");
    }
    file
}

fn too_many_agents() -> String {
    let mut file = "agents:\n".to_owned();
    for number in 0..20_000 {
        file += &format!("- name: a{number}\n");
    }
    file
}

#[test]
fn each_is_refused_with_its_cause_under_a_cap_on_memory_and_time() {
    let mut paddock = Paddock::new();
    let issue = paddock.json(&["issue", "create", "work"])["id"].text();
    paddock.set("ISSUE", issue);
    paddock.file("laughs", billion_laughs());
    paddock.file("deep", format!("{{\"a\": {}", "[".repeat(1_000_000)));
    paddock.file("long", "x".repeat(2 << 20));
    paddock.file("agents", too_many_agents());
    let cases = [
        ("paddock apply -f /dev/zero", "larger than"),
        ("paddock apply -f agents", "2000"),
        ("paddock policy set $ISSUE --file laughs", "line "),
        ("paddock policy set $ISSUE --file deep", "line "),
        ("paddock policy resolve --batch /dev/zero", "longer than"),
        ("paddock policy resolve --batch deep", "line 1"),
        ("paddock guardrail check --batch /dev/zero", "longer than"),
        (
            "paddock guardrail check \"$(printf '{a,b}%.0s' $(seq 64))\"",
            "too_complex",
        ),
        (
            "paddock guardrail check \"$(printf '$(%.0s' $(seq 20000))\"",
            "too_complex",
        ),
        ("paddock hook claude-code < /dev/zero", "larger than"),
        ("paddock hook claude-code < deep", "recursion limit"),
        ("paddock mcp declare /dev/zero", "larger than"),
        ("paddock issue comment $ISSUE - < long", "262144"),
        ("paddock issue comment $ISSUE - < /dev/zero", "larger than"),
        ("paddock issue doc put $ISSUE plan - < long", "262144"),
        ("paddock issue create \"$(seq -s ' ' 9999)\"", "512"),
        ("paddock issue report $ISSUE < deep", "recursion limit"),
        ("paddock card create $ISSUE --payload deep", "line "),
        ("paddock secret create s < long", "65536"),
        ("paddock secret create s < /dev/zero", "larger than"),
        (
            "p=$ISSUE; for _ in $(seq 99); do \
             p=$(paddock issue create a --parent $p) || exit; done",
            "64",
        ),
    ];
    let mut wrong = Vec::new();
    for (command, cause) in cases {
        let args = ["-c", CAPPED, PADDOCK, command];
        let output = Output::from(paddock.program("bash").args(args).output().unwrap());
        let said = output.stderr + &output.stdout;
        let is_refused = (1..=3).contains(&output.code) && said.contains(cause);
        if !is_refused || said.contains("panicked") {
            wrong.push(format!("{command}: {} {said:.300}", output.code));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}
