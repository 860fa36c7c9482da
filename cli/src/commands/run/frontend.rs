//! The terminal's side of a launch: notes, warnings, questions, and the patch file.

use std::{cell::RefCell, convert::Infallible, future::pending, path::Path};

use anyhow::Result;
use paddock_api::{Channel, runs::Run};
use paddock_host::data_dir::{DataDir, Part};
use paddock_launch::{Frontend, OutputLock, Program, RunRequest};
use paddock_terminal::SharedTerminal;
use paddock_text::inert_line;
use paddock_workspace::Workspace;

use super::{approvals, patch, summary::Summary, terminal::Terminal, usage};
use crate::{print::note, progress};

pub struct TerminalFrontend<'a> {
    api: &'a Channel,
    data: DataDir,
    /// The file that --patch names.
    patch_file: Option<&'a Path>,
    /// Some coding agents print nothing until they are done, so their usage is shown meanwhile.
    shows_usage: bool,
    /// Set if the agent draws on the terminal.
    shared_terminal: Option<SharedTerminal>,
    summary: RefCell<&'a mut Summary>,
}

impl<'a> TerminalFrontend<'a> {
    pub fn new(
        api: &'a Channel,
        request: &RunRequest,
        data: DataDir,
        patch_file: Option<&'a Path>,
        summary: &'a mut Summary,
    ) -> Self {
        let interaction = request.interaction.as_ref();
        let is_coding_agent = matches!(request.program, Program::CodingAgent(_));
        Self {
            api,
            data,
            patch_file,
            shows_usage: is_coding_agent && interaction.is_none(),
            shared_terminal: interaction.map(|interaction| interaction.terminal.clone()),
            summary: RefCell::new(summary),
        }
    }
}

impl Frontend for TerminalFrontend<'_> {
    fn note(&self, text: &str) {
        note(format_args!("paddock: note: {text}"));
    }

    fn warn(&self, effect: &str, error: &anyhow::Error) {
        self.summary.borrow_mut().warn_of(effect, error);
    }

    async fn show_progress<T>(&self, activity: &str, work: impl Future<Output = T>) -> T {
        progress::of(activity, work).await
    }

    /// A yes is kept as a file in the data directory. With nobody to ask, the answer is no.
    async fn approves_agent_files(&self, names: &[String], digest: &str) -> Result<bool> {
        let approval = self.data.part(Part::Trusted)?.join(digest);
        if approval.exists() {
            return Ok(true);
        }
        let Some(mut terminal) = Terminal::attached() else {
            return Ok(false);
        };
        note("This commit has files that agents load as instructions, settings or hooks:");
        for name in names {
            note(format_args!("  {}", inert_line(name)));
        }
        let question = "Load them, now and whenever their content is the same? [y/N]";
        if let Some("y" | "yes") = terminal.ask(question).await.as_deref() {
            std::fs::write(&approval, "")?;
        }
        Ok(approval.exists())
    }

    fn workspace_ready(&self, workspace: &Workspace) {
        self.summary.borrow_mut().withheld_files = workspace.withheld_files.clone();
    }

    async fn attend(&self, run: &Run, output: &OutputLock) -> Infallible {
        let show_cards = async {
            let shared = self.shared_terminal.as_ref();
            if let Err(error) = approvals::show_cards(self.api, run, output, shared).await {
                tracing::warn!(%error, "cards will not be shown here; see `paddock card list`");
            }
            pending().await
        };
        tokio::select! {
            never = show_cards => never,
            never = usage::keep_showing(self.api, run, output), if self.shows_usage => never,
        }
    }

    fn save_patch(&self, run_id: &str, content: &[u8]) {
        let saved = patch::save(self.patch_file, &self.data, run_id, content);
        self.summary.borrow_mut().add_patch(saved);
    }
}
