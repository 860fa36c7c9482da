//! Makes an issue: policy records its lineage first, and its row is committed here second.

use paddock_api::{
    Result, Time,
    common::SourceTrust,
    field,
    policy::RegisterIssueRequest,
    runs::{
        ArtifactKind, CreateIssueRequest, CreateIssueResponse, DelegateIssueRequest,
        DelegateIssueResponse,
    },
};
use paddock_guard::{Call, Permit, Reply, Stamped, Write, begin};
use paddock_store::Conn;
use paddock_trust::{
    AnyId, Id, IssueId, Standing,
    table::{ChangeIssue, CreateIssue},
};

use super::{agents, blockers::BlockerChange};
use crate::{
    rules::{
        issues::{
            Issue,
            advice::POLICY_NARROWED,
            draft::{self, Draft, NewIssue},
        },
        runs::sponsors,
    },
    store,
    usecases::{
        context::Context,
        graph,
        locking::{self, CallerLocks},
        text,
    },
};

pub struct InsertedIssue {
    pub issue: Issue,
    /// It is false if an earlier request with the same id or key made the issue.
    pub is_new: bool,
}

/// The action to check for `request`.
pub fn action(request: &CreateIssueRequest) -> CreateIssue {
    CreateIssue {
        parent: field::optional_target(&request.parent_id),
        project: field::optional_target(&request.project_id),
        assignee: field::optional_target(&request.assignee_agent_id),
    }
}

pub async fn create(
    context: &Context,
    call: &Call,
    permit: &Permit<CreateIssue>,
    request: &CreateIssueRequest,
) -> Reply<CreateIssueResponse> {
    let id = permit.new_id(&request.request_id)?;
    let draft = register(context, call, permit, id, request, None).await?;
    let warnings = draft.advice.warnings.clone();

    let mut tx = begin!(permit, *request);
    let locks = locking::lock_graph(&mut tx).await?;
    let inserted = insert(&mut tx, &locks, draft).await?;
    let issue = Some(inserted.issue.message(permit.text_reader())?);
    context
        .reply_and_notify(tx, CreateIssueResponse { issue, warnings })
        .await
}

/// Makes `child` and, unless the request says otherwise, has `parent` wait for it.
pub async fn delegate(
    context: &Context,
    call: &Call,
    permit: &Permit<CreateIssue>,
    request: &DelegateIssueRequest,
    parent: IssueId,
    child: &CreateIssueRequest,
) -> Reply<DelegateIssueResponse> {
    let blocks_parent = !request.non_blocking;
    if blocks_parent {
        context.guard.recheck(call, ChangeIssue(parent)).await?;
    }
    let id = permit.new_id(&request.request_id)?;
    let draft = register(context, call, permit, id, child, None).await?;
    let warnings = draft.advice.warnings.clone();

    let mut tx = begin!(permit, *request);
    let locks = locking::lock_graph(&mut tx).await?;
    let inserted = insert(&mut tx, &locks, draft).await?;
    if inserted.is_new && blocks_parent {
        BlockerChange::wait_for_child(parent, inserted.issue.id)
            .apply(&mut tx, &locks)
            .await?;
    }
    let issue = Some(inserted.issue.message(permit.text_reader())?);
    context
        .reply_and_notify(tx, DelegateIssueResponse { issue, warnings })
        .await
}

