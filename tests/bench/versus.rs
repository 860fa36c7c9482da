//! Each job on both shapes of Paddock and on its peers, in alternating rounds.

use std::time::Duration;

use serde_json::json;

use crate::{
    echo::Echo,
    measure::{Report, Round},
    peer::Peer,
    rig::scale,
    stage::Stage,
};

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
const SPAN: Duration = Duration::from_secs(2);

impl Stage {
    /// The time that runs then needs to follow the cards is counted too, so that the rate is one that could be kept up.
    pub async fn round(&self, job: &str, callers: usize, span: Duration) -> Round {
        let followed = async {
            if job == "card" {
                self.follow_cards().await;
            }
        };
        let round = tokio::select! {
            round = Round::closed_loop(callers, span, async || self.perform(job).await, followed) => round,
            never = self.change_policies() => match never {},
        };
        self.settle().await;
        round
    }
}

pub async fn run(report: &mut Report) {
    let jobs: Vec<_> = JOBS
        .into_iter()
        .filter(|(job, _)| report.wants(job))
        .collect();
    let mut stages = Vec::new();
    for (shape, embedded) in [("embedded", true), ("split", false)]
        .into_iter()
        .filter(|_| !jobs.is_empty())
    {
        let mut stage = Stage::new(embedded).await;
        stage.grow(scale(250, 1_000), 5).await;
        stages.push((shape, stage));
    }
    let (mut started, mut peers): (&[&str], Vec<Peer>) = (&[], Vec::new());
    for (job, names) in jobs {
        if std::mem::replace(&mut started, names) != names {
            peers.clear();
            for name in &names[..scale(0, names.len())] {
                peers.push(Peer::start(name).await);
            }
        }
        let echo = (job == "authorize").then(Echo::start);
        // Tokens are verified and code is compiled the first time that they are met.
        for (_, stage) in &mut stages {
            stage.renew().await;
            stage.round(job, 32, SPAN).await;
        }
        for peer in &mut peers {
            peer.prepare(job);
            peer.round(32, SPAN).await;
        }
        for callers in [1, 32] {
            let mut own = vec![Vec::new(); stages.len()];
            let mut theirs = vec![Vec::new(); peers.len()];
            let mut floor = Vec::new();
            let span = if callers == 1 { SPAN / 2 } else { SPAN };
            for _ in 0..if peers.is_empty() { 1 } else { ROUNDS } {
                for ((_, stage), rounds) in stages.iter().zip(&mut own) {
                    rounds.push(stage.round(job, callers, span).await);
                }
                for (peer, rounds) in peers.iter_mut().zip(&mut theirs) {
                    rounds.push(peer.round(callers, span).await);
                }
                if let Some(echo) = &echo {
                    floor.push(
                        Round::closed_loop(callers, span, async || echo.call().await, async {})
                            .await,
                    );
                }
            }
            let fastest = peers
                .iter()
                .zip(&theirs)
                .map(|(peer, rounds)| (&peer.name, Round::median(rounds)))
                .max_by(|a, b| a.1.per_s.total_cmp(&b.1.per_s));
            for ((shape, _), rounds) in stages.iter().zip(&own) {
                let mut line = Round::line(rounds, job, shape, callers);
                let median = Round::median(rounds);
                let peer = fastest.as_ref();
                line["peer"] = json!(peer.map(|peer| peer.0));
                line["peer_per_s"] = json!(peer.map(|peer| peer.1.per_s));
                line["peer_p99_ms"] = json!(peer.map(|peer| peer.1.p99_ms));
                if echo.is_some() {
                    line["share_of_echo"] = json!(median.per_s / Round::median(&floor).per_s);
                }
                report.write(line);
            }
            let others = peers
                .iter()
                .map(|peer| peer.name.as_str())
                .zip(&theirs)
                .chain(echo.as_ref().map(|_| ("tonic echo", &floor)));
            others.for_each(|(name, rounds)| {
                report.write(Round::line(
                    rounds,
                    &format!("{job} by {name}"),
                    "peer",
                    callers,
                ))
            });
        }
    }
}
