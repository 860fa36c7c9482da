//! The interactions service's handlers.

use paddock_api::{
    Result, Time,
    field::{self, or_empty},
    interactions::{card_service_server::CardService, *},
};
use paddock_guard::{Call, Permit, Reply, Write, begin};
use paddock_trust::{
    CardId, Id, IssueId, Standing,
    table::{CreateCard, ListCards, OpenStepCard, ReadCard, ResolveCard, WithdrawCard},
};
use tonic::{Request, Response};

use crate::{
    InteractionsRoom,
    rules::{self, Draft},
    store,
};

const STEP_TTL: prost_types::Duration = prost_types::Duration { seconds: 15 * 60, nanos: 0 };

fn message(card: &rules::Card, reader: &Standing) -> Result<Option<Card>> {
    let (payload, ending) = (card.payload.show(reader)?, card.ending.as_ref());
    let withheld = payload.content.is_none();
    Ok(Some(Card {
        id: card.id.to_string(),
        issue_id: card.issue.to_string(),
        state: card.state_at(Time::now()).into(),
        payload: payload.content,
        source_trust: payload.stamp,
        withheld,
        // Without the digest, a reader cannot answer what it was not shown.
        target_digest: if withheld { String::new() } else { card.digest.clone() },
        audience: Some(Audience {
            human_only: card.audience.human_only,
            allow_creator: card.audience.allow_creator,
            // An id is 16 bytes of the creator's choosing.
            addressee_id: or_empty(card.audience.addressee.filter(|_| !withheld)),
        }),
        creator: card.audience.creator.map(Into::into),
        resolver: ending.map(|ending| ending.by.into()),
        reason: ending
            .filter(|ending| !ending.reason.is_empty())
            .map_or(Ok(None), |ending| ending.reason.text(reader))?,
        create_time: Some(card.created.into()),
        expire_time: card.expires.map(Into::into),
        resolve_time: ending.map(|ending| ending.at.into()),
    }))
}

async fn create<A>(tx: &mut Write<'_, A>, draft: Draft) -> Result<Option<Card>> {
    let permit = tx.permit();
    let card =
        rules::Card::new(CardId::generate(), permit.target()?.issue, permit.standing(), draft, Time::now())?;
    store::insert(tx, &card).await?;
    message(&card, permit.standing())
}

async fn end<A>(
    tx: &mut Write<'_, A>,
    id: &str,
    state: CardState,
    seen: Option<&str>,
    reason: &str,
) -> Result<Option<Card>> {
    let mut card = store::lock(tx, CardId::target(id)).await?;
    card.end(state, tx.permit().standing(), seen, reason, Time::now())?;
    store::save_ending(tx, &card).await?;
    message(&card, tx.permit().standing())
}

impl InteractionsRoom {
    async fn may_resolve(&self, call: &Call, id: &str) -> Result<Permit<ResolveCard>> {
        let (issue, audience) = store::facts(&mut self.guard.facts(), CardId::target(id)).await?;
        self.guard.check(call, ResolveCard { issue, audience }).await
    }
}

#[tonic::async_trait]
impl CardService for InteractionsRoom {
    async fn create_card(&self, request: Request<CreateCardRequest>) -> Reply<CreateCardResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, CreateCard(Id::target(&request.issue_id))).await?;
        let mut tx = begin!(permit, request);
        let draft = Draft {
            payload: request.payload,
            audience: request.audience.unwrap_or_default(),
            ttl: request.ttl,
        };
        let card = create(&mut tx, draft).await?;
        tx.reply(CreateCardResponse { card }).await
    }

    async fn open_step_card(&self, request: Request<OpenStepCardRequest>) -> Reply<OpenStepCardResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, OpenStepCard(Id::target(&request.issue_id))).await?;
        let mut tx = begin!(permit, request);
        let draft = Draft {
            payload: Some(Payload { kind: request.confirmation.map(payload::Kind::RequestConfirmation) }),
            audience: Audience { human_only: true, ..Audience::default() },
            ttl: request.ttl.or(Some(STEP_TTL)),
        };
        let card = create(&mut tx, draft).await?;
        tx.reply(OpenStepCardResponse { card }).await
    }

    async fn get_card(&self, request: Request<GetCardRequest>) -> Reply<GetCardResponse> {
        let (call, request) = Call::split(request)?;
        let id = CardId::target(&request.card_id);
        let (issue, _) = store::facts(&mut self.guard.facts(), id).await?;
        let permit = self.guard.check(&call, ReadCard(issue)).await?;
        Ok(Response::new(GetCardResponse {
            card: message(&store::get(&permit, id).await?, permit.standing())?,
        }))
    }

    async fn list_cards(&self, request: Request<ListCardsRequest>) -> Reply<ListCardsResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.guard.check(&call, ListCards).await?;
        let state = field::choice("state", request.state)?;
        let page = store::visible(&permit, state)
            .filter("issue_id = ?", field::optional_id::<IssueId>("issue_id", &request.issue_id)?)
            .page(&mut permit.reader(), request.page_size, &request.page_token, |row| {
                let card = message(&store::read(row)?, permit.standing())?;
                Ok(card.filter(|card| state.is_none_or(|state| state == card.state())))
            })
            .await?;
        Ok(Response::new(ListCardsResponse { cards: page.items, next_page_token: page.next_token }))
    }

    async fn accept_card(&self, request: Request<AcceptCardRequest>) -> Reply<AcceptCardResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.may_resolve(&call, &request.card_id).await?;
        let mut tx = begin!(permit, request);
        let card = end(
            &mut tx,
            &request.card_id,
            CardState::Accepted,
            Some(&request.target_digest),
            &request.reason,
        )
        .await?;
        tx.reply(AcceptCardResponse { card }).await
    }

    async fn reject_card(&self, request: Request<RejectCardRequest>) -> Reply<RejectCardResponse> {
        let (call, request) = Call::split(request)?;
        let permit = self.may_resolve(&call, &request.card_id).await?;
        let mut tx = begin!(permit, request);
        let card = end(
            &mut tx,
            &request.card_id,
            CardState::Rejected,
            Some(&request.target_digest),
            &request.reason,
        )
        .await?;
        tx.reply(RejectCardResponse { card }).await
    }

    async fn withdraw_card(&self, request: Request<WithdrawCardRequest>) -> Reply<WithdrawCardResponse> {
        let (call, request) = Call::split(request)?;
        let (issue, audience) =
            store::facts(&mut self.guard.facts(), CardId::target(&request.card_id)).await?;
        let permit = self.guard.check(&call, WithdrawCard { issue, audience }).await?;
        let mut tx = begin!(permit, request);
        let card = end(&mut tx, &request.card_id, CardState::Cancelled, None, &request.reason).await?;
        tx.reply(WithdrawCardResponse { card }).await
    }
}
