//! Keeps people's inbox in step with the issues that wait for them. Its limits are explained in
//! [`crate::rules::issues::inbox`].

use paddock_api::Result;
use paddock_store::Transaction;
use paddock_trust::AnyId;

use super::context::Context;
use crate::{
    rules::issues::{
        Issue,
        inbox::{self, EntryState},
        transition::ChangedBy,
    },
    store::{
        self,
        locks::{Graph, HeldLock},
    },
};

/// Follows a change to the issue's handoff. The caller then stores the issue.
pub async fn update(
    tx: &mut Transaction,
    graph: HeldLock<Graph>,
    issue: &mut Issue,
    by: ChangedBy<'_>,
) -> Result<()> {
    let Some(owner) = inbox::owner(issue, by) else {
        store::inbox::remove(tx, graph, issue.id).await?;
        issue.details.announced = false;
        return announce(tx, issue).await;
    };
    if issue.is_for_person() {
        add(tx, graph, issue, owner, by).await
    } else if issue.details.announced {
        store::inbox::withdraw(tx, graph, issue.id).await
    } else {
        store::inbox::remove(tx, graph, issue.id).await
    }
}

async fn add(
    tx: &mut Transaction,
    graph: HeldLock<Graph>,
    issue: &mut Issue,
    owner: AnyId,
    by: ChangedBy<'_>,
) -> Result<()> {
    store::inbox::remove(tx, graph, issue.id).await?;
    let state = inbox::admit(store::inbox::free_places(tx, owner).await?, by)?;
    store::inbox::insert(tx, graph, issue, owner, state).await?;
    let is_shown = state == EntryState::Shown;
    if is_shown && !issue.details.announced {
        announce(tx, issue).await?;
    }
    issue.details.announced = is_shown;
    Ok(())
}

/// Notifies people, if the issue waits for one.
async fn announce(tx: &mut Transaction, issue: &Issue) -> Result<()> {
    match inbox::notice(issue) {
        Some(notice) => store::notices::post(tx, &notice).await,
        None => Ok(()),
    }
}

/// Shows the oldest issues that were held back, wherever their owners have a place again.
pub async fn show_held_issues(context: &Context) -> Result<()> {
    for owner in store::inbox::owners_with_held_issues(&mut context.background_reader()).await? {
        if store::inbox::free_places(&mut context.background_reader(), owner.id).await? == 0 {
            continue;
        }
        let permit = context.upkeep_permit().await?;
        let mut tx = permit.begin_write().await?;
        let graph = store::graphs::lock(&mut tx, owner.company).await?;
        let places = store::inbox::free_places(&mut tx, owner.id).await?;
        for id in store::inbox::show_oldest_held(&mut tx, graph, owner.id, places).await? {
            let mut issue = store::issues::lock(&mut tx, graph, id).await?;
            issue.details.announced = true;
            store::issues::save(&mut tx, &issue).await?;
            announce(&mut tx, &issue).await?;
        }
        tx.commit().await?;
    }
    Ok(())
}
