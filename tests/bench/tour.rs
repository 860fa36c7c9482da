//! Times the commands of `tour.txt`, each in a process of its own, on a little data and on much.
//!
//! A line that starts with `NAME=` keeps the id of what it creates, for later lines to use as
//! `$NAME`.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use crate::{
    measure::Report,
    rig::{Paddock, Text},
    workload::{Deployment, Workload},
};

const TURNS: usize = 5;
const CHAIN_LENGTH: usize = 5;

pub async fn run(report: &mut Report) {
    if !report.wants("tour") {
        return;
    }
    for issues in [20, 5_000] {
        let mut workload = Workload::new(Deployment::Embedded).await;
        workload
            .populate(issues / (2 * CHAIN_LENGTH), CHAIN_LENGTH)
            .await;
        // The commands open the data directory themselves.
        workload.fixture.shut_down().await;
        workload.fixture.cli.env.clear();
        for (command, times) in time_commands(&workload.fixture.cli, &workload.leads[0].id) {
            let job = format!("tour, {issues} issues: {command}");
            report.sequential(&job, "embedded", times);
        }
    }
}

/// The times of each command, by its words up to its first variable or option.
fn time_commands(paddock: &Paddock, run_id: &str) -> BTreeMap<&'static str, Vec<Duration>> {
    paddock.file("declared.yaml", "agents: [{name: lead}, {name: helper}]");
    let mut variables = BTreeMap::from([("run", run_id.to_owned())]);
    let mut times = BTreeMap::<_, Vec<_>>::new();
    for turn in 0..TURNS {
        variables.insert("turn", turn.to_string());
        for line in include_str!("tour.txt").lines() {
            let (variable, command) = line.split_once('=').unwrap_or(("", line));
            let mut expanded = format!("--json {command}");
            for (name, value) in &variables {
                expanded = expanded.replace(&format!("${name}"), value);
            }
            let arguments: Vec<_> = expanded.split(' ').collect();
            let label = command.split(['$', '-']).next().unwrap().trim();

            let began = Instant::now();
            let output = paddock.run(&arguments).exits(0);
            times.entry(label).or_default().push(began.elapsed());

            if !variable.is_empty() {
                let created = output.json();
                let created = created.get("key").unwrap_or(&created);
                variables.insert(variable, created["id"].text());
            }
        }
    }
    times
}
