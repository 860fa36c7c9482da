//! Random trees on the real services. Agents crash, hang, loop, cancel and try forbidden calls, and
//! people interfere.
//!
//! This file is the loop, `actions` has what agents and people do, and `checks` has what each call
//! must and must not cause.

mod actions;
mod checks;

use std::{
    collections::{BTreeMap, BTreeSet},
    thread::JoinHandle,
};

use fastrand::Rng;
use paddock_api::runs::Wake;
use serde_json::json;

use super::{
    Team, comment,
    invariants::{Records, ran_to_the_end},
    woken_for,
};
use crate::rig::{Run, Text, scale};

const TREES_FOR_EACH_SEED: usize = 10;

/// How often each kind of event has happened.
type EventCounts = BTreeMap<String, usize>;

/// Without these, a pass would show too little.
const MUST_HAPPEN: [&str; 11] = [
    "issue_blockers_resolved",
    "issue_assignment_recovery",
    "task_watchdog_stopped_subtree",
    "interaction_resolved",
    "process_lost",
    "agent_failed",
    "cancelled",
    "admission_refused",
    "for stranded",
    "relay",
    "forbidden",
];

struct Simulation {
    team: Team,
    rng: Rng,
    /// An agent that takes one run at a time. It is also the watchdog.
    helper: String,
    /// An agent with a credential in its environment, which is never admitted when contained.
    leaky: String,
    /// The roots come first.
    issues: Vec<String>,
    contained: BTreeSet<String>,
    /// Issues that were closed, set aside or handed on, which is the only excuse for a wake that
    /// never arrived.
    disturbed: BTreeSet<String>,
    live: Vec<Run>,
    /// Runs that do nothing more, until their leases lapse.
    hung: Vec<Run>,
    /// For each wake, the runs that were given it.
    deliveries: BTreeMap<String, Vec<String>>,
    /// How many more issues the agents may create.
    issues_left: usize,
    /// How many more times a person may interfere.
    interventions_left: usize,
    events: EventCounts,
}

impl Simulation {
    async fn new(seed: u64) -> Self {
        let team = Team::new().await;
        let helper = json!({"name": "helper", "command": ["true"], "concurrency": 1});
        let helper = team.declare("agents", helper).await;
        let env = json!([{"name": "API_TOKEN", "value": "x"}]);
        let leaky = json!({"name": "leaky", "command": ["true"], "env": env});
        let leaky = team.declare("agents", leaky).await;
        let mut rng = Rng::with_seed(seed);
        let mut issues = Vec::new();
        for _ in 0..TREES_FOR_EACH_SEED {
            let root = team.issue_for(&team.lead).await;
            if rng.u8(..4) == 0 {
                let watch = json!({"issue_id": root, "agent_id": helper});
                team.admin.ok("SetWatchdog", watch).await;
            }
            issues.push(root);
        }
        Self {
            team,
            rng,
            helper,
            leaky,
            issues,
            contained: BTreeSet::new(),
            disturbed: BTreeSet::new(),
            live: Vec::new(),
            hung: Vec::new(),
            deliveries: BTreeMap::new(),
            issues_left: 4 * TREES_FOR_EACH_SEED,
            interventions_left: 2 * TREES_FOR_EACH_SEED,
            events: EventCounts::new(),
        }
    }

    fn count(&mut self, event: impl ToString) {
        *self.events.entry(event.to_string()).or_default() += 1;
    }

    async fn claim_ready_runs(&mut self) {
        for run in self.team.dispatch().await {
            for reason in woken_for(&run) {
                self.count(reason);
            }
            for wake in run.claimed["wakes"].as_array().unwrap() {
                let receivers = self.deliveries.entry(wake["id"].text()).or_default();
                receivers.push(run.id.clone());
            }
            checks::assert_no_marker_if_standard(&run, &run.claimed);
            self.live.push(run);
        }
    }

    async fn run_until_idle(&mut self) {
        // Far enough for leases to lapse, and for backoffs and cooldowns to end, one after another.
        const WAITS_WHEN_IDLE: [u64; 5] = [0, 25, 601, 601, 601];
        let mut idle_rounds = 0;
        for _ in 0..5_000 {
            if self.live.is_empty() || self.rng.u8(..5) == 0 {
                self.claim_ready_runs().await;
            }
            if self.live.is_empty() {
                let Some(seconds) = WAITS_WHEN_IDLE.get(idle_rounds) else {
                    return;
                };
                self.team.advance_clock(*seconds).await;
                idle_rounds += 1;
                continue;
            }
            idle_rounds = 0;
            match self.rng.u8(..20) {
                0 => self.team.advance_clock(self.rng.u64(..30)).await,
                1 if self.interventions_left > 0 => self.act_as_person().await,
                _ => self.advance_a_run().await,
            }
        }
        panic!("it never came to rest");
    }

    /// An agent's wake is dealt with at most once, and is not lost without an excuse.
    fn check_delivery(&self, wake: &Wake, records: &Records) {
        let Some(receivers) = self.deliveries.get(&wake.id) else {
            let run = &records.runs[&wake.run_id];
            let is_excused = run.end_time.is_none()
                || self.disturbed.contains(&wake.issue_id)
                || records.issues[&wake.issue_id].handoff.is_some();
            assert!(is_excused, "lost: {wake:?} with {run:?}");
            return;
        };
        let dealt_with = receivers
            .iter()
            .filter(|id| ran_to_the_end(&records.runs[*id]));
        assert!(dealt_with.count() <= 1, "doubled: {wake:?}");
    }

    async fn check_the_end_state(&mut self) {
        let records = Records::read(&self.team).await.unwrap();
        records.check(&self.contained);
        for wake in &records.wakes {
            if !wake.agent_id.is_empty() {
                self.check_delivery(wake, &records);
            }
        }
        for run in &self.hung {
            run.fails("AddComment", comment(&run.issue, "late")).await;
        }
        for run in records.runs.values() {
            self.count(run.stop_reason());
        }
        for issue in records.issues.values() {
            if let Some(handoff) = &issue.handoff {
                self.count(format!("for {}", handoff.need()));
            }
        }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn simulate(seed: u64) -> EventCounts {
    let mut simulation = Simulation::new(seed).await;
    simulation.run_until_idle().await;
    simulation.check_the_end_state().await;
    simulation.events
}

/// Each thread has a clock of its own, and its name shows the seed in any panic.
fn simulate_on_a_thread(seed: u64) -> JoinHandle<EventCounts> {
    std::thread::Builder::new()
        .name(format!("PADDOCK_TEST_SEED={seed}"))
        .stack_size(16 << 20)
        .spawn(move || simulate(seed))
        .unwrap()
}

#[test]
fn random_trees_come_to_rest_with_nothing_stalled_lost_or_leaked() {
    let seeds: Vec<u64> = match std::env::var("PADDOCK_TEST_SEED") {
        Ok(seed) => vec![seed.parse().unwrap()],
        Err(_) => (0..(scale(40, 1_000) / TREES_FOR_EACH_SEED) as u64).collect(),
    };
    let mut events = EventCounts::new();
    for pair in seeds.chunks(2) {
        let threads: Vec<_> = pair.iter().copied().map(simulate_on_a_thread).collect();
        for thread in threads {
            for (event, count) in thread.join().unwrap() {
                *events.entry(event).or_default() += count;
            }
        }
    }
    println!("{events:#?}");
    if seeds.len() > 1 {
        let mut missing = MUST_HAPPEN.to_vec();
        missing.retain(|event| !events.contains_key(*event));
        assert!(missing.is_empty(), "these never happened: {missing:?}");
    }
}
