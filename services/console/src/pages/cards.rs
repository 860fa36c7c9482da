//! A card: who asks, what they ask, and what became of it.
//!
//! Each card has a page of its own, and is also shown in the inbox and on its issue's page.

use axum::{
    Form,
    extract::Path,
    response::{IntoResponse, Redirect},
};
use futures_util::future::try_join_all;
use maud::{Markup, html};
use paddock_api::{
    Channel, Error, Result,
    common::{ActorKind, Text},
    interactions::{Card, CardState, Expiry, GetCardRequest, payload::Kind},
    runs::Run,
};
use paddock_trust::Reason;

use super::{card_answers, card_forms, get_issue, get_run};
use crate::{
    context::PageContext,
    error::{PageError, PageResult},
    form::FormData,
    widgets::{
        forms::request_id_field,
        tags::{Tone, tag, trust_tags},
        text::{
            box_if_untrusted, issue_link, run_link, stamped_block, stamped_inline, with_spaces,
        },
        time::{ago, countdown},
    },
};

/// The names of fields in the API's messages, and what a person is told in place of each.
const FIELD_DESCRIPTIONS: [(&str, &str); 4] = [
    ("`selected_ids`", "your choice"),
    ("`min_selected`", "the least"),
    ("`max_selected`", "the most allowed"),
    ("`reason`", "a reason"),
];

pub async fn show(ctx: PageContext, Path(id): Path<String>) -> PageResult {
    render_page(&ctx, &id, &FormData::default(), None).await
}

/// Answers a card. If that fails, the card is shown again with the error and what was typed.
pub async fn answer(
    ctx: PageContext,
    Path(id): Path<String>,
    Form(form): Form<FormData>,
) -> PageResult {
    let card = get_card(&ctx.api, &id).await?;
    match card_answers::submit(&ctx.api, &card, &form).await {
        Ok(card) => {
            let url = match card.state() {
                // Some of its items still have no verdict.
                CardState::Pending => format!("/cards/{}", card.id),
                _ => format!("/?done={}", card.id),
            };
            Ok(Redirect::to(&url).into_response())
        }
        Err(error) => render_page(&ctx, &id, &form, Some(PageError(reword(error)))).await,
    }
}

pub async fn get_card(api: &Channel, id: &str) -> Result<Card> {
    let request = GetCardRequest { card_id: id.into() };
    let response = api.cards().get_card(request).await?;
    Ok(response.into_inner().card.unwrap_or_default())
}

async fn render_page(
    ctx: &PageContext,
    id: &str,
    typed: &FormData,
    error: Option<PageError>,
) -> PageResult {
    let card = get_card(&ctx.api, id).await?;
    let card = CardView::load(&ctx.api, card).await?;
    let content = html! {
        header.top { h1 { "Card" } }
        @if let Some(error) = &error { (error.note()) }
        (card.render(ctx, typed))
    };
    Ok(ctx.render_with_status("Card", content, error.as_ref()))
}

/// Puts the API's refusal of an answer in the terms of the form.
fn reword(error: Error) -> Error {
    match error.reason {
        Reason::IllegalTransition => {
            let message = format!("your answer did not count, because {}", error.message);
            Error::new(error.reason, message)
        }
        Reason::InvalidArgument => {
            let mut message = error.message.clone();
            for (field, description) in FIELD_DESCRIPTIONS {
                message = message.replace(field, description);
            }
            Error::new(error.reason, message)
        }
        _ => error,
    }
}

/// A card, with what else is needed to render it.
pub struct CardView {
    card: Card,
    /// The run that created the card, if a run did.
    asking_run: Option<Run>,
    issue_title: Option<Text>,
}

impl CardView {
    pub async fn load_all(api: &Channel, cards: Vec<Card>) -> Result<Vec<Self>> {
        try_join_all(cards.into_iter().map(|card| Self::load(api, card))).await
    }

    async fn load(api: &Channel, card: Card) -> Result<Self> {
        let (asking_run, issue) =
            tokio::join!(get_asking_run(api, &card), get_issue(api, &card.issue_id));
        Ok(Self {
            asking_run: asking_run?,
            // The card can be answered without its issue's title.
            issue_title: issue.ok().and_then(|issue| issue.title),
            card,
        })
    }

