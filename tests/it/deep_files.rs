//! A deeply nested file is refused in plain words, on a stack of any size.

use crate::rig::Paddock;

fn nested(depth: usize) -> [String; 3] {
    let policy =
        |value: String| format!("agents:\n  - name: a\n    policy:\n      other: {value}\n");
    [
        policy("[".repeat(depth) + &"]".repeat(depth)),
        policy("{a: ".repeat(depth) + "1" + &"}".repeat(depth)),
        policy(format!("\n        {}1", "- ".repeat(depth))),
    ]
}

#[test]
fn a_file_of_any_depth_is_read_or_refused_on_a_small_stack() {
    let read = || {
        for depth in [10, 50, 100, 300, 100_000] {
            for text in nested(depth) {
                let fault = paddock_config::read::<paddock_config::File>(&text).err();
                assert_eq!(fault.is_some(), depth > 64, "{depth}: {fault:?}");
                assert!(
                    fault
                        .as_ref()
                        .is_none_or(|fault| fault.problem.contains("64 levels")),
                    "{depth}: {fault:?}"
                );
            }
        }
    };
    std::thread::Builder::new()
        .stack_size(256 << 10)
        .spawn(read)
        .unwrap()
        .join()
        .unwrap();
    Paddock::new()
        .pipe(&nested(2_000)[0], &["apply", "-f", "-"])
        .exits(2)
        .says("nested more than 64 levels");
}
