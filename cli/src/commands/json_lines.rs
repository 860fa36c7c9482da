//! Implements `--batch`: answers a file of JSON lines, with one line out for each line in.

use std::{
    io::{BufRead, BufWriter, ErrorKind, Write, stdout},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use paddock_text::inert_line;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{
    failure::BAD_INPUT,
    input::{self, BYTE_ORDER_MARK},
    print::note,
};

const MAX_LINE_BYTES: u64 = 16 << 20;

/// Prints the answer to the question on each line of a file, and returns the exit code.
///
/// A line that cannot be parsed gets an `error` object as its answer, so that the other answers
/// stay in step with their questions. The exit code is then 2. Blank lines are skipped.
pub fn answer_each<Q: DeserializeOwned>(path: &Path, answer: impl Fn(Q) -> Value) -> Result<i32> {
    let mut reader = input::open(path)?;
    let mut out = BufWriter::new(stdout().lock());
    let mut buffer = String::new();
    let mut exit_code = 0;
    for number in 1_u64.. {
        read_line(&mut reader, &mut buffer, path, number)?;
        if buffer.is_empty() {
            break;
        }
        let text = buffer.trim_start_matches(BYTE_ORDER_MARK).trim();
        if text.is_empty() {
            continue;
        }
        if number == 1 && matches!(text, "[" | "{") {
            return Err(input::bad(format!(
                "`{}` is one JSON value over many lines; \
                 give one object a line, as `jq -c '.[]'` does",
                path.display()
            )));
        }
        let reply = match serde_json::from_str(text) {
            Ok(question) => answer(question),
            Err(error) => {
                exit_code = BAD_INPUT;
                report_bad_line(path, number, &error)
            }
        };
        match writeln!(out, "{reply}") {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => return Ok(exit_code),
            result => result?,
        }
    }
    out.flush()?;
    Ok(exit_code)
}

/// Replaces the content of `buffer` with the next line. It is left empty at the end of the file.
fn read_line(reader: impl BufRead, buffer: &mut String, path: &Path, number: u64) -> Result<()> {
    buffer.clear();
    let length = reader
        .take(MAX_LINE_BYTES)
        .read_line(buffer)
        .with_context(|| format!("cannot read {} as UTF-8 text", location(path, number)))?;
    ensure!(
        (length as u64) < MAX_LINE_BYTES,
        "{} is longer than {MAX_LINE_BYTES} bytes",
        location(path, number)
    );
    Ok(())
}

/// Explains the error on standard error, and returns the object to print in place of an answer.
fn report_bad_line(path: &Path, number: u64, error: &serde_json::Error) -> Value {
    let problem = error.to_string().replace(" at line 1 column", " at column");
    note(format_args!(
        "paddock: {}: {}; each line must be one JSON object",
        location(path, number),
        inert_line(&problem)
    ));
    json!({"error": problem, "line": number})
}

fn location(path: &Path, number: u64) -> String {
    format!("`{}` line {number}", path.display())
}
