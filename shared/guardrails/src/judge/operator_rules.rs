//! Decides whether an operator's rule matches a command or a path.
//!
//! A rule that allows must match exactly. A rule that holds or denies matches generously.

use super::paths::{PathRules, ResolvedPath};
use crate::effect::FileAccess;
use crate::pattern::{self, MatchKind};
use crate::text::{base_name, expand_home, join};
use crate::{Decision, GuardrailRule, glob};

/// The rule's decision. A rule that skipped [`GuardrailRule::check`] fails closed.
pub fn decision(rule: &GuardrailRule) -> Decision {
    rule.decision.parse().unwrap_or(Decision::Deny)
}

/// Whether the rule matches a program and its arguments.
pub fn matches_command(rule: &GuardrailRule, words: &[String]) -> bool {
    let Some(command) = &rule.command else {
        return false;
    };
    let Some((program, arguments)) = words.split_first() else {
        return false;
    };
    let command = command.trim();
    let (programs, argument_pattern) = command
        .split_once(char::is_whitespace)
        .unwrap_or((command, ""));
    let kind = match decision(rule) {
        Decision::Allow => MatchKind::Whole,
        Decision::Confirm | Decision::Deny => MatchKind::Prefix,
    };
    let program_matches = programs
        .split('|')
        .any(|name| glob::matches_name(base_name(name), program));
    program_matches && pattern::matches(argument_pattern, arguments, kind)
}

/// Whether the rule matches an access to a path.
pub fn matches_path(
    rule: &GuardrailRule,
    access: FileAccess,
    target: &ResolvedPath,
    paths: &PathRules,
) -> bool {
    let Some(pattern) = &rule.path else {
        return false;
    };
    if !covers_access(rule, access) {
        return false;
    }
    let pattern = join(&paths.workspace, &expand_home(pattern, &paths.home));
    let pattern = paths.canonical(&pattern);
    if decision(rule) == Decision::Allow {
        // Only the real destination counts, or a link in an allowed directory would allow anything.
        return !target.remote && glob::matches_path(&pattern, &target.real);
    }
    [&target.real, &target.written].into_iter().any(|path| {
        // The command's path may itself be a glob, so either one can match the other.
        glob::matches_path(&pattern, path)
            || glob::matches_path(path, &pattern)
            || (is_recursive(access) && glob::leads_to(&pattern, path))
    })
}

fn covers_access(rule: &GuardrailRule, access: FileAccess) -> bool {
    let name = if access == FileAccess::Read {
        "read"
    } else {
        "write"
    };
    rule.access.is_empty() || rule.access.iter().any(|listed| listed == name)
}

/// Whether an access to a directory affects everything in it.
fn is_recursive(access: FileAccess) -> bool {
    match access {
        FileAccess::DeleteTree | FileAccess::Move => true,
        FileAccess::Permissions { recursive, .. } => recursive,
        FileAccess::Read | FileAccess::Write | FileAccess::Create | FileAccess::Delete => false,
    }
}
