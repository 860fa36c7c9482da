//! Input that is far past a limit is refused in plain words, by a process with little memory and little time.

use crate::rig::{Output, PADDOCK, Paddock, Text};

/// Half a gibibyte, and thirty seconds of a processor, which a debug build on a busy host needs few of.
const CAPPED: &str =
    r#"paddock() { (ulimit -d 524288; ulimit -t 30; exec "$0" "$@"); }; eval "$1""#;

#[test]
fn each_is_refused_with_its_cause_under_a_cap_on_memory_and_time() {
    let mut paddock = Paddock::new();
    let issue = paddock.json(&["issue", "create", "work"])["id"].text();
    let laughs: String = (1..30)
        .map(|n| format!("  a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9)))
        .collect();
    paddock.set("ISSUE", issue).file(
        "laughs",
        format!("authorizationPolicy:\n  a0: &a0 x\n{laughs}"),
    );
    paddock.file("deep", format!("{{\"a\": {}", "[".repeat(1_000_000)));
    paddock.file("long", "x".repeat(2 << 20));
    paddock.file(
        "agents",
        (0..20_000).fold("agents:\n".to_owned(), |all, n| {
            all + &format!("- name: a{n}\n")
        }),
    );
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
            "p=$ISSUE; for _ in $(seq 99); do p=$(paddock issue create a --parent $p) || exit; done",
            "64",
        ),
    ];
    let mut wrong = Vec::new();
    for (command, cause) in cases {
        let output = Output::from(
            paddock
                .program("bash")
                .args(["-c", CAPPED, PADDOCK, command])
                .output()
                .unwrap(),
        );
        let said = output.stderr + &output.stdout;
        if !(1..=3).contains(&output.code) || !said.contains(cause) || said.contains("panicked") {
            wrong.push(format!("{command}: {} {said:.300}", output.code));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}
