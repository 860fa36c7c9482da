//! `paddock runs`: shows and controls runs.

use anyhow::{Result, ensure};
use paddock_api::{
    all, json,
    runs::{
        CancelRunRequest, GetReviewRequest, GetRunRequest, ListRunsRequest, ResumeRunRequest,
        RunStatus, RuntimeServiceState, SetRuntimeServiceRequest,
    },
};
use serde_json::json;

use super::{logs::find_run, run::summary::FILES_SHOWN, shared_args::Idempotency};
use crate::{
    input::word,
    names,
    print::{self, note},
    session::Session,
};

const COLUMNS: &[&str] = &[
    "id",
    "create_time",
    "preset",
    "status",
    "halt",
    "stop_reason",
    "verdict",
    "admission_reason",
];

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Show a run
    Get {
        /// The run's id
        id: String,
    },
    /// List runs
    List(ListArgs),
    /// Print the changes that a run made, as a patch. Patches are kept for 30 days
    Patch {
        /// A run's id, or an issue's id for that issue's latest run
        id: String,
    },
    /// Cancel a run. Its token stops working at once, and its agent is stopped within 10 s
    Cancel {
        /// The run's id
        id: String,
    },
    /// Let a live run take steps again, after the step gate has halted it
    Resume {
        /// The run's id
        id: String,
    },
    /// Start or stop one of a live run's runtime services
    Service(ServiceArgs),
}

#[derive(clap::Args)]
pub struct ListArgs {
    /// Only the runs on this issue
    #[arg(long, value_name = "ID")]
    issue: Option<String>,
    /// Only the runs of this agent
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Only the runs with this status
    #[arg(long, value_parser = word::<RunStatus>(), ignore_case = true)]
    status: Option<RunStatus>,
}

#[derive(clap::Args)]
pub struct ServiceArgs {
    /// What to do with the service
    #[arg(value_parser = ["start", "stop"])]
    verb: String,
    /// The service's name in the agent's environment
    name: String,
    /// The run that has the service
    #[arg(long, env = "PADDOCK_RUN_ID", value_name = "ID")]
    run: String,
    #[command(flatten)]
    idempotency: Idempotency,
}

impl Command {
    pub async fn execute(self, session: &Session) -> Result<()> {
        let Session { api, print, .. } = session;
        match self {
            Self::Get { id } => {
                let response = api.runs().get_run(GetRunRequest { run_id: id }).await?;
                print.details(response.into_inner().run)
            }
            Self::List(args) => list(args, session).await,
            Self::Patch { id } => patch(id, session).await,
            Self::Cancel { id } => {
                let request = CancelRunRequest { run_id: id };
                let response = api.runs().cancel_run(request).await?;
                print.brief(response.into_inner().run, &["id", "status"])
            }
            Self::Resume { id } => {
                let request = ResumeRunRequest { run_id: id };
                let response = api.runs().resume_run(request).await?;
                print.brief(response.into_inner().run, &["id", "status"])
            }
            Self::Service(args) => set_service(args, session).await,
        }
    }
}

async fn list(args: ListArgs, Session { api, print, .. }: &Session) -> Result<()> {
    let request = ListRunsRequest {
        issue_id: args.issue.unwrap_or_default(),
        agent_id: names::agent(api, args.agent).await?,
        status: args.status.unwrap_or_default().into(),
        ..Default::default()
    };
    let runs = all!(api.runs(), list_runs, request, runs);
    print.table(&runs, COLUMNS)
}

async fn patch(id: String, Session { api, print, .. }: &Session) -> Result<()> {
    let run = find_run(api, id).await?;
    let request = GetReviewRequest {
        issue_id: run.issue_id.clone(),
        run_id: run.id.clone(),
        ..Default::default()
    };
    let result = api.issues().get_review(request).await?.into_inner().result;
    let patch_notes = result.unwrap_or_default().patch_notes.unwrap_or_default();
    for warning in paddock_display::patch::notes(&patch_notes, FILES_SHOWN) {
        note(format_args!("paddock: {}", warning.text));
    }

    let patch = paddock_launch::fetch_output(api, run).await?.patch;
    ensure!(!patch.is_empty(), "no changes are stored for that run");
    if print.json {
        return print.value(&json!({
            "patch": String::from_utf8_lossy(&patch),
            "patch_notes": json::of(&patch_notes)?,
        }));
    }
    note("paddock: an agent wrote this, so read it before you apply it");
    print::untrusted_bytes(&patch)
}

async fn set_service(args: ServiceArgs, Session { api, print, .. }: &Session) -> Result<()> {
    let service = RuntimeServiceState {
        name: args.name,
        running: args.verb == "start",
    };
    let request = SetRuntimeServiceRequest {
        request_id: args.idempotency.request_id,
        run_id: args.run,
        service: Some(service),
    };
    let response = api.runs().set_runtime_service(request).await?;
    let run = response.into_inner().run.unwrap_or_default();
    print.table(&run.services, &["name", "running"])
}
