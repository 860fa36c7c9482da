//! One card: who asks, and what became of it.

use axum::{
    Form,
    extract::Path,
    response::{IntoResponse, Redirect},
};
use futures_util::future::OptionFuture;
use maud::{Markup, html};
use paddock_api::{
    Channel, Error, Result,
    common::{ActorKind, Text},
    interactions::{Card, CardState, Expiry, GetCardRequest, payload::Kind},
    runs::{GetIssueRequest, GetRunRequest, Run},
};
use paddock_trust::Reason;

use super::card_forms;
use crate::{
    fault::{Fault, Page},
    fields::Fields,
    parts::{ago, block, boxed, is_untrusted, left, line, link, once, spaced, tag, trust},
    visit::Visit,
};

pub struct Shown {
    card: Card,
    asker: Option<Run>,
    title: Option<Text>,
}

async fn get(api: &Channel, card_id: String) -> Result<Card> {
    Ok(api
        .cards()
        .get_card(GetCardRequest { card_id })
        .await?
        .into_inner()
        .card
        .unwrap_or_default())
}

impl Shown {
    pub async fn load(api: &Channel, card: Card) -> Result<Self> {
        let mut runs = api.runs();
        let mut issues = api.issues();
        let run = card
            .creator
            .clone()
            .filter(|creator| creator.kind() == ActorKind::Run)
            .map(|run| runs.get_run(GetRunRequest { run_id: run.id }));
        let (run, issue) = tokio::join!(
            OptionFuture::from(run),
            issues.get_issue(GetIssueRequest {
                issue_id: card.issue_id.clone()
            })
        );
        let title = issue.ok().and_then(|reply| reply.into_inner().issue?.title);
        Ok(Self {
            asker: run.transpose()?.and_then(|reply| reply.into_inner().run),
            title,
            card,
        })
    }

    /// Why this person is offered no buttons.
    fn not_for(&self, visit: &Visit) -> Option<String> {
        let audience = self.card.audience.clone().unwrap_or_default();
        let is_own = self
            .card
            .creator
            .as_ref()
            .is_some_and(|creator| creator.id == visit.person);
        let reasons = [
            (
                !visit.may_approve(),
                "You are a viewer, so an approver must answer this.".into(),
            ),
            (
                ![visit.person.as_str(), ""].contains(&audience.addressee_id.as_str()),
                format!(
                    "Only {} may answer this.",
                    visit.names.of(&audience.addressee_id)
                ),
            ),
            (
                is_own && !audience.allow_creator,
                "You asked this, so someone else must answer it.".into(),
            ),
        ];
        reasons
            .into_iter()
            .find_map(|(applies, why)| applies.then_some(why))
    }

