//! Answers a file of JSON lines, one line out for each line in.

use std::{
    io::{BufRead, BufWriter, ErrorKind, Read, Write, stdout},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{failure::BAD_INPUT, input, print::note};

const MAX_LINE: u64 = 16 << 20;

/// A line that cannot be read gets an `error` object in its place, so the rest stay aligned, and the exit
/// code is then 2. Blank lines are skipped.
pub fn answer<Q: DeserializeOwned>(path: &Path, answer: impl Fn(Q) -> Value) -> Result<i32> {
    let mut lines = input::open(path)?;
    let mut out = BufWriter::new(stdout().lock());
    let mut line = String::new();
    let mut code = 0;
    for number in 1_u64.. {
        line.clear();
        let place = || format!("`{}` line {number}", path.display());
        let read = lines
            .by_ref()
            .take(MAX_LINE)
            .read_line(&mut line)
            .with_context(|| format!("cannot read {} as UTF-8 text", place()))?;
        if read == 0 {
            break;
        }
        ensure!(
            (read as u64) < MAX_LINE,
            "{} is longer than {MAX_LINE} bytes",
            place()
        );
        let text = line.trim_start_matches('\u{feff}').trim();
        if text.is_empty() {
            continue;
        }
        ensure!(
            number > 1 || !matches!(text, "[" | "{"),
            input::bad(format!(
                "`{}` is one JSON value over many lines; give one object a line, as `jq -c '.[]'` does",
                path.display()
            ))
        );
        let answered = serde_json::from_str(text)
            .map(&answer)
            .unwrap_or_else(|error| {
                let problem = error.to_string().replace(" at line 1 column", " at column");
                note(format_args!(
                    "paddock: {}: {}; each line must be one JSON object",
                    place(),
                    paddock_text::inert_line(&problem)
                ));
                code = BAD_INPUT;
                json!({"error": problem, "line": number})
            });
        match writeln!(out, "{answered}") {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => return Ok(code),
            written => written?,
        }
    }
    out.flush()?;
    Ok(code)
}
