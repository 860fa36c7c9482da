//! Input that is built to be deep, long or explosive is held, and quickly. Tests run on 2 MiB of
//! stack.

use std::time::{Duration, Instant};

use paddock_guardrails::{Decision, limits};

use crate::{outcome, shell};

fn nest(open: &str, close: &str, depth: usize) -> String {
    format!("{}rm -rf ~{}", open.repeat(depth), close.repeat(depth))
}

#[test]
fn explosive_input_asks_quickly() {
    let pairs = [
        ("$(", ")"),
        ("\"$(", ")\""),
        ("${a:-", "}"),
        ("${a[", "]}"),
        ("$((", "))"),
        ("( ", "; )"),
        ("( ", ""),
        ("{ ", "; }"),
        ("cat <(", ")"),
        ("case a in a) ", "\nesac"),
        ("if a; then echo fi; ", "; fi"),
        ("sudo ", ""),
        ("eval ", ""),
        ("coproc ", ""),
        ("f() { ", "; }"),
        ("for a in a b c d; do ", "; done"),
    ];
    let doubling_functions: String = (0..30)
        .map(|n| format!("f{n}() {{ f{0}; f{0}; }}; ", n + 1))
        .collect();
    let mut inputs = vec![
        "a".repeat(limits::SCRIPT_BYTES + 1),
        format!("echo {}", "{a,b}".repeat(60)),
        format!("a=xx; {}", "a=$a$a; ".repeat(60)),
        format!("[[ {} a ]]", "! ".repeat(20_000)),
        format!("[[ {} a ]]", "a && ".repeat(20_000)),
        format!("{}=1", "a[".repeat(60)),
        format!("cat <<E\n{}\nE", "$(".repeat(60)),
        format!("rm {}", "a/".repeat(50_000)),
        "ls; ".repeat(50_000),
        "cat <<'' $(".to_owned(),
        "ls 99999999999999999999>a".to_owned(),
        doubling_functions + "f0",
    ];
    for (open, close) in pairs {
        inputs.extend([40, limits::EXPANSIONS - 1, 10_000].map(|depth| nest(open, close, depth)));
    }
    for input in inputs {
        let start = Instant::now();
        assert_eq!(shell(&input).decision, Decision::Confirm, "{input:.60}");
        assert!(start.elapsed() < Duration::from_secs(10), "{input:.60}");
    }
}

#[test]
fn large_ordinary_input_passes() {
    let program = "function f(a) { return `${a[0]}` + (((1 << 2))); } // don't\n".repeat(1500);
    assert_eq!(
        outcome(shell(&format!("cat > big.js <<'EOF'\n{program}EOF"))),
        "allow"
    );
    assert_eq!(
        outcome(shell(&"if true; then (cd a && make); fi\n".repeat(300))),
        "allow"
    );
    assert_eq!(outcome(shell(&nest("echo $(", ")", 6))), "delete_outside");
}
