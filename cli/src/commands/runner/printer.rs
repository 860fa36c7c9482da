//! Prints a line as each of a runner's runs starts and ends, and saves its patch.

use anyhow::Result;
use paddock_api::{
    json,
    runs::{Run, Verdict},
};
use paddock_host::data_dir::DataDir;
use paddock_launch::Report;
use paddock_runner::RunObserver;
use paddock_text::inert_line;

use crate::{
    commands::run::{patch, summary::FILES_SHOWN},
    failure,
    options::Options,
    print::line,
};

pub struct RunPrinter {
    data: DataDir,
    as_json: bool,
}

impl RunPrinter {
    pub fn new(options: &Options) -> Result<Self> {
        Ok(Self {
            data: options.data_dir()?,
            as_json: options.json,
        })
    }

    /// Prints the run as JSON, or else `event`. A runner goes on even if nobody reads its output.
    fn print(&self, run: &Run, event: &str) {
        if self.as_json
            && let Ok(value) = json::of(run)
        {
            let _ = line(value);
        } else {
            let _ = line(format!("run {} on issue {}: {event}", run.id, run.issue_id));
        }
    }
}

impl RunObserver for RunPrinter {
    fn started(&self, run: &Run) {
        let mut event = format!("started as {}", run.preset());
        if run.attempt > 1 {
            event += &format!(", attempt {}", run.attempt);
        }
        self.print(run, &event);
    }

    fn ended(&self, report: Report) {
        let run = &report.run;
        let saved = patch::save(None, &self.data, &run.id, &report.patch);
        let mut details = vec![match &report.unrecorded {
            Some(error) => format!("its end could not be recorded: {}", error.message),
            None => format!("{} ({})", run.status(), run.stop_reason()),
        }];
        if run.verdict() != Verdict::Unspecified {
            details.push(format!("verdict {}", run.verdict()));
        }
        if let Some(path) = saved.path {
            details.push(format!("its changes are in {}", path.display()));
        }
        details.extend(saved.warning);
        if let Some(problem) = report.problem.or(saved.failure) {
            details.push(failure::sentence(&problem));
        }
        if let Some(notes) = report.result.and_then(|result| result.patch_notes) {
            for note in paddock_display::patch::notes(&notes, FILES_SHOWN) {
                details.push(note.text);
            }
        }
        self.print(run, &inert_line(&details.join(", ")));
    }
}
