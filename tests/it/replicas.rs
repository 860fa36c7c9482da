//! What lets replicas come and go: balancing, safe retries, limits, mutual TLS and draining.

use std::{
    net::SocketAddr,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use futures_util::future::join_all;
use paddock_api::{Channel, Error};
use paddock_server::{Listener, Tls, connect, connect_balanced};
use paddock_trust::Reason;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use serde_json::json;
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
};
use tokio_util::sync::CancellationToken;
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use crate::rig::{Client, Paddock, Shape, World, eventually};

fn shape(env: &[(&str, &str)]) -> Shape {
    Shape {
        embedded: true,
        env: env
            .iter()
            .map(|(name, value)| (name.to_string(), value.to_string()))
            .collect(),
        ..Shape::default()
    }
}

/// As a Kubernetes Service does, it spreads connections and knows nothing of calls. Clearing the set cuts them all.
async fn balancer(backends: Vec<String>) -> (String, Arc<Mutex<JoinSet<()>>>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let connections = Arc::new(Mutex::new(JoinSet::new()));
    let address = listener.local_addr().unwrap().to_string();
    let open = connections.clone();
    tokio::spawn(async move {
        for backend in backends.iter().cycle() {
            let mut client = listener.accept().await.unwrap().0;
            let mut server = TcpStream::connect(backend).await.unwrap();
            client
                .set_nodelay(true)
                .and(server.set_nodelay(true))
                .unwrap();
            open.lock().unwrap().spawn(async move {
                drop(tokio::io::copy_bidirectional(&mut client, &mut server).await)
            });
        }
    });
    (address, connections)
}

/// A server that only counts its calls, does `then`, and refuses.
async fn counter<F: Future<Output = ()> + Send + 'static>(
    then: impl Fn(usize) -> F + Send + Sync + 'static,
) -> (String, Arc<AtomicUsize>) {
    let listener = Listener::tcp(
        SocketAddr::from(([127, 0, 0, 1], 0)),
        &Tls::default(),
        Duration::from_secs(600),
    )
    .await
    .unwrap();
    let address = listener.address().unwrap().to_string();
    let calls = Arc::new(AtomicUsize::new(0));
    let counted = calls.clone();
    let api = Channel::new(move |_| {
        let work = then(counted.fetch_add(1, Ordering::SeqCst));
        async move { Err((work.await, Error::plain(Reason::NotFound)).1) }
    });
    tokio::spawn(listener.serve(api, &[], CancellationToken::new()));
    (address, calls)
}

#[tokio::test]
async fn calls_spread_over_the_replicas_behind_one_address() {
    let servers = join_all([(); 3].map(|()| counter(async |_| ()))).await;
    let (address, _open) =
        balancer(servers.iter().map(|(address, _)| address.clone()).collect()).await;
    let client = Client(connect_balanced(&address, &Tls::default()).unwrap());
    for _ in 0..128 {
        client.fails("GetIssue", json!({})).await;
    }
    assert!(
        servers
            .iter()
            .all(|(_, calls)| calls.load(Ordering::SeqCst) >= 16)
    );
}

