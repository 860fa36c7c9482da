//! Turns effects into a verdict, by the built-in rules and the operator's. The strictest part
//! decides.

mod names;
mod operator_rules;
mod paths;

use crate::effect::{CallEffect, CallPart, FileAccess, FileSystem};
use crate::text::readable;
use crate::{CallContext, Concern, Decision, Finding, GuardrailRule, Verdict, limits};
use paths::PathRules;

pub use names::is_template;

/// Judges every part of a call.
pub fn verdict(parts: &[CallPart], context: &CallContext, rules: &[GuardrailRule]) -> Verdict {
    let mut judge = Judge {
        context,
        rules,
        paths: PathRules::new(context),
        verdict: Verdict {
            decision: Decision::Allow,
            finding: None,
            followed_links: context.links.is_some(),
        },
    };
    for part in parts {
        judge.judge_part(part);
    }
    judge.verdict
}

struct Judge<'a> {
    context: &'a CallContext<'a>,
    rules: &'a [GuardrailRule],
    paths: PathRules<'a>,
    /// The strictest verdict so far.
    verdict: Verdict,
}

impl Judge<'_> {
    fn judge_part(&mut self, part: &CallPart) {
        let mut command_allowed = false;
        for rule in self.rules {
            if operator_rules::matches_command(rule, &part.words) {
                command_allowed |= self.apply_rule(rule, part) == Decision::Allow;
            }
        }
        for effect in &part.effects {
            let concern = match effect {
                CallEffect::Other(concern) => Some(*concern),
                CallEffect::File(access, path) => self.judge_file_access(part, *access, path),
            };
            if let Some(concern) = concern
                && !command_allowed
                && !self.stays_in_sandbox(part, concern)
            {
                self.raise(Decision::Confirm, || {
                    Finding::built_in(concern, &readable(&part.text))
                });
            }
        }
    }

    /// Applies the operator's path rules, and returns the built-in concern unless one of them
    /// allows the access.
    fn judge_file_access(
        &mut self,
        part: &CallPart,
        access: FileAccess,
        path: &str,
    ) -> Option<Concern> {
        if path.len() > limits::PATH_BYTES {
            return Some(Concern::TooComplex);
        }
        let target = self.paths.resolve(access, path, &part.file_system)?;
        let mut allowed = false;
        for rule in self.rules {
            if operator_rules::matches_path(rule, access, &target, &self.paths) {
                allowed |= self.apply_rule(rule, part) == Decision::Allow;
            }
        }
        if allowed {
            return None;
        }
        // A sandbox's credentials are in its variables, which `/proc` shows, or in a host's mount.
        let reads_own_file = access == FileAccess::Read
            && self.is_in_sandbox(part)
            && self.paths.is_agents_own(&target);
        if reads_own_file {
            return None;
        }
        self.paths.concern(access, &target)
    }

    fn is_in_sandbox(&self, part: &CallPart) -> bool {
        self.context.sandboxed && part.file_system == FileSystem::Local
    }

    fn stays_in_sandbox(&self, part: &CallPart, concern: Concern) -> bool {
        self.is_in_sandbox(part) && concern.is_local()
    }

    /// Raises the verdict to the decision of a rule that matches, and returns that decision.
    fn apply_rule(&mut self, rule: &GuardrailRule, part: &CallPart) -> Decision {
        let decision = operator_rules::decision(rule);
        self.raise(decision, || {
            Finding::by_operator(rule, &readable(&part.text))
        });
        decision
    }

    /// Replaces the verdict if `decision` is stricter.
    fn raise(&mut self, decision: Decision, finding: impl FnOnce() -> Finding) {
        if decision > self.verdict.decision {
            self.verdict.decision = decision;
            self.verdict.finding = Some(finding());
        }
    }
}
