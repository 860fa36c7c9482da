//! Random trees on the real services. Agents crash, hang, loop, cancel and try forbidden calls, and people interfere.
//!
//! This file is the loop, `moves` is what each player may do, and `checks` is what each call must and must not cause.

mod checks;
mod moves;

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use paddock_api::runs::StopReason;
use serde_json::json;

use super::{Farm, invariants::Records, woken_for};
use crate::rig::{Run, Text, scale};

const TREES_IN_A_WORLD: usize = 10;

struct Game {
    farm: Farm,
    rng: Rng,
    /// The last is never admitted when it is contained.
    agents: [String; 4],
    issues: Vec<String>,
    contained: BTreeSet<String>,
    /// Issues that were closed, set aside or handed on, which is the only excuse for a wake that never arrived.
    disturbed: BTreeSet<String>,
    live: Vec<Run>,
    hung: Vec<Run>,
    /// For each wake, the runs that were given it.
    deliveries: BTreeMap<String, Vec<String>>,
    /// What is left of the issues that agents may make, and of the moves that people may.
    issues_left: usize,
    meddling_left: usize,
    /// How often each thing has happened.
    seen: BTreeMap<String, usize>,
}

impl Game {
    async fn new(seed: u64) -> Self {
        let farm = Farm::new().await;
        let helper = farm
            .declare(
                "agents",
                json!({"name": "helper", "command": ["true"], "concurrency": 1}),
            )
            .await;
        let leaky = json!({"name": "leaky", "command": ["true"], "env": [{"name": "API_TOKEN", "value": "x"}]});
        let agents = [
            farm.lead.clone(),
            farm.reviewer.clone(),
            helper,
            farm.declare("agents", leaky).await,
        ];
        let mut rng = Rng::with_seed(seed);
        let mut issues = Vec::new();
        for _ in 0..TREES_IN_A_WORLD {
            issues.push(farm.task(&farm.lead).await);
            if rng.u8(..4) == 0 {
                farm.admin
                    .ok(
                        "SetWatchdog",
                        json!({"issue_id": issues.last(), "agent_id": agents[2]}),
                    )
                    .await;
            }
        }
        let (contained, disturbed, live, hung, deliveries, seen) = Default::default();
        let issues_left = 4 * TREES_IN_A_WORLD;
        let meddling_left = 2 * TREES_IN_A_WORLD;
        Self {
            farm,
            rng,
            agents,
            issues,
            contained,
            disturbed,
            live,
            hung,
            deliveries,
            issues_left,
            meddling_left,
            seen,
        }
    }

    fn note(&mut self, event: impl ToString) {
        *self.seen.entry(event.to_string()).or_default() += 1;
    }

    async fn take_work(&mut self) {
        for run in self.farm.dispatch().await {
            woken_for(&run)
                .into_iter()
                .for_each(|reason| self.note(reason));
            for wake in run.claimed["wakes"].as_array().unwrap() {
                self.deliveries
                    .entry(wake["id"].text())
                    .or_default()
                    .push(run.id.clone());
            }
            checks::has_no_marker(&run, &run.claimed);
            self.live.push(run);
        }
    }

    async fn play(&mut self) {
        let mut quiet = 0;
        for _ in 0..5_000 {
            if self.live.is_empty() || self.rng.u8(..5) == 0 {
                self.take_work().await;
            }
            if self.live.is_empty() {
                // Far enough for leases to lapse, retries to back off and rests to end, one after another.
                let Some(seconds) = [0, 25, 601, 601, 601].get(quiet) else {
                    return;
                };
                self.farm.pass(*seconds).await;
                quiet += 1;
                continue;
            }
            quiet = 0;
            match self.rng.u8(..20) {
                0 => self.farm.pass(self.rng.u64(..30)).await,
                1 if self.meddling_left > 0 => self.meddle().await,
                _ => self.move_a_run().await,
            }
        }
        panic!("it never came to rest");
    }

    async fn judge(&mut self) {
        let records = Records::read(&self.farm).await.unwrap();
        records.check(&self.contained);
        for wake in records
            .wakes
            .iter()
            .filter(|wake| !wake.agent_id.is_empty())
        {
            let runs = self
                .deliveries
                .get(&wake.id)
                .into_iter()
                .flatten()
                .map(|run| &records.runs[run]);
            let dealt_with = runs.filter(|run| {
                matches!(
                    run.stop_reason(),
                    StopReason::Completed | StopReason::NoVerdict
                )
            });
            assert!(dealt_with.count() <= 1, "doubled: {wake:?}");
            let last = &records.runs[&wake.run_id];
            let issue = &records.issues[&wake.issue_id];
            let is_excused = last.end_time.is_none()
                || self.disturbed.contains(&wake.issue_id)
                || issue.handoff.is_some();
            assert!(
                self.deliveries.contains_key(&wake.id) || is_excused,
                "lost: {wake:?} with {last:?}"
            );
        }
        for run in &self.hung {
            assert!(
                run.call("AddComment", json!({"issue_id": run.issue, "body": "late"}))
                    .await
                    .is_err()
            );
        }
        records
            .runs
            .values()
            .for_each(|run| self.note(run.stop_reason()));
        records
            .issues
            .values()
            .filter_map(|issue| issue.handoff.as_ref())
            .for_each(|handoff| self.note(format!("for {}", handoff.need())));
    }
}

#[test]
fn random_trees_come_to_rest_with_nothing_stalled_lost_or_leaked() {
    let seeds: Vec<u64> = match std::env::var("PADDOCK_TEST_SEED") {
        Ok(seed) => vec![seed.parse().unwrap()],
        Err(_) => (0..(scale(40, 1_000) / TREES_IN_A_WORLD) as u64).collect(),
    };
    let play = |seed: u64| {
        let world = async {
            let mut game = Game::new(seed).await;
            game.play().await;
            game.judge().await;
            game.seen
        };
        tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap()
            .block_on(world)
    };
    let mut seen = BTreeMap::<String, usize>::new();
    for pair in seeds.chunks(2) {
        // A thread is a clock, and its name is in any panic.
        let start = |seed: &u64| {
            let seed = *seed;
            std::thread::Builder::new()
                .name(format!("PADDOCK_TEST_SEED={seed}"))
                .stack_size(16 << 20)
                .spawn(move || play(seed))
                .unwrap()
        };
        for game in pair.iter().map(start).collect::<Vec<_>>() {
            game.join()
                .unwrap()
                .into_iter()
                .for_each(|(event, count)| *seen.entry(event).or_default() += count);
        }
    }
    println!("{seen:#?}");
    let expected = "issue_blockers_resolved,issue_assignment_recovery,task_watchdog_stopped_subtree,interaction_resolved,process_lost,\
                    agent_failed,cancelled,admission_refused,for stranded,relay,forbidden";
    let missing: Vec<_> = expected
        .split(',')
        .filter(|event| !seen.contains_key(*event))
        .collect();
    assert!(
        missing.is_empty() || seeds.len() == 1,
        "these never happened: {missing:?}"
    );
}
