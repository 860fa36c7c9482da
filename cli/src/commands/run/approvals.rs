//! Puts a run's step cards to the person who started it.

use std::collections::VecDeque;

use anyhow::Result;
use futures_util::future::OptionFuture;
use paddock_api::{
    Channel,
    interactions::{
        AcceptCardRequest, Card, CardState, RejectCardRequest, WatchCardsRequest, payload::Kind,
    },
    runs::Run,
};
use paddock_launch::OutputLock;
use paddock_terminal::SharedTerminal;
use paddock_text::{inert, inert_line};
use tokio::sync::mpsc;

use super::terminal::{ConfirmationCode, Terminal};
use crate::{commands::card::follow, failure, print::note};

/// Shows each card, and asks for its answer. With no terminal, it says how to answer from
/// elsewhere. It returns only with an error. `shared` is set if the agent draws on the terminal.
pub async fn show_cards(
    api: &Channel,
    run: &Run,
    output: &OutputLock,
    shared: Option<&SharedTerminal>,
) -> Result<()> {
    let (sender, changes) = mpsc::unbounded_channel();
    let request = WatchCardsRequest {
        cursor: Some(0),
        issue_id: run.issue_id.clone(),
    };
    let watching = follow(api, request, |event| {
        if let Some(card) = event.card
            && is_step_card_of(run, &card)
        {
            sender.send(card)?;
        }
        Ok(())
    });
    let queue = CardQueue {
        changes,
        waiting: VecDeque::new(),
    };
    tokio::select! {
        watched = watching => watched,
        () = ask_about_each(api, queue, output, shared) => Ok(()),
    }
}

fn is_step_card_of(run: &Run, card: &Card) -> bool {
    let creator = card.creator.as_ref();
    !card.step_id.is_empty() && creator.is_some_and(|creator| creator.id == run.id)
}

async fn ask_about_each(
    api: &Channel,
    mut queue: CardQueue,
    output: &OutputLock,
    shared: Option<&SharedTerminal>,
) {
    while let Some(card) = queue.next_pending().await {
        // The agent's output waits, so it can neither scroll the question away nor pass for it.
        let _held = output.hold().await;
        let _taken = OptionFuture::from(shared.map(SharedTerminal::take)).await;
        print_card(&card);
        let Some(mut terminal) = Terminal::attached() else {
            note(format_args!(
                "Answer with `paddock card accept {0}` or `paddock card reject {0}`.",
                card.id
            ));
            continue;
        };
        let asking = async {
            match shared {
                Some(_) => ask_with_code(&mut terminal).await,
                None => ask(&mut terminal).await,
            }
        };
        let choice = tokio::select! {
            choice = asking => choice,
            Some(state) = queue.ended_elsewhere(&card.id) => {
                note(format_args!("\nThe card is now {state}."));
                continue;
            }
        };
        if let Err(error) = answer(api, card, choice).await {
            failure::report(&error);
        }
    }
}

/// The run's cards, in the order in which they were opened.
struct CardQueue {
    /// Each card again, whenever its state changes.
    changes: mpsc::UnboundedReceiver<Card>,
    /// The pending cards that arrived while another was being asked about.
    waiting: VecDeque<Card>,
}

impl CardQueue {
    async fn next_pending(&mut self) -> Option<Card> {
        if let Some(card) = self.waiting.pop_front() {
            return Some(card);
        }
        loop {
            let card = self.changes.recv().await?;
            if card.state() == CardState::Pending {
                return Some(card);
            }
        }
    }

    /// Waits until this card is no longer pending, and keeps track of the others meanwhile.
    async fn ended_elsewhere(&mut self, card_id: &str) -> Option<CardState> {
        loop {
            let card = self.changes.recv().await?;
            self.waiting.retain(|queued| queued.id != card.id);
            let is_pending = card.state() == CardState::Pending;
            if card.id == card_id && !is_pending {
                return Some(card.state());
            }
            if card.id != card_id && is_pending {
                self.waiting.push_back(card);
            }
        }
    }
}

fn print_card(card: &Card) {
    let kind = card
        .payload
        .as_ref()
        .and_then(|payload| payload.kind.as_ref());
    let Some(Kind::RequestConfirmation(asked)) = kind else {
        return;
    };
    let prompt = inert_line(&asked.prompt);
    note(format_args!("\n── paddock: {prompt} ──"));
    for line in inert(&asked.details).lines() {
        note(format_args!("│ {line}"));
    }
    note(format_args!("│ Exactly: {}", inert_line(&asked.target)));
}

#[derive(PartialEq)]
enum Choice {
    Once,
    Always,
    No,
}

/// Asks until the answer is clear. A no stands for the whole run, so a typing mistake is not one.
async fn ask(terminal: &mut Terminal) -> Choice {
    loop {
        let question = "[y]es, once / [a]lways, for this run / [N]o:";
        match terminal.ask(question).await.as_deref() {
            Some("y" | "yes") => return Choice::Once,
            Some("a" | "always") => return Choice::Always,
            Some("" | "n" | "no") | None => return Choice::No,
            Some(_) => {}
        }
    }
}

/// The same, for a person who may be typing to the agent when the question appears.
async fn ask_with_code(terminal: &mut Terminal) -> Choice {
    while let Ok(code) = ConfirmationCode::new() {
        let question =
            format!("Type {code} to allow it once, {code}a for this whole run, or n to refuse:");
        let Some(answer) = terminal.ask(&question).await else {
            break;
        };
        match code.strip_from(&answer) {
            Some("") => return Choice::Once,
            Some("a") => return Choice::Always,
            None if matches!(answer.as_str(), "n" | "no") => break,
            _ => {}
        }
    }
    Choice::No
}

async fn answer(api: &Channel, card: Card, choice: Choice) -> Result<()> {
    if choice == Choice::No {
        let request = RejectCardRequest {
            card_id: card.id,
            target_digest: card.target_digest,
            ..Default::default()
        };
        api.cards().reject_card(request).await?;
    } else {
        let request = AcceptCardRequest {
            card_id: card.id,
            target_digest: card.target_digest,
            for_rest_of_run: choice == Choice::Always,
            ..Default::default()
        };
        api.cards().accept_card(request).await?;
    }
    Ok(())
}
