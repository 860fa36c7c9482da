//! Reads what an embedded server uses of memory and CPU, from `/proc`.

use serde_json::{Value, json};

use crate::rig::Fixture;

fn read_proc(fixture: &Fixture, file: &str) -> String {
    let pid = fixture.processes[0].child.id();
    std::fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap()
}

fn mebibytes(status: &str, field: &str) -> f64 {
    let (_, rest) = status.split_once(field).unwrap();
    let kibibytes = rest.split_whitespace().next().unwrap();
    kibibytes.parse::<f64>().unwrap() / 1024.0
}

/// A line for the report: the resident memory, and the part of it that no file backs.
pub fn memory_line(fixture: &Fixture, job: &str) -> Value {
    let status = read_proc(fixture, "status");
    json!({
        "job": job,
        "mib": mebibytes(&status, "VmRSS:"),
        "own_mib": mebibytes(&status, "RssAnon:"),
    })
}

/// The server's time in user and kernel mode so far, in hundredths of a second.
pub fn cpu_ticks(fixture: &Fixture) -> f64 {
    let stat = read_proc(fixture, "stat");
    let times = stat.split(' ').skip(13).take(2);
    times.map(|ticks| ticks.parse::<f64>().unwrap()).sum()
}
