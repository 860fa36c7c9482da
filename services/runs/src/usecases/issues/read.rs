//! Reads issues, and says what each is waiting for.

use paddock_api::{
    Result, Time,
    runs::{self as pb, ListSituationsResponse},
};
use paddock_guard::Permit;
use paddock_store::{Conn, Page, PageRequest};
use paddock_trust::{
    IssueId, Reader,
    table::{ListIssues, ReadIssue},
};

use super::agents;
use crate::{
    rules::{
        filters::IssueFilter,
        issues::{Issue, UNTIL_A_PERSON_ACTS, situation::Situation},
    },
    store,
    usecases::context::Context,
};

pub async fn get(permit: &Permit<ReadIssue>) -> Result<Issue> {
    store::issues::get(permit).await
}

pub async fn list(
    permit: &Permit<ListIssues>,
    filter: &IssueFilter,
    page: PageRequest<'_>,
) -> Result<Page<pb::Issue>> {
    store::issues::list(permit, filter, page, |issue, reader| issue.message(reader)).await
}

pub async fn list_situations(
    context: &Context,
    permit: &Permit<ListIssues>,
    filter: &IssueFilter,
    page: PageRequest<'_>,
) -> Result<ListSituationsResponse> {
    let mut listed = Vec::new();
    let page = store::issues::list(permit, filter, page, |issue, reader| {
        let message = issue.message(reader)?;
        listed.push(ListedIssue { issue, reader });
        Ok(message)
    })
    .await?;

    let mut response = ListSituationsResponse {
        next_page_token: page.next_token,
        ..Default::default()
    };
    // `listed` may have one more issue, which did not fit on the page.
    for (message, ListedIssue { issue, reader }) in page.items.into_iter().zip(listed) {
        let mut situation = describe(permit, &issue).await?;
        situation.issue = Some(message);
        // Warnings take calls to other services, so only a request for one issue gets them.
        if filter.id.is_some() && issue.is_open() {
            let advice = agents::advise_on(context, reader, &issue, issue.assignee).await?;
            situation.warnings = advice.warnings;
        }
        response.situations.push(situation);
    }
    if filter.in_inbox_only && permit.standing().is_person() {
        response.held_back =
            store::inbox::count_held(&mut permit.reader(), permit.company()).await?;
    }
    Ok(response)
}

struct ListedIssue<'a> {
    issue: Issue,
    reader: Reader<'a>,
}

/// Reads the issue's queued runs, cards and blockers.
pub async fn situation(conn: &mut Conn, issue: IssueId) -> Result<Situation> {
    Ok(Situation {
        pending_cards: store::cards::count_pending(conn, issue).await?,
        queued: store::queue::tasks_by_readiness(conn, issue).await?,
        blockers: store::blockers::open(conn, issue).await?,
    })
}

async fn describe(permit: &Permit<ListIssues>, issue: &Issue) -> Result<pb::Situation> {
    let situation = situation(&mut permit.reader(), issue.id).await?;
    let mut message = pb::Situation {
        next_step: situation.next_step(issue).into(),
        pending_cards: situation.pending_cards,
        ..Default::default()
    };

    if let Some(queued) = situation
        .queued
        .ready
        .first()
        .or(situation.queued.waiting.first())
    {
        message.queued_run_id = queued.run.to_string();
        let wakes = store::wakes::of_run(&mut permit.reader(), queued.run).await?;
        message.wake_reasons = wakes.iter().map(|wake| wake.reason).collect();
        message.wake_reasons.sort_unstable();
        message.wake_reasons.dedup();
        if issue.rest_until > Time::now() && issue.rest_until != UNTIL_A_PERSON_ACTS {
            message.rest_time = Some(issue.rest_until.into());
        }
    }

    if !situation.blockers.is_empty() {
        let ids = situation
            .blockers
            .iter()
            .map(|blocker| blocker.id)
            .collect();
        let readable = store::issues::readable(permit, ids).await?;
        for blocker in situation.blockers {
            if readable.contains(&blocker.id) {
                message.blockers.push(blocker.outcome);
            } else {
                message.hidden_blockers += 1;
            }
        }
    }
    Ok(message)
}
