//! What lets replicas come and go: balancing, safe retries, limits, mutual TLS and draining.

use std::{
    net::SocketAddr,
    path::Path,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use futures_util::future::{join_all, select_all};
use paddock_api::{Channel, Error};
use paddock_server::{Listener, Tls, connect, connect_balanced};
use paddock_trust::Reason;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
};
use tokio_util::sync::CancellationToken;
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use crate::rig::{Client, Fixture, Topology, wait_until};

/// One process for all services, with these environment variables.
fn embedded_with(env: &[(&str, &str)]) -> Topology {
    Topology {
        embedded: true,
        env: env
            .iter()
            .map(|(name, value)| (name.to_string(), value.to_string()))
            .collect(),
        ..Topology::default()
    }
}

/// Spreads connections over its backends and knows nothing of calls, as a Kubernetes Service does.
struct Balancer {
    address: String,
    connections: Arc<Mutex<JoinSet<()>>>,
}

impl Balancer {
    async fn start(backends: Vec<String>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let connections = Arc::new(Mutex::new(JoinSet::new()));
        let tasks = connections.clone();
        tokio::spawn(async move {
            for backend in backends.iter().cycle() {
                let (mut client, _) = listener.accept().await.unwrap();
                let mut server = TcpStream::connect(backend).await.unwrap();
                client.set_nodelay(true).unwrap();
                server.set_nodelay(true).unwrap();
                tasks.lock().unwrap().spawn(async move {
                    let _ = tokio::io::copy_bidirectional(&mut client, &mut server).await;
                });
            }
        });
        Self {
            address,
            connections,
        }
    }

    /// How many connections it has accepted, including those that have ended.
    fn accepted(&self) -> usize {
        self.connections.lock().unwrap().len()
    }

    fn cut_connections(&self) {
        self.connections.lock().unwrap().abort_all();
    }
}

/// What a [`CountingServer`] does with its first call.
#[derive(Clone, Copy, PartialEq)]
enum FirstCall {
    Answered,
    Hangs,
}

/// A server that counts its calls, and answers `not_found` to each.
struct CountingServer {
    address: String,
    calls: Arc<AtomicUsize>,
}

impl CountingServer {
    async fn start(first_call: FirstCall) -> Self {
        let any_port = SocketAddr::from(([127, 0, 0, 1], 0));
        let listener = Listener::tcp(any_port, &Tls::default(), Duration::from_secs(600))
            .await
            .unwrap();
        let address = listener.address().unwrap().to_string();
        let calls = Arc::new(AtomicUsize::new(0));
        let counter = calls.clone();
        let api = Channel::new(move |_| {
            let is_first = counter.fetch_add(1, Ordering::SeqCst) == 0;
            async move {
                if is_first && first_call == FirstCall::Hangs {
                    std::future::pending::<()>().await;
                }
                Err(Error::plain(Reason::NotFound))
            }
        });
        tokio::spawn(listener.serve(api, &[], CancellationToken::new()));
        Self { address, calls }
    }

    fn calls(&self) -> usize {
        self.calls.load(Ordering::SeqCst)
    }
}

#[tokio::test]
async fn calls_spread_over_the_replicas_behind_one_address() {
    let servers = join_all((0..3).map(|_| CountingServer::start(FirstCall::Answered))).await;
    let addresses = servers.iter().map(|server| server.address.clone());
    let balancer = Balancer::start(addresses.collect()).await;
    let client = Client(connect_balanced(&balancer.address, &Tls::default()).unwrap());
    for _ in 0..128 {
        client.fails("GetIssue", json!({})).await;
    }
    for server in &servers {
        assert!(server.calls() >= 16, "{}", server.calls());
    }
}

