//! The servers that a test starts die with it, however it ends.

use std::{
    io::{BufRead, BufReader},
    net::TcpStream,
    process::{Command, Stdio},
};

use crate::rig::{Fixture, Topology, eventually};

const AS_CHILD: &str = "PADDOCK_TEST_AS_CHILD";
const NAME: &str = "orphans::a_killed_test_leaves_no_server_running";

#[tokio::test]
async fn a_killed_test_leaves_no_server_running() {
    // The test starts itself again, as the test that is to be killed.
    if std::env::var_os(AS_CHILD).is_some() {
        let fixture = Fixture::with_topology(Topology {
            embedded: true,
            ..Topology::default()
        })
        .await;
        println!("\nserving at {}", fixture.processes[0].address);
        std::io::stdin().read_line(&mut String::new()).unwrap();
        return;
    }
    let scratch = tempfile::tempdir().unwrap();
    let mut test = Command::new(std::env::current_exe().unwrap())
        .args([NAME, "--exact", "--nocapture"])
        .env(AS_CHILD, "1")
        .env("TMPDIR", scratch.path())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut said = BufReader::new(test.stdout.take().unwrap())
        .lines()
        .map(Result::unwrap);
    let address = said
        .find_map(|line| line.strip_prefix("serving at ").map(str::to_owned))
        .unwrap();

    TcpStream::connect(&address).unwrap();
    test.kill().unwrap();
    test.wait().unwrap();
    eventually("the server has gone", async || {
        TcpStream::connect(&address).err()
    })
    .await;
}
