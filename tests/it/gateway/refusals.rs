//! What the gateway refuses is in the record at once, with no payload.

use paddock_api::{Channel, Error, ServiceName, policy::Launch};
use paddock_gateway::{Door, Proxy};
use paddock_server::{Listener, sockets};
use paddock_trust::Reason;
use serde_json::json;
use tonic::{body::Body, transport::Endpoint};
use tower::ServiceExt;

use super::{Gateway, client, refusal, route};
use crate::rig::{Answer, Client, Provider, Text};

/// The action and the reason of each of the run's refusals in the audit log of the runs service.
pub async fn recorded(gateway: &Gateway) -> Vec<String> {
    let query =
        json!({"query": {"run_id": gateway.run.id, "refused_only": true, "page_size": 200}});
    let page = gateway.world.admin.ok("runs.ListAudit", query).await;
    let records = page["page"]["records"].as_array().unwrap();
    records
        .iter()
        .map(|record| format!("{} {}", record["action"].text(), record["reason"].text()))
        .collect()
}

#[tokio::test]
async fn a_refusal_is_audited_and_explained_while_the_run_lives_and_no_flood_hides_another() {
    let provider = Provider::start(|_| Answer::plain(200, "{}"));
    let gateway = Gateway::start(
        &[route(&provider, "MODEL_API_ANTHROPIC")],
        json!({}),
        Default::default(),
    )
    .await;
    let client = client().build().unwrap();
    for number in 0..60 {
        let url = format!("http://{}/canary-{number}.invalid/canary", gateway.address);
        assert_eq!(
            refusal(&client.get(url).send().await.unwrap()),
            "egress_not_listed"
        );
    }
    let fetch = json!({"model": "m", "tools": [{"type": "canary_fetch"}]});
    assert_eq!(
        refusal(&gateway.post(&provider, ("/v1/messages", fetch)).await),
        "provider_feature_denied"
    );

    let expected = [
        ["egress egress_not_listed"; 25].as_slice(),
        &["model provider_feature_denied"],
    ];
    assert_eq!(recorded(&gateway).await, expected.concat());
    let story = gateway
        .world
        .cli
        .run(&["explain", &gateway.run.id])
        .exits(0)
        .stdout;
    assert!(
        story.contains("call egress: refused (egress_not_listed) by the gateway"),
        "{story}"
    );
    assert!(
        story.contains("call model: refused (provider_feature_denied) by the gateway"),
        "{story}"
    );
    let stored = format!("{story}{:?}", gateway.world.audit(ServiceName::Runs).await);
    assert!(!stored.contains("canary"), "{stored}");
    gateway.world.cli.run(&["audit", "verify"]).exits(0);
}

#[tokio::test]
async fn a_call_that_the_door_turns_away_is_audited_as_the_runs() {
    let gateway = Gateway::start(&[], json!({}), Default::default()).await;
    let Gateway { world, run, .. } = &gateway;
    let door = Door::new(
        world.bare.0.clone(),
        run.token.as_str().into(),
        Default::default(),
    );
    let credential = Some(world.token("gateway").into());
    let launch = Launch::default();
    Proxy::new(
        door.clone(),
        credential,
        (&run.issue, &launch),
        Default::default(),
    )
    .await
    .unwrap();

    // Even with the gateway's credential, the agent is not the gateway.
    let agent = Client(door.as_agent()).via(&world.token("gateway"));
    let forged = json!({"action": "mcp", "reason": "not_found"});
    assert_eq!(
        agent.fails("RecordRefusal", forged).await,
        Reason::MethodNotDeclared
    );
    agent
        .ok("BeginStep", json!({"step": {"tool": "think"}}))
        .await;
    assert_eq!(gateway.steps().await[0]["executor"], "EXECUTOR_AGENT");

    let with_stolen_key = Client(door.channel()).as_caller(&world.token("admin"));
    assert_eq!(
        with_stolen_key.fails("GetCaller", json!({})).await,
        Reason::CredentialInvalid
    );
    let expected = [
        "api method_not_declared",
        "step.take tool_class_not_allowed",
        "api credential_invalid",
    ];
    assert_eq!(recorded(&gateway).await, expected);
}

#[tokio::test]
async fn a_request_that_the_doors_listener_refuses_is_audited_and_counted() {
    let gateway = Gateway::start(&[], json!({}), Default::default()).await;
    let Gateway { world, run, .. } = &gateway;
    let door = Door::new(
        world.bare.0.clone(),
        run.token.as_str().into(),
        Default::default(),
    );
    paddock_gateway::Link::new(door.clone(), Some(world.token("gateway").into()));
    let socket = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = format!("http://{}", socket.local_addr().unwrap());
    let listener = Listener::new(sockets::of_tcp(socket)).on_refusal({
        let door = door.clone();
        move |error| door.clone().note_turned_away(error)
    });
    tokio::spawn(listener.serve(door.channel(), &[], Default::default()));

    // Paddock's own client would not send a request that is too large.
    let connection = Endpoint::from_shared(address).unwrap().connect_lazy();
    let channel = Channel::new(move |request: http::Request<Body>| {
        let sending = connection.clone().oneshot(request);
        async move { sending.await.map_err(Error::internal) }
    });
    let agent = Client(channel).as_caller(&run.token);
    let large = json!({"step": {"arguments": "x".repeat(3 << 20)}});
    assert_eq!(agent.fails("BeginStep", large).await, Reason::LimitExceeded);
    let empty_steps = [0x0a, 0].repeat(500_000);
    let dense = agent
        .raw(Client::method("ValidatePlan").path, &[], &empty_steps)
        .await;
    assert_eq!(dense.unwrap_err().reason, Reason::LimitExceeded);

    assert_eq!(recorded(&gateway).await, ["api limit_exceeded"; 2]);
    let counted = door.refusals.kinds();
    assert_eq!(
        (counted.len(), counted[0].action.as_str(), counted[0].count),
        (1, "api", 2)
    );
}
