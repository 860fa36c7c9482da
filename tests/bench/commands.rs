//! Times whole commands, including the start of their process.

use crate::{
    measure::Report,
    rig::{Output, Paddock, Repo, Text},
};

const VECTORS: &str = include_str!("../../shared/trust/tests/trust/vectors/resolve.jsonl");

const CALLS: &str = include_str!("../../shared/guardrails/tests/guardrails/vectors/held_out.jsonl");

/// A repository with files of words, 4 KiB on average, fifty to a directory.
fn repository(file_count: usize) -> Repo {
    let mut random = fastrand::Rng::with_seed(1);
    let mut files = Vec::new();
    for number in 0..file_count {
        let mut content = String::new();
        for _ in 0..random.usize(100..1_300) {
            content += &format!("w{} ", random.u16(..9_999));
        }
        files.push((format!("d{}/f{number}.txt", number / 50), content));
    }
    let repo = Repo::empty();
    repo.commit(files);
    repo.commit([("d0/f0.txt", "changed")]);
    repo
}

pub fn run(report: &mut Report) {
    let paddock = Paddock::new();
    for (files, repeats) in [(10, 20), (1_000, 20), (20_000, 5)] {
        empty_runs(report, &paddock, files, repeats);
    }
    for files in [1_000, 30_000] {
        set_ups(report, &paddock, files);
    }
    guardrail_checks(report, &paddock);
    reading_a_long_run(report, &paddock);

    let cases = paddock.file("cases", VECTORS.repeat(100));
    let resolve = ["policy", "resolve", "--batch", cases];
    report.command("cli policy resolve, 40000 lines", 5, || {
        paddock.run(&resolve).exits(0)
    });
}

fn run_true(paddock: &Paddock, repo: &Repo) -> Output {
    paddock
        .run(&["run", "--repo", repo.arg(), "--", "true"])
        .exits(0)
}

/// Times a run that does nothing, before and after the repository's objects are packed.
fn empty_runs(report: &mut Report, paddock: &Paddock, files: usize, repeats: usize) {
    let loose = format!("cli run -- true, {files} files, loose");
    let packed = format!("cli run -- true, {files} files, packed");
    if !report.wants(&loose) && !report.wants(&packed) {
        return;
    }
    let repo = repository(files);
    report.command(&loose, repeats, || run_true(paddock, &repo));
    repo.git(&["gc", "--quiet"]);
    report.command(&packed, repeats, || run_true(paddock, &repo));
    if files == 1_000 {
        let job = "cli run -- true, 1000 files, first start";
        report.command(job, 10, || run_true(&Paddock::new(), &repo));
    }
}

/// Times a run that does nothing, after a set-up that makes `files` files of 4 KiB. The script takes
/// little time itself, so nearly all of this is Paddock's.
fn set_ups(report: &mut Report, paddock: &Paddock, files: usize) {
    let [cold, warm, changed] = ["cold", "warm", "changed inputs"]
        .map(|state| format!("cli run -- true, set-up of {files} files, {state}"));
    if !report.wants(&cold) && !report.wants(&warm) && !report.wants(&changed) {
        return;
    }
    let repo = repository(1_000);
    let bytes = files * 4_096;
    let script = format!("mkdir -p deps; head -c {bytes} /dev/zero | split -a 5 -b 4096 - deps/");
    let file = format!("setup: {script}\ninputs: [lock]\n");
    repo.commit([(".paddock.yaml", file.as_str()), ("lock", "1")]);
    repo.git(&["branch", "--move", "main"]);
    let run = |paddock: &Paddock| {
        let check = ["--", "test", "-e", "deps/aaaaa"];
        let command = [&["run", "--repo", repo.arg()], &check[..]].concat();
        paddock.run(&command).exits(0)
    };

    // The old caches are kept until the end, so that removing them is not timed.
    let mut new_hosts = Vec::new();
    report.command(&cold, 3, || {
        let host = Paddock::new();
        run(&host);
        new_hosts.push(host);
    });
    run(paddock);
    report.command(&warm, 10, || run(paddock));
    repo.git(&["checkout", "--quiet", "-b", "change"]);
    repo.commit([("lock", "2")]);
    report.command(&changed, 3, || run(paddock));
}

fn guardrail_checks(report: &mut Report, paddock: &Paddock) {
    let one = ["guardrail", "check", "cd api && git status | head"];
    report.command("cli guardrail check", 50, || paddock.run(&one).exits(0));
    let calls = paddock.file("calls", CALLS.repeat(20));
    let many = ["guardrail", "check", "--batch", calls];
    report.command("cli guardrail check, 11380 lines", 3, || {
        paddock.run(&many).exits(0)
    });
}

fn reading_a_long_run(report: &mut Report, paddock: &Paddock) {
    let explain = "cli explain, 200 steps";
    let verify = "cli audit verify";
    if !report.wants(explain) && !report.wants(verify) {
        return;
    }
    let repo = repository(10);
    let steps = "for i in $(seq 200); do paddock step shell true; done";
    let result = paddock.json(&["run", "--repo", repo.arg(), "--", "sh", "-c", steps]);
    let run = result["run_id"].text();
    report.command(explain, 10, || paddock.run(&["explain", &run]).exits(0));
    report.command(verify, 10, || paddock.run(&["audit", "verify"]).exits(0));
}
