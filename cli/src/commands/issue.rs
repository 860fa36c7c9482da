//! `paddock issue`.

use std::path::PathBuf;

use anyhow::Result;
use paddock_api::runs::*;

use super::{
    Once, Unchanged,
    policy::read_policy_file,
    review::{self, Output},
};
use crate::{
    input::{self, text_or_stdin, word},
    names,
    session::Session,
};
use paddock_api::all;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show an issue
    Get { id: String },
    /// List the issues that you may read
    List {
        #[arg(long, value_name = "ID")]
        parent: Option<String>,
        #[arg(long, value_name = "NAME")]
        project: Option<String>,
        #[arg(long, value_name = "AGENT")]
        assignee: Option<String>,
        #[arg(long, value_parser = word::<IssueStatus>(), ignore_case = true)]
        status: Option<IssueStatus>,
    },
    /// Create an issue
    Create {
        title: String,
        /// `-` reads it from standard input
        #[arg(long, allow_hyphen_values = true)]
        description: Option<String>,
        #[arg(long, value_name = "ID")]
        parent: Option<String>,
        #[arg(long, value_name = "NAME")]
        project: Option<String>,
        #[arg(long, value_name = "AGENT")]
        assignee: Option<String>,
        /// Contain every run on it to the issue and its descendants
        #[arg(long)]
        contain: bool,
        /// A policy document for the issue
        #[arg(long, value_name = "FILE")]
        policy: Option<PathBuf>,
        /// Start in `backlog`, which wakes nobody
        #[arg(long)]
        backlog: bool,
        #[command(flatten)]
        once: Once,
    },
    /// Change an issue's title or description
    #[command(group = clap::ArgGroup::new("change").required(true).multiple(true))]
    Edit {
        id: String,
        #[arg(long, group = "change")]
        title: Option<String>,
        /// `-` reads it from standard input
        #[arg(long, group = "change", allow_hyphen_values = true)]
        description: Option<String>,
        #[command(flatten)]
        write: Write,
    },
    /// Give an issue to an agent, or to nobody
    Assign {
        id: String,
        agent: Option<String>,
        #[command(flatten)]
        write: Write,
    },
    /// Move an open issue to backlog, todo or cancelled
    Move {
        id: String,
        #[arg(value_parser = word::<IssueStatus>(), ignore_case = true, hide_possible_values = true)]
        status: IssueStatus,
        #[command(flatten)]
        write: Write,
    },
    /// Finish an issue. This is how a contained agent reports
    Done {
        id: String,
        #[arg(long, value_parser = word::<Verdict>(), ignore_case = true)]
        verdict: Option<Verdict>,
        #[command(flatten)]
        counts: Counts,
        #[command(flatten)]
        write: Write,
    },
    /// Finish an issue with a review: JSON with a `verdict`, a `summary` and `findings`, on standard input
    Report {
        #[arg(env = "PADDOCK_ISSUE_ID", hide_env_values = true)]
        id: String,
    },
    /// Show the review that an issue was finished with
    Review {
        id: String,
        #[command(flatten)]
        output: Output,
    },
    /// Move a done or cancelled issue back to todo
    Reopen {
        id: String,
        #[command(flatten)]
        write: Write,
    },
    /// Add a comment
    Comment {
        id: String,
        /// `-` reads it from standard input
        #[arg(allow_hyphen_values = true)]
        text: String,
        #[command(flatten)]
        once: Once,
    },
    /// Show an issue's comments
    Comments { id: String },
    /// List the reasons that agents have to look at issues
    Wakes {
        /// Only this issue's
        id: Option<String>,
        #[arg(long, value_name = "NAME")]
        agent: Option<String>,
    },
}

#[derive(clap::Args)]
pub struct Write {
    #[command(flatten)]
    once: Once,
    #[command(flatten)]
    unchanged: Unchanged,
}

#[derive(clap::Args)]
pub struct Counts {
    /// The number of critical findings
    #[arg(long, value_name = "N", default_value_t)]
    critical: u32,
    /// The number of findings of high severity
    #[arg(long, value_name = "N", default_value_t)]
    high: u32,
    /// The number of findings of medium severity
    #[arg(long, value_name = "N", default_value_t)]
    medium: u32,
    /// The number of findings of low severity
    #[arg(long, value_name = "N", default_value_t)]
    low: u32,
}

