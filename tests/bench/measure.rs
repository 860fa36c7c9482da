//! Takes timings and reports them.

use std::{
    fs::File,
    io::Write,
    path::Path,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use serde_json::{Value, json};

const WARM_UP: Duration = Duration::from_millis(300);
const SPAN: Duration = Duration::from_secs(3);

pub struct Report {
    filter: String,
    lines: File,
}

impl Report {
    pub fn new(filter: String) -> Self {
        println!(
            "{:44} {:9} {:>7} {:>9} {:>9} {:>9}",
            "job", "shape", "callers", "per s", "p50 ms", "p99 ms"
        );
        Self {
            filter,
            lines: File::create(Path::new(env!("CARGO_TARGET_TMPDIR")).join("../bench.jsonl")).unwrap(),
        }
    }

    pub fn wants(&self, job: &str) -> bool {
        job.contains(&self.filter)
    }

    /// Times a whole command, `count` times after one that is not counted.
    pub fn command(&mut self, job: &str, count: usize, mut work: impl FnMut()) {
        let timed = |_| {
            let began = Instant::now();
            work();
            began.elapsed()
        };
        self.timed(job, || (0..=count).map(timed).collect::<Vec<_>>().split_off(1));
    }

    /// For a job that takes its own times, one after another.
    pub fn timed(&mut self, job: &str, measure: impl FnOnce() -> Vec<Duration>) {
        if self.wants(job) {
            let times = measure();
            let total = times.iter().sum();
            self.record(job, "embedded", 1, times, total);
        }
    }

    /// A closed loop: each caller makes its next call when its last has returned.
    pub async fn calls(&mut self, job: &str, shape: &str, work: impl AsyncFn()) {
        for callers in [1, 32].into_iter().filter(|_| self.wants(job)).collect::<Vec<_>>() {
            let start = Instant::now() + WARM_UP;
            let caller = async |_| {
                let mut times = Vec::new();
                while start.elapsed() < SPAN {
                    let began = Instant::now();
                    work().await;
                    times.extend((began >= start).then(|| began.elapsed()));
                }
                times
            };
            let times = join_all((0..callers).map(caller)).await.concat();
            self.record(job, shape, callers, times, start.elapsed());
        }
    }

    pub fn record(
        &mut self,
        job: &str,
        shape: &str,
        callers: usize,
        mut times: Vec<Duration>,
        total: Duration,
    ) {
        times.sort();
        let percentile = |p: usize| times[times.len() * p / 100].as_secs_f64() * 1e3;
        let (per_s, p50, p99) = (times.len() as f64 / total.as_secs_f64(), percentile(50), percentile(99));
        self.write(json!({"job": job, "shape": shape, "callers": callers, "per_s": per_s, "p50_ms": p50, "p99_ms": p99}));
    }

    pub fn write(&mut self, result: Value) {
        let [job, shape] = ["job", "shape"].map(|name| result[name].as_str().unwrap_or("embedded"));
        let [callers, per_s, p50, p99] =
            ["callers", "per_s", "p50_ms", "p99_ms"].map(|name| result[name].as_f64().unwrap_or(1.0));
        println!("{job:44} {shape:9} {callers:7} {per_s:9.1} {p50:9.2} {p99:9.2}");
        writeln!(self.lines, "{result}").unwrap();
    }
}
