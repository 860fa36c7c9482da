//! Whole commands, process start included.

use crate::{
    measure::Report,
    rig::{Paddock, Repo, Text},
};

const VECTORS: &str = include_str!("../../shared/trust/tests/trust/vectors/resolve.jsonl");

const CALLS: &str = include_str!("../../shared/guardrails/tests/guardrails/vectors/held_out.jsonl");

/// Files of words, 4 KiB on average, fifty to a directory.
fn repository(files: usize) -> Repo {
    let repo = Repo::empty();
    let mut random = fastrand::Rng::with_seed(1);
    let mut content = || {
        (0..random.usize(100..1_300))
            .map(|_| format!("w{} ", random.u16(..9_999)))
            .collect::<String>()
    };
    repo.commit(
        (0..files)
            .map(|i| (format!("d{}/f{i}.txt", i / 50), content()))
            .collect::<Vec<_>>(),
    );
    repo.commit([("d0/f0.txt", "changed")]);
    repo
}

pub fn run(report: &mut Report) {
    let paddock = Paddock::new();
    for (files, count) in [(10, 20), (1_000, 20), (20_000, 5)] {
        let jobs =
            ["loose", "packed"].map(|objects| format!("cli run -- true, {files} files, {objects}"));
        if !jobs.iter().any(|job| report.wants(job)) {
            continue;
        }
        let repo = repository(files);
        for job in jobs {
            report.command(&job, count, || {
                drop(
                    paddock
                        .run(&["run", "--repo", repo.arg(), "--", "true"])
                        .exits(0),
                )
            });
            repo.git(&["gc", "--quiet"]);
        }
        if files == 1_000 {
            let job = "cli run -- true, 1000 files, first start";
            report.command(job, 10, || {
                drop(
                    Paddock::new()
                        .run(&["run", "--repo", repo.arg(), "--", "true"])
                        .exits(0),
                )
            });
        }
    }

    report.command("cli guardrail check", 50, || {
        drop(
            paddock
                .run(&["guardrail", "check", "cd api && git status | head"])
                .exits(0),
        )
    });
    let calls = paddock.file("calls", CALLS.repeat(20));
    report.command("cli guardrail check, 11380 lines", 3, || {
        drop(
            paddock
                .run(&["guardrail", "check", "--batch", calls])
                .exits(0),
        )
    });
    if report.wants("cli explain, 200 steps") || report.wants("cli audit verify") {
        let repo = repository(10);
        let steps = "for i in $(seq 200); do paddock step shell true; done";
        let run =
            paddock.json(&["run", "--repo", repo.arg(), "--", "sh", "-c", steps])["run_id"].text();
        report.command("cli explain, 200 steps", 10, || {
            drop(paddock.run(&["explain", &run]).exits(0))
        });
        report.command("cli audit verify", 10, || {
            drop(paddock.run(&["audit", "verify"]).exits(0))
        });
    }
    let cases = paddock.file("cases", VECTORS.repeat(100));
    report.command("cli policy resolve, 40000 lines", 5, || {
        drop(
            paddock
                .run(&["policy", "resolve", "--batch", cases])
                .exits(0),
        )
    });
}
