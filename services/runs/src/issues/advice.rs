//! Finds, when an issue is assigned, everything that would keep its agent from running or from reporting.

use paddock_api::{Result, field, policy::PreviewRunRequest, secrets::MatchBindingsRequest};
use paddock_trust::{AgentId, IssueId, Reader, Reason, Standing};

use super::rules::Issue;
use crate::{RunsServer, runs::claim::injectable};

const PARENT_COMMENT: &str = "the description seems to ask for a comment on the parent, which a contained run is refused; \
    ask it to finish its own issue with a verdict";

const ONLY_BY_HAND: &str = "its agent has no `command`, `client` or key, so nothing will start it but `paddock run --issue`";

#[derive(Clone, Default)]
pub struct Advice {
    pub contained: bool,
    pub warnings: Vec<String>,
}

impl RunsServer {
    /// The description counts only as far as the caller may read it.
    pub(super) async fn advise_on(
        &self,
        reader: Reader<'_>,
        issue: &Issue,
        agent: Option<AgentId>,
    ) -> Result<Advice> {
        let description = issue.description.show(reader)?.content.unwrap_or_default();
        self.advise(reader.standing, issue.id, agent, &description)
            .await
    }

    pub(super) async fn advise(
        &self,
        caller: &Standing,
        issue: IssueId,
        agent: Option<AgentId>,
        description: &str,
    ) -> Result<Advice> {
        let api = self.as_itself();
        let agent_id = field::or_empty(agent);
        let issue_id = issue.to_string();
        let mut bindings = Vec::new();
        if agent.is_some() {
            let request = MatchBindingsRequest {
                agent_id: agent_id.clone(),
                issue_id: issue_id.clone(),
                preview: true,
            };
            bindings = injectable(
                api.secrets()
                    .match_bindings(request)
                    .await?
                    .into_inner()
                    .bindings,
            );
        }
        let preview = api
            .grants()
            .preview_run(PreviewRunRequest {
                agent_id,
                issue_id,
                bindings,
            })
            .await?
            .into_inner();
        // The details name parts of the agent's configuration, which only people may read.
        let mut warnings = Vec::from_iter(preview.faults.into_iter().map(|fault| {
            let meaning = fault.reason.parse().map_or("", Reason::meaning);
            format!(
                "its agent cannot work on it ({}): {}",
                fault.reason,
                if caller.is_person() {
                    &fault.detail
                } else {
                    meaning
                }
            )
        }));
        warnings.extend(
            (preview.contained && asks_for_parent_comment(description))
                .then(|| PARENT_COMMENT.into()),
        );
        warnings.extend(preview.only_by_hand.then(|| ONLY_BY_HAND.into()));
        Ok(Advice {
            contained: preview.contained,
            warnings,
        })
    }
}

/// Whether some sentence has a verb of telling, and then the parent, with no negation before them.
fn asks_for_parent_comment(description: &str) -> bool {
    const VERBS: [&str; 9] = [
        "comment", "post", "report", "reply", "tell", "notify", "write", "send", "leave",
    ];
    const NOT_ISSUES: [&str; 6] = [
        "directory",
        "folder",
        "class",
        "commit",
        "process",
        "element",
    ];
    description
        .to_lowercase()
        .split(['.', ';', '\n'])
        .any(|sentence| {
            let words: Vec<_> = sentence
                .split(|c: char| !c.is_alphanumeric() && c != '\'')
                .filter(|word| !word.is_empty())
                .collect();
            let is_parent = |at: &usize| {
                words[*at] == "parent"
                    && !words
                        .get(at + 1)
                        .is_some_and(|next| NOT_ISSUES.contains(next))
            };
            (0..words.len()).find(is_parent).is_some_and(|at| {
                words[..at]
                    .iter()
                    .any(|word| VERBS.iter().any(|verb| word.starts_with(verb)))
                    && !words[..at].iter().any(|word| {
                        matches!(*word, "not" | "never" | "cannot") || word.ends_with("n't")
                    })
            })
        })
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
