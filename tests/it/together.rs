//! Calls that share a transaction are each decided as if they had come alone.

use std::time::Duration;

use futures_util::future::join_all;
use paddock_api::ServiceName;
use paddock_trust::Reason;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::{
    rig::{Client, Text, World, eventually},
    secrets::fetch,
};

async fn comment(
    author: &Client,
    issue: &str,
    body: &str,
    request_id: &str,
) -> Result<Value, Reason> {
    let request = json!({"issue_id": issue, "body": body, "request_id": request_id});
    author
        .call("AddComment", request)
        .await
        .map(|reply| reply["comment"].clone())
        .map_err(|error| error.reason)
}

async fn count(world: &World, room: ServiceName, rows: &str) -> usize {
    world
        .db
        .query(room, &format!("SELECT CAST(COUNT(*) AS TEXT) FROM {rows}"))
        .await[0]
        .parse()
        .unwrap()
}

#[tokio::test]
async fn comments_keep_their_own_stamps_wakes_and_refusals() {
    let world = World::new().await;
    let (lead, reviewer) = world.review().await;
    let (other_lead, _) = world.review().await;
    let late = world
        .run(&world.agent("late").await, &world.issue(json!({})).await)
        .await;
    let plain = world.issue(json!({})).await;
    // Its lease has lapsed, and no sweep has seen that yet or will.
    let lapse = format!(
        "UPDATE runs SET lease_expires_at = NULL WHERE id = '{}'",
        late.id
    );
    world.db.query(ServiceName::Runs, &lapse).await;

    let calls = [
        (&world.admin, &plain, "first"),
        (&reviewer.api, &reviewer.issue, "a finding"),
        (&late.api, &late.issue, "too late"),
        (&lead.api, &lead.issue, "a note"),
        (&world.admin, &other_lead.issue, "look at this"),
        (&world.admin, &plain, "second"),
        (&lead.api, &lead.issue, " "),
    ];
    let all = join_all(calls.map(|(author, issue, body)| comment(author, issue, body, "")));
    let outcomes = world.db.piling_up(ServiceName::Runs, "comments", all).await;

    let refusals: Vec<_> = outcomes
        .iter()
        .map(|outcome| outcome.clone().err())
        .collect();
    assert_eq!(
        refusals,
        [
            None,
            None,
            Some(Reason::CheckoutLost),
            None,
            None,
            None,
            Some(Reason::InvalidArgument)
        ]
    );
    for ((author, issue, _), made) in calls
        .iter()
        .zip(&outcomes)
        .filter_map(|(call, outcome)| Some((call, outcome.as_ref().ok()?)))
    {
        let listed = author.ok("ListComments", json!({"issue_id": issue})).await;
        assert!(
            listed["comments"].as_array().unwrap().contains(made),
            "{made} is not in {listed}"
        );
    }
    assert_eq!(count(&world, ServiceName::Runs, "comments").await, 5);
    let kept = world
        .db
        .query(
            ServiceName::Runs,
            "SELECT run_id FROM artifacts WHERE kind = 'comment'",
        )
        .await;
    assert_eq!(kept, std::slice::from_ref(&reviewer.id));
    let woken = world
        .db
        .query(
            ServiceName::Runs,
            "SELECT issue_id FROM wakes WHERE reason = 'issue_commented'",
        )
        .await;
    assert_eq!(woken, std::slice::from_ref(&other_lead.issue));
}

#[tokio::test]
async fn a_request_id_that_comes_twice_at_once_counts_once_and_fails_nobody_else() {
    let world = World::new().await;
    let issues = join_all((0..5).map(|_| world.issue(json!({})))).await;
    let calls = [
        (0, ""),
        (1, "again"),
        (1, "again"),
        (2, "reused"),
        (3, "reused"),
        (4, "own"),
    ];

    let all = join_all(
        calls.map(|(issue, request_id)| comment(&world.admin, &issues[issue], "text", request_id)),
    );
    let made = world.db.piling_up(ServiceName::Runs, "comments", all).await;
    assert!(
        made[0].is_ok() && made[1].is_ok() && made[5].is_ok(),
        "{made:?}"
    );
    assert_eq!(made[1], made[2]);
    let refused = |outcomes: &[Result<Value, Reason>]| {
        outcomes
            .iter()
            .filter_map(|one| one.clone().err())
            .collect::<Vec<_>>()
    };
    assert_eq!(refused(&made), [Reason::RequestIdReused]);
    assert_eq!(count(&world, ServiceName::Runs, "comments").await, 4);

    let card = async |(issue, request_id): (usize, &str)| {
        let payload = json!({"request_confirmation": {"prompt": "Go?"}});
        let request =
            json!({"issue_id": issues[issue], "payload": payload, "request_id": request_id});
        world
            .admin
            .call("CreateCard", request)
            .await
            .map_err(|error| error.reason)
    };
    let made = world
        .db
        .piling_up(
            ServiceName::Interactions,
            "cards",
            join_all(calls.map(card)),
        )
        .await;
    assert_eq!(
        (&made[1], refused(&made)),
        (&made[2], vec![Reason::RequestIdReused])
    );
    assert_eq!(count(&world, ServiceName::Interactions, "cards").await, 4);
}

