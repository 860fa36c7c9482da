//! The interactions service's handlers.

mod watch;
mod writes;

use paddock_api::{
    Error, Result, Time, field,
    interactions::{card_service_server::CardService, *},
    policy::CheckTargetsRequest,
};
use paddock_guard::{Call, Permit, Reply};
use paddock_store::Json;
use paddock_trust::{
    Actor, ActorKind, AnyId, CardId, Id, IssueId, Service, StepId,
    table::{CreateCard, ListCards, OpenStepCard, ReadCard, ResolveCard, Upkeep, WithdrawCard},
};
use tonic::{Request, Response};
use writes::Change;
pub use writes::Write;

use crate::{
    InteractionsServer,
    rules::{Draft, ISSUE_TARGET, Verb, key_digest},
    store::{
        cards::{self, Keys},
        events,
    },
};

const STEP_TTL: prost_types::Duration = prost_types::Duration {
    seconds: 15 * 60,
    nanos: 0,
};

impl InteractionsServer {
    async fn may_resolve(&self, call: &Call, id: &str) -> Result<Permit<ResolveCard>> {
        let (issue, audience) = cards::facts(&mut self.guard.facts(), CardId::target(id)).await?;
        self.guard
            .check(call, ResolveCard { issue, audience })
            .await
    }
}

fn answer(card_id: &str, verb: Verb, seen: Option<String>, reason: String) -> Change {
    Change::Answer {
        card: CardId::target(card_id),
        verb,
        seen,
        reason,
    }
}

#[tonic::async_trait]
impl CardService for InteractionsServer {
    type WatchCardsStream = watch::Stream;

