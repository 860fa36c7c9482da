//! The commands that change an open issue: `edit`, `assign`, `move`, `block`, `unblock` and `wake`.

use anyhow::Result;
use paddock_api::{
    Channel, Error,
    runs::{
        AssignIssueRequest, IssueStatus, MoveIssueRequest, Party, Priority, SetBlockersRequest,
        UpdateIssueRequest, WakeIssueRequest, party::Who,
    },
};

use super::{create::CheckoutArgs, print_changed, print_warnings};
use crate::{
    commands::shared_args::{Idempotency, Precondition},
    input::{self, word},
    names,
    session::Session,
};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("change")
    .args(["repository", "reference", "pr", "base"])
    .required(true)
    .multiple(true))]
pub struct EditArgs {
    /// The issue's id
    id: String,
    /// The new title
    #[arg(long, group = "change")]
    title: Option<String>,
    /// The new description. `-` reads standard input
    #[arg(long, group = "change", allow_hyphen_values = true)]
    description: Option<String>,
    /// The new priority
    #[arg(long, group = "change", value_parser = word::<Priority>(), ignore_case = true)]
    priority: Option<Priority>,
    #[command(flatten)]
    checkout: CheckoutArgs,
    /// Do not contain the issue, even though --pr names a pull request. Only an admin may do this
    #[arg(long)]
    standard: bool,
    #[command(flatten)]
    idempotency: Idempotency,
    #[command(flatten)]
    precondition: Precondition,
}

#[derive(clap::Args)]
pub struct AssignArgs {
    /// The issue's id
    id: String,
    /// The agent to assign it to [default: nobody]
    agent: Option<String>,
    #[command(flatten)]
    idempotency: Idempotency,
    #[command(flatten)]
    precondition: Precondition,
}

#[derive(clap::Args)]
pub struct MoveArgs {
    /// The issue's id
    id: String,
    /// The new status
    #[arg(value_parser = word::<IssueStatus>(), ignore_case = true, hide_possible_values = true)]
    status: IssueStatus,
    /// What must be done before the issue can go on. Any person may do it, unless you give --person
    /// or --agent
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    action: Option<String>,
    /// The person who should review or unblock the issue
    #[arg(long, value_name = "NAME")]
    person: Option<String>,
    /// The agent that should review or unblock the issue
    #[arg(long, value_name = "NAME", conflicts_with = "person")]
    agent: Option<String>,
    #[command(flatten)]
    idempotency: Idempotency,
    #[command(flatten)]
    precondition: Precondition,
}

#[derive(clap::Args)]
pub struct BlockerArgs {
    /// The id of the issue that waits
    id: String,
    /// The ids of the issues that it waits for
    #[arg(required = true, value_name = "BLOCKER")]
    blockers: Vec<String>,
}

pub async fn edit(args: EditArgs, Session { api, print, .. }: &Session) -> Result<()> {
    let request = UpdateIssueRequest {
        request_id: args.idempotency.request_id,
        issue_id: args.id,
        title: args.title,
        description: args.description.map(input::text_or_stdin).transpose()?,
        etag: args.precondition.etag,
        priority: args.priority.unwrap_or_default().into(),
        workspace: args.checkout.into_workspace(),
        standard: args.standard,
    };
    let response = api.issues().update_issue(request).await?.into_inner();
    print_warnings(&response.warnings);
    print_changed(print, response.issue)
}

pub async fn assign(args: AssignArgs, Session { api, print, .. }: &Session) -> Result<()> {
    let request = AssignIssueRequest {
        request_id: args.idempotency.request_id,
        issue_id: args.id,
        agent_id: names::agent(api, args.agent).await?,
        etag: args.precondition.etag,
    };
    let response = api.issues().assign_issue(request).await?.into_inner();
    print_warnings(&response.warnings);
    print_changed(print, response.issue)
}

pub async fn move_to(args: MoveArgs, Session { api, print, .. }: &Session) -> Result<()> {
    if args.status == IssueStatus::Done {
        return Err(input::bad("finish an issue with `paddock issue done`"));
    }
    let request = MoveIssueRequest {
        owner: args.owner(api).await?,
        request_id: args.idempotency.request_id,
        issue_id: args.id,
        status: args.status.into(),
        etag: args.precondition.etag,
        action: args.action.unwrap_or_default(),
    };
    let result = api.issues().move_issue(request).await;
    let response = result.map_err(|status| explain_missing_owner(status.into()))?;
    print_changed(print, response.into_inner().issue)
}

impl MoveArgs {
    /// Returns who the issue is handed to. A party that names nobody stands for any person.
    async fn owner(&self, api: &Channel) -> Result<Option<Party>> {
        let who = if let Some(person) = self.person.clone() {
            Some(Who::PersonId(names::person(api, person).await?))
        } else if let Some(agent) = self.agent.clone() {
            Some(Who::AgentId(names::agent(api, agent).await?))
        } else {
            None
        };
        if who.is_none() && self.action.is_none() {
            return Ok(None);
        }
        Ok(Some(Party { who }))
    }
}

/// The service's error names the request's `owner` field, so this adds the options that fill it in.
fn explain_missing_owner(error: Error) -> Error {
    if !error.message.contains("`owner`") {
        return error;
    }
    error.next("give --action, and --person or --agent if it is for one")
}

pub async fn block(args: BlockerArgs, Session { api, print, .. }: &Session) -> Result<()> {
    let request = SetBlockersRequest {
        issue_id: args.id,
        add_issue_ids: args.blockers,
        ..Default::default()
    };
    let response = api.issues().set_blockers(request).await?;
    print_changed(print, response.into_inner().issue)
}

pub async fn unblock(args: BlockerArgs, Session { api, print, .. }: &Session) -> Result<()> {
    let request = SetBlockersRequest {
        issue_id: args.id,
        remove_issue_ids: args.blockers,
        ..Default::default()
    };
    let response = api.issues().set_blockers(request).await?;
    print_changed(print, response.into_inner().issue)
}

pub async fn wake(issue_id: String, Session { api, print, .. }: &Session) -> Result<()> {
    let request = WakeIssueRequest {
        issue_id,
        ..Default::default()
    };
    let response = api.issues().wake_issue(request).await?;
    print_changed(print, response.into_inner().issue)
}
