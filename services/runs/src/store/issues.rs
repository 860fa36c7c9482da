//! The table of issues, and that of their subtrees.

use std::collections::{BTreeMap, BTreeSet};

use paddock_api::{
    Error, Result, Time,
    runs::{Findings, IssueStatus, Priority, Verdict},
};
use paddock_guard::{Permit, Stamped};
use paddock_store::{
    Conn, In, Json, ListQuery, Page, PageRequest, Proto, ProtoRef, Text, Transaction, Values,
    check_lists,
    list::{equals, is_in, literal},
    row,
    sea_query::{Order, Query},
    statements,
};
use paddock_trust::{
    Actor, ActorKind, AgentId, AnyId, CompanyId, Id, IssueId, ProjectId, Reader, RunId,
    table::ListIssues,
};

use super::{
    inbox,
    locks::{Fence, Graph, HeldLock, Locked},
    optional_enum,
    readiness::has_open_blocker,
    visibility::{self, IssueLink, Viewer},
};
use crate::rules::{
    filters::IssueFilter,
    issues::{Issue, IssueDetails, IssueRef, IssueState, Pending},
};

row! {
    struct IssueRow {
        id: IssueId,
        company_id: CompanyId,
        project_id: Option<ProjectId>,
        parent_id: Option<IssueId>,
        title: Stamped,
        description: Stamped,
        status: Text<IssueStatus>,
        assignee_id: Option<AgentId>,
        checkout_run_id: Option<RunId>,
        verdict: Option<Text<Verdict>>,
        findings: Proto<Findings>,
        creator: Json<Actor>,
        version: i64,
        created_at: Time,
        updated_at: Time,
        priority: i32,
        details: Proto<IssueDetails>,
        action: Option<Stamped>,
        borrowed: bool,
        rest_until: Time,
        check_at: Option<Time>,
        origin_id: Option<IssueId>,
        quota_owner_id: Option<AnyId>,
    }

    struct ListedIssueRow {
        issue: IssueRow,
        in_own_subtree: bool,
    }

    struct NewIssueRow<'a> {
        id: IssueId,
        company_id: CompanyId,
        project_id: Option<ProjectId>,
        parent_id: Option<IssueId>,
        title: &'a Stamped,
        description: &'a Stamped,
        status: Text<IssueStatus>,
        assignee_id: Option<AgentId>,
        creator: Json<Actor>,
        version: i64,
        created_at: Time,
        updated_at: Time,
        origin_id: Option<IssueId>,
        idempotency_key: Option<[u8; 32]>,
        quota_owner_id: Option<AnyId>,
    }

    struct SubtreeRow {
        root_id: IssueId,
        issue_id: IssueId,
    }

    pub(super) struct IssueRefRow {
        id: IssueId,
        company_id: CompanyId,
    }

    struct PendingRow {
        blockers: bool,
        cards: bool,
    }
}

