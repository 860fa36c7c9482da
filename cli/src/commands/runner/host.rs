//! Gets each claimed run's workspace and command ready, and says how it went.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use paddock_agents::{Client, Setup};
use paddock_api::{
    common::Preset,
    field, json,
    runs::{ClaimRunResponse, Run, Submission, Verdict},
};
use paddock_mcp::Servers;
use paddock_runner::{Job, Operator, Report};
use paddock_sandbox::{Spec, inside};
use paddock_text::inert_line;
use paddock_workspace::{Options as Loading, Workspace};
use tokio_util::sync::CancellationToken;

use super::{Args, repositories::Repositories};
use crate::{
    commands::run,
    data_dir::{DataDir, Part},
    failure,
    print::line,
};

pub struct Host {
    pub args: Args,
    pub repositories: Repositories,
    pub servers: Servers,
    pub data: DataDir,
    pub hidden: [PathBuf; 2],
    pub as_json: bool,
}

/// A run's workspace, and what is known of where it came from.
struct Staged {
    workspace: Workspace,
    /// The repository on this host, unless the workspace was sent here.
    checkout: Option<PathBuf>,
    note: Option<String>,
}

impl Host {
    async fn workspace(
        &self,
        claimed: &ClaimRunResponse,
        input: Option<File>,
        is_trusted: bool,
    ) -> Result<Staged> {
        let staging = self.data.part(Part::Staging)?;
        if let Some(input) = input {
            let workspace =
                tokio::task::spawn_blocking(move || Workspace::receive(input, &staging)).await??;
            return Ok(Staged {
                workspace,
                checkout: None,
                note: None,
            });
        }
        let wanted = claimed
            .issue
            .as_ref()
            .and_then(|issue| issue.workspace.clone())
            .unwrap_or_default();
        let load_guarded =
            self.args.load_agent_files && is_trusted && wanted.pull == 0 && wanted.r#ref.is_empty();
        let mut source = self.repositories.source(&wanted, &staging).await?;
        let is_contained = claimed
            .run
            .as_ref()
            .is_none_or(|run| run.preset() != Preset::Standard);
        let note = super::repositories::choose_base(&mut source, &wanted, is_contained).await?;
        let workspace = source
            .prepare(
                &staging,
                Loading {
                    load_guarded,
                    ..Loading::default()
                },
            )
            .await?;
        Ok(Staged {
            workspace,
            checkout: Some(source.root),
            note,
        })
    }

    fn program(
        &self,
        how: &Submission,
        checkout: Option<&Path>,
        is_trusted: bool,
    ) -> Result<(Spec, Option<Setup>)> {
        let is_here = self.args.kubernetes.namespace.is_none();
        if let Ok(client) = how.client.parse::<Client>() {
            let hook = (!how.no_hooks).then_some(if is_trusted {
                &[][..]
            } else {
                &["--unattended"]
            });
            let setup = Setup {
                client,
                model: field::given(&how.model).map(Into::into),
                hook,
                mcp: self.args.sandbox.mcp.is_some(),
            };
            return Ok((
                if is_here {
                    run::installed(&setup, checkout)?
                } else {
                    Spec::new([client.to_string()])
                },
                Some(setup),
            ));
        }
        let program = Path::new(how.command.first().context("the agent has no command")?);
        if is_here && program.starts_with(inside::INPUT_DIR) {
            // It came with the workspace, so it is not to be looked for on this host.
            return Ok((
                Spec::new(
                    ["/bin/sh", "-c", r#"exec "$0" "$@""#]
                        .into_iter()
                        .chain(how.command.iter().map(String::as_str)),
                ),
                None,
            ));
        }
        // It would be looked for in the workspace, so a change could supply its own reviewer.
        let is_missing = program.is_relative()
            && program.components().count() > 1
            && !(is_here && program.is_file());
        let place = if is_here {
            "where the runner was started"
        } else {
            "in an image; give an absolute path"
        };
        ensure!(
            is_trusted || !is_missing,
            "there is no `{}` {place}",
            program.display()
        );
        Ok((Spec::new(&how.command), None))
    }

    fn say(&self, run: &Run, what: &str) {
        let _ = match json::of(run) {
            Ok(run) if self.as_json => line(run),
            _ => line(format_args!(
                "run {} on issue {}: {what}",
                run.id, run.issue_id
            )),
        };
    }
}

impl Operator for Host {
    async fn prepare(
        &self,
        claimed: &ClaimRunResponse,
        input: Option<File>,
        stop: CancellationToken,
    ) -> Result<Job> {
        let is_trusted = claimed.run.as_ref().is_some_and(|run| !run.is_untrusted());
        let launch = claimed.launch.clone().unwrap_or_default();
        let declared = Submission {
            command: launch.command,
            client: launch.client,
            model: launch.model,
            ..Default::default()
        };
        let how = claimed.submission.clone().unwrap_or(declared);
        let Staged {
            workspace,
            checkout,
            note,
        } = self.workspace(claimed, input, is_trusted).await?;
        let (mut spec, agent) = self.program(&how, checkout.as_deref(), is_trusted)?;
        spec.hidden.extend(self.repositories.on_this_host());

        let spec = self.args.sandbox.confine(spec, self.hidden.clone());
        let mut job = Job {
            image: how.image,
            notes: note.into_iter().collect(),
            ..self
                .args
                .sandbox
                .job((spec, workspace, self.servers.clone()), agent, stop)
        };
        job.gateway.egress.extend(how.egress);
        let limits = &mut job.spec.limits;
        for (own, asked) in [
            (&mut limits.memory_bytes, how.memory_bytes),
            (&mut limits.disk_bytes, how.disk_bytes),
            (&mut job.max_output_bytes, how.output_bytes),
        ] {
            *own = asked.map_or(*own, |asked| asked.min(*own));
        }
        Ok(job)
    }

    fn started(&self, run: &Run) {
        let attempt = if run.attempt > 1 {
            format!(", attempt {}", run.attempt)
        } else {
            String::new()
        };
        self.say(run, &format!("started as {}{attempt}", run.preset()));
    }

    fn ended(&self, run_id: &str, report: Report) {
        let Report {
            run,
            unrecorded,
            result,
            patch,
            problem,
            ..
        } = report;
        // A pod's own disk is no place to keep anything, and whoever submitted a run has been sent its patch.
        let is_kept = run.woken && self.args.kubernetes.namespace.is_none();
        let saved = run::patch::save(None, &self.data, run_id, if is_kept { &patch } else { &[] });
        let ending = match unrecorded {
            Some(error) => format!("its end could not be recorded: {}", error.message),
            None => format!("{} ({})", run.status(), run.stop_reason()),
        };
        let notes = result
            .and_then(|result| result.patch_notes)
            .unwrap_or_default();
        let notes = paddock_display::patch::notes(&notes, run::summary::FILES_SHOWN);
        let details = [
            Some(ending),
            Some(run.verdict())
                .filter(|verdict| *verdict != Verdict::Unspecified)
                .map(|verdict| format!("verdict {verdict}")),
            saved
                .path
                .map(|path| format!("its changes are in {}", path.display())),
            saved.warning,
            problem
                .or(saved.failure)
                .map(|problem| failure::sentence(&problem)),
        ];
        let details = details
            .into_iter()
            .chain(notes.into_iter().map(|note| Some(note.text)));
        self.say(
            &run,
            &inert_line(&details.flatten().collect::<Vec<_>>().join(", ")),
        );
    }
}
