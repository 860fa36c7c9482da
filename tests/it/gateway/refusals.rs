//! What the gateway refuses is in the record at once, with no payload.

use std::sync::Arc;

use paddock_api::{Channel, Error, ServiceName, policy::Launch};
use paddock_gateway::{ApiProxy, Proxy};
use paddock_server::{Listener, sockets};
use paddock_trust::Reason;
use serde_json::json;
use tonic::{body::Body, transport::Endpoint};
use tower::ServiceExt;

use super::{Gateway, client, model_route, refusal};
use crate::rig::{Answer, Api, Client, Provider};

/// The run's own access to the API, as its sandbox would have it.
fn new_api_proxy(gateway: &Gateway) -> Arc<ApiProxy> {
    let token = gateway.run.token.as_str().into();
    ApiProxy::new(gateway.fixture.bare.0.clone(), token, Default::default())
}

#[tokio::test]
async fn a_refusal_is_audited_and_explained_while_the_run_lives_and_no_flood_hides_another() {
    let provider = Provider::start(|_| Answer::plain(200, "{}"));
    let route = model_route(&provider, Api::Messages);
    let gateway = Gateway::start(&[route], json!({}), Default::default()).await;
    let client = client().build().unwrap();
    for number in 0..60 {
        let url = format!("http://{}/canary-{number}.invalid/canary", gateway.address);
        let response = client.get(url).send().await.unwrap();
        assert_eq!(refusal(&response), "egress_not_listed");
    }
    let fetch = json!({"model": "m", "tools": [{"type": "canary_fetch"}]});
    let response = gateway.post(&provider, "/v1/messages", fetch).await;
    assert_eq!(refusal(&response), "provider_feature_denied");

    // Only the first 25 refusals of one kind are recorded.
    let mut expected = vec!["egress egress_not_listed"; 25];
    expected.push("model provider_feature_denied");
    assert_eq!(gateway.audited_refusals().await, expected);

    let Gateway { fixture, run, .. } = &gateway;
    let explanation = fixture.cli.run(&["explain", &run.id]).exits(0).stdout;
    for line in [
        "call egress: refused (egress_not_listed) by the gateway",
        "call model: refused (provider_feature_denied) by the gateway",
    ] {
        assert!(explanation.contains(line), "{explanation}");
    }
    let stored = format!("{explanation}{:?}", fixture.audit(ServiceName::Runs).await);
    assert!(!stored.contains("canary"), "{stored}");
    fixture.cli.run(&["audit", "verify"]).exits(0);
}

#[tokio::test]
async fn an_api_call_that_the_gateway_refuses_is_audited_as_the_runs() {
    let gateway = Gateway::start(&[], json!({}), Default::default()).await;
    let Gateway { fixture, run, .. } = &gateway;
    let api_proxy = new_api_proxy(&gateway);
    let credential = Some(fixture.token("gateway").into());
    let launch = Launch::default();
    Proxy::for_run(
        api_proxy.clone(),
        credential,
        &run.issue,
        &launch,
        Default::default(),
    )
    .await
    .unwrap();

    // Even with the gateway's credential, the agent is not the gateway.
    let agent = Client(api_proxy.as_agent()).via(&fixture.token("gateway"));
    let forged = json!({"action": "mcp", "reason": "not_found"});
    let reason = agent.fails("RecordRefusal", forged).await;
    assert_eq!(reason, Reason::MethodNotDeclared);
    let request = json!({"step": {"tool": "think"}});
    agent.ok("BeginStep", request).await;
    assert_eq!(gateway.steps().await[0]["executor"], "EXECUTOR_AGENT");

    let with_stolen_key = Client(api_proxy.channel()).as_caller(&fixture.token("admin"));
    let reason = with_stolen_key.fails("GetCaller", json!({})).await;
    assert_eq!(reason, Reason::CredentialInvalid);
    let expected = [
        "api method_not_declared",
        "step.take tool_class_not_allowed",
        "api credential_invalid",
    ];
    assert_eq!(gateway.audited_refusals().await, expected);
}

#[tokio::test]
async fn a_request_that_the_api_listener_refuses_is_audited_and_counted() {
    let gateway = Gateway::start(&[], json!({}), Default::default()).await;
    let Gateway { fixture, run, .. } = &gateway;
    let api_proxy = new_api_proxy(&gateway);
    paddock_gateway::GatewayClient::new(api_proxy.clone(), Some(fixture.token("gateway").into()));
    let socket = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = format!("http://{}", socket.local_addr().unwrap());
    let listener = Listener::new(sockets::of_tcp(socket)).on_refusal({
        let api_proxy = api_proxy.clone();
        move |error| api_proxy.clone().record_listener_refusal(error)
    });
    tokio::spawn(listener.serve(api_proxy.channel(), &[], Default::default()));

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
    let path = Client::method("ValidatePlan").path;
    let dense = agent.raw(path, &[], &empty_steps).await;
    assert_eq!(dense.unwrap_err().reason, Reason::LimitExceeded);

    assert_eq!(gateway.audited_refusals().await, ["api limit_exceeded"; 2]);
    let counted = api_proxy.refusals.kinds();
    assert_eq!(counted.len(), 1);
    assert_eq!(counted[0].action.as_str(), "api");
    assert_eq!(counted[0].count, 2);
}
