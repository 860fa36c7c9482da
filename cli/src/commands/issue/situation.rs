//! `paddock issue inbox`, and what it shares with `tree` and `why`.
//!
//! A situation is an issue together with what it is waiting for.

use std::collections::BTreeMap;

use anyhow::Result;
use paddock_api::{
    Channel, all, json,
    policy::ListAgentsRequest,
    runs::{Issue, ListSituationsRequest, Situation, Verdict},
};

use crate::{
    print::{cell, line, note, quoted},
    session::Session,
};

pub async fn inbox(Session { api, print, .. }: &Session) -> Result<()> {
    let situations = list(api, waiting_for_people()).await?;

    // Each page says how many more issues are waiting than the inbox will list.
    let request = ListSituationsRequest {
        page_size: 1,
        ..waiting_for_people()
    };
    let first_page = api.issues().list_situations(request).await?.into_inner();
    if let Some(message) = paddock_display::issue::held_back(first_page.held_back) {
        note(message);
    }

    if print.json {
        return print.each(&situations);
    }
    if situations.is_empty() {
        note("no issue waits for a person; cards are in `paddock card list`");
    }
    let names = AgentNames::load(api).await;
    for situation in &situations {
        let headline = headline(situation, &names)?;
        let action = requested_action(&issue_of(situation));
        line(format_args!("{headline}\n{action}"))?;
    }
    Ok(())
}

/// Says how many issues are waiting for a person, if any are.
pub async fn say_what_is_left(api: &Channel) -> Result<()> {
    let count = list(api, waiting_for_people()).await?.len();
    if count > 0 {
        note(format_args!(
            "paddock: issues that wait for a person: {count}; see `paddock issue inbox`"
        ));
    }
    Ok(())
}

fn waiting_for_people() -> ListSituationsRequest {
    ListSituationsRequest {
        for_people: true,
        ..Default::default()
    }
}

pub async fn list(api: &Channel, request: ListSituationsRequest) -> Result<Vec<Situation>> {
    Ok(all!(api.issues(), list_situations, request, situations))
}

pub fn issue_of(situation: &Situation) -> Issue {
    situation.issue.clone().unwrap_or_default()
}

/// Returns one line with the issue's id, its status, what it waits for, and its title.
pub fn headline(situation: &Situation, names: &AgentNames) -> Result<String> {
    let issue = issue_of(situation);
    let mut state = issue.status().to_string();
    if issue.verdict() != Verdict::Unspecified {
        state += &format!(": {}", issue.verdict());
    }
    let waits_for = paddock_display::issue::waits_for(situation, |id| names.name_of(id).into());
    if !waits_for.is_empty() {
        state += &format!("; {waits_for}");
    }
    // The title comes last, so that it cannot pass for the state.
    let title = cell(&json::of(&issue)?, "title");
    Ok(format!("{} [{state}] {title}", issue.id))
}

/// Returns the lines that say what someone has been asked to do for the issue, if anything.
pub fn requested_action(issue: &Issue) -> String {
    let handoff = issue.handoff.as_ref();
    let Some(action) = handoff.and_then(|handoff| handoff.action.as_ref()) else {
        return String::new();
    };
    let text = quoted(&action.text, 0);
    match action.source_trust {
        Some(_) => format!("  asked (untrusted):\n{text}"),
        None => text,
    }
}

/// The name of each agent, by its id.
#[derive(Default)]
pub struct AgentNames(BTreeMap<String, String>);

impl AgentNames {
    /// A caller who may not list agents gets no names, and sees ids instead.
    pub async fn load(api: &Channel) -> Self {
        Self::try_load(api).await.unwrap_or_default()
    }

    async fn try_load(api: &Channel) -> Result<Self> {
        let request = ListAgentsRequest::default();
        let mut names = BTreeMap::new();
        for agent in all!(api.config(), list_agents, request, agents) {
            names.insert(agent.id, agent.name);
        }
        Ok(Self(names))
    }

    pub fn name_of<'a>(&'a self, id: &'a str) -> &'a str {
        self.0.get(id).map_or(id, String::as_str)
    }
}
