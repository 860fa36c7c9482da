//! A suspended `paddock` lets no agent run on, and holds up no other command.

use std::{
    fs,
    os::unix::process::CommandExt,
    process::{Child, Command},
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process};

use crate::{
    rig::{Output, Paddock, Repo, Text, wait_until},
    run::is_alive,
};

/// A process that is killed if the test fails, since a stopped process would stay for ever.
struct Job(Option<Child>);

impl Job {
    /// Starts it in a process group of its own, as a shell does. An orphaned group ignores Ctrl-Z.
    fn start(mut command: Command) -> Self {
        Self(Some(command.process_group(0).spawn().unwrap()))
    }

    fn pid(&self) -> Pid {
        Pid::from_child(self.0.as_ref().unwrap())
    }

    fn is_stopped(&self) -> bool {
        let threads = fs::read_dir(format!("/proc/{}/task", self.pid().as_raw_nonzero()));
        for thread in threads.unwrap().flatten() {
            // A thread may end while it is being looked at.
            let Ok(status) = fs::read_to_string(thread.path().join("status")) else {
                continue;
            };
            if !status.contains("State:\tT") {
                return false;
            }
        }
        true
    }

    async fn suspend(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
        wait_until("it stops", async || self.is_stopped()).await;
    }

    fn resume(mut self) -> Output {
        kill_process(self.pid(), Signal::CONT).unwrap();
        self.0.take().unwrap().wait_with_output().unwrap().into()
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if let Some(mut child) = self.0.take() {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

#[tokio::test]
async fn the_agent_of_a_suspended_run_ends_with_its_timeout_or_its_lease_and_keeps_its_patch() {
    let repo = Repo::with_pull_request();
    let cases = [
        (
            Signal::TSTP,
            ["--timeout=8s", "--lease=10m"],
            "deadline_exceeded",
        ),
        (Signal::STOP, ["--timeout=1h", "--lease=5s"], "process_lost"),
    ];
    for (signal, limits, stop_reason) in cases {
        let paddock = Paddock::new();
        let marker = format!("600.{}", fastrand::u32(..));
        let script = format!("trap '' TERM; echo x > new; setsid sleep {marker} & wait");
        let mut args = vec!["run", "--json", "--repo", repo.arg()];
        args.extend(limits);
        args.extend(["--", "sh", "-c", &script]);
        let job = Job::start(paddock.command(&args));
        wait_until("the agent starts", async || is_alive(&marker)).await;
        job.suspend(signal).await;
        wait_until("the agent is dead", async || !is_alive(&marker)).await;
        assert!(job.is_stopped());

        let result = job.resume().exits(125).json();
        assert_eq!(result["stop_reason"], stop_reason);
        repo.git(&["apply", "--check", &result["patch"].text()]);
    }
}

/// Makes each new comment's transaction take a long time.
const SLOW_COMMENTS: &str = "
    CREATE TABLE slow AS
        WITH RECURSIVE up(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up WHERE n < 280)
        SELECT n FROM up;
    CREATE TRIGGER slowly AFTER INSERT ON comments BEGIN
        SELECT SUM(a.n + b.n + c.n) FROM slow a, slow b, slow c;
    END";

fn is_locked(database: &rusqlite::Connection) -> bool {
    database.execute_batch("BEGIN IMMEDIATE; ROLLBACK").is_err()
}

#[tokio::test]
async fn a_command_that_is_suspended_in_a_transaction_holds_up_no_other() {
    let paddock = Paddock::new();
    let issue = paddock.json(&["issue", "create", "work"])["id"].text();
    let database = rusqlite::Connection::open(paddock.data().join("db/runs.db")).unwrap();
    database.execute_batch(SLOW_COMMENTS).unwrap();
    // Longer than any other transaction takes.
    database.busy_timeout(Duration::from_millis(300)).unwrap();

    let signals = [Signal::TSTP, Signal::TTIN, Signal::TTOU, Signal::STOP];
    for signal in signals {
        let job = Job::start(paddock.command(&["issue", "comment", &issue, "slow"]));
        wait_until("it is writing", async || is_locked(&database)).await;
        job.suspend(signal).await;
        assert_eq!(is_locked(&database), signal == Signal::STOP, "{signal:?}");
        paddock.run(&["issue", "create", "other"]).exits(0);
        wait_until("it is still suspended", async || job.is_stopped()).await;
        job.resume().exits(0);
    }
    let comments = paddock.json(&["issue", "comments", &issue]);
    assert_eq!(comments.as_array().unwrap().len(), signals.len());
}