statements! {
    fn insert_issue(rows: Values<NewIssueRow<'_>>) -> Write {
        "INSERT INTO issues {rows}"
    }

    fn insert_subtrees(rows: Values<SubtreeRow>) -> Write {
        "INSERT INTO subtrees {rows}"
    }

    fn update_issue(
        id: IssueId,
        status: Text<IssueStatus>,
        assignee: Option<AgentId>,
        checkout: Option<RunId>,
        verdict: Option<Text<Verdict>>,
        findings: Proto<Findings>,
        version: i64,
        updated: Time,
        details: ProtoRef<'_, IssueDetails>,
        action: Option<&Stamped>,
        priority: i32,
        for_person: bool,
        borrowed: bool,
        rest_until: Time,
        check_at: Option<Time>,
        handed_on: bool,
        repository: &str,
    ) -> Write {
        "UPDATE issues
         SET status = {status}, assignee_id = {assignee}, checkout_run_id = {checkout},
             verdict = {verdict}, findings = {findings}, version = {version},
             updated_at = {updated}, details = {details}, action = {action}, priority = {priority},
             for_person = {for_person}, borrowed = {borrowed}, rest_until = {rest_until},
             check_at = {check_at}, handed_on = {handed_on}, repository = {repository}
         WHERE id = {id}"
    }

    fn update_title(id: IssueId, title: &Stamped) -> Write {
        "UPDATE issues SET title = {title} WHERE id = {id}"
    }

    fn update_description(id: IssueId, description: &Stamped) -> Write {
        "UPDATE issues SET description = {description} WHERE id = {id}"
    }

    fn update_check_at(id: IssueId, check_at: Time) -> Write {
        "UPDATE issues SET check_at = {check_at} WHERE id = {id}"
    }

    fn lock_issue(id: IssueId) -> Lock<IssueRow> {
        "SELECT * FROM issues WHERE id = {id}"
    }

    fn lock_issues(in_ids: In<IssueId>) -> Lock<IssueRow> {
        "SELECT * FROM issues WHERE id {in_ids} ORDER BY id"
    }

    fn select_issue(id: IssueId) -> Read<IssueRow> {
        "SELECT * FROM issues WHERE id = {id}"
    }

    fn select_by_key(key: [u8; 32]) -> Read<IssueRow> {
        "SELECT * FROM issues WHERE idempotency_key = {key}"
    }

    fn select_id(id: IssueId) -> Read<IssueId> {
        "SELECT id FROM issues WHERE id = {id}"
    }

    fn select_assignee(id: IssueId) -> Read<Option<AgentId>> {
        "SELECT assignee_id FROM issues WHERE id = {id}"
    }

    fn select_pending(id: IssueId) -> Read<PendingRow> {
        "SELECT EXISTS (SELECT 1 FROM pending_cards WHERE issue_id = {id}) AS cards,
                {is_blocked} AS blockers",
        is_blocked = has_open_blocker(&id)
    }

    fn select_open_child(parent: IssueId) -> Read<IssueId> {
        "SELECT id FROM issues
         WHERE parent_id = {parent} AND status NOT IN ('done', 'cancelled') LIMIT 1"
    }

    fn select_creators_above(id: IssueId, origin: Option<IssueId>) -> Read<Json<Actor>> {
        "SELECT creator FROM issues
         WHERE id IN (SELECT root_id FROM subtrees WHERE issue_id = {id}) OR id = {origin}
         ORDER BY created_at DESC"
    }

    fn select_due(due_by: Time, limit: u32) -> Read<IssueRefRow> {
        "SELECT id, company_id FROM issues
         WHERE check_at <= {due_by} ORDER BY check_at LIMIT {limit}"
    }

    fn count_by_origin(origin: IssueId) -> Read<u32> {
        "SELECT COUNT(*) FROM issues WHERE origin_id = {origin}"
    }

    fn count_by_quota_owner(owner: AnyId) -> Read<u32> {
        "SELECT COUNT(*) FROM issues WHERE quota_owner_id = {owner}"
    }
}

impl IssueRow {
    fn into_issue(self) -> Result<Issue> {
        let mut issue = Issue {
            id: self.id,
            company: self.company_id,
            project: self.project_id,
            parent: self.parent_id,
            title: self.title,
            description: self.description,
            status: self.status.0,
            assignee: self.assignee_id,
            checkout: self.checkout_run_id,
            verdict: optional_enum(self.verdict),
            findings: self.findings.0,
            creator: self.creator.0,
            version: self.version,
            created: self.created_at,
            updated: self.updated_at,
            priority: Priority::try_from(self.priority).map_err(Error::internal)?,
            details: self.details.0,
            action: self.action,
            borrowed: self.borrowed,
            rest_until: self.rest_until,
            check_at: self.check_at,
            origin: self.origin_id,
            quota_owner: self.quota_owner_id,
            saved: IssueState::default(),
        };
        issue.saved = issue.state();
        Ok(issue)
    }
}

impl From<IssueRefRow> for IssueRef {
    fn from(row: IssueRefRow) -> Self {
        Self {
            id: row.id,
            company: row.company_id,
        }
    }
}

/// Policy may know of an issue whose creation never finished here, so a permit does not prove that
/// its issue is stored.
fn not_found() -> Error {
    Error::not_found("issue")
}

/// Stores the parts of a new issue that never change. The rest is left to [`save`].
pub async fn insert(
    tx: &mut Transaction,
    _: HeldLock<Graph>,
    _: &Fence,
    issue: Issue,
    ancestors: &[IssueId],
    idempotency_key: Option<[u8; 32]>,
) -> Result<Locked<Issue>> {
    let row = NewIssueRow {
        id: issue.id,
        company_id: issue.company,
        project_id: issue.project,
        parent_id: issue.parent,
        title: &issue.title,
        description: &issue.description,
        status: Text(issue.status),
        assignee_id: issue.assignee,
        creator: Json(issue.creator),
        version: issue.version,
        created_at: issue.created,
        updated_at: issue.created,
        origin_id: issue.origin,
        idempotency_key,
        quota_owner_id: issue.quota_owner,
    };
    insert_issue(Values(vec![row])).execute(tx).await?;

    let mut subtrees = Vec::new();
    for root in ancestors.iter().chain([&issue.id]) {
        subtrees.push(SubtreeRow {
            root_id: *root,
            issue_id: issue.id,
        });
    }
    insert_subtrees(Values(subtrees)).execute(tx).await?;
    Ok(Locked::new(issue))
}

