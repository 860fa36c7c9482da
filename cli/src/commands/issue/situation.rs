//! `paddock issue tree`, `why` and `inbox`: what issues are waiting for.

use std::collections::BTreeMap;

use anyhow::Result;
use paddock_api::{
    Channel, Error, all, json,
    policy::ListAgentsRequest,
    runs::{
        Handoff, Issue, IssueStatus, ListRunsRequest, ListSituationsRequest, Need, NextStep,
        Situation, Verdict,
    },
};
use paddock_text::inert;

use crate::{
    print::{cell, line, note},
    session::Session,
};

const RUNS_SHOWN: usize = 5;

async fn list(api: &Channel, request: ListSituationsRequest) -> Result<Vec<Situation>> {
    Ok(all!(api.issues(), list_situations, request, situations))
}

fn issue(situation: &Situation) -> Issue {
    situation.issue.clone().unwrap_or_default()
}

/// Agents' names, for a caller that may read them.
struct Names(BTreeMap<String, String>);

impl Names {
    async fn load(api: &Channel) -> Self {
        let agents = async {
            anyhow::Ok(all!(
                api.config(),
                list_agents,
                ListAgentsRequest::default(),
                agents
            ))
        };
        Self(
            agents
                .await
                .unwrap_or_default()
                .into_iter()
                .map(|agent| (agent.id, agent.name))
                .collect(),
        )
    }

    fn of<'a>(&'a self, id: &'a str) -> &'a str {
        self.0.get(id).map_or(id, String::as_str)
    }

    fn headline(&self, situation: &Situation) -> Result<String> {
        let issue = issue(situation);
        let state = match issue.verdict() {
            Verdict::Unspecified => issue.status().to_string(),
            verdict => format!("{}: {verdict}", issue.status()),
        };
        let waits = Some(paddock_display::issue::waits_for(situation, |id| {
            self.of(id).into()
        }))
        .filter(|waits| !waits.is_empty())
        .map(|waits| format!("; {waits}"));
        // The title comes last, so that it cannot pass for the state.
        Ok(format!(
            "{} [{state}{}] {}",
            issue.id,
            waits.unwrap_or_default(),
            cell(&json::of(&issue)?, "title")
        ))
    }
}

/// With no root, every tree that has an open issue.
pub async fn tree(root: Option<String>, Session { api, print, .. }: &Session) -> Result<()> {
    let all = list(
        api,
        ListSituationsRequest {
            root_id: root.clone().unwrap_or_default(),
            ..Default::default()
        },
    )
    .await?;
    if root.is_some() && all.is_empty() {
        return Err(Error::not_found("issue").into());
    }
    let ids: BTreeMap<_, _> = all
        .iter()
        .map(|situation| (issue(situation).id, situation))
        .collect();
    let mut children = BTreeMap::<_, Vec<_>>::new();
    for situation in &all {
        children
            .entry(Some(issue(situation).parent_id).filter(|parent| ids.contains_key(parent)))
            .or_default()
            .push(situation);
    }
    let mut rows = Vec::new();
    for top in children.get(&None).into_iter().flatten() {
        let mut own = Vec::new();
        let mut stack = vec![(*top, String::new(), String::new())];
        while let Some((situation, branch, margin)) = stack.pop() {
            own.push((branch, situation));
            for (from_last, child) in children
                .get(&Some(issue(situation).id))
                .into_iter()
                .flatten()
                .rev()
                .enumerate()
            {
                let (branch, below) = if from_last == 0 {
                    ("└─ ", "   ")
                } else {
                    ("├─ ", "│  ")
                };
                stack.push((
                    child,
                    format!("{margin}{branch}"),
                    format!("{margin}{below}"),
                ));
            }
        }
        if root.is_some()
            || own
                .iter()
                .any(|(_, situation)| situation.next_step() != NextStep::NoneNeeded)
        {
            rows.append(&mut own);
        }
    }
    if print.json {
        return print.each(
            &rows
                .into_iter()
                .map(|(_, situation)| situation.clone())
                .collect::<Vec<_>>(),
        );
    }
    if rows.is_empty() {
        note("no work is under way");
    }
    let names = Names::load(api).await;
    rows.into_iter().try_for_each(|(branch, situation)| {
        line(format_args!("{branch}{}", names.headline(situation)?))
    })
}

fn request(issue: &Issue) -> String {
    let Some(action) = issue
        .handoff
        .as_ref()
        .and_then(|handoff| handoff.action.as_ref())
    else {
        return String::new();
    };
    let label = if action.source_trust.is_some() {
        "  asked (untrusted):\n"
    } else {
        ""
    };
    inert(&action.text)
        .lines()
        .fold(label.into(), |all, text| all + &format!("  │ {text}\n"))
}