    /// `typed` is what the person sent last, if that did not count.
    pub fn draw(&self, visit: &Visit, typed: &Fields) -> Markup {
        let Self { card, asker, title } = self;
        let Some(kind) = card
            .payload
            .as_ref()
            .and_then(|payload| payload.kind.as_ref())
        else {
            return html! {};
        };
        let is_open = card.state() == CardState::Pending;
        let not_for = self.not_for(visit);
        let who = asker.as_ref().map_or_else(
            || visit.names.actor(&card.creator.clone().unwrap_or_default()),
            |run| visit.names.of(&run.agent_id),
        );
        let asks = match kind {
            Kind::RequestConfirmation(_) if !card.step_id.is_empty() => "wants to take a step",
            Kind::RequestConfirmation(_) => "asks for a yes",
            Kind::RequestCheckboxConfirmation(_) => "asks you to choose",
            Kind::AskUserQuestions(_) => "has questions",
            Kind::RequestItemVerdicts(_) => "asks for verdicts",
            Kind::SuggestTasks(_) => "suggests tasks",
        };
        html! {
            article.card id={ "card-" (card.id) } tabindex="-1" aria-labelledby={ "title-" (card.id) } {
                header {
                    h2 id={ "title-" (card.id) } { a href={ "/cards/" (card.id) } { (who) " " (asks) } }
                    @match card.expire_time {
                        _ if !is_open => (tag(if matches!(card.state(), CardState::Accepted | CardState::Answered) { "good" } else { "plain" }, card.state())),
                        Some(until) => span.tag.warn { (left(until)) },
                        None => span.quiet { "No deadline" },
                    }
                }
                p.meta {
                    @if let Some(run) = asker { span { (trust(run.preset(), run.tainted)) } span { "run " (link("runs", &run.id)) } }
                    span { (ago(card.create_time)) }
                    span.clip { "on " a href={ "/issues/" (card.issue_id) } { @if title.is_some() { (line(title)) } @else { "its issue" } } }
                }
                form method="post" action={ "/cards/" (card.id) } {
                    input type="hidden" name="digest" value=(card.target_digest);
                    (once())
                    // Enter in a field presses a form's first button, and must not be a yes.
                    button formmethod="dialog" hidden {}
                    fieldset.bare disabled[!is_open || not_for.is_some()] {
                        (boxed(is_untrusted(card.source_trust.as_ref()), card_forms::question(card, kind, typed)))
                        @if is_open && not_for.is_none() { (card_forms::buttons(card, kind, typed)) }
                    }
                }
                @if !is_open { (self.ending(visit)) } @else if let Some(why) = not_for { p.note.plain { (why) } }
            }
        }
    }

    fn ending(&self, visit: &Visit) -> Markup {
        let card = &self.card;
        html! {
            p.note.plain {
                "It was " (card.state())
                @if let Some(resolver) = &card.resolver { " by " strong { (visit.names.actor(resolver)) } }
                @if card.expiry() != Expiry::Unspecified { " (" (spaced(card.expiry())) ")" }
                " " (ago(card.resolve_time.or(card.expire_time))) "."
                @for issue in card.outcome.iter().flat_map(|outcome| &outcome.issue_ids) { " " (link("issues", issue)) }
            }
            (block(&card.reason))
        }
    }
}

async fn page(visit: &Visit, card: Card, typed: &Fields, fault: Option<Fault>) -> Page {
    let shown = Shown::load(&visit.api, card).await?;
    let content = html! {
        header.top { h1 { "Card" } }
        @if let Some(fault) = &fault { (fault.note()) }
        (shown.draw(visit, typed))
    };
    Ok((
        fault.map(|fault| fault.status()).unwrap_or_default(),
        visit.page("Card", content),
    )
        .into_response())
}

pub async fn show(visit: Visit, Path(id): Path<String>) -> Page {
    page(&visit, get(&visit.api, id).await?, &Fields::default(), None).await
}

pub async fn answer(visit: Visit, Path(id): Path<String>, Form(form): Form<Fields>) -> Page {
    let error = match card_forms::send(&visit.api, &get(&visit.api, id.clone()).await?, &form).await
    {
        Ok(card) if card.state() == CardState::Pending => {
            return Ok(Redirect::to(&format!("/cards/{}", card.id)).into_response());
        }
        Ok(card) => return Ok(Redirect::to(&format!("/?done={}", card.id)).into_response()),
        Err(error) if error.reason == Reason::IllegalTransition => Error::new(
            error.reason,
            format!("your answer did not count, because {}", error.message),
        ),
        Err(error) if error.reason == Reason::InvalidArgument => {
            let plain = [
                ("`selected_ids`", "your choice"),
                ("`min_selected`", "the least"),
                ("`max_selected`", "the most allowed"),
                ("`reason`", "a reason"),
            ];
            Error::new(
                error.reason,
                plain
                    .iter()
                    .fold(error.message.clone(), |said, (field, words)| {
                        said.replace(field, words)
                    }),
            )
        }
        Err(error) => error,
    };
    page(
        &visit,
        get(&visit.api, id).await?,
        &form,
        Some(Fault(error)),
    )
    .await
}
