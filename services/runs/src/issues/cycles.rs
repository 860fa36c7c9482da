//! Finds out whether new blockers make an issue wait for itself.
//!
//! The search runs under the company's lock, so it reads as little as it can. It goes from both ends, always on the side that
//! has cost less so far, and stops as soon as either side has nothing left. An issue that nothing waits for thus costs one
//! query, however large the graph behind its blockers is. The transaction's limit on work bounds the rest.

use std::collections::{BTreeSet, VecDeque};

use paddock_api::Result;
use paddock_store::{Conn, sql};
use paddock_trust::IssueId;

use super::graph::MAX_WORK;

const ISSUES_PER_QUERY: usize = 10;

const BLOCKERS_OF: &str = "SELECT blocker_id AS id FROM blockers WHERE issue_id IN (?) LIMIT $1";
const DEPENDENTS_OF: &str = "SELECT issue_id AS id FROM blockers WHERE blocker_id IN (?) LIMIT $1";

/// A breadth-first search in one direction.
struct Side {
    query: &'static str,
    seen: BTreeSet<IssueId>,
    unexplored: VecDeque<IssueId>,
    /// The queries that it has made, and the rows that they read.
    cost: usize,
}

impl Side {
    fn new(query: &'static str, start: BTreeSet<IssueId>) -> Self {
        Self {
            query,
            unexplored: start.iter().copied().collect(),
            seen: start,
            cost: 0,
        }
    }

    /// Follows the edges of the next few issues. Returns whether that reached an issue that `other` has seen.
    async fn advance(&mut self, tx: &mut Conn, other: &Self) -> Result<bool> {
        let count = self.unexplored.len().min(ISSUES_PER_QUERY);
        // A query that reaches this limit fails, so the search never goes on with only some of the edges.
        let row_limit = MAX_WORK.rows as i64 + 1;
        let rows = sql!(self.query, row_limit)
            .among(self.unexplored.drain(..count))
            .all(tx)
            .await?;
        self.cost += 1 + rows.len();
        for row in rows {
            let reached = row.parse("id")?;
            if other.seen.contains(&reached) {
                return Ok(true);
            }
            if self.seen.insert(reached) {
                self.unexplored.push_back(reached);
            }
        }
        Ok(false)
    }
}

/// Whether one of `blockers` is `issue`, or waits for it through other issues. The caller has entered the graph.
pub async fn would_close_cycle(
    tx: &mut Conn,
    issue: IssueId,
    blockers: BTreeSet<IssueId>,
) -> Result<bool> {
    if blockers.contains(&issue) {
        return Ok(true);
    }
    let mut waiting = Side::new(DEPENDENTS_OF, [issue].into());
    let mut awaited = Side::new(BLOCKERS_OF, blockers);
    while !waiting.unexplored.is_empty() && !awaited.unexplored.is_empty() {
        let have_met = if waiting.cost <= awaited.cost {
            waiting.advance(tx, &awaited).await?
        } else {
            awaited.advance(tx, &waiting).await?
        };
        if have_met {
            return Ok(true);
        }
    }
    Ok(false)
}
