use std::sync::Arc;

use futures_util::{FutureExt, future::join_all};
use paddock_store::statements;
use paddock_trust::{Id, Reason, table::ChangeConfig};

use super::{batcher::MAX_BATCH_SIZE, *};
use crate::{Permit, RequestKey, testing::TestService};

statements! {
    fn insert(n: i64) -> Write { "INSERT INTO numbers VALUES ({n})" }

    fn all_numbers() -> Read<i64> { "SELECT n FROM numbers ORDER BY n" }
}

/// Stores a number, and returns the size of the batch that it was in.
struct AddNumber {
    permit: Permit<ChangeConfig>,
    number: i64,
    lane: Option<AnyId>,
    subject: Option<AnyId>,
    key: Option<RequestKey>,
    fails_with: Option<Reason>,
}

impl AddNumber {
    async fn new(service: &TestService, number: i64) -> Self {
        Self {
            permit: service.permit().await,
            number,
            lane: None,
            subject: None,
            key: None,
            fails_with: None,
        }
    }

    async fn run(
        &self,
        batch: &mut Batch<ChangeConfig>,
        replays: &mut Replays,
        size: u64,
    ) -> Outcome<u64> {
        if let Some(reason) = self.fails_with {
            return Err(Error::plain(reason));
        }
        if let Some(first) = replays.find(batch, self.key)? {
            return Ok(first);
        }
        insert(self.number).execute(batch).await?;
        replays.save(batch, self.key, &size)?;
        Ok(size)
    }
}

impl BatchedWrite for AddNumber {
    const KIND: &'static str = "number";

    type Action = ChangeConfig;
    type Output = u64;

    fn lane(&self) -> Option<AnyId> {
        self.lane
    }

    fn subject(&self) -> Option<AnyId> {
        self.subject
    }

    async fn run_batch(
        batch: &mut Batch<ChangeConfig>,
        writes: Vec<Self>,
    ) -> Result<Vec<Outcome<u64>>, BatchFailed> {
        let keys = writes.iter().filter_map(|write| write.key).collect();
        let mut replays = Replays::look_up(batch, keys).await?;
        let mut outcomes = Vec::new();
        for write in &writes {
            let result = write.run(batch, &mut replays, writes.len() as u64).await;
            outcomes.push(batch.finish_write(&write.permit, result)?);
        }
        Ok(outcomes)
    }
}

async fn numbers(service: &TestService, count: usize) -> Vec<AddNumber> {
    join_all((0..count as i64).map(|number| AddNumber::new(service, number))).await
}

/// Submits all the writes while another transaction keeps their batch from beginning.
async fn submit_together(
    service: &TestService,
    writes: Vec<AddNumber>,
) -> Vec<Result<u64, Reason>> {
    let batcher: Arc<Batcher<AddNumber>> = Batcher::new(&service.guard);
    let blocker = service.database.begin_write().await.unwrap();
    let mut submitted = Vec::new();
    for write in writes {
        let mut outcome = Box::pin(batcher.submit(write));
        assert!((&mut outcome).now_or_never().is_none());
        submitted.push(outcome);
    }
    drop(blocker);
    let outcomes = join_all(submitted).await.into_iter();
    outcomes
        .map(|outcome| outcome.map_err(|error| error.reason))
        .collect()
}

async fn stored(service: &TestService) -> Vec<i64> {
    let mut reader = service.database.reader();
    all_numbers().all(&mut reader).await.unwrap()
}

#[tokio::test]
async fn writes_that_wait_together_share_a_batch_up_to_its_size() {
    let service = TestService::start().await;
    let writes = numbers(&service, MAX_BATCH_SIZE + 2).await;
    let outcomes = submit_together(&service, writes).await;

    assert_eq!(outcomes[..MAX_BATCH_SIZE], [Ok(128); MAX_BATCH_SIZE]);
    assert_eq!(outcomes[MAX_BATCH_SIZE..], [Ok(2), Ok(2)]);
    assert_eq!(stored(&service).await.len(), MAX_BATCH_SIZE + 2);
}

#[tokio::test]
async fn a_batch_has_one_write_for_each_subject_and_none_of_another_lane() {
    let service = TestService::start().await;
    let mut writes = numbers(&service, 4).await;
    writes[0].subject = Some(AnyId::generate());
    writes[1].subject = writes[0].subject;
    writes[3].lane = Some(AnyId::generate());

    let outcomes = submit_together(&service, writes).await;
    assert_eq!(outcomes, [Ok(2), Ok(1), Ok(2), Ok(1)]);
}

#[tokio::test]
async fn a_refusal_affects_only_its_own_write() {
    let service = TestService::start().await;
    let mut writes = numbers(&service, 3).await;
    writes[1].fails_with = Some(Reason::LimitExceeded);

    let outcomes = submit_together(&service, writes).await;
    assert_eq!(outcomes, [Ok(3), Err(Reason::LimitExceeded), Ok(3)]);
    assert_eq!(stored(&service).await, [0, 2]);
}

#[tokio::test]
async fn a_failure_of_the_database_rolls_back_the_whole_batch() {
    let service = TestService::start().await;
    let mut writes = numbers(&service, 3).await;
    writes[1].fails_with = Some(Reason::Unavailable);

    let outcomes = submit_together(&service, writes).await;
    assert_eq!(outcomes, [Err(Reason::Unavailable); 3]);
    assert!(stored(&service).await.is_empty());
}

#[tokio::test]
async fn a_write_whose_caller_has_left_is_not_made() {
    let service = TestService::start().await;
    let batcher = Batcher::new(&service.guard);
    let abandoned = AddNumber::new(&service, 1).await;
    let awaited = AddNumber::new(&service, 2).await;

    let blocker = service.database.begin_write().await.unwrap();
    assert!(batcher.submit(abandoned).now_or_never().is_none());
    drop(blocker);
    assert_eq!(batcher.submit(awaited).await.unwrap(), 1);
    assert_eq!(stored(&service).await, [2]);
}

#[tokio::test]
async fn a_retry_gets_the_first_response_in_the_same_batch_or_a_later_one() {
    let service = TestService::start().await;
    let request = async |body: u64| {
        let mut write = AddNumber::new(&service, 7).await;
        write.key = write.permit.key_of_request("one id", &body).unwrap();
        write
    };

    let same_batch = vec![request(1).await, request(1).await];
    assert_eq!(submit_together(&service, same_batch).await, [Ok(2), Ok(2)]);

    let later = vec![request(1).await, request(2).await, request(1).await];
    let outcomes = submit_together(&service, later).await;
    assert_eq!(outcomes, [Ok(2), Err(Reason::RequestIdReused), Ok(2)]);
    assert_eq!(stored(&service).await, [7]);
}
