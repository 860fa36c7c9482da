//! Takes timings and reports them.

use std::{
    fs::File,
    io::Write,
    path::Path,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use serde_json::{Value, json};

/// The figures that only some lines have, which are printed after the columns.
const EXTRA_FIGURES: [&str; 8] = [
    "spread",
    "growth",
    "share_of_echo",
    "mib",
    "own_mib",
    "cpu_percent",
    "served_per_s",
    "shed_per_s",
];

/// Prints each result, and writes it to `target/bench.jsonl`.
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
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("../bench.jsonl");
        let lines = File::create(path).unwrap();
        Self { filter, lines }
    }

    /// Whether the filter selects `job`. It has any number of parts of names, separated by `|`.
    pub fn wants(&self, job: &str) -> bool {
        self.filter.split('|').any(|part| job.contains(part))
    }

    /// Times a whole command, `count` times after one that is not counted.
    pub fn command<T>(&mut self, job: &str, count: usize, mut work: impl FnMut() -> T) {
        self.timed(job, || {
            work();
            let mut times = Vec::new();
            for _ in 0..count {
                let began = Instant::now();
                work();
                times.push(began.elapsed());
            }
            times
        });
    }

    /// Reports a job that takes its own times, if the filter selects it.
    pub fn timed(&mut self, job: &str, measure: impl FnOnce() -> Vec<Duration>) {
        if self.wants(job) {
            self.sequential(job, "embedded", measure());
        }
    }

    /// Reports the times of calls that were made one after another.
    pub fn sequential(&mut self, job: &str, shape: &str, times: Vec<Duration>) {
        let total = times.iter().sum();
        self.write(Round::line(&[Round::of(times, total)], job, shape, 1));
    }

    pub fn write(&mut self, result: Value) {
        let [job, shape] = ["job", "shape"].map(|name| result[name].as_str().unwrap_or("embedded"));
        let [callers, per_s, p50, p99] = ["callers", "per_s", "p50_ms", "p99_ms"]
            .map(|name| result[name].as_f64().unwrap_or_default());
        let mut more = String::new();
        for name in EXTRA_FIGURES {
            if let Some(figure) = result[name].as_f64() {
                more += &format!("  {name} {figure:.2}");
            }
        }
        if let Some(theirs) = result["peer_per_s"].as_f64() {
            more += &format!("  {:.1}x {}", per_s / theirs, result["peer"]);
        }
        println!("{job:54} {shape:9} {callers:7} {per_s:9.1} {p50:9.2} {p99:9.2}{more}");
        writeln!(self.lines, "{result}").unwrap();
    }
}

/// The rate and the latencies of one period of measurement.
#[derive(Clone, Copy)]
pub struct Round {
    pub per_s: f64,
    pub p50_ms: f64,
    pub p99_ms: f64,
}

impl Round {
    pub fn of(mut times: Vec<Duration>, total: Duration) -> Self {
        times.sort();
        Self {
            per_s: times.len() as f64 / total.as_secs_f64(),
            p50_ms: percentile_ms(&times, 50),
            p99_ms: percentile_ms(&times, 99),
        }
    }

    /// Times `work` for `length`. Each caller makes its next call when its last has returned.
    pub async fn closed_loop(callers: usize, length: Duration, work: impl AsyncFn()) -> Self {
        Self::closed_loop_then(callers, length, work, async {}).await
    }

    /// The same, but the time of `afterwards` also counts against the rate.
    pub async fn closed_loop_then(
        callers: usize,
        length: Duration,
        work: impl AsyncFn(),
        afterwards: impl Future<Output = ()>,
    ) -> Self {
        // Or this round's commits would wait for the logs that the last round left unwritten.
        rustix::fs::sync();
        let start = Instant::now();
        let caller = async |_| {
            let mut times = Vec::new();
            while times.is_empty() || start.elapsed() < length {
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

    /// The median of each figure.
    pub fn median(rounds: &[Self]) -> Self {
        Self {
            per_s: median(rounds.iter().map(|round| round.per_s)),
            p50_ms: median(rounds.iter().map(|round| round.p50_ms)),
            p99_ms: median(rounds.iter().map(|round| round.p99_ms)),
        }
    }

    /// A line for the report. Its spread is the range of the rates, as a share of their median.
    pub fn line(rounds: &[Self], job: &str, shape: &str, callers: usize) -> Value {
        let median = Self::median(rounds);
        let fastest = rounds.iter().map(|round| round.per_s).fold(0.0, f64::max);
        let slowest = rounds
            .iter()
            .map(|round| round.per_s)
            .fold(f64::MAX, f64::min);
        let spread = (rounds.len() > 1).then_some((fastest - slowest) / median.per_s);
        json!({
            "job": job,
            "shape": shape,
            "callers": callers,
            "per_s": median.per_s,
            "p50_ms": median.p50_ms,
            "p99_ms": median.p99_ms,
            "spread": spread,
        })
    }
}

fn percentile_ms(sorted: &[Duration], percent: usize) -> f64 {
    sorted[sorted.len() * percent / 100].as_secs_f64() * 1e3
}

fn median(figures: impl Iterator<Item = f64>) -> f64 {
    let mut figures: Vec<_> = figures.collect();
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}
