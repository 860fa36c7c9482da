//! `paddock issue`: reads, creates, changes and finishes issues.

mod change;
mod comments;
mod create;
mod documents;
mod finish;
mod read;
mod situation;
mod tree;
mod why;

use anyhow::Result;
use paddock_api::runs::Issue;
use paddock_text::inert_line;

pub use self::situation::say_what_is_left;
use super::review::{self, Output};
use crate::{
    options::Options,
    print::{Printer, note},
    session::Session,
};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Show an issue
    Get(IssueId),
    /// List the issues that you may read
    List(read::ListArgs),
    /// Show trees of issues, with each issue's status and what it is waiting for
    Tree {
        /// The id of the tree's root [default: show every tree that has work under way]
        id: Option<String>,
    },
    /// Say what an issue is waiting for, and what would move it on
    Why(IssueId),
    /// List the issues that are waiting for a person
    Inbox,
    /// Create an issue
    Create(create::CreateArgs),
    /// Create a contained child issue for another agent. The parent waits for the child's verdict
    Delegate(create::DelegateArgs),
    /// Make an issue wait until other issues are done
    Block(change::BlockerArgs),
    /// Stop an issue from waiting for other issues
    Unblock(change::BlockerArgs),
    /// Run an issue's agent now, even if the issue is waiting to retry or is held for a person
    Wake(IssueId),
    /// Read and write an issue's documents, such as a plan
    #[command(subcommand)]
    Doc(documents::Command),
    /// Change an issue's title, description, priority or checkout. The checkout options replace the
    /// whole of the old checkout
    Edit(change::EditArgs),
    /// Assign an issue to an agent, or to nobody
    Assign(change::AssignArgs),
    /// Move an open issue to backlog, todo, in_review, blocked or cancelled
    Move(change::MoveArgs),
    /// Finish an issue. This is how a contained agent reports its verdict
    Done(finish::DoneArgs),
    /// Finish an issue with a full review, read from standard input as JSON with `verdict`,
    /// `summary` and `findings`
    Report {
        /// The issue's id
        #[arg(env = "PADDOCK_ISSUE_ID", hide_env_values = true)]
        id: String,
    },
    /// Show the review that an issue was finished with
    Review {
        /// The issue's id
        id: String,
        /// Show the review that this run gave, even if a later run gave another
        #[arg(long, value_name = "RUN")]
        run: Option<String>,
        #[command(flatten)]
        output: Output,
    },
    /// Move a done or cancelled issue back to todo
    Reopen(finish::ReopenArgs),
    /// Add a comment to an issue
    Comment(comments::CommentArgs),
    /// Show an issue's comments
    Comments(IssueId),
    /// List wakes, which are the reasons why agents were asked to look at issues
    Wakes(read::WakesArgs),
}

#[derive(clap::Args)]
pub struct IssueId {
    /// The issue's id
    id: String,
}

impl Command {
    pub async fn execute(self, session: &Session, options: &Options) -> Result<()> {
        match self {
            Self::Get(issue) => read::get(issue.id, session).await,
            Self::List(args) => read::list(args, session).await,
            Self::Tree { id } => tree::tree(id, session).await,
            Self::Why(issue) => why::why(issue.id, session).await,
            Self::Inbox => situation::inbox(session).await,
            Self::Create(args) => create::create(args, session).await,
            Self::Delegate(args) => create::delegate(args, session).await,
            Self::Block(args) => change::block(args, session).await,
            Self::Unblock(args) => change::unblock(args, session).await,
            Self::Wake(issue) => change::wake(issue.id, session).await,
            Self::Doc(command) => command.execute(session).await,
            Self::Edit(args) => change::edit(args, session).await,
            Self::Assign(args) => change::assign(args, session).await,
            Self::Move(args) => change::move_to(args, session).await,
            Self::Done(args) => finish::done(args, session).await,
            Self::Report { id } => finish::report(id, session).await,
            Self::Review { id, run, output } => {
                review::show(session, options, id, run, &output).await
            }
            Self::Reopen(args) => finish::reopen(args, session).await,
            Self::Comment(args) => comments::add(args, session).await,
            Self::Comments(issue) => comments::list(issue.id, session).await,
            Self::Wakes(args) => read::list_wakes(args, session).await,
        }
    }
}

/// Prints the state of an issue that has just changed.
fn print_changed(print: &Printer, issue: Option<Issue>) -> Result<()> {
    print.brief(issue, &["id", "status", "verdict"])
}

fn print_warnings(warnings: &[String]) {
    for warning in warnings {
        note(format_args!("paddock: warning: {}", inert_line(warning)));
    }
}
