//! The runner's part in an interactive run: the terminal, and the transcript on its way in and out.

use anyhow::Result;
use paddock_agents::Transcript;
use paddock_sandbox::{Pty, SandboxSpec, ScriptError};
use paddock_terminal::Connection;
use paddock_text::{OutputFilter, SecretValues};
use tokio::io::AsyncRead;

use super::{
    Job, RunLog,
    streams::{self, OutputLimit},
};
use crate::{Output, OutputTarget};

/// Gives the sandbox of an interactive job its terminal, and the conversation that it continues.
pub fn add_to(spec: &mut SandboxSpec, job: &Job) -> Result<()> {
    let Some(interaction) = &job.interaction else {
        return Ok(());
    };
    spec.terminal = Some(paddock_terminal::size());
    for (name, value) in paddock_terminal::variables() {
        spec.env.entry(name.into()).or_insert(value.into());
    }
    if let Some(setup) = &job.coding_agent {
        spec.export = Some(Transcript::export_script(setup.client));
    }
    if let Some(transcript) = &interaction.resumed {
        let file = (transcript.path().to_owned(), transcript.content());
        job.workspace.supply("home", [file])?;
    }
    Ok(())
}

/// The conversation that the sandbox has exported, with secrets masked. `None` if there was none.
pub fn read_transcript(
    job: &Job,
    export: Option<Result<Vec<u8>, ScriptError>>,
    masked: &SecretValues,
) -> Option<Result<Transcript>> {
    let agent = job.coding_agent.as_ref()?.client;
    match export? {
        Ok(output) if output.is_empty() => None,
        Ok(output) => Some(Transcript::from_export(agent, &masked.mask(&output))),
        Err(error) => {
            let cause = masked.mask(error.to_string().as_bytes()).into_owned();
            Some(Err(anyhow::anyhow!("{}", String::from_utf8_lossy(&cause))))
        }
    }
}

/// Connects a running sandbox to the person's terminal.
pub struct TerminalRelay<'a> {
    pub job: &'a Job,
    pub log: &'a RunLog,
    pub masked: &'a SecretValues,
    pub limit: &'a OutputLimit,
}

impl TerminalRelay<'_> {
    /// Returns once both have ended. What runtime services print goes only to the log.
    pub async fn run(&self, pty: Pty, services: impl AsyncRead + Unpin) {
        let nowhere = Output::to(OutputTarget::Nowhere);
        let masked = self.masked.clone();
        let log_services = streams::copy(services, nowhere.stderr(), self.log, masked, self.limit);
        tokio::join!(self.relay(pty), log_services);
    }

    async fn relay(&self, pty: Pty) {
        let Some(interaction) = &self.job.interaction else {
            return;
        };
        let mut filter = OutputFilter::new(self.masked.clone());
        let mut record = |output: &[u8]| {
            let allowed = self.limit.take(output.len());
            self.log.push(&filter.push(&output[..allowed]));
            allowed
        };
        let connection = Connection {
            pty: &pty,
            masked: self.masked.clone(),
            record: &mut record,
            ended: self.job.output.lock.released(),
            stop: &self.job.stop,
        };
        let relayed = interaction.terminal.relay(connection).await;
        // If the output was cut short, what the filter holds back could be the start of a secret.
        if !self.limit.exceeded.is_cancelled() {
            self.log.push(&filter.finish());
        }
        if let Err(error) = relayed {
            self.log.note(&format!("the terminal was lost: {error}"));
        }
    }
}
