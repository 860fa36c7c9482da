//! Narrows a list to the issues that its caller may read.

use paddock_api::Result;
use paddock_guard::Permit;
use paddock_store::{Json, Row, Select, Value};
use paddock_trust::{IssueId, Place, Reader, table::Visibility};

/// The conditions for an issue's project, id, subtree and creator, in the terms of one table.
pub struct Columns([&'static str; 4]);

pub const OF_ISSUES: Columns = Columns([
    "project_id IN (?)",
    "id IN (?)",
    "id IN (SELECT issue_id FROM subtrees WHERE root_id = ?)",
    "creator = ?",
]);

/// For a table with an `issue_id`.
pub const ON_ISSUES: Columns = Columns([
    "issue_id IN (SELECT id FROM issues WHERE project_id IN (?))",
    "issue_id IN (?)",
    "issue_id IN (SELECT issue_id FROM subtrees WHERE root_id = ?)",
    "issue_id IN (SELECT id FROM issues WHERE creator = ?)",
]);

/// For a table with a `run_id`.
pub const ON_RUNS: Columns = Columns([
    "run_id IN (SELECT id FROM runs WHERE issue_id IN (SELECT id FROM issues WHERE project_id IN (?)))",
    "run_id IN (SELECT id FROM runs WHERE issue_id IN (?))",
    "run_id IN (SELECT id FROM runs WHERE issue_id IN (SELECT issue_id FROM subtrees WHERE root_id = ?))",
    "run_id IN (SELECT id FROM runs WHERE issue_id IN (SELECT id FROM issues WHERE creator = ?))",
]);

/// `select` already keeps to the permit's company.
pub fn narrow<A>(
    select: Select,
    permit: &Permit<A>,
    Columns([project, id, subtree, creator]): Columns,
) -> Select {
    fn values(items: impl IntoIterator<Item = impl Into<Value>>) -> Vec<Value> {
        items.into_iter().map(Into::into).collect()
    }
    let Visibility { scopes, created_by } = Visibility::of(permit.standing());
    let is_few = created_by.is_none() && scopes.iter().any(|scope| scope.projects.is_empty());
    scopes.into_iter().fold(
        select
            .narrow_first(is_few)
            .filter(creator, created_by.map(Json)),
        |select, scope| {
            select.require_any([
                (project, values(scope.projects)),
                (id, values(scope.issues)),
                (subtree, values(scope.root)),
            ])
        },
    )
}

/// The caller's own issue, if it is a run.
pub fn own_issue<A>(permit: &Permit<A>) -> Option<IssueId> {
    permit.standing().run().map(|run| run.issue)
}

/// The caller, as a reader of the text in a listed row. The row has the column `in_own_subtree`.
pub fn reader_of<'a, A>(permit: &'a Permit<A>, row: &Row) -> Result<Reader<'a>> {
    let place = if row.get("in_own_subtree")? {
        Place::OwnSubtree
    } else {
        Place::Elsewhere
    };
    Ok(Reader {
        standing: permit.standing(),
        place,
    })
}