pub async fn inbox(Session { api, print, .. }: &Session) -> Result<()> {
    let for_people = ListSituationsRequest {
        for_people: true,
        ..Default::default()
    };
    let all = list(api, for_people.clone()).await?;
    let first = api
        .issues()
        .list_situations(ListSituationsRequest {
            page_size: 1,
            ..for_people
        })
        .await?;
    paddock_display::issue::held_back(first.get_ref().held_back)
        .into_iter()
        .for_each(note);
    if print.json {
        return print.each(&all);
    }
    if all.is_empty() {
        note("no issue waits for a person; cards are in `paddock card list`");
    }
    let names = Names::load(api).await;
    all.iter().try_for_each(|situation| {
        line(format_args!(
            "{}\n{}",
            names.headline(situation)?,
            request(&issue(situation))
        ))
    })
}

pub async fn why(issue_id: String, Session { api, print, .. }: &Session) -> Result<()> {
    let one = async |issue_id| {
        list(
            api,
            ListSituationsRequest {
                issue_id,
                ..Default::default()
            },
        )
        .await
        .map(|mut found| found.pop())
    };
    let situation = one(issue_id.clone())
        .await?
        .ok_or_else(|| Error::plain(paddock_trust::Reason::NotFoundOrDenied))?;
    if print.json {
        return print.details(Some(situation));
    }
    let names = Names::load(api).await;
    let issue = issue(&situation);
    let mut out = format!("{}\n{}", names.headline(&situation)?, request(&issue));
    for blocker in &situation.blockers {
        let described = one(blocker.issue_id.clone())
            .await?
            .map(|blocker| names.headline(&blocker))
            .transpose()?;
        out += &format!("blocker  {}\n", described.unwrap_or_default());
    }
    if situation.hidden_blockers > 0 {
        out += &format!(
            "blocker  {} that you may not read\n",
            situation.hidden_blockers
        );
    }
    let runs = async {
        anyhow::Ok(all!(
            api.runs(),
            list_runs,
            ListRunsRequest {
                issue_id,
                ..Default::default()
            },
            runs
        ))
    };
    let runs = runs.await.unwrap_or_default();
    for run in &runs[runs.len().saturating_sub(RUNS_SHOWN)..] {
        let exit = run
            .exit_code
            .map(|code| format!(", exit {code}"))
            .unwrap_or_default();
        let reason = match (run.start_time.or(run.end_time), run.end_time) {
            (None, _) if situation.next_step() != NextStep::Queued => ", and held".into(),
            (_, None) => String::new(),
            _ => format!(" ({}{exit})", run.stop_reason()),
        };
        out += &format!(
            "run      {} by {}: {}{reason}\n",
            run.id,
            names.of(&run.agent_id),
            run.status()
        );
    }
    out.extend(
        situation
            .warnings
            .iter()
            .map(|warning| format!("fault    {}\n", inert(warning))),
    );
    let repository = issue.workspace.clone().unwrap_or_default().repository;
    let elsewhere = format!(
        "it starts when a `paddock runner` that has the repository `{repository}` and serves this company has a free slot"
    );
    let next = match situation.next_step() {
        NextStep::Queued if situation.rest_time.is_some() => {
            "it rests until then; paddock logs ID has its last run's output"
        }
        NextStep::Queued if !repository.is_empty() => &elsewhere,
        NextStep::Person
            if matches!(
                issue.handoff.as_ref().map(Handoff::need),
                Some(Need::Unblock | Need::Review)
            ) =>
        {
            "do that, and then paddock issue move ID todo"
        }
        NextStep::Running => "paddock logs -f ID",
        NextStep::Queued => {
            "it starts when a `paddock runner` that serves this company has a free slot, and its agent is not paused or at its limit"
        }
        NextStep::Person => "paddock logs ID, and then paddock issue wake ID",
        NextStep::Card => "paddock card list --issue ID",
        NextStep::Unassigned => "paddock issue assign ID AGENT",
        NextStep::NoneNeeded if issue.status() == IssueStatus::Backlog => {
            "paddock issue move ID todo"
        }
        _ => "",
    };
    out.extend((!next.is_empty()).then(|| format!("next     {}", next.replace("ID", &issue.id))));
    line(out.trim_end())
}

pub async fn say_what_is_left(api: &Channel) -> Result<()> {
    let for_people = list(
        api,
        ListSituationsRequest {
            for_people: true,
            ..Default::default()
        },
    )
    .await?
    .len();
    if for_people > 0 {
        note(format_args!(
            "paddock: issues that wait for a person: {for_people}; see `paddock issue inbox`"
        ));
    }
    Ok(())
}