impl Command {
    pub async fn execute(self, Session { api, print, .. }: &Session) -> Result<()> {
        let mut client = api.issues();
        let changed = match self {
            Self::Get { id } => {
                return print
                    .details(client.get_issue(GetIssueRequest { issue_id: id }).await?.into_inner().issue);
            }
            Self::List { parent, project, assignee, status } => {
                let request = ListIssuesRequest {
                    parent_id: parent.unwrap_or_default(),
                    project_id: names::project(api, project).await?,
                    assignee_agent_id: names::agent(api, assignee).await?,
                    status: status.unwrap_or_default().into(),
                    ..Default::default()
                };
                return print.table(
                    &all!(client, list_issues, request, issues),
                    &["id", "status", "verdict", "title"],
                );
            }
            Self::Comment { id, text, once } => {
                let request = AddCommentRequest {
                    request_id: once.request_id,
                    issue_id: id,
                    body: text_or_stdin(text)?,
                };
                return print.brief(client.add_comment(request).await?.into_inner().comment, &["id"]);
            }
            Self::Comments { id } => {
                return print.each(&all!(
                    client,
                    list_comments,
                    ListCommentsRequest { issue_id: id, ..Default::default() },
                    comments
                ));
            }
            Self::Wakes { id, agent } => {
                let (issue_id, agent_id) = (id.unwrap_or_default(), names::agent(api, agent).await?);
                let wakes = all!(
                    client,
                    list_wakes,
                    ListWakesRequest { issue_id, agent_id, ..Default::default() },
                    wakes
                );
                return print.table(&wakes, &["create_time", "agent_id", "issue_id", "reason", "verdict"]);
            }
            Self::Create {
                title,
                description,
                parent,
                project,
                assignee,
                contain,
                policy,
                backlog,
                once,
            } => {
                let request = CreateIssueRequest {
                    request_id: once.request_id,
                    title,
                    description: text_or_stdin(description.unwrap_or_default())?,
                    parent_id: parent.unwrap_or_default(),
                    project_id: names::project(api, project).await?,
                    assignee_agent_id: names::agent(api, assignee).await?,
                    policy: match policy {
                        Some(path) => Some(read_policy_file(api, &path).await?),
                        None => None,
                    },
                    contain,
                    backlog,
                };
                return print.brief(client.create_issue(request).await?.into_inner().issue, &["id"]);
            }
            Self::Edit { id, title, description, write } => {
                let ((request_id, etag), description) =
                    (write.split(), description.map(text_or_stdin).transpose()?);
                client
                    .update_issue(UpdateIssueRequest { request_id, issue_id: id, title, description, etag })
                    .await?
                    .into_inner()
                    .issue
            }
            Self::Assign { id, agent, write } => {
                let ((request_id, etag), agent_id) = (write.split(), names::agent(api, agent).await?);
                client
                    .assign_issue(AssignIssueRequest { request_id, issue_id: id, agent_id, etag })
                    .await?
                    .into_inner()
                    .issue
            }
            Self::Move { id, status, write } => {
                let (request_id, etag) = write.split();
                client
                    .move_issue(MoveIssueRequest { request_id, issue_id: id, status: status.into(), etag })
                    .await?
                    .into_inner()
                    .issue
            }
            Self::Done { id, verdict, counts: Counts { critical, high, medium, low }, write } => {
                let ((request_id, etag), findings) =
                    (write.split(), Some(Findings { critical, high, medium, low }));
                let verdict = verdict.unwrap_or_default().into();
                client
                    .finish_issue(FinishIssueRequest {
                        request_id,
                        issue_id: id,
                        verdict,
                        findings,
                        etag,
                        review: None,
                    })
                    .await?
                    .into_inner()
                    .issue
            }
            Self::Report { id } => {
                let request = FinishIssueRequest::from_report(id, input::json("-".as_ref())?)?;
                client.finish_issue(request).await?.into_inner().issue
            }
            Self::Review { id, output } => return review::show(api, id, &output, print.json).await,
            Self::Reopen { id, write } => {
                let (request_id, etag) = write.split();
                client
                    .reopen_issue(ReopenIssueRequest { request_id, issue_id: id, etag })
                    .await?
                    .into_inner()
                    .issue
            }
        };
        print.brief(changed, &["id", "status", "verdict"])
    }
}

impl Write {
    fn split(self) -> (String, String) {
        (self.once.request_id, self.unchanged.etag)
    }
}
