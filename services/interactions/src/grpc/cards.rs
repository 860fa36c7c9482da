//! The handlers of `CardService`.

use paddock_api::{
    Error, Result, Time, field,
    interactions::{card_service_server::CardService, *},
};
use paddock_guard::{Call, Guard, Permit, Reply};
use paddock_store::{ChangeNotifier, PageRequest};
use paddock_trust::{
    CardId, Id, IssueId, Service,
    table::{CreateCard, ListCards, OpenStepCard, ReadCard, ResolveCard, Upkeep, WithdrawCard},
};
use tonic::{Request, Response};

use crate::{
    rules::{CardAccess, CardDraft, ExpiringCards, KeyDigests, Submission, Verb},
    store::cards::{self, CardFilter},
    usecases::{
        CardWriter,
        events::{self, Watch, WatchStream},
        expiry,
    },
};

pub struct CardHandlers {
    pub guard: Guard,
    pub writer: CardWriter,
    pub notifier: ChangeNotifier,
}

impl CardHandlers {
    async fn access_to(&self, card: CardId) -> Result<CardAccess> {
        let found = cards::find_access(&mut self.guard.reader_before_check(), card).await?;
        Ok(found.unwrap_or_else(CardAccess::nonexistent))
    }

    async fn check_resolver(&self, call: &Call, card: CardId) -> Result<Permit<ResolveCard>> {
        let CardAccess { issue, audience } = self.access_to(card).await?;
        let action = ResolveCard { issue, audience };
        self.guard.check(call, action).await
    }
}

#[tonic::async_trait]
impl CardService for CardHandlers {
    type WatchCardsStream = WatchStream;

    async fn create_card(&self, request: Request<CreateCardRequest>) -> Reply<CreateCardResponse> {
        let (call, request) = Call::split(request)?;
        let issue = IssueId::target(&request.issue_id);
        let permit = self.guard.check(&call, CreateCard(issue)).await?;
        let keys = KeyDigests::parse(&request.idempotency_key, &request.target_key)?;
        let key = permit.key_of_request(&request.request_id, &request)?;
        let draft = CardDraft {
            payload: request.payload.unwrap_or_default(),
            audience: request.audience.unwrap_or_default(),
            ttl: request.ttl,
            step: None,
            quiet: request.quiet,
            keys,
        };
        let card = self.writer.create(&call, permit, key, draft).await?;
        Ok(Response::new(CreateCardResponse { card }))
    }

    async fn open_step_card(
        &self,
        request: Request<OpenStepCardRequest>,
    ) -> Reply<OpenStepCardResponse> {
        let (call, request) = Call::split(request)?;
        let issue = IssueId::target(&request.issue_id);
        let permit = self.guard.check(&call, OpenStepCard(issue)).await?;
        let step = field::id("step_id", &request.step_id)?;
        let draft = CardDraft::for_step(step, request.confirmation, request.ttl);
        let card = self.writer.create_for_step(permit, draft).await?;
        Ok(Response::new(OpenStepCardResponse { card }))
    }

    async fn get_card(&self, request: Request<GetCardRequest>) -> Reply<GetCardResponse> {
        let (call, request) = Call::split(request)?;
        let id = CardId::target(&request.card_id);
        let issue = self.access_to(id).await?.issue;
        let permit = self.guard.check(&call, ReadCard(issue)).await?;
        let card = cards::get(&permit, id).await?;
        let card = Some(card.shown_to(permit.standing(), Time::now())?);
        Ok(Response::new(GetCardResponse { card }))
    }

