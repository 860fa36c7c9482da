//! Callers whose large calls wait cannot keep another caller's large request out.

use std::time::Duration;

use paddock_api::{Channel, Error};
use paddock_server::{Listener, Tls, connect};
use paddock_trust::Reason;
use serde_json::json;
use tokio::sync::mpsc;

use crate::rig::Client;

/// A client with a connection of its own.
fn caller(address: &str, token: &str) -> Client {
    Client(connect(address, &Tls::default()).unwrap()).as_caller(token)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_caller_keeps_its_floor_when_others_hold_the_shared_pool() {
    // The service never answers `BeginStep`, so those calls keep their share of the pool.
    let (arrival, mut arrivals) = mpsc::unbounded_channel();
    let service = Channel::new(move |request| {
        let arrival = arrival.clone();
        async move {
            if request.uri().path().ends_with("/BeginStep") {
                arrival.send(()).unwrap();
                std::future::pending::<()>().await;
            }
            Err(Error::not_found("issue"))
        }
    });
    let tls = Tls::default();
    let listener = Listener::tcp(([127, 0, 0, 1], 0).into(), &tls, Duration::from_secs(600))
        .await
        .unwrap();
    let address = format!("http://{}", listener.address().unwrap());
    tokio::spawn(listener.serve(service, &[], Default::default()));

    // Each call counts as about 5 MB. So the 12 calls of one token are within its own quota, and
    // those of six tokens are more than the pool holds.
    let step = json!({"step": {"arguments": "x".repeat(2_500_000)}});
    let step = Client::request("BeginStep", step);
    let mut refused = 0;
    for token in 0..6 {
        let hijacked = caller(&address, &format!("run-{token}"));
        for _ in 0..12 {
            let hijacked = hijacked.clone();
            let step = step.clone();
            let call = tokio::spawn(async move { hijacked.send("BeginStep", &step).await });
            tokio::select! {
                _ = arrivals.recv() => {}
                ended = call => {
                    assert_eq!(ended.unwrap().unwrap_err().reason, Reason::Overloaded);
                    refused += 1;
                }
            }
        }
    }
    assert!(refused > 0, "the shared pool is not full");

    let large = json!({"description": "x".repeat(2_600_000)});
    let reason = caller(&address, "another")
        .fails("CreateIssue", large)
        .await;
    assert_eq!(reason, Reason::NotFound);
}
