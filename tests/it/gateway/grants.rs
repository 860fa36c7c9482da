//! Which of a declared agent's routes `paddock run` grants.

use super::HTTP;
use crate::{
    rig::{Answer, Paddock, Provider, Repo},
    run::agent,
};

#[test]
fn a_declared_agent_gets_only_its_model_routes_unless_others_are_named() {
    let model = Provider::start(|_| Answer::plain(200, "{}"));
    let forge = Provider::start(|_| Answer::plain(200, "{}"));
    let paddock = Paddock::new();
    let repo = Repo::with_pull_request();
    paddock
        .pipe("a-long-token", &["secret", "create", "token"])
        .exits(0);
    let declared = format!(
        "agents: [{{name: helper}}, {{name: other}}]
bindings:
  - name: model
    secret: token
    agent: helper
    route: {{host: '{}', methods: [GET], paths: [/], plaintext: true, api: openai}}
  - name: forge
    secret: token
    agent: helper
    route: {{host: '{}', methods: [POST], paths: [/], plaintext: true}}",
        model.host, forge.host
    );
    paddock.pipe(declared, &["apply", "-f", "-"]).exits(0);
    let script = format!(
        "{HTTP} http GET $PADDOCK_GATEWAY/{}/v1/models /dev/null; \
         http POST $PADDOCK_GATEWAY/{}/comments README.md",
        model.host, forge.host
    );

    agent(&paddock, &repo, &["--agent", "helper"], &script)
        .exits(0)
        .says("--binding forge");
    assert_eq!(model.received().len(), 1);
    assert_eq!(forge.received().len(), 0);

    let named = ["--agent", "helper", "--binding", "forge"];
    agent(&paddock, &repo, &named, &script).exits(0);
    assert_eq!(model.received().len(), 2);
    assert_eq!(forge.received().len(), 1);

    let of_another_agent = ["--agent", "other", "--binding", "forge"];
    agent(&paddock, &repo, &of_another_agent, &script)
        .exits(125)
        .says("no such brokered");
    assert_eq!(model.received().len(), 2);
    assert_eq!(forge.received().len(), 1);
}
