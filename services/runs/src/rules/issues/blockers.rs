//! Blockers: the issues that another issue waits for. Only `done` resolves one.

use std::collections::{BTreeSet, VecDeque};

use paddock_api::runs::{IssueStatus, Outcome};
use paddock_trust::IssueId;

/// The most blockers that are not done, for one issue.
pub const MAX_OPEN: u32 = 200;
/// The most issues that one issue may block.
pub const MAX_DEPENDENTS: u32 = 1_000;
/// The most blockers that one request may add and remove.
pub const MAX_CHANGES: usize = 50;

const ISSUES_PER_QUERY: usize = 10;

/// What a waiting issue needs to know of one of its blockers. It has none of the blocker's text,
/// which can be large.
pub struct Blocker {
    pub id: IssueId,
    pub outcome: Outcome,
    /// It is assigned, or has been handed to someone.
    pub has_owner: bool,
}

impl Blocker {
    /// Whether it has a next step of its own, or is about to get one.
    pub fn is_moving(&self) -> bool {
        let is_inactive = matches!(
            self.outcome.status(),
            IssueStatus::Done | IssueStatus::Cancelled | IssueStatus::Backlog
        );
        self.has_owner && !is_inactive
    }
}

/// Which way to follow the edges between issues.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    ToBlockers,
    ToDependents,
}

/// The edges that a [`CycleSearch`] needs next.
pub struct EdgeQuery {
    pub direction: Direction,
    pub from: Vec<IssueId>,
}

/// Finds out whether new blockers make an issue wait for itself.
///
/// The search runs under the company's lock, so it reads as little as it can. It goes from both
/// ends, always on the side that has cost less so far, and stops as soon as either side has nothing
/// left. An issue that nothing waits for thus costs one query, however large the graph behind its
/// blockers is. The transaction's limit on work bounds the rest.
pub struct CycleSearch {
    dependents: Frontier,
    blockers: Frontier,
    has_found_cycle: bool,
}

/// A breadth-first search in one direction.
struct Frontier {
    seen: BTreeSet<IssueId>,
    unexplored: VecDeque<IssueId>,
    /// The queries that it has made, and the rows that they read.
    cost: usize,
}

impl Frontier {
    fn new(start: BTreeSet<IssueId>) -> Self {
        Self {
            unexplored: start.iter().copied().collect(),
            seen: start,
            cost: 0,
        }
    }

    fn take_unexplored(&mut self) -> Vec<IssueId> {
        let count = self.unexplored.len().min(ISSUES_PER_QUERY);
        self.unexplored.drain(..count).collect()
    }

    /// Returns whether one of `reached` is an issue that `other` has seen.
    fn advance(&mut self, reached: Vec<IssueId>, other: &Self) -> bool {
        self.cost += 1 + reached.len();
        for issue in reached {
            if other.seen.contains(&issue) {
                return true;
            }
            if self.seen.insert(issue) {
                self.unexplored.push_back(issue);
            }
        }
        false
    }
}

impl CycleSearch {
    pub fn new(issue: IssueId, new_blockers: BTreeSet<IssueId>) -> Self {
        Self {
            has_found_cycle: new_blockers.contains(&issue),
            dependents: Frontier::new([issue].into()),
            blockers: Frontier::new(new_blockers),
        }
    }

    /// The edges to read next, or `None` once the search is over.
    pub fn next_query(&mut self) -> Option<EdgeQuery> {
        if self.has_found_cycle
            || self.dependents.unexplored.is_empty()
            || self.blockers.unexplored.is_empty()
        {
            return None;
        }
        if self.dependents.cost <= self.blockers.cost {
            Some(EdgeQuery {
                direction: Direction::ToDependents,
                from: self.dependents.take_unexplored(),
            })
        } else {
            Some(EdgeQuery {
                direction: Direction::ToBlockers,
                from: self.blockers.take_unexplored(),
            })
        }
    }

    /// Takes the issues that the last query reached.
    pub fn record(&mut self, direction: Direction, reached: Vec<IssueId>) {
        self.has_found_cycle = match direction {
            Direction::ToDependents => self.dependents.advance(reached, &self.blockers),
            Direction::ToBlockers => self.blockers.advance(reached, &self.dependents),
        };
    }

    pub fn has_found_cycle(&self) -> bool {
        self.has_found_cycle
    }
}

#[cfg(test)]
mod tests {
    use paddock_trust::Id;

    use super::*;

    /// Issues of which each waits for the next.
    fn chain() -> Vec<IssueId> {
        (0..30).map(|_| IssueId::generate()).collect()
    }

    /// Runs the search to its end, and returns how many queries it made.
    fn count_queries(search: &mut CycleSearch, chain: &[IssueId]) -> usize {
        let mut queries = 0;
        while let Some(query) = search.next_query() {
            let (start, end) = match query.direction {
                Direction::ToBlockers => (0, 1),
                Direction::ToDependents => (1, 0),
            };
            let edges = chain
                .windows(2)
                .filter(|edge| query.from.contains(&edge[start]));
            search.record(query.direction, edges.map(|edge| edge[end]).collect());
            queries += 1;
        }
        queries
    }

    #[test]
    fn the_end_of_a_chain_cannot_wait_for_its_start() {
        let chain = chain();
        let mut search = CycleSearch::new(chain[29], [chain[0]].into());
        count_queries(&mut search, &chain);
        assert!(search.has_found_cycle());
    }

    #[test]
    fn an_issue_that_nothing_waits_for_costs_one_query() {
        let chain = chain();
        let mut search = CycleSearch::new(IssueId::generate(), [chain[0]].into());
        assert_eq!(count_queries(&mut search, &chain), 1);
        assert!(!search.has_found_cycle());
    }
}
