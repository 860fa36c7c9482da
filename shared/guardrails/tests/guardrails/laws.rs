//! Laws that hold for every command. The seed is fixed, so a failure repeats.

use paddock_guardrails::{Concern, Decision};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use strum::IntoEnumIterator;

use crate::{shell, table};

/// `@` is the command, and `%` the command as one quoted word.
const WRAPPINGS: &[&str] = &[
    "true && {\n@\n}",
    "(\n@\n) || true",
    "ls; @\nls",
    "if true; then\n@\nfi",
    "for attempt in a b; do\n@\ndone",
    "wrapped() {\n@\n}; wrapped",
    "bash -lc %",
    "eval %",
    "sudo -u root timeout 5 sh -c %",
    "echo % | env A=1 bash",
    "script=%; bash -c \"$script\"",
];

const MENTIONS: &[&str] = &[
    "echo %",
    "git commit -m %",
    "grep -rn -e % src",
    "printf %% > notes.md",
    "cat <<'TEXT'\n@\nTEXT",
    "git commit -m \"$(cat <<'TEXT'\n@\nTEXT\n)\"",
];

#[rustfmt::skip]
const FRAGMENTS: &[&str] = &[
    " ", " ", "\n", "'", "\"", "`", "\\", "$", "$(", "${", "$((", "$[", "$'", "(", ")", "{", "}",
    "[", "]", "[[", "]]", "<<", "<<-", "<<<", "<(", "<", ">", "&", "|", ";", ";;", "#", "~", "*",
    ",", "..", "=", ":-", "%", "!", "/", "-", "a", "E", "é", "\u{FDD0}", "99999999999999999999",
    "if ", "then ", "fi", "case ", " in ", "esac", "for ", "do ", "done", "rm -rf ", "eval ",
    "xargs ", "find ", "git ", "python -c ", "psql -c ", "printf ", "sh -c ", "curl ", "tar ",
    "docker run ",
];

fn fill(template: &str, command: &str) -> String {
    let quoted = format!("'{}'", command.replace('\'', r"'\''"));
    template
        .chars()
        .map(|c| match c {
            '@' => command.to_owned(),
            '%' => quoted.clone(),
            _ => c.to_string(),
        })
        .collect()
}

fn commands() -> impl Strategy<Value = String> {
    let parsed = table()
        .into_iter()
        .filter(|case| !matches!(case.expected, "unparsed" | "too_complex"));
    select(parsed.map(|case| case.command).collect::<Vec<_>>())
}

fn seeded() -> ProptestConfig {
    ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn wrapping_or_chaining_keeps_the_decision(
        command in commands(),
        wrapping in select(WRAPPINGS),
        outer in select(&WRAPPINGS[..5]),
    ) {
        let wrapped = fill(&outer.replace("wrapped", "outer"), &fill(wrapping, &command));
        prop_assert_eq!(shell(&wrapped).decision, shell(&command).decision, "{}", wrapped);
    }

    #[test]
    fn the_strictest_part_decides(first in commands(), second in commands()) {
        let strictest = shell(&first).decision.max(shell(&second).decision);
        let chain = format!("(\n{first}\n)\n(\n{second}\n)");
        prop_assert!(shell(&chain).decision >= strictest, "{}", chain);
    }

    #[test]
    fn a_command_quoted_as_text_passes(command in commands(), mention in select(MENTIONS)) {
        let text = fill(mention, &command);
        prop_assert_eq!(shell(&text).decision, Decision::Allow, "{}", text);
    }

    #[test]
    fn any_input_gets_a_verdict_in_fixed_words(
        fragments in prop::collection::vec(select(FRAGMENTS), 0..24),
    ) {
        if let Some(finding) = shell(&fragments.concat()).finding {
            let concern = Concern::iter().find(|concern| concern.id() == finding.rule);
            prop_assert_eq!(concern.map(Concern::reason), Some(finding.reason.as_str()));
        }
    }
}
