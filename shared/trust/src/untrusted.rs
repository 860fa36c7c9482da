//! The one notion of an untrusted run, and the rules that follow from it.
//!
//! A run is untrusted once it may have read an outsider's words: policy contains it, or it is
//! tainted. Either way:
//!
//! - What it writes is stamped and quarantined: [`Standing::writes_untrusted_text`].
//! - It reads raw text only where its work is: [`Reader::may_read_raw`].
//! - A policy that it attaches grants nothing that it was not granted:
//!   [`Standing::narrow_to_own_grants`].
//! - What it stores and puts before people is limited: [`Standing::quota_owner`].
//! - The work that it creates draws on its budget: [`Standing::untrusted_run`].
//! - It holds no secret value that a boundary does not grant by name, and it answers no card: see
//!   [`crate::table`].

use std::collections::BTreeSet;

use crate::{AnyId, Boundary, Identity, Lineage, Resolution, Run, Standing};

impl Run {
    /// Whether the run is untrusted for good. One that policy contained only after it started is
    /// not, because an admin can widen that policy again.
    pub fn stays_untrusted(&self) -> bool {
        self.tainted || self.started_contained
    }
}

impl Standing {
    /// The caller, if it is a run that is contained or tainted now.
    pub fn untrusted_run(&self) -> Option<&Run> {
        self.run()
            .filter(|run| run.stays_untrusted() || self.resolution != Resolution::Standard)
    }

    /// Whether what this caller writes must be stamped and quarantined.
    pub fn writes_untrusted_text(&self) -> bool {
        match &self.identity {
            Identity::Person { .. } | Identity::Service { .. } => false,
            Identity::AgentKey { .. } => self.resolution != Resolution::Standard,
            Identity::Run(_) => self.untrusted_run().is_some(),
            Identity::Bridge { scope, .. } => !scope.trusted,
        }
    }

    /// The run or key whose quotas this caller uses up, if it has quotas. An untrusted run shares
    /// those of its sponsor, or it could multiply them by creating work.
    pub fn quota_owner(&self) -> Option<AnyId> {
        match &self.identity {
            Identity::Run(_) => self
                .untrusted_run()
                .map(|run| run.sponsor.unwrap_or(run.id).any()),
            Identity::Bridge { key, scope } if !scope.trusted => Some(key.any()),
            Identity::Bridge { .. }
            | Identity::Person { .. }
            | Identity::AgentKey { .. }
            | Identity::Service { .. } => None,
        }
    }

    /// Takes out of a boundary that this caller attaches to a new issue whatever it may not pass
    /// on. Returns whether the boundary lost a grant.
    ///
    /// An untrusted caller passes on only what its own boundary grants, so one with no boundary
    /// passes on nothing.
    pub fn narrow_to_own_grants(&self, boundary: &mut Boundary) -> bool {
        if !self.writes_untrusted_text() {
            return false;
        }
        // Where a person's promotion lands is not for an untrusted caller to choose.
        boundary.promotion_target = None;

        let own = self.resolution.containment();
        let lost_agent = keep_granted(&mut boundary.agents, own.map(|own| &own.agents));
        let lost_binding = keep_granted(&mut boundary.bindings, own.map(|own| &own.bindings));
        let lost_class = keep_granted(&mut boundary.tool_classes, own.map(|own| &own.tool_classes));
        lost_agent || lost_binding || lost_class
    }
}

/// Returns whether `asked` lost an item.
fn keep_granted<T: Ord>(asked: &mut Option<BTreeSet<T>>, granted: Option<&BTreeSet<T>>) -> bool {
    let Some(asked) = asked else { return false };
    let before = asked.len();
    asked.retain(|item| granted.is_some_and(|granted| granted.contains(item)));
    asked.len() < before
}

/// Where a piece of text is kept, as seen from the run that reads it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// On the run's own issue or one of its descendants.
    OwnSubtree,
    Elsewhere,
}

/// A caller that reads the text of one issue, which it has been allowed to read.
#[derive(Clone, Copy, Debug)]
pub struct Reader<'a> {
    pub standing: &'a Standing,
    pub place: Place,
}

impl<'a> Reader<'a> {
    /// `standing` reads what is kept on `issue`. With no issue, that counts as outside its subtree.
    pub fn on(standing: &'a Standing, issue: Option<&Lineage>) -> Self {
        let is_own = standing
            .run()
            .zip(issue)
            .is_some_and(|(run, issue)| issue.is_under(run.issue));
        Self {
            standing,
            place: if is_own {
                Place::OwnSubtree
            } else {
                Place::Elsewhere
            },
        }
    }

    /// A run reads what is kept on its own issue.
    pub fn on_own_issue(standing: &'a Standing) -> Self {
        Self {
            standing,
            place: Place::OwnSubtree,
        }
    }

    /// Whether this is a run that may read other authors' quarantined text here.
    ///
    /// Only a run whose own text will always be stamped may. An operator chose what a contained run
    /// reaches, but any standard run can taint itself, so taint opens only the run's own subtree. A
    /// run that is both gets the narrower rule.
    pub fn may_read_raw(&self) -> bool {
        match self.standing.run() {
            Some(run) if run.tainted => self.place == Place::OwnSubtree,
            Some(run) => run.started_contained,
            None => false,
        }
    }
}
