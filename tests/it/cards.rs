//! Cards.

use futures_util::future::join_all;
use paddock_trust::Reason;
use serde_json::{Value, json};

use crate::rig::{Shape, World, eventually};

pub fn answer(card: &Value) -> Value {
    json!({"card_id": card["id"], "target_digest": card["target_digest"]})
}

#[tokio::test]
async fn a_card_leaves_pending_exactly_once() {
    let world = World::shaped(Shape::replicated()).await;
    let (lead, _) = world.review().await;
    let card = World::card(&lead, &lead.issue, json!({})).await;
    assert_eq!(
        world.admin.fails("AcceptCard", json!({"card_id": card["id"], "target_digest": "other"})).await,
        Reason::StaleTarget
    );

    let racers = (0..64).map(|i| world.admin.call(["AcceptCard", "RejectCard"][i % 2], answer(&card)));
    let (won, lost): (Vec<_>, Vec<_>) = join_all(racers).await.into_iter().partition(Result::is_ok);
    let [Ok(won)] = &won[..] else { panic!("{} answers won", won.len()) };
    assert!(
        lost.iter().all(|lost| lost.as_ref().is_err_and(|error| error.reason == Reason::IllegalTransition))
    );
    assert_eq!(lead.ok("GetCard", json!({"card_id": card["id"]})).await, *won);
}

#[tokio::test]
async fn a_cards_audience_is_kept_to() {
    let world = World::new().await;
    let (lead, _) = world.review().await;
    let pat = world.person("pat", "ROLE_APPROVER").await;
    let pat_id = pat.ok("GetCaller", json!({})).await["identity"]["id"].take();
    let cases = [
        (&lead.api, json!({}), &lead.api, &pat),
        (&pat, json!({}), &pat, &lead.api),
        (&pat, json!({"human_only": true, "allow_creator": true}), &lead.api, &pat),
        (&lead.api, json!({"addressee_id": pat_id}), &world.admin, &pat),
    ];
    for (creator, audience, outsider, insider) in cases {
        let card = World::card(creator, &lead.issue, audience).await;
        assert_eq!(outsider.fails("AcceptCard", answer(&card)).await, Reason::CardAudienceMismatch);
        insider.ok("AcceptCard", answer(&card)).await;
    }
}

#[tokio::test]
async fn silence_is_a_no_and_a_late_answer_revives_nothing() {
    let world = World::new().await;
    let (lead, _) = world.review().await;
    let request = json!({"issue_id": lead.issue, "payload": {"request_confirmation": {"prompt": "Publish?"}}, "ttl": "1s"});
    let card = lead.ok("CreateCard", request).await["card"].take();
    eventually("the card expires", async || {
        lead.list("ListCards", json!({"state": "CARD_STATE_EXPIRED"})).await.unwrap().pop()
    })
    .await;
    assert_eq!(world.admin.fails("AcceptCard", answer(&card)).await, Reason::IllegalTransition);
    assert_eq!(world.cli.json(&["card", "list"]), json!([]));
}