#[tokio::test]
async fn a_call_that_is_cut_off_is_sent_again_only_if_that_is_safe() {
    for (method, reason, times_sent) in [
        ("GetIssue", Reason::NotFound, 2),
        ("AddComment", Reason::Unavailable, 1),
        ("BeginStep", Reason::Unavailable, 1),
    ] {
        let server = CountingServer::start(FirstCall::Hangs).await;
        let balancer = Balancer::start(vec![server.address.clone()]).await;
        let cut = async {
            wait_until("the call arrives", async || server.calls() == 1).await;
            balancer.cut_connections();
        };
        let client = Client(connect(&balancer.address, &Tls::default()).unwrap());
        let (outcome, ()) = tokio::join!(client.call(method, json!({})), cut);

        let error = outcome.unwrap_err();
        assert_eq!(error.reason, reason, "{method}");
        assert_eq!(server.calls(), times_sent, "{method}");
        let warns = format!("{error:?}").contains("may have taken effect");
        assert_eq!(warns, times_sent == 1, "{error:?}");
    }
}

/// Adds comments until the balancer has seen ten connections, and returns how many it added.
async fn comment_while_recycled(client: &Client, issue: &str, balancer: &Balancer) -> usize {
    let mut added = 0;
    while balancer.accepted() < 10 {
        let comment = json!({"issue_id": issue, "body": "x"});
        client.ok("AddComment", comment).await;
        added += 1;
    }
    added
}

#[tokio::test(flavor = "multi_thread")]
async fn connections_are_recycled_under_load_and_no_call_fails() {
    let fixture =
        Fixture::with_topology(embedded_with(&[("PADDOCK_MAX_CONNECTION_AGE", "100ms")])).await;
    let issue = fixture.issue(json!({})).await;
    let balancer = Balancer::start(vec![fixture.processes[0].address.clone()]).await;
    let channel = connect(&balancer.address, &Tls::default()).unwrap();
    let client = Client(channel).as_caller(&fixture.token("admin"));

    let callers = (0..4).map(|_| comment_while_recycled(&client, &issue, &balancer));
    let added: usize = join_all(callers).await.into_iter().sum();
    let request = json!({"issue_id": issue});
    let stored = fixture.admin.list("ListComments", request).await.unwrap();
    assert_eq!(stored.len(), added);
}

/// Makes 200 calls at once, and returns the first error.
async fn flood(client: &Client) -> Option<Error> {
    let outcomes = join_all((0..200).map(|_| client.call("GetCaller", json!({})))).await;
    outcomes.into_iter().find_map(Result::err)
}

