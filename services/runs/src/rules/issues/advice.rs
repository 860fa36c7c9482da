//! Warnings about whatever would keep an issue's agent from running or from reporting.

use paddock_api::policy::PreviewRunResponse;
use paddock_trust::{Reason, Standing};

pub const POLICY_NARROWED: &str = "an untrusted run passes on only what its own boundary grants, \
    so the policy's other grants were left out";
const PARENT_COMMENT: &str = "the description seems to ask for a comment on the parent, which a \
    contained run is refused; ask it to finish its own issue with a verdict";
const ONLY_BY_HAND: &str = "its agent has no `command`, `client` or key, so nothing will start it \
    but `paddock run --issue`";

const VERBS_OF_TELLING: [&str; 9] = [
    "comment", "post", "report", "reply", "tell", "notify", "write", "send", "leave",
];
/// After one of these, "parent" does not mean an issue.
const OTHER_PARENTS: [&str; 6] = [
    "directory",
    "folder",
    "class",
    "commit",
    "process",
    "element",
];

pub struct Advice {
    /// A run on the issue would be contained.
    pub contained: bool,
    pub warnings: Vec<String>,
}

impl Advice {
    /// Words policy's preview of a run for `caller`.
    pub fn new(preview: PreviewRunResponse, description: &str, caller: &Standing) -> Self {
        let mut warnings = Vec::new();
        for violation in &preview.faults {
            // The details name parts of the agent's configuration, which only people may read.
            let detail = if caller.is_person() {
                &violation.detail
            } else {
                violation.reason.parse().map_or("", Reason::meaning)
            };
            let reason = &violation.reason;
            warnings.push(format!("its agent cannot work on it ({reason}): {detail}"));
        }
        if preview.contained && asks_for_parent_comment(description) {
            warnings.push(PARENT_COMMENT.into());
        }
        if preview.only_by_hand {
            warnings.push(ONLY_BY_HAND.into());
        }
        Self {
            contained: preview.contained,
            warnings,
        }
    }
}

fn asks_for_parent_comment(description: &str) -> bool {
    description
        .to_lowercase()
        .split(['.', ';', '\n'])
        .any(sentence_tells_parent)
}

/// Whether the sentence has a verb of telling, and then the parent, with no negation before them.
fn sentence_tells_parent(sentence: &str) -> bool {
    let words: Vec<_> = sentence
        .split(|c: char| !c.is_alphanumeric() && c != '\'')
        .filter(|word| !word.is_empty())
        .collect();
    let Some(parent) = (0..words.len()).find(|at| starts_with_parent_issue(&words[*at..])) else {
        return false;
    };
    let before = &words[..parent];
    before.iter().any(|word| is_verb_of_telling(word))
        && !before.iter().any(|word| is_negation(word))
}

fn starts_with_parent_issue(words: &[&str]) -> bool {
    match words {
        ["parent"] => true,
        ["parent", next, ..] => !OTHER_PARENTS.contains(next),
        _ => false,
    }
}

fn is_verb_of_telling(word: &str) -> bool {
    VERBS_OF_TELLING.iter().any(|verb| word.starts_with(verb))
}

fn is_negation(word: &str) -> bool {
    matches!(word, "not" | "never" | "cannot") || word.ends_with("n't")
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_request_to_tell_the_parent_is_noticed() {
        for (description, expected) in [
            (
                "Review it. Then post your findings on the parent issue.",
                true,
            ),
            ("paddock issue comment $PADDOCK_PARENT_ISSUE_ID done", true),
            ("Report back to the PARENT", true),
            ("Don't comment on the parent; give a verdict.", false),
            (
                "Write nothing to the parent directory. Comment on your own issue.",
                false,
            ),
            ("The parent has the background.", false),
        ] {
            assert_eq!(
                super::asks_for_parent_comment(description),
                expected,
                "{description}"
            );
        }
    }
}
