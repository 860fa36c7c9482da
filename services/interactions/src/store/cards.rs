//! The table of cards.

use paddock_api::{
    Error, Result, Time, field,
    interactions::{self as pb, CardState, Expiry, Outcome, Payload},
};
use paddock_guard::{Permit, Stamped, Tx};
use paddock_keys::Keyring;
use paddock_store::{
    Conn, In, Json, ListQuery, Page, PageRequest, Text, Transaction, Values, check_lists,
    list::equals, row, statements, stored_size,
};
use paddock_trust::{
    Actor, AgentId, AnyId, CardId, CompanyId, Id, IssueId, StepId,
    table::{Audience, ListCards, ReadCard},
};

use super::events::EventLock;
use crate::rules::{Card, CardAccess, EndedBy, KeyDigest, KeyDigests, only_readable_issue};

row! {
    #[derive(Clone)]
    pub(super) struct CardRow {
        id: CardId,
        company_id: CompanyId,
        issue_id: IssueId,
        /// Null in the cards of early releases, which count as being on a root.
        ancestors: Json<Option<Vec<IssueId>>>,
        quota_owner_id: Option<AnyId>,
        kind: String,
        state: Text<CardState>,
        expiry: Option<Text<Expiry>>,
        /// Sealed, with its stamp.
        payload: Vec<u8>,
        /// Sealed, with its stamp.
        outcome: Vec<u8>,
        digest: String,
        idempotency_key: Option<KeyDigest>,
        target_key: Option<KeyDigest>,
        step_id: Option<StepId>,
        quiet: bool,
        creator: Json<Option<Actor>>,
        creator_agent: Option<AgentId>,
        human_only: bool,
        allow_creator: bool,
        addressee: Option<AnyId>,
        resolver: Json<Option<Actor>>,
        resolver_agent: Option<AgentId>,
        reason: Option<Stamped>,
        created_at: Time,
        expires_at: Option<Time>,
        resolved_at: Option<Time>,
        trace_parent: Option<String>,
    }

    struct AccessRow {
        issue_id: IssueId,
        creator: Json<Option<Actor>>,
        creator_agent: Option<AgentId>,
        human_only: bool,
        allow_creator: bool,
        addressee: Option<AnyId>,
    }
}

impl CardRow {
    /// The row of `card`, without its payload and its keys, which only a new card needs.
    fn without_payload(card: &Card, keyring: &Keyring) -> Result<Self> {
        let ended_by = card.ended_by.as_ref();
        Ok(Self {
            id: card.id,
            company_id: card.company,
            issue_id: card.issue,
            ancestors: Json(Some(card.ancestors.clone())),
            quota_owner_id: card.quota_owner,
            kind: card.kind.clone(),
            state: Text(card.state),
            expiry: card.expiry.map(Text),
            payload: Vec::new(),
            outcome: card.outcome.seal(keyring, card.id.any())?,
            digest: card.digest.clone(),
            idempotency_key: None,
            target_key: None,
            step_id: card.step,
            quiet: card.quiet,
            creator: Json(card.audience.creator),
            creator_agent: card.audience.creator_agent,
            human_only: card.audience.human_only,
            allow_creator: card.audience.allow_creator,
            addressee: card.audience.addressee,
            resolver: Json(ended_by.map(|ended_by| ended_by.actor)),
            resolver_agent: ended_by.and_then(|ended_by| ended_by.agent),
            reason: ended_by.map(|ended_by| ended_by.reason.clone()),
            created_at: card.created,
            expires_at: card.expires,
            resolved_at: card.resolved,
            trace_parent: field::given(&card.trace_parent).map(str::to_owned),
        })
    }

    /// If the key that sealed the card is gone, it has an empty payload, and can still be listed.
    pub(super) fn into_card(self, keyring: &Keyring) -> Result<Card> {
        let holder = self.id.any();
        let ended_by = match (self.resolver.0, self.reason) {
            (None, _) => None,
            (Some(actor), Some(reason)) => Some(EndedBy {
                actor,
                agent: self.resolver_agent,
                reason,
            }),
            (Some(_), None) => return Err(Error::internal("a card has a resolver and no reason")),
        };
        Ok(Card {
            id: self.id,
            company: self.company_id,
            issue: self.issue_id,
            ancestors: self.ancestors.0.unwrap_or_default(),
            quota_owner: self.quota_owner_id,
            kind: self.kind,
            state: self.state.0,
            expiry: self.expiry.map(|expiry| expiry.0),
            payload: Stamped::unseal_or(&self.payload, keyring, holder, Payload::default())?,
            outcome: Stamped::unseal_or(&self.outcome, keyring, holder, Outcome::default())?,
            digest: self.digest,
            step: self.step_id,
            quiet: self.quiet,
            audience: Audience {
                creator: self.creator.0,
                creator_agent: self.creator_agent,
                human_only: self.human_only,
                allow_creator: self.allow_creator,
                addressee: self.addressee,
            },
            created: self.created_at,
            expires: self.expires_at,
            resolved: self.resolved_at,
            ended_by,
            trace_parent: self.trace_parent.unwrap_or_default(),
        })
    }
}