/// Stores an issue as it is, except for its title and description. A change that others must hear
/// of goes through `usecases::graph` instead.
pub async fn save(tx: &mut Transaction, issue: &Locked<Issue>) -> Result<()> {
    let workspace = issue.details.workspace.as_ref();
    let update = update_issue(
        issue.id,
        Text(issue.status),
        issue.assignee,
        issue.checkout,
        issue.verdict.map(Text),
        Proto(issue.findings),
        issue.version,
        issue.updated,
        ProtoRef(&issue.details),
        issue.action.as_ref(),
        issue.priority.into(),
        issue.is_for_person(),
        issue.borrowed,
        issue.rest_until,
        issue.check_at,
        issue.is_handed_on(),
        workspace.map_or("", |workspace| &workspace.repository),
    );
    update.execute(tx).await?;
    Ok(())
}

pub async fn save_title(tx: &mut Transaction, issue: &Locked<Issue>) -> Result<()> {
    update_title(issue.id, &issue.title).execute(tx).await?;
    Ok(())
}

pub async fn save_description(tx: &mut Transaction, issue: &Locked<Issue>) -> Result<()> {
    update_description(issue.id, &issue.description)
        .execute(tx)
        .await?;
    Ok(())
}

/// Has the sweep make sure that the issue has a next step.
pub async fn schedule_check(tx: &mut Transaction, issue: &Locked<Issue>, at: Time) -> Result<()> {
    update_check_at(issue.id, at).execute(tx).await?;
    Ok(())
}

pub async fn lock(tx: &mut Transaction, _: HeldLock<Graph>, id: IssueId) -> Result<Locked<Issue>> {
    lock_row(tx, id).await
}

/// Locks the only issue of a transaction that changes nothing in the graph.
pub async fn lock_without_graph(
    tx: &mut Transaction,
    _: Fence,
    id: IssueId,
) -> Result<Locked<Issue>> {
    lock_row(tx, id).await
}

async fn lock_row(tx: &mut Transaction, id: IssueId) -> Result<Locked<Issue>> {
    let row = lock_issue(id).optional(tx).await?.ok_or_else(not_found)?;
    Ok(Locked::new(row.into_issue()?))
}

/// Locks those of `ids` that exist.
pub async fn lock_all(
    tx: &mut Transaction,
    _: HeldLock<Graph>,
    ids: Vec<IssueId>,
) -> Result<BTreeMap<IssueId, Locked<Issue>>> {
    let mut issues = BTreeMap::new();
    for row in lock_issues(In(ids)).all(tx).await? {
        issues.insert(row.id, Locked::new(row.into_issue()?));
    }
    Ok(issues)
}

pub async fn find(conn: &mut Conn, id: IssueId) -> Result<Option<Issue>> {
    let row = select_issue(id).optional(conn).await?;
    row.map(IssueRow::into_issue).transpose()
}

pub async fn find_by_key(conn: &mut Conn, key: [u8; 32]) -> Result<Option<Issue>> {
    let row = select_by_key(key).optional(conn).await?;
    row.map(IssueRow::into_issue).transpose()
}

/// The issue that the permit is for.
pub async fn get<A>(permit: &Permit<A>) -> Result<Issue> {
    find(&mut permit.reader(), permit.target()?.issue)
        .await?
        .ok_or_else(not_found)
}

/// Fails unless the issue that the permit is for is stored.
pub async fn check_exists<A>(permit: &Permit<A>) -> Result<()> {
    let query = select_id(permit.target()?.issue);
    query
        .optional(&mut permit.reader())
        .await?
        .ok_or_else(not_found)?;
    Ok(())
}

pub async fn assignee(conn: &mut Conn, id: IssueId) -> Result<Option<AgentId>> {
    Ok(select_assignee(id).optional(conn).await?.flatten())
}

