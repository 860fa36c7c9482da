//! Makes an issue: policy records its lineage first, and its row is committed here second.

use paddock_api::{
    Error, Result, Time, field,
    policy::RegisterIssueRequest,
    runs::{ArtifactKind, CreateIssueRequest, Findings, IssueStatus, Priority, Workspace},
};
use paddock_guard::{Call, Permit, Stamped, Write};
use paddock_trust::{AgentId, AnyId, Id, IssueId, Lineage, table::CreateIssue};

use super::{
    advice::Advice,
    fields,
    graph::{self, By},
    pull_request,
    rules::{Details, Issue, Mark},
    store,
};
use crate::{RunsServer, quarantine::store::Author, runs::sponsors};

/// Of the issues that runs make, and that those issues' runs make, and so on, from one that no run made.
const MAX_MADE_BY_RUNS: i64 = 2_000;
/// Of the issues that an untrusted run makes, with the runs that it sponsors.
const MAX_MADE_BY_UNTRUSTED_RUNS: i64 = 200;
const MAX_KEY: usize = 256;

const NARROWED: &str = "an untrusted run passes on only what its own boundary grants, so the policy's other grants were left out";

/// An issue that policy knows of, and that is still to be stored.
pub struct Draft {
    pub lineage: Lineage,
    pub title: Stamped,
    pub description: Stamped,
    pub advice: Advice,
    assignee: Option<AgentId>,
    backlog: bool,
    priority: Option<Priority>,
    workspace: Option<Workspace>,
    key: Option<[u8; 32]>,
}

pub fn action(request: &CreateIssueRequest) -> CreateIssue {
    CreateIssue {
        parent: field::optional_target(&request.parent_id),
        project: field::optional_target(&request.project_id),
        assignee: field::optional_target(&request.assignee_agent_id),
    }
}

impl RunsServer {
    /// With `tainted`, its text came from an untrusted run, whoever is making it.
    pub(crate) async fn draft(
        &self,
        call: &Call,
        permit: &Permit<CreateIssue>,
        (id, tainted): (IssueId, bool),
        request: &CreateIssueRequest,
    ) -> Result<Draft> {
        let caller = permit.standing();
        let stamp = |text| Stamped::by(permit.standing(), id, text);
        let title = fields::title(&request.title)?;
        let description = fields::description(&request.description)?;
        let priority = field::choice("priority", request.priority)?;
        let workspace = request
            .workspace
            .as_ref()
            .map(|asked| fields::workspace(asked, caller))
            .transpose()?;
        let maker = caller.agent().map_or(permit.actor().id, AgentId::any);
        let parent = field::or_empty(permit.action().parent);
        let key = field::given(field::text(
            "idempotency_key",
            &request.idempotency_key,
            MAX_KEY,
        )?)
        .map(|key| {
            paddock_keys::digest(&[
                maker.to_string().as_bytes(),
                parent.as_bytes(),
                key.as_bytes(),
            ])
        });

        let registration = RegisterIssueRequest {
            issue_id: id.to_string(),
            parent_issue_id: request.parent_id.clone(),
            project_id: request.project_id.clone(),
            assignee_agent_id: request.assignee_agent_id.clone(),
            policy: request.policy.clone(),
            contain: request.contain,
            tainted,
            names_pull_request: pull_request::must_contain(
                workspace.as_ref(),
                caller,
                request.standard,
            )?,
        };
        let registered = call
            .forward(&self.onward)
            .grants()
            .register_issue(registration)
            .await?
            .into_inner();
        let assignee = permit.action().assignee;
        let mut advice = self.advise(caller, id, assignee, &description).await?;
        advice
            .warnings
            .extend(registered.narrowed.then(|| NARROWED.to_owned()));
        Ok(Draft {
            lineage: field::required("lineage", registered.lineage)?.try_into()?,
            advice,
            title: stamp(title),
            description: stamp(description),
            assignee,
            backlog: request.backlog,
            priority,
            workspace,
            key,
        })
    }
}

impl Draft {
    /// The caller has entered the graph. Also says whether the issue is new.
    pub async fn insert<A>(self, tx: &mut Write<'_, A>) -> Result<(Issue, bool)> {
        let Self {
            lineage,
            title,
            description,
            assignee,
            key,
            ..
        } = self;
        let earlier = match key {
            Some(key) => store::by_key(tx, key).await?,
            None => store::find(tx, lineage.issue).await?,
        };
        if let Some(earlier) = earlier {
            return Ok((earlier, false));
        }
        let permit = tx.permit();
        let now = Time::now();
        let parent = store::find(tx, lineage.parent().unwrap_or(Id::UNKNOWN)).await?;
        let source = store::find(
            tx,
            permit.standing().run().map_or(Id::UNKNOWN, |run| run.issue),
        )
        .await?;
        let origin = source.map(|source| source.origin.unwrap_or(source.id));
        if let Some(origin) = origin
            && store::count_from(tx, origin).await? >= MAX_MADE_BY_RUNS
        {
            return Err(Error::too_large(
                "the issues that runs have made from one",
                MAX_MADE_BY_RUNS as usize,
                "issues",
            ));
        }
        if permit.standing().untrusted_run().is_some() {
            check_may_sponsor(tx).await?;
        }

        let author = Author::of(permit, lineage.issue, lineage.parent());
        author.keep(tx, AnyId::generate(), ArtifactKind::Title, &title)?;
        author.keep(
            tx,
            AnyId::generate(),
            ArtifactKind::Description,
            &description,
        )?;
        let inherited = parent
            .as_ref()
            .map_or(Priority::Medium, |parent| parent.priority);
        let workspace_checked = self.workspace.is_some()
            || parent
                .as_ref()
                .is_none_or(|parent| parent.details.workspace_checked);
        let above = parent.and_then(|parent| parent.details.workspace);
        let workspace = match (self.workspace, above) {
            (Some(own), Some(Workspace { repository, .. })) if own.repository.is_empty() => {
                Some(Workspace { repository, ..own })
            }
            (own, above) => own.or(above),
        };
        let mut issue = Issue {
            id: lineage.issue,
            company: lineage.company,
            project: lineage.project,
            parent: lineage.parent(),
            title,
            description,
            status: if self.backlog {
                IssueStatus::Backlog
            } else {
                IssueStatus::Todo
            },
            assignee,
            checkout: None,
            verdict: None,
            findings: Findings::default(),
            creator: permit.actor(),
            version: 0,
            created: now,
            updated: now,
            priority: fields::priority(self.priority, inherited, permit.standing()),
            details: Details {
                workspace,
                contained: self.advice.contained,
                workspace_checked,
                ..Details::default()
            },
            action: None,
            borrowed: false,
            rest_until: Time(0),
            check_at: None,
            origin,
            quota_owner: permit.standing().quota_owner(),
            before: Mark::default(),
        };
        store::insert(tx, &issue, &lineage, key).await?;
        graph::save(tx, &mut issue, By::Caller).await?;
        Ok((issue, true))
    }
}

/// Checks that the calling run, which is untrusted, may make one more issue.
async fn check_may_sponsor<A>(tx: &mut Write<'_, A>) -> Result<()> {
    let caller = tx.permit().standing();
    sponsors::check_depth(tx).await?;
    if let Some(owner) = caller.quota_owner()
        && store::count_of_quota_owner(tx, owner).await? >= MAX_MADE_BY_UNTRUSTED_RUNS
    {
        let limit = MAX_MADE_BY_UNTRUSTED_RUNS as usize;
        return Err(Error::too_large(
            "the issues that an untrusted run and its work have made",
            limit,
            "issues",
        ));
    }
    Ok(())
}