#[tokio::test]
async fn a_call_that_is_cut_off_is_sent_again_only_if_that_is_safe() {
    for (method, reason, times) in [
        ("GetIssue", Reason::NotFound, 2),
        ("AddComment", Reason::Unavailable, 1),
        ("BeginStep", Reason::Unavailable, 1),
    ] {
        let (server, calls) = counter(async |earlier| {
            if earlier == 0 {
                std::future::pending().await
            }
        })
        .await;
        let (address, open) = balancer(vec![server]).await;
        let cut = async {
            eventually("the call arrives", async || {
                (calls.load(Ordering::SeqCst) == 1).then_some(())
            })
            .await;
            open.lock().unwrap().abort_all();
        };
        let client = Client(connect(&address, &Tls::default()).unwrap());
        let error = tokio::join!(client.call(method, json!({})), cut)
            .0
            .unwrap_err();
        assert_eq!(
            (error.reason, calls.load(Ordering::SeqCst)),
            (reason, times),
            "{method}"
        );
        assert_eq!(
            format!("{error:?}").contains("may have taken effect"),
            times == 1,
            "{error:?}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn connections_are_recycled_under_load_and_no_call_fails() {
    let mut world = World::shaped(shape(&[("PADDOCK_MAX_CONNECTION_AGE", "100ms")])).await;
    let issue = world.issue(json!({})).await;
    let (address, open) = balancer(vec![world.process("").address.clone()]).await;
    let client =
        Client(connect(&address, &Tls::default()).unwrap()).as_caller(&world.token("admin"));
    let caller = async |_| {
        let mut made = 0;
        while open.lock().unwrap().len() < 10 {
            client
                .ok("AddComment", json!({"issue_id": issue, "body": "x"}))
                .await;
            made += 1;
        }
        made
    };
    let made: usize = join_all((0..4).map(caller)).await.into_iter().sum();
    assert_eq!(
        world
            .admin
            .list("ListComments", json!({"issue_id": issue}))
            .await
            .unwrap()
            .len(),
        made
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn one_caller_past_its_rate_is_held_back_and_the_others_are_not() {
    let world = World::shaped(shape(&[("PADDOCK_RATE_LIMIT", "5")])).await;
    let noisy = world.person("noisy", "ROLE_VIEWER").await;
    let runner = world.service("runner");
    let flood = async |client: &Client| {
        join_all((0..200).map(|_| client.call("GetCaller", json!({}))))
            .await
            .into_iter()
            .find_map(Result::err)
    };
    let refusal = flood(&noisy).await.unwrap();
    assert!(
        refusal.reason == Reason::Overloaded && refusal.message.contains("5 calls in a second"),
        "{refusal}"
    );
    assert!(flood(&runner).await.is_none());
    world.admin.ok("GetCaller", json!({})).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_full_replica_sheds_calls_at_once() {
    let world = World::shaped(shape(&[("PADDOCK_MAX_IN_FLIGHT", "2")])).await;
    let run = world
        .queue(
            &world.agent("a").await,
            &world.issue(json!({})).await,
            json!({}),
        )
        .await;
    let held = [(); 3].map(|()| {
        Box::pin(
            world
                .admin
                .call("ReadLog", json!({"run_id": run, "wait": "25s"})),
        )
    });
    assert_eq!(
        futures_util::future::select_all(held)
            .await
            .0
            .unwrap_err()
            .reason,
        Reason::Overloaded
    );
}

fn authority() -> CertifiedIssuer<'static, KeyPair> {
    let mut facts = CertificateParams::default();
    facts.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    facts
        .distinguished_name
        .push(rcgen::DnType::CommonName, "authority");
    CertifiedIssuer::self_signed(facts, KeyPair::generate().unwrap()).unwrap()
}

/// Writes NAME.ca, NAME.crt and NAME.key, all under a new authority.
fn issue_files(paddock: &Paddock, name: &str) -> Tls {
    let authority = authority();
    let key = KeyPair::generate().unwrap();
    let certificate = CertificateParams::new(["runs.paddock.internal".to_owned()])
        .unwrap()
        .signed_by(&key, &authority)
        .unwrap();
    let write = |ending, content| {
        paddock
            .home
            .path()
            .join(paddock.file(&format!("{name}.{ending}"), content))
    };
    let identity = Some((
        write("crt", certificate.pem()),
        write("key", key.serialize_pem()),
    ));
    Tls {
        identity,
        authority: Some(write("ca", authority.pem())),
        server_name: Some("runs.paddock.internal".into()),
        ..Tls::default()
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_service_admits_only_its_authoritys_clients_and_takes_new_certificates_as_it_runs() {
    let files = Paddock::new();
    let tls = issue_files(&files, "own");
    let stranger = issue_files(&files, "stranger");
    let path = |ending| format!("{}/own.{ending}", files.home.path().display());
    let env = [
        ("PADDOCK_TLS_CERT", &*path("crt")),
        ("PADDOCK_TLS_KEY", &path("key")),
        ("PADDOCK_TLS_CLIENT_CA", &path("ca")),
    ];
    let mut world = World::shaped(Shape {
        tls: tls.clone(),
        ..shape(&env)
    })
    .await;
    let address = world.process("").address.clone();
    let token = world.token("admin");
    let gets_in = async |tls: &Tls| {
        Client(connect(&address, tls).unwrap())
            .as_caller(&token)
            .call("GetCaller", json!({}))
            .await
            .is_ok()
    };

    assert!(gets_in(&tls).await);
    for identity in [None, stranger.identity] {
        assert!(
            !gets_in(&Tls {
                identity,
                ..tls.clone()
            })
            .await
        );
    }
    assert!(
        !gets_in(&Tls {
            server_name: Some("policy.paddock.internal".into()),
            ..tls.clone()
        })
        .await
    );
    issue_files(&files, "own");
    eventually("the new authority's client gets in", async || {
        gets_in(&tls).await.then_some(())
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_turns_unready_first_and_goes_on_serving_and_its_figures_have_no_ids() {
    let ops = TcpListener::bind("127.0.0.1:0")
        .await
        .unwrap()
        .local_addr()
        .unwrap()
        .to_string();
    let mut world = World::shaped(shape(&[
        ("PADDOCK_OPS_LISTEN", &ops),
        ("PADDOCK_DRAIN_DELAY", "10m"),
    ]))
    .await;
    let (lead, reviewer) = world.review().await;
    reviewer
        .fails("GetIssue", json!({"issue_id": lead.issue}))
        .await;
    let figures = reqwest::Client::builder()
        .no_proxy()
        .build()
        .unwrap()
        .get(format!("http://{ops}/metrics"))
        .send()
        .await
        .unwrap()
        .text()
        .await
        .unwrap();
    assert!(
        figures.contains(
            r#"paddock_decisions_total{action="issue.read",outcome="outside_trust_boundary"} 1"#
        ),
        "{figures}"
    );
    assert!(
        figures.contains(r#"IssueService/GetIssue",code="PERMISSION_DENIED"} 1"#)
            && !regex_lite::Regex::new("[0-9a-f]{8}-[0-9a-f]{4}")
                .unwrap()
                .is_match(&figures)
    );

    let probe = HealthClient::new(connect(&ops, &Tls::default()).unwrap());
    let is_serving = async |service: &str| {
        probe
            .clone()
            .check(HealthCheckRequest {
                service: service.into(),
            })
            .await
            .unwrap()
            .into_inner()
            .status()
            == ServingStatus::Serving
    };
    assert!(is_serving("").await);
    rustix::process::kill_process(
        rustix::process::Pid::from_child(&world.process("").child),
        rustix::process::Signal::TERM,
    )
    .unwrap();
    eventually("it turns unready", async || {
        (!is_serving("").await).then_some(())
    })
    .await;
    assert!(is_serving("live").await);
    world.admin.ok("GetCaller", json!({})).await;
}