    async fn list_cards(&self, request: Request<ListCardsRequest>) -> Reply<ListCardsResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ListCards).await?;
        let filter = CardFilter {
            state: field::choice("state", request.state)?,
            issue: field::optional_id("issue_id", &request.issue_id)?,
        };
        let page = PageRequest {
            size: request.page_size,
            token: &request.page_token,
        };
        let page = cards::list(&permit, filter, page).await?;
        Ok(Response::new(ListCardsResponse {
            cards: page.items,
            next_page_token: page.next_token,
        }))
    }

    async fn accept_card(&self, request: Request<AcceptCardRequest>) -> Reply<AcceptCardResponse> {
        let (call, request) = Call::split(request)?;
        let id = CardId::target(&request.card_id);
        let permit = self.check_resolver(&call, id).await?;
        if !request.issue_ids.is_empty() && permit.via() != Some(Service::Runs) {
            return Err(Error::invalid("issue_ids", "is set by IssueService.AcceptTasks").into());
        }
        field::ids::<IssueId>("issue_ids", &request.issue_ids)?;
        let key = permit.key_of_request(&request.request_id, &request)?;
        let submission = Submission {
            verb: Verb::Accept(Outcome {
                selected_ids: request.selected_ids,
                issue_ids: request.issue_ids,
                for_rest_of_run: request.for_rest_of_run,
                ..Outcome::default()
            }),
            seen_digest: Some(request.target_digest),
            reason: request.reason,
        };
        let card = self.writer.answer(permit, key, id, submission).await?;
        Ok(Response::new(AcceptCardResponse { card }))
    }

    async fn reject_card(&self, request: Request<RejectCardRequest>) -> Reply<RejectCardResponse> {
        let (call, request) = Call::split(request)?;
        let id = CardId::target(&request.card_id);
        let permit = self.check_resolver(&call, id).await?;
        let key = permit.key_of_request(&request.request_id, &request)?;
        let submission = Submission {
            verb: Verb::Reject,
            seen_digest: Some(request.target_digest),
            reason: request.reason,
        };
        let card = self.writer.answer(permit, key, id, submission).await?;
        Ok(Response::new(RejectCardResponse { card }))
    }

    async fn respond_to_card(
        &self,
        request: Request<RespondToCardRequest>,
    ) -> Reply<RespondToCardResponse> {
        let (call, request) = Call::split(request)?;
        let id = CardId::target(&request.card_id);
        let permit = self.check_resolver(&call, id).await?;
        let key = permit.key_of_request(&request.request_id, &request)?;
        let submission = Submission {
            verb: Verb::Respond(request.answers),
            seen_digest: Some(request.target_digest),
            reason: String::new(),
        };
        let card = self.writer.answer(permit, key, id, submission).await?;
        Ok(Response::new(RespondToCardResponse { card }))
    }

    async fn submit_verdicts(
        &self,
        request: Request<SubmitVerdictsRequest>,
    ) -> Reply<SubmitVerdictsResponse> {
        let (call, request) = Call::split(request)?;
        let id = CardId::target(&request.card_id);
        let permit = self.check_resolver(&call, id).await?;
        let key = permit.key_of_request(&request.request_id, &request)?;
        let submission = Submission {
            verb: Verb::Judge(request.verdicts),
            seen_digest: Some(request.target_digest),
            reason: String::new(),
        };
        let card = self.writer.answer(permit, key, id, submission).await?;
        Ok(Response::new(SubmitVerdictsResponse { card }))
    }

    async fn withdraw_card(
        &self,
        request: Request<WithdrawCardRequest>,
    ) -> Reply<WithdrawCardResponse> {
        let (call, request) = Call::split(request)?;
        let id = CardId::target(&request.card_id);
        let CardAccess { issue, audience } = self.access_to(id).await?;
        let action = WithdrawCard { issue, audience };
        let permit = self.guard.check(&call, action).await?;
        let key = permit.key_of_request(&request.request_id, &request)?;
        let submission = Submission {
            verb: Verb::Withdraw,
            seen_digest: None,
            reason: request.reason,
        };
        let card = self.writer.answer(permit, key, id, submission).await?;
        Ok(Response::new(WithdrawCardResponse { card }))
    }

    async fn watch_cards(&self, request: Request<WatchCardsRequest>) -> Reply<WatchStream> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ListCards).await?;
        let issue = field::optional_id("issue_id", &request.issue_id)?;
        let cursor = events::starting_cursor(&permit, request.cursor).await?;
        let watch = Watch {
            guard: self.guard.clone(),
            notifier: self.notifier.clone(),
            call,
            issue,
            cursor,
        };
        Ok(Response::new(watch.start()))
    }

    async fn follow_endings(
        &self,
        request: Request<FollowEndingsRequest>,
    ) -> Reply<FollowEndingsResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.recheck(&call, Upkeep).await?;
        let wait = field::wait(request.wait)?;
        let endings = events::follow_endings(&permit, &self.notifier, request.cursor, wait).await?;
        Ok(Response::new(endings))
    }

    async fn expire_cards(
        &self,
        request: Request<ExpireCardsRequest>,
    ) -> Reply<ExpireCardsResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, Upkeep).await?;
        let cards = ExpiringCards::parse(&request, Time::now())?;
        expiry::expire_matching(&permit, &cards, &self.notifier).await?;
        Ok(Response::new(ExpireCardsResponse {}))
    }
}
