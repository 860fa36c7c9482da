//! What must hold of any set of trees once nothing more happens by itself. It is worked out from plain records, and
//! never from what the services say of an issue's next step.

use std::collections::{BTreeMap, BTreeSet};

use paddock_api::{
    Error, ServiceName, all,
    common::{ActorKind, Disposition, Preset},
    interactions::{CardState, ListCardsRequest},
    runs::*,
};

use super::MARKER;
use crate::rig::World;

pub struct Records {
    pub issues: BTreeMap<String, Issue>,
    pub runs: BTreeMap<String, Run>,
    pub wakes: Vec<Wake>,
    comments: Vec<Comment>,
    with_cards: BTreeSet<String>,
    blockers: Vec<(String, String)>,
}

fn is_active(issue: &Issue) -> bool {
    !matches!(
        issue.status(),
        IssueStatus::Done | IssueStatus::Cancelled | IssueStatus::Backlog
    )
}

impl Records {
    pub async fn read(world: &World) -> Result<Self, Error> {
        let api = &world.admin.0;
        let issues = all!(
            api.issues(),
            list_issues,
            ListIssuesRequest::default(),
            issues
        );
        let mut comments = Vec::new();
        for issue in &issues {
            comments.extend(all!(
                api.issues(),
                list_comments,
                ListCommentsRequest {
                    issue_id: issue.id.clone(),
                    ..Default::default()
                },
                comments
            ));
        }
        let cards = all!(api.cards(), list_cards, ListCardsRequest::default(), cards);
        let edges = world
            .db
            .query(
                ServiceName::Runs,
                "SELECT issue_id || ' ' || blocker_id FROM blockers",
            )
            .await;
        Ok(Self {
            issues: issues
                .into_iter()
                .map(|issue| (issue.id.clone(), issue))
                .collect(),
            runs: all!(api.runs(), list_runs, ListRunsRequest::default(), runs)
                .into_iter()
                .map(|run| (run.id.clone(), run))
                .collect(),
            wakes: all!(api.issues(), list_wakes, ListWakesRequest::default(), wakes),
            comments,
            with_cards: cards
                .into_iter()
                .filter(|card| card.state() == CardState::Pending)
                .map(|card| card.issue_id)
                .collect(),
            blockers: edges
                .iter()
                .map(|edge| {
                    edge.split_once(' ')
                        .map(|(a, b)| (a.into(), b.into()))
                        .unwrap()
                })
                .collect(),
        })
    }

    fn open_blockers(&self, issue: &Issue) -> impl Iterator<Item = &Issue> {
        let own = self
            .blockers
            .iter()
            .filter(|(waiting, _)| *waiting == issue.id)
            .map(|(_, blocker)| &self.issues[blocker]);
        own.filter(|blocker| blocker.status() != IssueStatus::Done)
    }

    fn person_was_told(&self, issue: &Issue) -> bool {
        let owner = issue
            .handoff
            .as_ref()
            .map(|handoff| handoff.owner.clone().unwrap_or_default().who);
        owner.is_some_and(|who| !matches!(who, Some(party::Who::AgentId(_))))
            && self
                .wakes
                .iter()
                .any(|wake| wake.issue_id == issue.id && wake.agent_id.is_empty())
    }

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

    /// `contained` are the issues that were made so.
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
        started.sort_by_key(|run| run.start_time.map(paddock_api::Time::from));
        for run in started {
            assert!(run.end_time.is_some() && run.attempt <= 3, "{run:?}");
            assert!(
                run.preset() == Preset::LowTrustReview || !self.is_under(&run.issue_id, contained),
                "widened: {run:?}"
            );
            let earlier = self
                .runs
                .get(&run.retry_of_run_id)
                .filter(|earlier| earlier.start_time.is_some());
            assert!(
                earlier.is_none_or(
                    |earlier| earlier.preset <= run.preset && earlier.tainted <= run.tainted
                ),
                "widened: {run:?}"
            );
            let last_end = last_ends
                .insert(
                    (&run.issue_id, run.kind),
                    run.end_time.map(paddock_api::Time::from),
                )
                .flatten();
            assert!(
                last_end <= run.start_time.map(Into::into),
                "two runs had one issue: {run:?}"
            );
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
            assert_eq!(
                (&run.agent_id, &run.issue_id),
                (&wake.agent_id, &wake.issue_id)
            );
            // An assignment waits for the agent that the issue was handed to, which may itself be waiting for a card.
            let is_with_another = issue.handoff.is_some() && self.with_cards.contains(&issue.id);
            let may_wait = self.person_was_told(issue)
                || self.open_blockers(issue).next().is_some()
                || is_with_another;
            assert!(
                run.end_time.is_some() || may_wait,
                "lost: {wake:?} on {issue:?}"
            );
        }
        let woken = |run: &&Run| {
            run.woken
                && run.start_time.is_some()
                && matches!(
                    run.stop_reason(),
                    StopReason::Completed | StopReason::NoVerdict
                )
        };
        for run in self.runs.values().filter(woken) {
            assert!(
                self.wakes.iter().any(|wake| wake.run_id == run.id),
                "run with no wake: {run:?}"
            );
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
            if comment
                .author
                .as_ref()
                .is_some_and(|author| author.kind() == ActorKind::Service)
            {
                let words: Vec<_> = body.text.split(' ').collect();
                let [
                    "The",
                    "contained",
                    "issue",
                    child,
                    "is",
                    "blocked." | "cancelled.",
                ] = words[..]
                else {
                    panic!("{comment:?}")
                };
                assert!(
                    self.issues[child].parent_id == comment.issue_id
                        && self.is_under(child, contained),
                    "cascaded: {comment:?}"
                );
                assert!(relayed.insert(body.text.clone()), "repeated: {comment:?}");
            }
        }
    }
}
