//! Takes timings and reports them.

use std::{
    fs::File,
    io::Write,
    path::Path,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use serde_json::{Value, json};

const MORE: [&str; 8] = [
    "spread",
    "growth",
    "share_of_echo",
    "mib",
    "own_mib",
    "cpu_percent",
    "served_per_s",
    "shed_per_s",
];

pub struct Report {
    filter: String,
    lines: File,
}

impl Report {
    pub fn new(filter: String) -> Self {
        println!(
            "{:54} {:9} {:>7} {:>9} {:>9} {:>9}",
            "job", "shape", "callers", "per s", "p50 ms", "p99 ms"
        );
        Self {
            filter,
            lines: File::create(Path::new(env!("CARGO_TARGET_TMPDIR")).join("../bench.jsonl"))
                .unwrap(),
        }
    }

    /// The filter is any number of parts of names, with `|` between them.
    pub fn wants(&self, job: &str) -> bool {
        self.filter.split('|').any(|part| job.contains(part))
    }

    /// Times a whole command, `count` times after one that is not counted.
    pub fn command(&mut self, job: &str, count: usize, mut work: impl FnMut()) {
        let timed = |_| {
            let began = Instant::now();
            work();
            began.elapsed()
        };
        self.timed(job, || {
            (0..=count).map(timed).collect::<Vec<_>>().split_off(1)
        });
    }

    /// For a job that takes its own times, one after another.
    pub fn timed(&mut self, job: &str, measure: impl FnOnce() -> Vec<Duration>) {
        if self.wants(job) {
            let times = measure();
            let total = times.iter().sum();
            self.record(job, "embedded", 1, times, total);
        }
    }

    pub fn record(
        &mut self,
        job: &str,
        shape: &str,
        callers: usize,
        times: Vec<Duration>,
        total: Duration,
    ) {
        self.write(Round::line(&[Round::of(times, total)], job, shape, callers));
    }

    pub fn write(&mut self, result: Value) {
        let [job, shape] = ["job", "shape"].map(|name| result[name].as_str().unwrap_or("embedded"));
        let [callers, per_s, p50, p99] = ["callers", "per_s", "p50_ms", "p99_ms"]
            .map(|name| result[name].as_f64().unwrap_or_default());
        let mut more: String = MORE
            .iter()
            .filter_map(|name| Some(format!("  {name} {:.2}", result[name].as_f64()?)))
            .collect();
        more.extend(
            result["peer_per_s"]
                .as_f64()
                .map(|theirs| format!("  {:.1}x {}", per_s / theirs, result["peer"])),
        );
        println!("{job:54} {shape:9} {callers:7} {per_s:9.1} {p50:9.2} {p99:9.2}{more}");
        writeln!(self.lines, "{result}").unwrap();
    }
}

#[derive(Clone, Copy)]
pub struct Round {
    pub per_s: f64,
    pub p50_ms: f64,
    pub p99_ms: f64,
}

impl Round {
    pub fn of(mut times: Vec<Duration>, total: Duration) -> Self {
        times.sort();
        let percentile = |p: usize| times[times.len() * p / 100].as_secs_f64() * 1e3;
        Self {
            per_s: times.len() as f64 / total.as_secs_f64(),
            p50_ms: percentile(50),
            p99_ms: percentile(99),
        }
    }

    /// Each caller makes its next call when its last has returned. The time of `afterwards` counts against the rate.
    pub async fn closed_loop(
        callers: usize,
        span: Duration,
        work: impl AsyncFn(),
        afterwards: impl Future<Output = ()>,
    ) -> Self {
        // Or this round's commits would wait for the logs that the last one's server left unwritten.
        rustix::fs::sync();
        let start = Instant::now();
        let caller = async |_| {
            let mut times = Vec::new();
            while times.is_empty() || start.elapsed() < span {
                let began = Instant::now();
                work().await;
                times.push(began.elapsed());
            }
            times
        };
        let times = join_all((0..callers).map(caller)).await.concat();
        afterwards.await;
        Self::of(times, start.elapsed())
    }

    pub fn median(rounds: &[Self]) -> Self {
        let middle = |figure: fn(&Self) -> f64| {
            let mut all: Vec<_> = rounds.iter().map(figure).collect();
            all.sort_by(f64::total_cmp);
            all[all.len() / 2]
        };
        Self {
            per_s: middle(|round| round.per_s),
            p50_ms: middle(|round| round.p50_ms),
            p99_ms: middle(|round| round.p99_ms),
        }
    }

    /// The spread is the range of the rates, as a share of their median.
    pub fn line(rounds: &[Self], job: &str, shape: &str, callers: usize) -> Value {
        let Self {
            per_s,
            p50_ms,
            p99_ms,
        } = Self::median(rounds);
        let rates = || rounds.iter().map(|round| round.per_s);
        let spread = (rounds.len() > 1)
            .then(|| (rates().fold(0.0, f64::max) - rates().fold(f64::MAX, f64::min)) / per_s);
        json!({"job": job, "shape": shape, "callers": callers, "per_s": per_s, "p50_ms": p50_ms, "p99_ms": p99_ms, "spread": spread})
    }
}