/// Whether the issue has open blockers, and whether it has pending cards.
pub async fn pending(conn: &mut Conn, id: IssueId) -> Result<Pending> {
    let PendingRow { blockers, cards } = select_pending(id).one(conn).await?;
    Ok(Pending { blockers, cards })
}

pub async fn has_open_children(conn: &mut Conn, parent: IssueId) -> Result<bool> {
    Ok(select_open_child(parent).optional(conn).await?.is_some())
}

/// The person who made the issue, else the one who made its nearest ancestor or its origin.
pub async fn nearest_person(conn: &mut Conn, issue: &Issue) -> Result<Option<AnyId>> {
    for Json(creator) in select_creators_above(issue.id, issue.origin)
        .all(conn)
        .await?
    {
        if creator.kind == ActorKind::Person {
            return Ok(Some(creator.id));
        }
    }
    Ok(None)
}

/// The issues that the sweep was to check by `due_by`, the longest overdue first.
pub async fn due_for_check(conn: &mut Conn, due_by: Time, limit: u32) -> Result<Vec<IssueRef>> {
    let rows = select_due(due_by, limit).all(conn).await?;
    Ok(rows.into_iter().map(IssueRef::from).collect())
}

/// How many issues runs have made, in the work that began from `origin`.
pub async fn count_from_origin(conn: &mut Conn, origin: IssueId) -> Result<u32> {
    count_by_origin(origin).one(conn).await
}

/// How many issues `owner` and the runs that it sponsors have made.
pub async fn count_of_quota_owner(conn: &mut Conn, owner: AnyId) -> Result<u32> {
    count_by_quota_owner(owner).one(conn).await
}

/// One page of the issues that the caller may read. `to_message` gets each with its reader.
pub async fn list<'a, M: prost::Message>(
    permit: &'a Permit<ListIssues>,
    filter: &IssueFilter,
    page: PageRequest<'_>,
    mut to_message: impl FnMut(Issue, Reader<'a>) -> Result<M>,
) -> Result<Page<M>> {
    let list = visible_issues(&Viewer::of(permit), filter);
    list.page(&mut permit.reader(), page, |row| {
        let reader = Reader {
            standing: permit.standing(),
            place: visibility::place(row.in_own_subtree),
        };
        to_message(row.issue.into_issue()?, reader).map(Some)
    })
    .await
}

/// Those of `ids` that the caller may read.
pub async fn readable(permit: &Permit<ListIssues>, ids: Vec<IssueId>) -> Result<BTreeSet<IssueId>> {
    let list = visible_ids(&Viewer::of(permit), ids);
    Ok(list.all(&mut permit.reader()).await?.into_iter().collect())
}

fn visible_issues(viewer: &Viewer, filter: &IssueFilter) -> ListQuery<ListedIssueRow> {
    let all = ListQuery::new(viewer.select_with_place("issues", "subtrees.issue_id = issues.id"));
    let list = viewer
        .narrow(all, IssueLink::Itself)
        .filter(filter.id.map(|id| equals("id", id)))
        .filter(filter.parent.map(|id| equals("parent_id", id)))
        .filter(filter.project.map(|id| equals("project_id", id)))
        .filter(filter.assignee.map(|id| equals("assignee_id", id)))
        .filter(filter.status.map(|status| equals("status", Text(status))))
        .filter(filter.in_inbox_only.then(|| literal(inbox::IS_LISTED)))
        .filter(filter.roots_only.then(|| literal("parent_id IS NULL")))
        .newest_first(filter.newest_first);
    match filter.subtree {
        Some(root) => list
            .filter(visibility::is_under("id", root))
            .avoid_company_index(),
        None => list,
    }
}

fn visible_ids(viewer: &Viewer, ids: Vec<IssueId>) -> ListQuery<IssueId> {
    let all = ListQuery::new(Query::select().column("id").from("issues").take());
    viewer
        .narrow(all, IssueLink::Itself)
        .avoid_company_index()
        .require(is_in("id", ids))
        .order_by("id", Order::Asc)
}

check_lists!(
    visible_ids(&Viewer::example(), vec![Id::generate()]),
    visible_issues(
        &Viewer::example(),
        &IssueFilter {
            id: Some(Id::generate()),
            parent: Some(Id::generate()),
            subtree: Some(Id::generate()),
            project: Some(Id::generate()),
            assignee: Some(Id::generate()),
            status: Some(IssueStatus::Todo),
            in_inbox_only: true,
            roots_only: true,
            newest_first: true,
        }
    ),
);
