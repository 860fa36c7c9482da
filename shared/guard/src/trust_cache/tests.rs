use futures_util::{FutureExt, future::join_all};
use paddock_trust::{Id, Reason};

use super::*;
use crate::testing::FakePolicy;

fn start() -> (FakePolicy, TrustCache) {
    let policy = FakePolicy::new();
    (policy.clone(), TrustCache::new(policy))
}

async fn call(cache: &TrustCache) -> Result<Identified> {
    cache.identify_caller(&Credentials::default(), None).await
}

fn revoke(policy: &FakePolicy) {
    let mut state = policy.state();
    state.is_revoked = true;
    state.unread_changes.push(policy.admin.any());
}

#[tokio::test]
async fn a_caller_is_fetched_again_only_when_something_that_it_depends_on_has_changed() {
    let (policy, cache) = start();
    call(&cache).await.unwrap();
    policy.state().unread_changes.push(AnyId::generate());
    call(&cache).await.unwrap();
    assert_eq!(policy.state().identify_calls, 1);

    policy.state().unread_changes.push(policy.admin.any());
    call(&cache).await.unwrap();
    assert_eq!(policy.state().identify_calls, 2);

    policy.state().unread_changes.push(Changes::EVERYTHING);
    call(&cache).await.unwrap();
    assert_eq!(policy.state().identify_calls, 3);
}

#[tokio::test]
async fn a_revocation_binds_the_very_next_call() {
    let (policy, cache) = start();
    call(&cache).await.unwrap();
    revoke(&policy);
    let refusal = call(&cache).await.unwrap_err();
    assert_eq!(refusal.reason, Reason::CredentialInvalid);
}

#[tokio::test]
async fn a_call_does_not_rely_on_a_read_that_began_before_it_arrived() {
    let (policy, cache) = start();
    call(&cache).await.unwrap();
    let mut earlier = Box::pin(call(&cache));
    while policy.state().log_reads < 2 {
        assert!((&mut earlier).now_or_never().is_none());
    }

    revoke(&policy);
    let (_, later) = tokio::join!(earlier, call(&cache));
    assert_eq!(later.unwrap_err().reason, Reason::CredentialInvalid);
}

#[tokio::test]
async fn calls_that_arrive_together_share_one_read_of_the_log() {
    let (policy, cache) = start();
    let answers = join_all((0..20).map(|_| call(&cache))).await;
    assert!(answers.iter().all(Result::is_ok));
    assert_eq!(policy.state().log_reads, 1);
}

#[tokio::test]
async fn a_cached_caller_is_not_admitted_while_policy_is_unreachable() {
    let (policy, cache) = start();
    call(&cache).await.unwrap();
    policy.state().is_unreachable = true;
    assert_eq!(call(&cache).await.unwrap_err().reason, Reason::Unavailable);
}

#[tokio::test]
async fn a_stranger_causes_no_look_up_of_an_issue() {
    let (policy, cache) = start();
    revoke(&policy);
    let issue = Some(IssueId::generate());
    let answer = cache.identify_caller(&Credentials::default(), issue).await;
    assert!(answer.is_err());
    assert_eq!(policy.state().lineage_calls, 0);
}

fn fact(value: u8, depends_on: AnyId, good_until: Time) -> Result<Fact<u8>> {
    Ok(Fact {
        value,
        depends_on: vec![depends_on],
        good_until,
        bytes: 0,
    })
}

#[tokio::test]
async fn a_fact_that_changed_while_it_was_fetched_is_fetched_again() {
    let (policy, cache) = start();
    let facts = FactCache::default();
    let subject = AnyId::generate();
    let overtaken = async {
        policy.state().unread_changes.push(subject);
        call(&cache).await.unwrap();
        fact(1, subject, Time(i64::MAX))
    };
    assert_eq!(cache.get(&facts, "key", overtaken).await.unwrap(), 1);

    let fresh = async { fact(2, subject, Time(i64::MAX)) };
    assert_eq!(cache.get(&facts, "key", fresh).await.unwrap(), 2);
    let not_needed = async { fact(3, subject, Time(i64::MAX)) };
    assert_eq!(cache.get(&facts, "key", not_needed).await.unwrap(), 2);
}

#[tokio::test]
async fn an_expired_fact_is_fetched_again() {
    let (_, cache) = start();
    let facts = FactCache::default();
    for value in [1, 2] {
        let expired = async { fact(value, AnyId::generate(), Time::now()) };
        assert_eq!(cache.get(&facts, "key", expired).await.unwrap(), value);
    }
}
