//! From effects to a verdict: the built-in rules, then the operator's, and the strictest part decides.

mod names;
mod paths;

use crate::effect::{Access, Effect, Part, Site};
use crate::pattern::{self, Fit};
use crate::text::{base_name, expand_home, join, readable};
use crate::{Concern, Context, Decision, Finding, Rule, Verdict, glob, limits};
use paths::Layout;

pub use names::is_template;

pub fn verdict(parts: &[Part], context: &Context, rules: &[Rule]) -> Verdict {
    let mut judge = Judge {
        context,
        rules,
        layout: Layout::new(context),
        strictest: None,
    };
    for part in parts {
        judge.part(part);
    }
    let (decision, finding) = judge.strictest.unzip();
    Verdict {
        decision: decision.unwrap_or(Decision::Allow),
        finding,
        followed_links: context.links.is_some(),
    }
}

struct Judge<'a> {
    context: &'a Context<'a>,
    rules: &'a [Rule],
    layout: Layout<'a>,
    strictest: Option<(Decision, Finding)>,
}

impl Judge<'_> {
    fn part(&mut self, part: &Part) {
        let command_allowed = self.apply_rules(part, |_, rule| matches_command(rule, &part.words));
        for effect in &part.effects {
            let (concern, allowed) = match effect {
                Effect::Other(concern) => (Some(*concern), false),
                Effect::File(_, path) if path.len() > limits::PATH_BYTES => {
                    (Some(Concern::TooComplex), false)
                }
                Effect::File(access, path) => {
                    let Some(target) = self.layout.locate(*access, path, &part.site) else {
                        continue;
                    };
                    let allowed = self.apply_rules(part, |layout, rule| {
                        matches_path(rule, *access, &target, layout)
                    });
                    (self.layout.concern(*access, &target), allowed)
                }
            };
            let confined = |concern: &Concern| {
                self.context.sandboxed && part.site == Site::Local && concern.is_local()
            };
            if let Some(concern) =
                concern.filter(|concern| !(command_allowed || allowed || confined(concern)))
            {
                self.raise(Decision::Confirm, || {
                    Finding::built_in(concern, &readable(&part.text))
                });
            }
        }
    }

    /// Raises the verdict by each matching rule that holds, and says whether a matching rule allows.
    fn apply_rules(&mut self, part: &Part, matches: impl Fn(&Layout, &Rule) -> bool) -> bool {
        let mut allowed = false;
        for rule in self.rules {
            if matches(&self.layout, rule) {
                allowed |= decision(rule) == Decision::Allow;
                self.raise(decision(rule), || {
                    Finding::by_operator(rule, &readable(&part.text))
                });
            }
        }
        allowed
    }

    fn raise(&mut self, decision: Decision, finding: impl FnOnce() -> Finding) {
        if decision
            > self
                .strictest
                .as_ref()
                .map_or(Decision::Allow, |(so_far, _)| *so_far)
        {
            self.strictest = Some((decision, finding()));
        }
    }
}

/// A rule that skipped [`Rule::check`] fails closed.
fn decision(rule: &Rule) -> Decision {
    rule.decision.parse().unwrap_or(Decision::Deny)
}

fn matches_command(rule: &Rule, words: &[String]) -> bool {
    let (Some(command), Some((program, arguments))) = (&rule.command, words.split_first()) else {
        return false;
    };
    let (name, rest) = command
        .trim()
        .split_once(char::is_whitespace)
        .unwrap_or((command.trim(), ""));
    let fit = if decision(rule) == Decision::Allow {
        Fit::Whole
    } else {
        Fit::Prefix
    };
    name.split('|')
        .any(|name| glob::name(base_name(name), program))
        && pattern::matches(rest, arguments, fit)
}

fn matches_path(rule: &Rule, access: Access, target: &paths::Target, layout: &Layout) -> bool {
    let Some(glob) = &rule.path else { return false };
    let kind = if access == Access::Read {
        "read"
    } else {
        "write"
    };
    if !rule.access.is_empty() && !rule.access.iter().any(|listed| listed == kind) {
        return false;
    }
    let glob = layout.canonical(&join(&layout.workspace, &expand_home(glob, &layout.home)));
    if decision(rule) == Decision::Allow {
        // Only the real destination counts, or a link in an allowed directory would allow anything.
        return !target.remote && glob::path(&glob, &target.real);
    }
    let takes_tree = matches!(
        access,
        Access::DeleteTree
            | Access::Move
            | Access::Permissions {
                recursive: true,
                ..
            }
    );
    [&target.real, &target.written].into_iter().any(|path| {
        glob::path(&glob, path)
            || glob::path(path, &glob)
            || (takes_tree && glob::leads_to(&glob, path))
    })
}
