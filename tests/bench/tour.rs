//! The commands of `tour.txt`, each in a process of its own, on a little data and on much.

use std::{collections::BTreeMap, time::Instant};

use crate::{measure::Report, stage::Stage};

const TURNS: usize = 5;

pub async fn run(report: &mut Report) {
    for (issues, each) in [(20, 2), (5_000, 500)]
        .into_iter()
        .filter(|_| report.wants("tour"))
        .collect::<Vec<_>>()
    {
        let mut stage = Stage::new(true).await;
        stage.grow(each, 5).await;
        stage.world.shut_down().await;
        let paddock = &mut stage.world.cli;
        paddock.env.clear();
        paddock.file("declared.yaml", "agents: [{name: lead}, {name: helper}]");
        let mut names = BTreeMap::from([("run", stage.leads[0].id.clone())]);
        let mut times = BTreeMap::<_, Vec<_>>::new();
        for turn in 0..TURNS {
            names.insert("turn", turn.to_string());
            for line in include_str!("tour.txt").lines() {
                let (name, command) = line.split_once('=').unwrap_or(("", line));
                let filled = names
                    .iter()
                    .fold(format!("--json {command}"), |text, (name, value)| {
                        text.replace(&format!("${name}"), value)
                    });
                let began = Instant::now();
                let output = paddock.run(&filled.split(' ').collect::<Vec<_>>()).exits(0);
                times
                    .entry(command.split(['$', '-']).next().unwrap().trim())
                    .or_default()
                    .push(began.elapsed());
                if !name.is_empty() {
                    let made = output.json();
                    names.insert(
                        name,
                        made.get("key").unwrap_or(&made)["id"]
                            .as_str()
                            .unwrap()
                            .into(),
                    );
                }
            }
        }
        for (command, times) in times {
            let total = times.iter().sum();
            report.record(
                &format!("tour, {issues} issues: {command}"),
                "embedded",
                1,
                times,
                total,
            );
        }
    }
}
