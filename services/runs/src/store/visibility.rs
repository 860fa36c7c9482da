//! Narrows a list to the issues that its caller may read.

use paddock_guard::Permit;
use paddock_store::{
    Json, ListQuery,
    list::{any_of, equals, is_in, literal},
    sea_query::{Asterisk, Expr, ExprTrait, Query, SelectStatement},
};
use paddock_trust::{Actor, AgentId, CompanyId, Id, IssueId, Place, Scope, table::Visibility};

/// Who reads a list.
pub struct Viewer {
    company: CompanyId,
    /// The agent that the caller acts as, if any.
    pub agent: Option<AgentId>,
    /// The caller's own issue, if it is a run.
    own_issue: Option<IssueId>,
    visibility: Visibility,
}

/// How a table's rows lead to their issue.
#[derive(Clone, Copy)]
pub enum IssueLink {
    /// The rows are issues.
    Itself,
    IssueId,
    RunId,
}

impl Viewer {
    pub fn of<A>(permit: &Permit<A>) -> Self {
        let caller = permit.standing();
        Self {
            company: permit.company(),
            agent: caller.agent(),
            own_issue: caller.run().map(|run| run.issue),
            visibility: Visibility::of(caller),
        }
    }

    /// A viewer who needs every condition, for the test that prepares each list.
    pub fn example() -> Self {
        let scope = Scope {
            projects: [Id::generate()].into(),
            root: Some(Id::generate()),
            issues: [Id::generate()].into(),
        };
        Self {
            company: Id::generate(),
            agent: Some(Id::generate()),
            own_issue: Some(Id::generate()),
            visibility: Visibility {
                scopes: vec![scope],
                created_by: Some(Actor::SYSTEM),
            },
        }
    }

    /// Keeps `list` to the viewer's company, and to the issues that the viewer may read.
    pub fn narrow<R>(&self, list: ListQuery<R>, link: IssueLink) -> ListQuery<R> {
        let Visibility { scopes, created_by } = &self.visibility;
        let mut list = list.in_company(self.company);
        if let Some(creator) = created_by {
            list = list.filter(link.issue_matches(equals("creator", Json(creator))));
        } else if scopes.iter().any(|scope| scope.projects.is_empty()) {
            // A subtree and some single issues are few rows.
            list = list.avoid_company_index();
        }
        for scope in scopes {
            list = list.require(link.is_within(scope));
        }
        list
    }

    /// Selects all of `table`, with the column `in_own_subtree`. `same_issue` joins a row to its
    /// issue's rows in `subtrees`.
    pub fn select_with_place(
        &self,
        table: &'static str,
        same_issue: &'static str,
    ) -> SelectStatement {
        let in_own_subtree = Query::select()
            .expr(literal("1"))
            .from("subtrees")
            .and_where(equals("root_id", self.own_issue))
            .and_where(literal(same_issue))
            .take();
        Query::select()
            .column(Asterisk)
            .expr_as(Expr::exists(in_own_subtree), "in_own_subtree")
            .from(table)
            .take()
    }
}

/// Where a listed row's text is kept, as seen from the viewer.
pub fn place(in_own_subtree: bool) -> Place {
    if in_own_subtree {
        Place::OwnSubtree
    } else {
        Place::Elsewhere
    }
}

/// The condition that the issue in `column` is `root` or one of its descendants.
pub fn is_under(column: &'static str, root: IssueId) -> Expr {
    Expr::col(column).in_subquery(select("issue_id", "subtrees", equals("root_id", root)))
}

impl IssueLink {
    fn is_within(self, scope: &Scope) -> Expr {
        let id_column = match self {
            Self::Itself => "id",
            Self::IssueId | Self::RunId => "issue_id",
        };
        let mut alternatives = Vec::new();
        if !scope.projects.is_empty() {
            alternatives.push(self.issue_matches(is_in("project_id", scope.projects.clone())));
        }
        if !scope.issues.is_empty() {
            alternatives.push(self.through_run(is_in(id_column, scope.issues.clone())));
        }
        if let Some(root) = scope.root {
            alternatives.push(self.through_run(is_under(id_column, root)));
        }
        any_of(alternatives)
    }

    /// Turns a condition on the columns of `issues` into one on the table's own.
    fn issue_matches(self, condition: Expr) -> Expr {
        match self {
            Self::Itself => condition,
            Self::IssueId | Self::RunId => {
                let issues = select("id", "issues", condition);
                self.through_run(Expr::col("issue_id").in_subquery(issues))
            }
        }
    }

    /// For a table that has only a `run_id`, applies a condition on `issue_id` to the row's run.
    fn through_run(self, condition: Expr) -> Expr {
        match self {
            Self::Itself | Self::IssueId => condition,
            Self::RunId => Expr::col("run_id").in_subquery(select("id", "runs", condition)),
        }
    }
}

fn select(column: &'static str, table: &'static str, condition: Expr) -> SelectStatement {
    Query::select()
        .column(column)
        .from(table)
        .and_where(condition)
        .take()
}