    /// Renders the card. `typed` is what the person sent last, if that did not count.
    pub fn render(&self, ctx: &PageContext, typed: &FormData) -> Markup {
        let card = &self.card;
        let payload = card.payload.as_ref();
        let Some(kind) = payload.and_then(|payload| payload.kind.as_ref()) else {
            return html! {};
        };
        let is_pending = card.state() == CardState::Pending;
        let why_not = self.why_person_may_not_answer(ctx);
        let can_answer = is_pending && why_not.is_none();
        let url = format!("/cards/{}", card.id);
        let title_id = format!("title-{}", card.id);
        let fields = card_forms::fields(card, kind, typed);
        html! {
            article.card id={ "card-" (card.id) } tabindex="-1" aria-labelledby=(title_id) {
                header {
                    h2 id=(title_id) { a href=(url) { (self.title(ctx, kind)) } }
                    (self.state_or_deadline())
                }
                (self.origin())
                form method="post" action=(url) {
                    input type="hidden" name="digest" value=(card.target_digest);
                    (request_id_field())
                    // Enter in a field presses a form's first button, which must not be a yes.
                    button formmethod="dialog" hidden {}
                    fieldset.bare disabled[!can_answer] {
                        (box_if_untrusted(card.source_trust.as_ref(), fields))
                        @if can_answer { (card_forms::buttons(card, kind, typed)) }
                    }
                }
                @if !is_pending {
                    (self.resolution(ctx))
                } @else if let Some(why_not) = why_not {
                    p.note.plain { (why_not) }
                }
            }
        }
    }

    /// Says why this person is offered no buttons. The service checks all of this again.
    fn why_person_may_not_answer(&self, ctx: &PageContext) -> Option<String> {
        if !ctx.may_approve() {
            return Some("You are a viewer, so an approver must answer this.".into());
        }
        let audience = self.card.audience.clone().unwrap_or_default();
        if !audience.addressee_id.is_empty() && audience.addressee_id != ctx.person_id {
            let addressee = ctx.names.of(&audience.addressee_id);
            return Some(format!("Only {addressee} may answer this."));
        }
        if let Some(creator) = &self.card.creator
            && creator.id == ctx.person_id
            && !audience.allow_creator
        {
            return Some("You asked this, so someone else must answer it.".into());
        }
        None
    }

    fn title(&self, ctx: &PageContext, kind: &Kind) -> String {
        let card = &self.card;
        let asker = match &self.asking_run {
            Some(run) => ctx.names.of(&run.agent_id),
            None => ctx.names.actor(&card.creator.clone().unwrap_or_default()),
        };
        let asks = match kind {
            Kind::RequestConfirmation(_) if !card.step_id.is_empty() => "wants to take a step",
            Kind::RequestConfirmation(_) => "asks for a yes",
            Kind::RequestCheckboxConfirmation(_) => "asks you to choose",
            Kind::AskUserQuestions(_) => "has questions",
            Kind::RequestItemVerdicts(_) => "asks for verdicts",
            Kind::SuggestTasks(_) => "suggests tasks",
        };
        format!("{asker} {asks}")
    }

    fn state_or_deadline(&self) -> Markup {
        let state = self.card.state();
        match state {
            CardState::Pending => match self.card.expire_time {
                Some(deadline) => html! { span.tag.warn { (countdown(deadline)) } },
                None => html! { span.quiet { "No deadline" } },
            },
            CardState::Accepted | CardState::Answered => tag(Tone::Good, state),
            _ => tag(Tone::Plain, state),
        }
    }

    /// Renders the line that says which run asked, when, and on which issue.
    fn origin(&self) -> Markup {
        html! {
            p.meta {
                @if let Some(run) = &self.asking_run {
                    span { (trust_tags(run.preset(), run.tainted)) }
                    span { "run " (run_link(&run.id)) }
                }
                span { (ago(self.card.create_time)) }
                span.clip {
                    "on "
                    a href={ "/issues/" (self.card.issue_id) } {
                        @if self.issue_title.is_some() {
                            (stamped_inline(&self.issue_title))
                        } @else {
                            "its issue"
                        }
                    }
                }
            }
        }
    }

    /// Says how a card that is not pending ended.
    fn resolution(&self, ctx: &PageContext) -> Markup {
        let card = &self.card;
        let created_issues = card.outcome.iter().flat_map(|outcome| &outcome.issue_ids);
        html! {
            p.note.plain {
                "It was " (card.state())
                @if let Some(resolver) = &card.resolver {
                    " by " strong { (ctx.names.actor(resolver)) }
                }
                @if card.expiry() != Expiry::Unspecified {
                    " (" (with_spaces(card.expiry())) ")"
                }
                " " (ago(card.resolve_time.or(card.expire_time))) "."
                @for issue_id in created_issues { " " (issue_link(issue_id)) }
            }
            (stamped_block(&card.reason))
        }
    }
}

async fn get_asking_run(api: &Channel, card: &Card) -> Result<Option<Run>> {
    match &card.creator {
        Some(creator) if creator.kind() == ActorKind::Run => {
            Ok(Some(get_run(api, &creator.id).await?))
        }
        _ => Ok(None),
    }
}
