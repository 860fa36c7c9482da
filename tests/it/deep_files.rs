//! A deeply nested file is refused in plain words, on a stack of any size.

use crate::rig::Paddock;

fn file_with(value: String) -> String {
    format!("agents:\n  - name: a\n    policy:\n      other: {value}\n")
}

/// Files that are nested to this depth with brackets, with braces and with dashes.
fn nested(depth: usize) -> [String; 3] {
    [
        file_with("[".repeat(depth) + &"]".repeat(depth)),
        file_with("{a: ".repeat(depth) + "1" + &"}".repeat(depth)),
        file_with(format!("\n        {}1", "- ".repeat(depth))),
    ]
}

fn read_files_of_each_depth() {
    for depth in [10, 50, 100, 300, 100_000] {
        for text in nested(depth) {
            let error = paddock_config::read::<paddock_config::File>(&text).err();
            assert_eq!(error.is_some(), depth > 64, "{depth}: {error:?}");
            if let Some(error) = error {
                assert!(error.problem.contains("64 levels"), "{depth}: {error:?}");
            }
        }
    }
}

#[test]
fn a_file_of_any_depth_is_read_or_refused_on_a_small_stack() {
    let small_stack = std::thread::Builder::new().stack_size(256 << 10);
    let reader = small_stack.spawn(read_files_of_each_depth).unwrap();
    reader.join().unwrap();

    Paddock::new()
        .pipe(&nested(2_000)[0], &["apply", "-f", "-"])
        .exits(2)
        .says("nested more than 64 levels");
}