/// Checks the request, and has policy record the issue's lineage.
///
/// `written_by` is the untrusted run that the text came from, if the caller is only passing it on.
/// That is no promotion: the text keeps the run's stamp, and the issue is tainted.
pub async fn register(
    context: &Context,
    call: &Call,
    permit: &Permit<CreateIssue>,
    id: IssueId,
    request: &CreateIssueRequest,
    written_by: Option<&SourceTrust>,
) -> Result<Draft> {
    let caller = permit.standing();
    let fields = NewIssue::parse(request, permit.action(), caller)?;
    let registration = RegisterIssueRequest {
        issue_id: id.to_string(),
        parent_issue_id: request.parent_id.clone(),
        project_id: request.project_id.clone(),
        assignee_agent_id: request.assignee_agent_id.clone(),
        policy: request.policy.clone(),
        contain: request.contain,
        tainted: written_by.is_some(),
        names_pull_request: fields.names_pull_request,
    };
    let registered = context
        .as_caller(call)
        .grants()
        .register_issue(registration)
        .await?
        .into_inner();

    let mut advice =
        agents::advise(context, caller, id, fields.assignee, &request.description).await?;
    if registered.narrowed {
        advice.warnings.push(POLICY_NARROWED.to_owned());
    }
    Ok(Draft {
        fields,
        lineage: field::required("lineage", registered.lineage)?.try_into()?,
        title: stamp(&request.title, id, caller, written_by),
        description: stamp(&request.description, id, caller, written_by),
        advice,
    })
}

fn stamp(
    text: &str,
    issue: IssueId,
    caller: &Standing,
    written_by: Option<&SourceTrust>,
) -> Stamped {
    match written_by {
        Some(run) => Stamped::from_run(run.clone(), text.to_owned()),
        None => Stamped::by(caller, issue, text.to_owned()),
    }
}

/// Stores a registered issue, unless an earlier request has.
pub async fn insert<A>(
    tx: &mut Write<'_, A>,
    locks: &CallerLocks,
    draft: Draft,
) -> Result<InsertedIssue> {
    let key = draft.fields.key;
    let earlier = match key {
        Some(key) => store::issues::find_by_key(tx, key).await?,
        None => store::issues::find(tx, draft.lineage.issue).await?,
    };
    if let Some(issue) = earlier {
        return Ok(InsertedIssue {
            issue,
            is_new: false,
        });
    }

    let permit = tx.permit();
    let parent = match draft.lineage.parent() {
        Some(parent) => store::issues::find(tx, parent).await?,
        None => None,
    };
    let origin = find_origin(tx, permit.standing()).await?;
    check_limits(tx, permit.standing(), origin).await?;

    let ancestors = draft.lineage.ancestors.clone();
    let issue = draft.into_issue(parent, origin, permit.standing(), Time::now());
    text::keep_if_quarantined(
        tx,
        &issue,
        AnyId::generate(),
        ArtifactKind::Title,
        &issue.title,
    )?;
    text::keep_if_quarantined(
        tx,
        &issue,
        AnyId::generate(),
        ArtifactKind::Description,
        &issue.description,
    )?;
    permit.record_subject(issue.id.any());
    let mut issue =
        store::issues::insert(tx, locks.graph, &locks.fence, issue, &ancestors, key).await?;
    graph::save_for_caller(tx, locks, &mut issue).await?;
    Ok(InsertedIssue {
        issue: issue.into_inner(),
        is_new: true,
    })
}

/// If the caller is a run, the issue that all its work began from.
async fn find_origin(conn: &mut Conn, caller: &Standing) -> Result<Option<IssueId>> {
    let Some(run) = caller.run() else {
        return Ok(None);
    };
    let own_issue = store::issues::find(conn, run.issue).await?;
    Ok(own_issue.map(|own| own.origin.unwrap_or(own.id)))
}

/// Checks that a calling run may make one more issue.
async fn check_limits(conn: &mut Conn, caller: &Standing, origin: Option<IssueId>) -> Result<()> {
    if let Some(origin) = origin {
        draft::check_made_by_runs(store::issues::count_from_origin(conn, origin).await?)?;
    }
    let Some(run) = caller.untrusted_run() else {
        return Ok(());
    };
    sponsors::check_depth(&store::runs::get(conn, run.id).await?)?;
    if let Some(owner) = caller.quota_owner() {
        let made = store::issues::count_of_quota_owner(conn, owner).await?;
        draft::check_made_by_untrusted_run(made)?;
    }
    Ok(())
}