#[tokio::test]
async fn each_fetch_gets_its_own_nearest_binding_and_none_of_another_company() {
    let world = World::new().await;
    let project = world.declare("projects", json!({"name": "p"})).await;
    let start = async |name, issue| {
        world
            .run(&world.agent(name).await, &world.issue(issue).await)
            .await
    };
    let inside = json!({"project_id": project});
    let own = start("own", inside.clone()).await;
    let member = start("member", inside).await;
    let outsider = start("outsider", json!({})).await;

    let s = world.secret("s", "old").await;
    let t = world.secret("t", "other").await;
    world.cli.pipe("new", &["secret", "rotate", "s"]).exits(0);
    world
        .bind(
            "a",
            &s,
            &project,
            json!({"mode": "MODE_FETCHED", "owner": "OWNER_PROJECT"}),
        )
        .await;
    world
        .bind(
            "b",
            &s,
            &world.agent("own").await,
            json!({"mode": "MODE_FETCHED", "version": 1}),
        )
        .await;
    world
        .bind(
            "c",
            &t,
            &world.agent("outsider").await,
            json!({"mode": "MODE_FETCHED"}),
        )
        .await;
    // Neither of these is for the member, though each names its agent, as an earlier release allowed.
    let agent = world.agent("member").await;
    let environment = world.declare("environments", json!({"name": "e"})).await;
    world
        .bind(
            "d",
            &s,
            &environment,
            json!({"mode": "MODE_FETCHED", "owner": "OWNER_ENVIRONMENT", "version": 1}),
        )
        .await;
    let other = world.bare.as_caller(
        &world
            .admin
            .ok("CreateCompany", json!({"name": "other"}))
            .await["admin_token"]
            .text(),
    );
    let foreign = other
        .ok(
            "CreateSecret",
            json!({"name": "s", "material": {"value": "dGhlaXJz"}}),
        )
        .await;
    let their_agent = other
        .ok("ApplyConfig", json!({"agents": [{"name": "a"}]}))
        .await["applied"][0]["id"]
        .text();
    let binding = json!({"name": "a", "secret_id": foreign["secret"]["id"], "owner": "OWNER_AGENT", "target_id": their_agent, "mode": "MODE_FETCHED"});
    other
        .ok("ApplyBindings", json!({"bindings": [binding]}))
        .await;
    let retarget = format!(
        "UPDATE bindings SET target_id = '{agent}' WHERE target_id IN ('{environment}', '{their_agent}') RETURNING id"
    );
    assert_eq!(
        world.db.query(ServiceName::Secrets, &retarget).await.len(),
        2
    );

    let calls = [
        (&own, "s"),
        (&member, "s"),
        (&outsider, "s"),
        (&outsider, "t"),
        (&member, "t"),
        (&own, "s"),
        (&own, "\0"),
    ];
    let fetched = world
        .db
        .piling_up(
            ServiceName::Secrets,
            "access_records",
            join_all(calls.map(|(run, name)| fetch(run, name))),
        )
        .await;
    let missing = Err(Reason::SecretBindingMissing);
    let expected = [
        Ok("old"),
        Ok("new"),
        missing,
        Ok("other"),
        missing,
        Ok("old"),
        missing,
    ];
    assert_eq!(fetched, expected.map(|outcome| outcome.map(String::from)));
    assert_eq!(
        count(
            &world,
            ServiceName::Secrets,
            "access_records WHERE reason IS NULL"
        )
        .await,
        4
    );
    assert_eq!(
        count(
            &world,
            ServiceName::Secrets,
            "access_records WHERE reason IS NOT NULL"
        )
        .await,
        3
    );
}

#[tokio::test]
async fn a_replay_that_cannot_be_read_fails_only_its_own_caller() {
    let world = World::new().await;
    let issues = join_all((0..3).map(|_| world.issue(json!({})))).await;
    comment(&world.admin, &issues[1], "text", "old")
        .await
        .unwrap();
    world
        .db
        .query(ServiceName::Runs, "UPDATE requests SET response = digest")
        .await;

    let calls = issues
        .iter()
        .zip(["", "old", ""])
        .map(|(issue, request_id)| comment(&world.admin, issue, "text", request_id));
    let made = world
        .db
        .piling_up(ServiceName::Runs, "comments", join_all(calls))
        .await;
    assert_eq!(
        made.into_iter().map(Result::err).collect::<Vec<_>>(),
        [None, Some(Reason::RequestIdReused), None]
    );
}

#[tokio::test]
async fn a_try_for_a_secret_is_audited_though_its_caller_leaves_before_its_turn() {
    let world = World::new().await;
    let (_, reviewer) = world.review().await;
    fetch(&reviewer, "s").await.unwrap_err();
    let leave = async |after| {
        sleep(Duration::from_millis(after)).await;
        assert!(
            timeout(Duration::from_millis(400), fetch(&reviewer, "s"))
                .await
                .is_err()
        );
    };
    world
        .db
        .piling_up(
            ServiceName::Secrets,
            "access_records",
            join_all([0, 200].map(leave)),
        )
        .await;
    let tries = format!("audit WHERE refused AND run_id = '{}'", reviewer.id);
    eventually("all three are audited", async || {
        (count(&world, ServiceName::Secrets, &tries).await == 3).then_some(())
    })
    .await;
}
