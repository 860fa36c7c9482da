//! `paddock runs`.

use anyhow::Result;
use paddock_api::runs::*;

use super::Once;
use crate::{input::word, names, session::Session};
use paddock_api::all;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Show a run
    Get { id: String },
    /// List runs
    List {
        #[arg(long, value_name = "ID")]
        issue: Option<String>,
        #[arg(long, value_name = "NAME")]
        agent: Option<String>,
        #[arg(long, value_parser = word::<RunStatus>(), ignore_case = true)]
        status: Option<RunStatus>,
    },
    /// Print the changes of a run, or of an issue's latest. They are kept for 30 days
    Patch { id: String },
    /// End a run. Its token dies at once, and its agent is stopped within 10 s
    Cancel { id: String },
    /// Let a live run take steps again, after the gate stopped it
    Resume { id: String },
    /// Start or stop one of a live run's runtime services
    Service {
        #[arg(value_parser = ["start", "stop"])]
        verb: String,
        name: String,
        #[arg(long, env = "PADDOCK_RUN_ID", value_name = "ID")]
        run: String,
        #[command(flatten)]
        once: Once,
    },
}

impl Command {
    pub async fn execute(self, Session { api, print, .. }: &Session) -> Result<()> {
        let mut client = api.runs();
        match self {
            Self::Get { id } => print.details(
                client
                    .get_run(GetRunRequest { run_id: id })
                    .await?
                    .into_inner()
                    .run,
            ),
            Self::List {
                issue,
                agent,
                status,
            } => {
                let request = ListRunsRequest {
                    issue_id: issue.unwrap_or_default(),
                    agent_id: names::agent(api, agent).await?,
                    status: status.unwrap_or_default().into(),
                    ..Default::default()
                };
                print.table(
                    &all!(client, list_runs, request, runs),
                    &[
                        "id",
                        "create_time",
                        "preset",
                        "status",
                        "halt",
                        "stop_reason",
                        "verdict",
                        "admission_reason",
                    ],
                )
            }
            Self::Patch { id } => {
                let run = super::logs::run_of(api, id).await?;
                let request = paddock_api::runs::GetReviewRequest {
                    issue_id: run.issue_id.clone(),
                    run_id: run.id.clone(),
                    ..Default::default()
                };
                let result = api.issues().get_review(request).await?.into_inner().result;
                let notes = result
                    .and_then(|result| result.patch_notes)
                    .unwrap_or_default();
                for note in paddock_display::patch::notes(&notes, super::run::summary::FILES_SHOWN)
                {
                    crate::print::note(format_args!("paddock: {}", note.text));
                }
                let patch = paddock_runner::fetch_output(api, run).await?.patch;
                anyhow::ensure!(!patch.is_empty(), "no changes are stored for that run");
                if print.json {
                    let notes = paddock_api::json::of(&notes)?;
                    return print.value(
                        &serde_json::json!({"patch": String::from_utf8_lossy(&patch), "patch_notes": notes}),
                    );
                }
                crate::print::note("paddock: an agent wrote this, so read it before you apply it");
                crate::print::untrusted_bytes(&patch)
            }
            Self::Cancel { id } => print.brief(
                client
                    .cancel_run(CancelRunRequest { run_id: id })
                    .await?
                    .into_inner()
                    .run,
                &["id", "status"],
            ),
            Self::Resume { id } => print.brief(
                client
                    .resume_run(ResumeRunRequest { run_id: id })
                    .await?
                    .into_inner()
                    .run,
                &["id", "status"],
            ),
            Self::Service {
                verb,
                name,
                run,
                once,
            } => {
                let service = Some(RuntimeServiceState {
                    name,
                    running: verb == "start",
                });
                let request = SetRuntimeServiceRequest {
                    request_id: once.request_id,
                    run_id: run,
                    service,
                };
                print.table(
                    &client
                        .set_runtime_service(request)
                        .await?
                        .into_inner()
                        .run
                        .unwrap_or_default()
                        .services,
                    &["name", "running"],
                )
            }
        }
    }
}