statements! {
    /// Of a card that is stored already, it writes only what an answer changes.
    fn upsert_cards(rows: Values<CardRow>) -> Write {
        "INSERT INTO cards {rows}
         ON CONFLICT (id) DO UPDATE
         SET state = excluded.state, outcome = excluded.outcome, resolver = excluded.resolver,
             resolver_agent = excluded.resolver_agent, reason = excluded.reason,
             resolved_at = excluded.resolved_at, trace_parent = excluded.trace_parent"
    }

    fn select_card(id: CardId, issue: IssueId) -> Read<CardRow> {
        "SELECT * FROM cards WHERE id = {id} AND issue_id = {issue}"
    }

    fn select_cards(in_ids: In<CardId>) -> Read<CardRow> {
        "SELECT * FROM cards WHERE id {in_ids}"
    }

    fn select_by_idempotency_key(issue: IssueId, key: KeyDigest) -> Read<CardRow> {
        "SELECT * FROM cards WHERE issue_id = {issue} AND idempotency_key = {key}"
    }

    fn select_access(id: CardId) -> Read<AccessRow> {
        "SELECT issue_id, creator, creator_agent, human_only, allow_creator, addressee
         FROM cards WHERE id = {id}"
    }

    fn select_unanswered_count(owner: AnyId, since: Time) -> Read<u32> {
        "SELECT COUNT(*) FROM cards
         WHERE quota_owner_id = {owner} AND state IN ('pending', 'cancelled', 'expired')
           AND (state = 'pending' OR created_at > {since})"
    }
}

/// The new and answered cards of one transaction, which one statement stores together.
#[derive(Default)]
pub struct UnsavedCards {
    rows: Vec<CardRow>,
}

impl UnsavedCards {
    /// Adds a new card. Returns the bytes to charge to its quota owner, or zero if it has none.
    pub fn add_new(&mut self, card: &Card, keys: KeyDigests, keyring: &Keyring) -> Result<u64> {
        let row = CardRow {
            payload: card.payload.seal(keyring, card.id.any())?,
            idempotency_key: keys.idempotency,
            target_key: keys.target,
            ..CardRow::without_payload(card, keyring)?
        };
        let bytes = match card.quota_owner {
            Some(_) => stored_size(row.clone()),
            None => 0,
        };
        self.rows.push(row);
        Ok(bytes)
    }

    pub fn add_answered(&mut self, card: &Card, keyring: &Keyring) -> Result<()> {
        self.rows.push(CardRow::without_payload(card, keyring)?);
        Ok(())
    }

    pub async fn save(self, tx: &mut Transaction, _: &EventLock) -> Result<()> {
        upsert_cards(Values(self.rows)).execute(tx).await?;
        Ok(())
    }
}

/// What the decision table needs to know of a card, if it exists.
pub async fn find_access(conn: &mut Conn, id: CardId) -> Result<Option<CardAccess>> {
    let row = select_access(id).optional(conn).await?;
    Ok(row.map(|row| CardAccess {
        issue: row.issue_id,
        audience: Audience {
            creator: row.creator.0,
            creator_agent: row.creator_agent,
            human_only: row.human_only,
            allow_creator: row.allow_creator,
            addressee: row.addressee,
        },
    }))
}

/// The card with `id`, which must be on the permit's issue.
pub async fn get(permit: &Permit<ReadCard>, id: CardId) -> Result<Card> {
    let query = select_card(id, permit.target()?.issue);
    let row = query.one(&mut permit.reader()).await?;
    row.into_card(permit.keys())
}

pub async fn with_ids(tx: &mut impl Tx, ids: Vec<CardId>) -> Result<Vec<Card>> {
    let mut cards = Vec::new();
    for row in select_cards(In(ids)).all(tx).await? {
        cards.push(row.into_card(tx.keys())?);
    }
    Ok(cards)
}

pub async fn find_by_idempotency_key(
    tx: &mut impl Tx,
    issue: IssueId,
    key: KeyDigest,
) -> Result<Option<Card>> {
    match select_by_idempotency_key(issue, key).optional(tx).await? {
        Some(row) => Ok(Some(row.into_card(tx.keys())?)),
        None => Ok(None),
    }
}

/// How many of `owner`'s cards are pending, or were made after `since` and ended with no answer.
pub async fn count_unanswered(conn: &mut Conn, owner: AnyId, since: Time) -> Result<u32> {
    select_unanswered_count(owner, since).one(conn).await
}

/// Which cards to list.
#[derive(Clone, Copy)]
pub struct CardFilter {
    pub issue: Option<IssueId>,
    pub state: Option<CardState>,
}

/// The cards that may match `filter`. An expired card may still be stored as pending, so the
/// database cannot look for that state.
fn candidates(
    company: CompanyId,
    only_readable: Option<IssueId>,
    filter: CardFilter,
) -> ListQuery<CardRow> {
    let stored_state = filter.state.filter(|state| *state != CardState::Expired);
    let cards = ListQuery::table("cards")
        .in_company(company)
        .filter(stored_state.map(|state| equals("state", Text(state))))
        .filter(filter.issue.map(|issue| equals("issue_id", issue)));
    match only_readable {
        Some(issue) => cards.require(equals("issue_id", issue)),
        None => cards,
    }
}

check_lists!(candidates(
    Id::generate(),
    Some(Id::generate()),
    CardFilter {
        issue: Some(Id::generate()),
        state: Some(CardState::Pending),
    }
));

/// Lists the cards that the caller may read, as it may see them.
pub async fn list(
    permit: &Permit<ListCards>,
    filter: CardFilter,
    page: PageRequest<'_>,
) -> Result<Page<pb::Card>> {
    let reader = permit.standing();
    candidates(permit.company(), only_readable_issue(reader), filter)
        .page(&mut permit.reader(), page, |row| {
            let card = row.into_card(permit.keys())?;
            let now = Time::now();
            if filter
                .state
                .is_some_and(|state| state != card.state_at(now))
            {
                return Ok(None);
            }
            Ok(Some(card.shown_to(reader, now)?))
        })
        .await
}
