//! `paddock card watch`, and the stream of card events that `paddock run` also follows.

use std::time::Duration;

use anyhow::Result;
use paddock_api::{
    Channel, Error,
    interactions::{WatchCardsRequest, WatchCardsResponse},
    json,
};
use paddock_text::inert_line;

use crate::{
    print::{Printer, cell, line},
    session::Session,
};

const RECONNECT_DELAY: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct WatchArgs {
    /// Only the cards on this issue
    #[arg(long, value_name = "ID")]
    issue: Option<String>,
    /// Start after the event with this cursor. 0 starts from the first event [default: from now]
    #[arg(long, value_name = "N")]
    cursor: Option<i64>,
}

pub async fn watch(args: WatchArgs, Session { api, print, .. }: &Session) -> Result<()> {
    let request = WatchCardsRequest {
        cursor: args.cursor,
        issue_id: args.issue.unwrap_or_default(),
    };
    follow(api, request, |event| print_event(&event, *print)).await
}

fn print_event(event: &WatchCardsResponse, print: Printer) -> Result<()> {
    let value = json::of(event)?;
    if print.json {
        return line(value);
    }
    let id = event.card.as_ref().map_or("", |card| &card.id);
    let prompt = cell(&value["card"], "payload/*/prompt");
    let text = format!("{}  {id}  {}  {prompt}", event.cursor, event.state());
    line(inert_line(&text))
}

/// Passes each card event to `handle`. If the stream breaks, as when a replica stops, this
/// reconnects and carries on from the last cursor. It returns only with an error.
pub async fn follow(
    api: &Channel,
    mut request: WatchCardsRequest,
    mut handle: impl FnMut(WatchCardsResponse) -> Result<()>,
) -> Result<()> {
    let mut has_connected = false;
    loop {
        let failure = match api.cards().watch_cards(request.clone()).await {
            Err(status) => Some(status),
            Ok(response) => {
                let mut events = response.into_inner();
                loop {
                    let event = match events.message().await {
                        Ok(Some(event)) => event,
                        Ok(None) => break None,
                        Err(status) => break Some(status),
                    };
                    has_connected = true;
                    request.cursor = Some(event.cursor);
                    // An event without a card only reports the cursor.
                    if event.card.is_some() {
                        handle(event)?;
                    }
                }
            }
        };
        // Once the stream has worked, only a refusal from the server ends the watch.
        if let Some(error) = failure.map(Error::from)
            && (!has_connected || error.is_refusal())
        {
            return Err(error.into());
        }
        tokio::time::sleep(RECONNECT_DELAY).await;
    }
}
