//! `paddock issue why`: says what an issue is waiting for, and what would move it on.

use anyhow::Result;
use paddock_api::{
    Channel, Error, all,
    runs::{
        Handoff, IssueStatus, ListRunsRequest, ListSituationsRequest, Need, NextStep, Run,
        Situation,
    },
};
use paddock_text::inert;
use paddock_trust::Reason;

use super::situation::{self, AgentNames, headline, issue_of, requested_action};
use crate::{print::line, session::Session};

const LATEST_RUNS_SHOWN: usize = 5;

pub async fn why(issue_id: String, Session { api, print, .. }: &Session) -> Result<()> {
    let Some(situation) = find_situation(api, &issue_id).await? else {
        return Err(Error::plain(Reason::NotFoundOrDenied).into());
    };
    if print.json {
        return print.details(Some(situation));
    }

    let names = AgentNames::load(api).await;
    let mut out = format!("{}\n", headline(&situation, &names)?);
    out += &requested_action(&issue_of(&situation));
    for blocker in &situation.blockers {
        let description = match find_situation(api, &blocker.issue_id).await? {
            Some(blocker) => headline(&blocker, &names)?,
            None => String::new(),
        };
        out += &format!("blocker  {description}\n");
    }
    let hidden = situation.hidden_blockers;
    if hidden > 0 {
        out += &format!("blocker  {hidden} that you may not read\n");
    }
    // A caller who may not list the runs still gets the rest.
    let runs = list_runs(api, issue_id).await.unwrap_or_default();
    for run in &runs[runs.len().saturating_sub(LATEST_RUNS_SHOWN)..] {
        out += &format!("run      {}\n", describe_run(run, &situation, &names));
    }
    for warning in &situation.warnings {
        out += &format!("fault    {}\n", inert(warning));
    }
    if let Some(advice) = advice(&situation) {
        out += &format!("next     {advice}");
    }
    line(out.trim_end())
}

async fn find_situation(api: &Channel, issue_id: &str) -> Result<Option<Situation>> {
    let request = ListSituationsRequest {
        issue_id: issue_id.to_owned(),
        ..Default::default()
    };
    Ok(situation::list(api, request).await?.pop())
}

async fn list_runs(api: &Channel, issue_id: String) -> Result<Vec<Run>> {
    let request = ListRunsRequest {
        issue_id,
        ..Default::default()
    };
    Ok(all!(api.runs(), list_runs, request, runs))
}

fn describe_run(run: &Run, situation: &Situation, names: &AgentNames) -> String {
    let agent = names.name_of(&run.agent_id);
    let mut text = format!("{} by {agent}: {}", run.id, run.status());
    if run.end_time.is_some() {
        let reason = run.stop_reason();
        text += &match run.exit_code {
            Some(code) => format!(" ({reason}, exit {code})"),
            None => format!(" ({reason})"),
        };
    } else if run.start_time.is_none() && situation.next_step() != NextStep::Queued {
        text += ", and held";
    }
    text
}

/// Says what to do next, if anything needs to be done.
fn advice(situation: &Situation) -> Option<String> {
    let issue = issue_of(situation);
    let id = &issue.id;
    let repository = issue.workspace.clone().unwrap_or_default().repository;
    let need = issue.handoff.as_ref().map(Handoff::need);
    let advice = match situation.next_step() {
        NextStep::Queued if situation.rest_time.is_some() => {
            format!("it rests until then; paddock logs {id} has its last run's output")
        }
        NextStep::Queued if !repository.is_empty() => format!(
            "it starts when a `paddock runner` that has the repository `{repository}` \
             and serves this company has a free slot"
        ),
        NextStep::Queued => "it starts when a `paddock runner` that serves this company \
                             has a free slot, and its agent is not paused or at its limit"
            .to_owned(),
        NextStep::Running => format!("paddock logs -f {id}"),
        NextStep::Person if matches!(need, Some(Need::Unblock | Need::Review)) => {
            format!("do that, and then paddock issue move {id} todo")
        }
        NextStep::Person => format!("paddock logs {id}, and then paddock issue wake {id}"),
        NextStep::Card => format!("paddock card list --issue {id}"),
        NextStep::Unassigned => format!("paddock issue assign {id} AGENT"),
        NextStep::NoneNeeded if issue.status() == IssueStatus::Backlog => {
            format!("paddock issue move {id} todo")
        }
        _ => return None,
    };
    Some(advice)
}

#[cfg(test)]
mod tests {
    use paddock_api::runs::{Issue, Workspace};

    use super::*;

    #[test]
    fn the_advice_for_a_queued_issue_names_its_repository_exactly() {
        let issue = Issue {
            id: "7".into(),
            workspace: Some(Workspace {
                repository: "MIDI".into(),
                ..Default::default()
            }),
            ..Default::default()
        };
        let situation = Situation {
            issue: Some(issue),
            next_step: NextStep::Queued.into(),
            ..Default::default()
        };
        let advice = advice(&situation).unwrap();
        assert!(advice.contains("the repository `MIDI`"), "{advice}");
    }
}
