//! What must hold of any set of trees once nothing more happens by itself. It is worked out from
//! plain records, and never from what the services say of an issue's next step.

use std::collections::{BTreeMap, BTreeSet};

use paddock_api::{
    Error, ServiceName, Time, all,
    common::{ActorKind, Disposition, Preset},
    interactions::{CardState, ListCardsRequest},
    runs::*,
};

use super::MARKER;
use crate::rig::Fixture;

/// Everything that the services have stored about the trees.
pub struct Records {
    pub issues: BTreeMap<String, Issue>,
    pub runs: BTreeMap<String, Run>,
    pub wakes: Vec<Wake>,
    comments: Vec<Comment>,
    /// The issues that have a pending card.
    with_cards: BTreeSet<String>,
    /// For each issue, the issues that it waits for.
    blockers: BTreeMap<String, Vec<String>>,
}

fn is_active(issue: &Issue) -> bool {
    !matches!(
        issue.status(),
        IssueStatus::Done | IssueStatus::Cancelled | IssueStatus::Backlog
    )
}

/// Whether the run's agent came to the end of its work, and so dealt with its wakes.
pub fn ran_to_the_end(run: &Run) -> bool {
    matches!(
        run.stop_reason(),
        StopReason::Completed | StopReason::NoVerdict
    )
}

async fn read_blockers(fixture: &Fixture) -> BTreeMap<String, Vec<String>> {
    let query = "SELECT issue_id || ' ' || blocker_id FROM blockers";
    let mut blockers = BTreeMap::<_, Vec<_>>::new();
    for row in fixture.db.query(ServiceName::Runs, query).await {
        let (issue, blocker) = row.split_once(' ').unwrap();
        blockers
            .entry(issue.into())
            .or_default()
            .push(blocker.into());
    }
    blockers
}

impl Records {
    pub async fn read(fixture: &Fixture) -> Result<Self, Error> {
        let api = &fixture.admin.0;
        let mut issues = BTreeMap::new();
        let mut comments = Vec::new();
        let request = ListIssuesRequest::default();
        for issue in all!(api.issues(), list_issues, request, issues) {
            let request = ListCommentsRequest {
                issue_id: issue.id.clone(),
                ..Default::default()
            };
            comments.extend(all!(api.issues(), list_comments, request, comments));
            issues.insert(issue.id.clone(), issue);
        }
        let mut cards = all!(api.cards(), list_cards, ListCardsRequest::default(), cards);
        cards.retain(|card| card.state() == CardState::Pending);
        let runs = all!(api.runs(), list_runs, ListRunsRequest::default(), runs);
        Ok(Self {
            issues,
            runs: runs.into_iter().map(|run| (run.id.clone(), run)).collect(),
            wakes: all!(api.issues(), list_wakes, ListWakesRequest::default(), wakes),
            comments,
            with_cards: cards.into_iter().map(|card| card.issue_id).collect(),
            blockers: read_blockers(fixture).await,
        })
    }

    fn open_blockers(&self, issue: &Issue) -> impl Iterator<Item = &Issue> {
        let ids = self.blockers.get(&issue.id).into_iter().flatten();
        ids.map(|id| &self.issues[id])
            .filter(|blocker| blocker.status() != IssueStatus::Done)
    }

    /// Whether the issue has been handed to a person, who has had a wake for it.
    fn person_was_told(&self, issue: &Issue) -> bool {
        let Some(handoff) = &issue.handoff else {
            return false;
        };
        let owner = handoff.owner.clone().unwrap_or_default();
        if let Some(party::Who::AgentId(_)) = owner.who {
            return false;
        }
        self.wakes
            .iter()
            .any(|wake| wake.issue_id == issue.id && wake.agent_id.is_empty())
    }

    /// Whether the issue waits for a person, directly or through its blockers.
    fn leads_to_someone(&self, issue: &Issue) -> bool {
        is_active(issue)
            && (self.person_was_told(issue)
                || self.with_cards.contains(&issue.id)
                || self
                    .open_blockers(issue)
                    .any(|blocker| self.leads_to_someone(blocker)))
    }

    fn is_under(&self, issue: &str, roots: &BTreeSet<String>) -> bool {
        std::iter::successors(self.issues.get(issue), |issue| {
            self.issues.get(&issue.parent_id)
        })
        .any(|issue| roots.contains(&issue.id))
    }

