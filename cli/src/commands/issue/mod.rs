//! `paddock issue`.

mod documents;
mod new;
mod situation;

use anyhow::Result;
use paddock_api::{Channel, Error, all, runs::*};
use paddock_text::inert_line;

pub use self::situation::say_what_is_left;
use super::{
    Once, Unchanged,
    review::{self, Output},
};
use crate::{
    input::{self, text_or_stdin, word},
    names,
    print::note,
    session::{Options, Session},
};

#[derive(clap::Subcommand)]
#[command(defer = true)]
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
    /// Show trees of issues, with each one's state and what it waits for
    Tree {
        /// The tree's root [default: every tree with work under way]
        id: Option<String>,
    },
    /// Say what an issue is waiting for, and what would move it on
    Why { id: String },
    /// List the issues that wait for a person
    Inbox,
    /// Create an issue
    Create(new::Create),
    /// Hand a contained child to another agent. Its parent waits for its verdict
    Delegate(new::Delegate),
    /// Have an issue wait until others are done
    Block(Blockers),
    /// Stop an issue from waiting for others
    Unblock(Blockers),
    /// Run an issue's agent now, whatever it was resting or held for
    Wake { id: String },
    /// Keep documents, such as a plan, on an issue
    #[command(subcommand)]
    Doc(documents::Command),
    /// Change an issue's title, description, priority or, as a whole, what is checked out
    #[command(group = clap::ArgGroup::new("change").required(true).multiple(true).args(["repository", "reference", "pr", "base"]))]
    Edit {
        id: String,
        #[arg(long, group = "change")]
        title: Option<String>,
        /// `-` reads it from standard input
        #[arg(long, group = "change", allow_hyphen_values = true)]
        description: Option<String>,
        #[arg(long, group = "change", value_parser = word::<Priority>(), ignore_case = true)]
        priority: Option<Priority>,
        #[command(flatten)]
        checkout: new::Checkout,
        /// Do not contain it although it now names a pull request. Only an admin may ask for that
        #[arg(long)]
        standard: bool,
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
    /// Move an open issue to backlog, todo, in_review, blocked or cancelled
    Move {
        id: String,
        #[arg(value_parser = word::<IssueStatus>(), ignore_case = true, hide_possible_values = true)]
        status: IssueStatus,
        #[command(flatten)]
        handoff: Handing,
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
        /// Show the review that this run gave, even if another has followed it
        #[arg(long, value_name = "RUN")]
        run: Option<String>,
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
pub struct Blockers {
    id: String,
    #[arg(required = true, value_name = "BLOCKER")]
    blockers: Vec<String>,
}

#[derive(clap::Args)]
pub struct Handing {
    /// What has to be done before it goes on. It is for any person, unless one is named
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    action: Option<String>,
    /// The person who is to review or unblock it
    #[arg(long, value_name = "NAME")]
    person: Option<String>,
    /// The agent that is to review or unblock it
    #[arg(long, value_name = "NAME", conflicts_with = "person")]
    agent: Option<String>,
}

impl Handing {
    async fn split(self, api: &Channel) -> Result<(Option<Party>, String)> {
        let who = match (self.person, self.agent) {
            (Some(person), _) => Some(party::Who::PersonId(names::person(api, person).await?)),
            (_, Some(agent)) => Some(party::Who::AgentId(names::agent(api, agent).await?)),
            _ => None,
        };
        Ok((
            (who.is_some() || self.action.is_some()).then_some(Party { who }),
            self.action.unwrap_or_default(),
        ))
    }
}

fn warn(issue: Option<Issue>, warnings: &[String]) -> Option<Issue> {
    warnings
        .iter()
        .for_each(|warning| note(format_args!("paddock: warning: {}", inert_line(warning))));
    issue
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
    pub async fn execute(self, session: &Session, options: &Options) -> Result<()> {
        let Session { api, print, .. } = session;
        let mut client = api.issues();
        let changed = match self {
            Self::Get { id } => {
                return print.details(
                    client
                        .get_issue(GetIssueRequest { issue_id: id })
                        .await?
                        .into_inner()
                        .issue,
                );
            }
            Self::List {
                parent,
                project,
                assignee,
                status,
            } => {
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
                return print.brief(
                    client.add_comment(request).await?.into_inner().comment,
                    &["id"],
                );
            }
            Self::Comments { id } => {
                return print.each(&all!(
                    client,
                    list_comments,
                    ListCommentsRequest {
                        issue_id: id,
                        ..Default::default()
                    },
                    comments
                ));
            }
            Self::Wakes { id, agent } => {
                let issue_id = id.unwrap_or_default();
                let agent_id = names::agent(api, agent).await?;
                let wakes = all!(
                    client,
                    list_wakes,
                    ListWakesRequest {
                        issue_id,
                        agent_id,
                        ..Default::default()
                    },
                    wakes
                );
                return print.table(
                    &wakes,
                    &["create_time", "agent_id", "issue_id", "reason", "verdict"],
                );
            }
            Self::Tree { id } => return situation::tree(id, session).await,
            Self::Why { id } => return situation::why(id, session).await,
            Self::Inbox => return situation::inbox(session).await,
            Self::Create(args) => return args.execute(session).await,
            Self::Delegate(args) => return args.execute(session).await,
            Self::Doc(command) => return command.execute(session).await,
            Self::Block(Blockers { id, blockers }) => {
                let request = SetBlockersRequest {
                    issue_id: id,
                    add_issue_ids: blockers,
                    ..Default::default()
                };
                client.set_blockers(request).await?.into_inner().issue
            }
            Self::Unblock(Blockers { id, blockers }) => {
                let request = SetBlockersRequest {
                    issue_id: id,
                    remove_issue_ids: blockers,
                    ..Default::default()
                };
                client.set_blockers(request).await?.into_inner().issue
            }
            Self::Wake { id } => {
                client
                    .wake_issue(WakeIssueRequest {
                        issue_id: id,
                        ..Default::default()
                    })
                    .await?
                    .into_inner()
                    .issue
            }
            Self::Edit {
                id,
                title,
                description,
                priority,
                checkout,
                standard,
                write,
            } => {
                let (request_id, etag) = write.split();
                let description = description.map(text_or_stdin).transpose()?;
                let priority = priority.unwrap_or_default().into();
                let request = UpdateIssueRequest {
                    request_id,
                    issue_id: id,
                    title,
                    description,
                    etag,
                    priority,
                    workspace: checkout.workspace(),
                    standard,
                };
                let reply = client.update_issue(request).await?.into_inner();
                warn(reply.issue, &reply.warnings)
            }
            Self::Assign { id, agent, write } => {
                let (request_id, etag) = write.split();
                let agent_id = names::agent(api, agent).await?;
                let reply = client
                    .assign_issue(AssignIssueRequest {
                        request_id,
                        issue_id: id,
                        agent_id,
                        etag,
                    })
                    .await?
                    .into_inner();
                warn(reply.issue, &reply.warnings)
            }
            Self::Move {
                id,
                status,
                handoff,
                write,
            } => {
                anyhow::ensure!(
                    status != IssueStatus::Done,
                    input::bad("finish an issue with `paddock issue done`")
                );
                let (request_id, etag) = write.split();
                let (owner, action) = handoff.split(api).await?;
                let request = MoveIssueRequest {
                    request_id,
                    issue_id: id,
                    status: status.into(),
                    etag,
                    owner,
                    action,
                };
                let hint = |error: Error| {
                    if error.message.contains("`owner`") {
                        error.next("give --action, and --person or --agent if it is for one")
                    } else {
                        error
                    }
                };
                client
                    .move_issue(request)
                    .await
                    .map_err(Error::from)
                    .map_err(hint)?
                    .into_inner()
                    .issue
            }
            Self::Done {
                id,
                verdict,
                counts:
                    Counts {
                        critical,
                        high,
                        medium,
                        low,
                    },
                write,
            } => {
                let (request_id, etag) = write.split();
                let findings = Some(Findings {
                    critical,
                    high,
                    medium,
                    low,
                });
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
            Self::Review { id, run, output } => {
                return review::show(session, options, id, run, &output).await;
            }
            Self::Reopen { id, write } => {
                let (request_id, etag) = write.split();
                client
                    .reopen_issue(ReopenIssueRequest {
                        request_id,
                        issue_id: id,
                        etag,
                    })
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