#[tokio::test(flavor = "multi_thread")]
async fn one_caller_past_its_rate_is_held_back_and_the_others_are_not() {
    let fixture = Fixture::with_topology(embedded_with(&[("PADDOCK_RATE_LIMIT", "5")])).await;
    let noisy = fixture.person("noisy", "ROLE_VIEWER").await;
    let refusal = flood(&noisy).await.unwrap();
    assert_eq!(refusal.reason, Reason::Overloaded, "{refusal}");
    assert!(refusal.message.contains("5 calls in a second"), "{refusal}");
    assert!(flood(&fixture.service("runner")).await.is_none());
    fixture.admin.ok("GetCaller", json!({})).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_full_replica_sheds_calls_at_once() {
    let fixture = Fixture::with_topology(embedded_with(&[("PADDOCK_MAX_IN_FLIGHT", "2")])).await;
    let agent = fixture.agent("a").await;
    let issue = fixture.issue(json!({})).await;
    let run = fixture.queue(&agent, &issue, json!({})).await;

    let long_poll = json!({"run_id": run, "wait": "25s"});
    let calls = (0..3).map(|_| Box::pin(fixture.admin.call("ReadLog", long_poll.clone())));
    let (first_to_end, ..) = select_all(calls).await;
    assert_eq!(first_to_end.unwrap_err().reason, Reason::Overloaded);
}

fn new_authority() -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params
        .distinguished_name
        .push(rcgen::DnType::CommonName, "authority");
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

/// Writes `NAME.ca`, `NAME.crt` and `NAME.key`, all under a new authority. Returns the settings of
/// a client that uses them.
fn write_certificates(folder: &Path, name: &str) -> Tls {
    let authority = new_authority();
    let key = KeyPair::generate().unwrap();
    let certificate = CertificateParams::new(["runs.paddock.internal".to_owned()])
        .unwrap()
        .signed_by(&key, &authority)
        .unwrap();
    let certificate_file = folder.join(format!("{name}.crt"));
    let key_file = folder.join(format!("{name}.key"));
    let authority_file = folder.join(format!("{name}.ca"));
    std::fs::write(&certificate_file, certificate.pem()).unwrap();
    std::fs::write(&key_file, key.serialize_pem()).unwrap();
    std::fs::write(&authority_file, authority.pem()).unwrap();
    Tls {
        identity: Some((certificate_file, key_file)),
        authority: Some(authority_file),
        server_name: Some("runs.paddock.internal".into()),
        ..Tls::default()
    }
}

/// Whether the operator can make a call on a new connection that has these settings.
async fn gets_in(fixture: &Fixture, tls: &Tls) -> bool {
    let channel = connect(&fixture.processes[0].address, tls).unwrap();
    let client = Client(channel).as_caller(&fixture.token("admin"));
    client.call("GetCaller", json!({})).await.is_ok()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_service_admits_only_its_authoritys_clients_and_takes_new_certificates_as_it_runs() {
    let folder = tempfile::tempdir().unwrap();
    let tls = write_certificates(folder.path(), "own");
    let stranger = write_certificates(folder.path(), "stranger");
    let own = folder.path().join("own").display().to_string();
    let mut shape = embedded_with(&[
        ("PADDOCK_TLS_CERT", &format!("{own}.crt")),
        ("PADDOCK_TLS_KEY", &format!("{own}.key")),
        ("PADDOCK_TLS_CLIENT_CA", &format!("{own}.ca")),
    ]);
    shape.tls = tls.clone();
    let fixture = Fixture::with_topology(shape).await;

    assert!(gets_in(&fixture, &tls).await);
    for identity in [None, stranger.identity] {
        let other_client = Tls {
            identity,
            ..tls.clone()
        };
        assert!(!gets_in(&fixture, &other_client).await);
    }
    let for_another_server = Tls {
        server_name: Some("policy.paddock.internal".into()),
        ..tls.clone()
    };
    assert!(!gets_in(&fixture, &for_another_server).await);

    write_certificates(folder.path(), "own");
    wait_until("the new authority's client gets in", async || {
        gets_in(&fixture, &tls).await
    })
    .await;
}

/// Asks a health check. The name of the one for readiness is empty.
async fn is_serving(ops: &Channel, check: &str) -> bool {
    let request = HealthCheckRequest {
        service: check.into(),
    };
    let response = HealthClient::new(ops.clone()).check(request).await.unwrap();
    response.into_inner().status() == ServingStatus::Serving
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_turns_unready_first_and_goes_on_serving_and_its_metrics_have_no_ids() {
    let free_port = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let ops_address = free_port.local_addr().unwrap().to_string();
    drop(free_port);
    let shape = embedded_with(&[
        ("PADDOCK_OPS_LISTEN", &ops_address),
        ("PADDOCK_DRAIN_DELAY", "10m"),
    ]);
    let fixture = Fixture::with_topology(shape).await;
    let (lead, reviewer) = fixture.review().await;
    let outside = json!({"issue_id": lead.issue});
    reviewer.fails("GetIssue", outside).await;

    let http = reqwest::Client::builder().no_proxy().build().unwrap();
    let url = format!("http://{ops_address}/metrics");
    let metrics = http.get(url).send().await.unwrap().text().await.unwrap();
    for line in [
        r#"paddock_decisions_total{action="issue.read",outcome="outside_trust_boundary"} 1"#,
        r#"IssueService/GetIssue",code="PERMISSION_DENIED"} 1"#,
    ] {
        assert!(metrics.contains(line), "{metrics}");
    }
    let any_id = regex_lite::Regex::new("[0-9a-f]{8}-[0-9a-f]{4}").unwrap();
    assert!(!any_id.is_match(&metrics), "{metrics}");

    let ops = connect(&ops_address, &Tls::default()).unwrap();
    assert!(is_serving(&ops, "").await);
    kill_process(Pid::from_child(&fixture.processes[0].child), Signal::TERM).unwrap();
    wait_until("it turns unready", async || !is_serving(&ops, "").await).await;
    assert!(is_serving(&ops, "live").await);
    fixture.admin.ok("GetCaller", json!({})).await;
}