    /// Checks every invariant. `contained` has the issues that were created contained.
    pub fn check(&self, contained: &BTreeSet<String>) {
        for issue in self.issues.values() {
            assert_eq!(
                issue.checkout_run_id, "",
                "a lock outlived its run: {issue:?}"
            );
            let is_owned = is_active(issue) && !issue.assignee_agent_id.is_empty();
            assert!(
                !is_owned || self.leads_to_someone(issue),
                "stalled: {issue:#?}"
            );
        }
        self.check_runs(contained);
        self.check_wakes();
        self.check_comments(contained);
    }

    fn check_runs(&self, contained: &BTreeSet<String>) {
        let mut last_ends = BTreeMap::new();
        let mut started: Vec<_> = self
            .runs
            .values()
            .filter(|run| run.start_time.is_some())
            .collect();
        started.sort_by_key(|run| run.start_time.map(Time::from));
        for run in started {
            assert!(run.end_time.is_some() && run.attempt <= 3, "{run:?}");
            assert!(
                run.preset() == Preset::LowTrustReview || !self.is_under(&run.issue_id, contained),
                "widened: {run:?}"
            );
            if let Some(earlier) = self.runs.get(&run.retry_of_run_id)
                && earlier.start_time.is_some()
            {
                assert!(earlier.preset <= run.preset, "widened: {run:?}");
                assert!(run.tainted || !earlier.tainted, "widened: {run:?}");
            }
            let start = Time::from(run.start_time.unwrap());
            let end = Time::from(run.end_time.unwrap());
            if let Some(last_end) = last_ends.insert((&run.issue_id, run.kind), end) {
                assert!(last_end <= start, "two runs had one issue: {run:?}");
            }
        }
    }

    fn check_wakes(&self) {
        let mut causes = BTreeSet::new();
        for wake in &self.wakes {
            let happens_once = wake.outcomes.is_empty()
                && matches!(
                    wake.reason(),
                    WakeReason::IssueCommented | WakeReason::InteractionResolved
                );
            assert!(
                !happens_once || causes.insert(&wake.cause_id),
                "doubled: {wake:?}"
            );
            if wake.agent_id.is_empty() {
                continue;
            }
            let run = &self.runs[&wake.run_id];
            let issue = &self.issues[&wake.issue_id];
            assert_eq!(run.agent_id, wake.agent_id);
            assert_eq!(run.issue_id, wake.issue_id);
            // An assignment waits for the agent that the issue was handed to, which may itself be
            // waiting for a card.
            let is_with_another = issue.handoff.is_some() && self.with_cards.contains(&issue.id);
            let may_wait = self.person_was_told(issue)
                || self.open_blockers(issue).next().is_some()
                || is_with_another;
            assert!(
                run.end_time.is_some() || may_wait,
                "lost: {wake:?} on {issue:?}"
            );
        }
        for run in self.runs.values() {
            if run.woken && run.start_time.is_some() && ran_to_the_end(run) {
                let has_wake = self.wakes.iter().any(|wake| wake.run_id == run.id);
                assert!(has_wake, "run with no wake: {run:?}");
            }
        }
    }

    fn check_comments(&self, contained: &BTreeSet<String>) {
        let mut relayed = BTreeSet::new();
        for comment in &self.comments {
            let body = comment.body.clone().unwrap_or_default();
            if body.text.contains(MARKER) {
                assert_eq!(
                    body.source_trust.unwrap_or_default().disposition(),
                    Disposition::Quarantined
                );
            }
            let author = comment.author.clone().unwrap_or_default();
            if author.kind() != ActorKind::Service {
                continue;
            }
            // Paddock's only own comment is the relay to a contained issue's parent.
            let child = relayed_issue(&body.text).unwrap_or_else(|| panic!("{comment:?}"));
            assert_eq!(
                self.issues[child].parent_id, comment.issue_id,
                "cascaded: {comment:?}"
            );
            assert!(self.is_under(child, contained), "cascaded: {comment:?}");
            assert!(relayed.insert(body.text.clone()), "repeated: {comment:?}");
        }
    }
}

/// The id in a relay's sentence.
fn relayed_issue(text: &str) -> Option<&str> {
    let rest = text.strip_prefix("The contained issue ")?;
    rest.strip_suffix(" is blocked.")
        .or(rest.strip_suffix(" is cancelled."))
}
