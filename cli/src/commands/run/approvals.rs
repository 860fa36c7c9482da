//! Brings a run's step cards to the person who started it.

use std::collections::VecDeque;

use anyhow::Result;
use paddock_api::{
    Channel,
    interactions::{
        AcceptCardRequest, Card, CardState, RejectCardRequest, WatchCardsRequest, payload::Kind,
    },
    runs::Run,
};
use paddock_runner::Hush;
use paddock_text::{inert, inert_line};
use tokio::sync::mpsc;

use super::terminal::Terminal;
use crate::{commands::card::follow, failure, print::note};

/// It never returns, except with an error. With no terminal, it says how to answer from elsewhere.
pub async fn attend(
    api: &Channel,
    run: &Run,
    mut terminal: Option<Terminal>,
    hush: &Hush,
) -> Result<()> {
    let (sender, mut events) = mpsc::unbounded_channel();
    let is_ours = |card: &Card| {
        !card.step_id.is_empty()
            && card
                .creator
                .as_ref()
                .is_some_and(|creator| creator.id == run.id)
    };
    let request = WatchCardsRequest {
        cursor: Some(0),
        issue_id: run.issue_id.clone(),
    };
    let watching = follow(api, request, |event| {
        Ok(event
            .card
            .filter(is_ours)
            .map_or(Ok(()), |card| sender.send(card))?)
    });

    let asking = async {
        let mut waiting = VecDeque::<Card>::new();
        while let Some(card) = if waiting.is_empty() {
            events.recv().await
        } else {
            waiting.pop_front()
        } {
            if card.state() != CardState::Pending {
                continue;
            }
            // The agent's output waits, so that it can neither scroll the question away nor pass for it.
            let _quiet = hush.hold().await;
            show(&card);
            let Some(keyboard) = &mut terminal else {
                note(format_args!(
                    "Answer with `paddock card accept {0}` or `paddock card reject {0}`.",
                    card.id
                ));
                continue;
            };
            let ended_elsewhere = async {
                while let Some(other) = events.recv().await {
                    waiting.retain(|queued| queued.id != other.id);
                    match other.state() {
                        CardState::Pending if other.id != card.id => waiting.push_back(other),
                        state if other.id == card.id && state != CardState::Pending => {
                            return note(format_args!("\nThe card is now {state}."));
                        }
                        _ => {}
                    }
                }
            };
            let typed = tokio::select! {
                typed = choose(keyboard) => typed,
                () = ended_elsewhere => continue,
            };
            answer(api, card, typed)
                .await
                .iter()
                .for_each(failure::report);
        }
    };
    tokio::select! { watched = watching => watched, () = asking => Ok(()) }
}

fn show(card: &Card) {
    let Some(Kind::RequestConfirmation(asked)) =
        card.payload.clone().and_then(|payload| payload.kind)
    else {
        return;
    };
    note(format_args!(
        "\n── paddock: {} ──",
        inert_line(&asked.prompt)
    ));
    inert(&asked.details)
        .lines()
        .for_each(|text| note(format_args!("│ {text}")));
    note(format_args!("│ Exactly: {}", inert_line(&asked.target)));
}

#[derive(PartialEq)]
enum Choice {
    Once,
    Always,
    No,
}

/// A no stands for the whole run, so a typing mistake is not taken for one.
async fn choose(keyboard: &mut Terminal) -> Choice {
    loop {
        match keyboard
            .ask("[y]es, once / [a]lways, for this run / [N]o:")
            .await
            .as_deref()
        {
            Some("y" | "yes") => return Choice::Once,
            Some("a" | "always") => return Choice::Always,
            Some("" | "n" | "no") | None => return Choice::No,
            Some(_) => {}
        }
    }
}

/// Gives the error, if the answer did not count.
async fn answer(
    api: &Channel,
    Card {
        id: card_id,
        target_digest,
        ..
    }: Card,
    typed: Choice,
) -> Option<anyhow::Error> {
    let for_rest_of_run = typed == Choice::Always;
    let answered = if typed != Choice::No {
        api.cards()
            .accept_card(AcceptCardRequest {
                card_id,
                target_digest,
                for_rest_of_run,
                ..Default::default()
            })
            .await
            .map(drop)
    } else {
        api.cards()
            .reject_card(RejectCardRequest {
                card_id,
                target_digest,
                ..Default::default()
            })
            .await
            .map(drop)
    };
    answered.err().map(Into::into)
}