    async fn create_card(&self, request: Request<CreateCardRequest>) -> Reply<CreateCardResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self
            .guard
            .check(&call, CreateCard(Id::target(&request.issue_id)))
            .await?;
        let keys = Keys {
            idempotency: key_digest("idempotency_key", &request.idempotency_key)?,
            target: key_digest("target_key", &request.target_key)?,
        };
        let once = permit.once(&request.request_id, &request)?;
        let payload = request.payload.unwrap_or_default();
        let audience = request.audience.unwrap_or_default();
        if let Some(addressee) =
            field::optional_id::<AnyId>("audience.addressee_id", &audience.addressee_id)?
        {
            let targets = CheckTargetsRequest {
                addressee_ids: vec![addressee.to_string()],
                ..Default::default()
            };
            call.forward(&self.policy)
                .grants()
                .check_targets(targets)
                .await?;
        }
        let draft = Draft {
            payload,
            audience,
            ttl: request.ttl,
            step: None,
            quiet: request.quiet,
        };
        Ok(Response::new(CreateCardResponse {
            card: self
                .change(permit, once, Change::Create(draft, keys))
                .await?,
        }))
    }

    async fn open_step_card(
        &self,
        request: Request<OpenStepCardRequest>,
    ) -> Reply<OpenStepCardResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self
            .guard
            .check(&call, OpenStepCard(Id::target(&request.issue_id)))
            .await?;
        let step: StepId = field::id("step_id", &request.step_id)?;
        let draft = Draft {
            payload: Payload {
                kind: request.confirmation.map(payload::Kind::RequestConfirmation),
            },
            audience: Audience {
                human_only: true,
                ..Audience::default()
            },
            ttl: request.ttl.or(Some(STEP_TTL)),
            step: Some(step),
            quiet: true,
        };
        // It has two parts, and a creator's own key has one, so nobody can take it first.
        let keys = Keys {
            idempotency: Some(paddock_keys::digest(&[
                b"step",
                step.to_string().as_bytes(),
            ])),
            target: None,
        };
        Ok(Response::new(OpenStepCardResponse {
            card: self
                .change(permit, None, Change::Create(draft, keys))
                .await?,
        }))
    }

    async fn get_card(&self, request: Request<GetCardRequest>) -> Reply<GetCardResponse> {
        let (call, request) = Call::split(request)?;
        let id = CardId::target(&request.card_id);
        let (issue, _) = cards::facts(&mut self.guard.facts(), id).await?;
        let permit = self.guard.check(&call, ReadCard(issue)).await?;
        Ok(Response::new(GetCardResponse {
            card: cards::get(&permit, id).await?.message(permit.standing())?,
        }))
    }

    async fn list_cards(&self, request: Request<ListCardsRequest>) -> Reply<ListCardsResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ListCards).await?;
        let state = field::choice("state", request.state)?;
        let page = cards::visible(&permit, state)
            .filter(
                "issue_id = ?",
                field::optional_id::<IssueId>("issue_id", &request.issue_id)?,
            )
            .page(
                &mut permit.reader(),
                request.page_size,
                &request.page_token,
                |row| {
                    let card = cards::read(row, permit.keys())?.message(permit.standing())?;
                    Ok(card.filter(|card| state.is_none_or(|state| state == card.state())))
                },
            )
            .await?;
        Ok(Response::new(ListCardsResponse {
            cards: page.items,
            next_page_token: page.next_token,
        }))
    }

    async fn accept_card(&self, request: Request<AcceptCardRequest>) -> Reply<AcceptCardResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.may_resolve(&call, &request.card_id).await?;
        if !request.issue_ids.is_empty() && permit.via() != Some(Service::Runs) {
            return Err(Error::invalid("issue_ids", "is set by IssueService.AcceptTasks").into());
        }
        field::ids::<IssueId>("issue_ids", &request.issue_ids)?;
        let once = permit.once(&request.request_id, &request)?;
        let AcceptCardRequest {
            selected_ids,
            issue_ids,
            for_rest_of_run,
            ..
        } = request;
        let verb = Verb::Accept(Outcome {
            selected_ids,
            issue_ids,
            for_rest_of_run,
            ..Outcome::default()
        });
        let change = answer(
            &request.card_id,
            verb,
            Some(request.target_digest),
            request.reason,
        );
        Ok(Response::new(AcceptCardResponse {
            card: self.change(permit, once, change).await?,
        }))
    }

    async fn reject_card(&self, request: Request<RejectCardRequest>) -> Reply<RejectCardResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.may_resolve(&call, &request.card_id).await?;
        let once = permit.once(&request.request_id, &request)?;
        let change = answer(
            &request.card_id,
            Verb::Reject,
            Some(request.target_digest),
            request.reason,
        );
        Ok(Response::new(RejectCardResponse {
            card: self.change(permit, once, change).await?,
        }))
    }

    async fn respond_to_card(
        &self,
        request: Request<RespondToCardRequest>,
    ) -> Reply<RespondToCardResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.may_resolve(&call, &request.card_id).await?;
        let once = permit.once(&request.request_id, &request)?;
        let change = answer(
            &request.card_id,
            Verb::Respond(request.answers),
            Some(request.target_digest),
            String::new(),
        );
        Ok(Response::new(RespondToCardResponse {
            card: self.change(permit, once, change).await?,
        }))
    }

    async fn submit_verdicts(
        &self,
        request: Request<SubmitVerdictsRequest>,
    ) -> Reply<SubmitVerdictsResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.may_resolve(&call, &request.card_id).await?;
        let once = permit.once(&request.request_id, &request)?;
        let change = answer(
            &request.card_id,
            Verb::Judge(request.verdicts),
            Some(request.target_digest),
            String::new(),
        );
        Ok(Response::new(SubmitVerdictsResponse {
            card: self.change(permit, once, change).await?,
        }))
    }

    async fn withdraw_card(
        &self,
        request: Request<WithdrawCardRequest>,
    ) -> Reply<WithdrawCardResponse> {
        let (call, request) = Call::split(request)?;
        let (issue, audience) =
            cards::facts(&mut self.guard.facts(), CardId::target(&request.card_id)).await?;
        let permit = self
            .guard
            .check(&call, WithdrawCard { issue, audience })
            .await?;
        let once = permit.once(&request.request_id, &request)?;
        let change = answer(&request.card_id, Verb::Withdraw, None, request.reason);
        Ok(Response::new(WithdrawCardResponse {
            card: self.change(permit, once, change).await?,
        }))
    }

    async fn watch_cards(&self, request: Request<WatchCardsRequest>) -> Reply<watch::Stream> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ListCards).await?;
        let issue = field::optional_id("issue_id", &request.issue_id)?;
        let head = events::head(&mut permit.reader()).await?;
        let cursor = request.cursor.unwrap_or(head);
        if !(0..=head).contains(&cursor) {
            return Err(Error::invalid("cursor", "is not one that this service gave out").into());
        }
        Ok(Response::new(watch::start(
            self.clone(),
            call,
            issue,
            cursor,
        )))
    }

    async fn follow_endings(
        &self,
        request: Request<FollowEndingsRequest>,
    ) -> Reply<FollowEndingsResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.recheck(&call, Upkeep).await?;
        let wait = field::wait(request.wait)?;
        if !wait.is_zero() && !self.bell.wait_past(request.cursor, wait).await {
            return Err(Error::new(
                paddock_trust::Reason::Unavailable,
                "this replica is shutting down",
            )
            .into());
        }
        let batch = events::every(&permit, request.cursor).await?;
        let endings = batch
            .events
            .iter()
            .filter(|(cursor, ..)| !batch.partial_answers.contains(cursor))
            .map(|(cursor, state, card)| Ending {
                cursor: *cursor,
                state: (*state).into(),
                ..card.ending()
            })
            .collect();
        Ok(Response::new(FollowEndingsResponse {
            endings,
            cursor: batch.cursor,
        }))
    }

    async fn expire_cards(
        &self,
        request: Request<ExpireCardsRequest>,
    ) -> Reply<ExpireCardsResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, Upkeep).await?;
        let pending = cards::pending_on(
            field::id("issue_id", &request.issue_id)?,
            request.before.map_or(Time::now(), Time::from),
        );
        let affected = match request.expiry() {
            Expiry::IssueClosed => pending,
            Expiry::StaleTarget => {
                pending.filter("target_key = ?", key_digest("target_key", ISSUE_TARGET)?)
            }
            Expiry::RunEnded => {
                let run = Actor {
                    kind: ActorKind::Run,
                    id: field::id("run_id", &request.run_id)?,
                };
                pending.filter("step_id IS NOT NULL AND creator = ?", Some(Json(run)))
            }
            Expiry::Deadline | Expiry::Unspecified => {
                return Err(Error::invalid("expiry", "is not one that runs decides").into());
            }
        };
        while let found @ [_, ..] = cards::ids(&mut permit.reader(), affected.clone())
            .await?
            .as_slice()
        {
            let mut tx = permit.write().await?;
            events::lock(&mut tx).await?;
            let expired = cards::expire(&mut tx, found.to_vec(), request.expiry()).await?;
            events::append(&mut tx, expired).await?;
            tx.commit().await?;
            self.bell.ring();
        }
        Ok(Response::new(ExpireCardsResponse {}))
    }
}
