//! Times each job on both deployments of Paddock and on its peers, in alternating rounds.

use std::time::Duration;

use serde_json::json;

use crate::{
    echo::Echo,
    measure::{Report, Round},
    peer::Peer,
    rig::scale,
    workload::{Deployment, Workload},
};

/// Each job, with the products that it is compared with.
const JOBS: [(&str, &[&str]); 9] = [
    ("authorize", &["opa", "cerbos"]),
    ("secret_fetch", &["vault"]),
    ("step", &["temporal"]),
    ("step with an effect", &[]),
    ("step in a shell", &[]),
    ("lease renewed", &[]),
    ("issue_read", &["paperclip"]),
    ("comment", &["paperclip"]),
    ("card", &["paperclip"]),
];
const ROUNDS: usize = 3;
const ROUND_LENGTH: Duration = Duration::from_secs(2);

pub async fn run(report: &mut Report) {
    let mut jobs = JOBS.to_vec();
    jobs.retain(|(job, _)| report.wants(job));
    if jobs.is_empty() {
        return;
    }
    let mut comparison = Comparison::default();
    for deployment in Deployment::ALL {
        let mut workload = Workload::new(deployment).await;
        workload.populate(scale(250, 1_000), 5).await;
        comparison.workloads.push(workload);
    }
    for (job, peer_names) in jobs {
        comparison.switch_peers(peer_names).await;
        comparison.echo = (job == "authorize").then(Echo::start);
        comparison.warm_up(job).await;
        for callers in [1, 32] {
            let rounds = comparison.measure(job, callers).await;
            comparison.report(report, job, callers, &rounds);
        }
    }
}

/// The servers that take turns at a job.
#[derive(Default)]
struct Comparison {
    workloads: Vec<Workload>,
    peer_names: &'static [&'static str],
    peers: Vec<Peer>,
    echo: Option<Echo>,
}

/// The rounds of each server of a [`Comparison`], in the same order.
struct Rounds {
    of_workloads: Vec<Vec<Round>>,
    of_peers: Vec<Vec<Round>>,
    of_echo: Vec<Round>,
}

impl Comparison {
    /// Starts these peers in place of the last job's, unless they are the same. `--quick` has none.
    async fn switch_peers(&mut self, names: &'static [&'static str]) {
        if self.peer_names == names {
            return;
        }
        self.peer_names = names;
        self.peers.clear();
        for name in &names[..scale(0, names.len())] {
            self.peers.push(Peer::start(name).await);
        }
    }

    /// Tokens are verified and code is compiled the first time that they are met.
    async fn warm_up(&mut self, job: &str) {
        for workload in &mut self.workloads {
            workload.renew_leases().await;
            workload.round(job, 32, ROUND_LENGTH).await;
        }
        for peer in &mut self.peers {
            peer.prepare(job);
            peer.round(32, ROUND_LENGTH).await;
        }
    }

    async fn measure(&mut self, job: &str, callers: usize) -> Rounds {
        let mut all = Rounds {
            of_workloads: vec![Vec::new(); self.workloads.len()],
            of_peers: vec![Vec::new(); self.peers.len()],
            of_echo: Vec::new(),
        };
        let length = if callers == 1 {
            ROUND_LENGTH / 2
        } else {
            ROUND_LENGTH
        };
        let count = if self.peers.is_empty() { 1 } else { ROUNDS };
        for _ in 0..count {
            for (workload, rounds) in self.workloads.iter().zip(&mut all.of_workloads) {
                rounds.push(workload.round(job, callers, length).await);
            }
            for (peer, rounds) in self.peers.iter_mut().zip(&mut all.of_peers) {
                rounds.push(peer.round(callers, length).await);
            }
            if let Some(echo) = &self.echo {
                let round = Round::closed_loop(callers, length, async || echo.call().await).await;
                all.of_echo.push(round);
            }
        }
        all
    }

    fn report(&self, report: &mut Report, job: &str, callers: usize, all: &Rounds) {
        let medians = all.of_peers.iter().map(|rounds| Round::median(rounds));
        let peers = self.peers.iter().zip(medians);
        let fastest = peers.max_by(|(_, a), (_, b)| a.per_s.total_cmp(&b.per_s));
        let (fastest_peer, its_median) = fastest.unzip();

        for (workload, rounds) in self.workloads.iter().zip(&all.of_workloads) {
            let mut line = Round::line(rounds, job, workload.deployment.name(), callers);
            line["peer"] = json!(fastest_peer.map(|peer| &peer.name));
            line["peer_per_s"] = json!(its_median.map(|median| median.per_s));
            line["peer_p99_ms"] = json!(its_median.map(|median| median.p99_ms));
            if self.echo.is_some() {
                let share = Round::median(rounds).per_s / Round::median(&all.of_echo).per_s;
                line["share_of_echo"] = json!(share);
            }
            report.write(line);
        }
        for (peer, rounds) in self.peers.iter().zip(&all.of_peers) {
            let job = format!("{job} by {}", peer.name);
            report.write(Round::line(rounds, &job, "peer", callers));
        }
        if self.echo.is_some() {
            let job = format!("{job} by tonic echo");
            report.write(Round::line(&all.of_echo, &job, "peer", callers));
        }
    }
}
